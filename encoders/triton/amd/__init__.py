"""AMD's part of the Triton encoder. Importing it registers its encodings and its rules."""

from . import dot, lds, lds_limit, ops, spelling
from .targets import target

__all__ = ["dot", "lds", "lds_limit", "ops", "spelling", "target"]
