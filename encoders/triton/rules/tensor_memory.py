"""Blackwell's tensor memory: transfers to and from registers, and the dots that use it."""

from ...ir.graph import Op
from ..model import Model, rule
from .dot import charge_product
from .shared import kept

rule(*[f"ttng.tmem_{name}" for name in ("alloc", "load", "store", "copy", "subslice", "wait")])(
    kept
)


@rule("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
def tensor_memory_dot(op: Op, m: Model) -> None:
    m.keep_layouts(op)
    charge_product(op, m, m.uses[op, 2].variable)
