"""One rule an op. Importing this package registers them all in `model.RULES`."""

from . import control, copies, elementwise, matmul, memory, reductions, shapes, tmem, views

__all__ = [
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
