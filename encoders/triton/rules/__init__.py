"""One rule for each op. Importing this package registers those that all vendors share."""

from . import control, descriptors, dot, elementwise, memory, reductions, shapes, shared

__all__ = [
    "control",
    "descriptors",
    "dot",
    "elementwise",
    "memory",
    "reductions",
    "shapes",
    "shared",
]
