"""One rule for each op. Importing this package registers those that all vendors share."""

from . import (
    control,
    copies,
    descriptors,
    dot,
    elementwise,
    memory,
    reductions,
    shapes,
    shared,
    tensor_memory,
    wgmma,
)

__all__ = [
    "control",
    "copies",
    "descriptors",
    "dot",
    "elementwise",
    "memory",
    "reductions",
    "shapes",
    "shared",
    "tensor_memory",
    "wgmma",
]
