"""Small Gluon kernels on the hardware's hard paths, with layouts written at random or left open.

Many of them cannot be lowered. They are compiled, and never run.
"""

from . import clusters, copies, partitions, products, shapes, tensor_memory
from .draft import Draft

FAMILIES = {
    family.__name__: family
    for module in (clusters, copies, partitions, products, shapes, tensor_memory)
    for family in module.FAMILIES
}
"""Each fills a `Draft`, from its `launch` on."""


def hard_path(seed, names=tuple(FAMILIES), written=False):
    """With `written`, the same kernel with none of its layouts left open."""
    draft = Draft(seed, names[seed % len(names)], written)
    FAMILIES[draft.family](draft)
    return draft
