"""One rule an op: how libtpu would lay it out, given the layouts that its operands arrive in."""

from . import elementwise, memory, movement, reductions, reshapes, units
from .transfer import RULES

__all__ = ["RULES", "elementwise", "memory", "movement", "reductions", "reshapes", "units"]
