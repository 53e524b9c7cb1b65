"""What libtpu 0.0.48 is recorded to refuse, and no pin rescues. A solve rewrites these unasked."""

from ...ir.graph import Graph, Op
from ..candidates import Space
from ..flow import Flow, is_sparsecore
from ..inference import Inference
from ..rules.reshapes import RESHAPES
from ..targets import CHIPS, DEFAULT_CHIP, LANES
from .limits import limit_of
from .windows import ACCESSES

_REFUSED_BY_A_RULE = ("reshape.last_axis", "reshape.rows", "access.dynamic")


def _is_recorded(op: Op) -> bool:
    if op.name == "tpu.dynamic_gather":
        return len(op.result.type.shape) == 1
    if op.name != "tpu.strided_load" or not op.result.uses:
        return False
    shape, strides = op.operands[0].type.shape, op.integers("strides")
    return len(shape) > 1 and shape[-1] > LANES and strides[-2] > 1


def _without_a_layout(graph: Graph) -> list[Op]:
    """Which ops those are does not depend on the chip."""
    limits = (limit_of(op) for op in graph.ops if op.name in (*RESHAPES, *ACCESSES))
    if not any(limit and limit.name in _REFUSED_BY_A_RULE for limit in limits):
        return []
    stock = Inference(Flow(graph, CHIPS[DEFAULT_CHIP])).run()
    menus = Space(stock.flow, stock).menus if stock.refused else {}
    steps = [step for step, menu in menus.items() if not menu.choices]
    return [op for step in steps for op in (step.op, *step.twins)]


def foreseen(graph: Graph) -> set[Op]:
    ops = {*filter(_is_recorded, graph.ops), *_without_a_layout(graph)}
    return {op for op in ops if not any(map(is_sparsecore, op.ancestors()))}
