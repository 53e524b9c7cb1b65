"""AutoLayout in the Gluon calls whose front end needs a layout, and would abort without one."""

from collections.abc import Callable

from ...hook import Hook
from . import copies, products, shapes, stand_ins, tensor_memory

__all__ = ["attach", "copies", "products", "shapes", "tensor_memory"]


def attach(hook: Hook, acts: Callable[[], object]) -> None:
    stand_ins.attach(hook, acts)
    tensor_memory.attach(hook, acts)
