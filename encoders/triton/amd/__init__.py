"""AMD's part of the Triton encoder. Importing it registers its encodings and its rules."""

from . import dot, lds, ops, spelling, thrift
from .targets import target

__all__ = ["dot", "lds", "ops", "spelling", "target", "thrift"]
