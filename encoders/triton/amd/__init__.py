"""AMD's part of the Triton encoder. Importing it registers its encodings and its rules."""

from . import dot, ops, spelling
from .targets import target

__all__ = ["dot", "ops", "spelling", "target"]
