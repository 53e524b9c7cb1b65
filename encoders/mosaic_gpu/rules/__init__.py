"""One rule an op. Each file here registers its own in RULES."""

from ..model import RULES
from . import control, copies, elementwise, matmul, memory, reductions, shapes, tmem, views

__all__ = [
    "RULES",
    "control",
    "copies",
    "elementwise",
    "matmul",
    "memory",
    "reductions",
    "shapes",
    "tmem",
    "views",
]
