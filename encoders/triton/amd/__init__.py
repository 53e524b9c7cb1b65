"""AMD's part of the Triton encoder. Importing it registers its encodings and its rules."""

from . import copies, dot, lds, lds_limit, ops, spelling
from .targets import target

__all__ = ["copies", "dot", "lds", "lds_limit", "ops", "spelling", "target"]
