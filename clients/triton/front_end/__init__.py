"""AutoLayout in the Gluon calls whose front end needs a layout, and would abort without one."""

from . import products, shapes
from .stand_ins import attach

__all__ = ["attach", "products", "shapes"]
