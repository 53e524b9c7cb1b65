"""AutoLayout in the Gluon calls whose front end needs a layout, and would abort without one."""

from . import copies, products, shapes, tensor_memory
from .stand_ins import attach

__all__ = ["attach", "copies", "products", "shapes", "tensor_memory"]
