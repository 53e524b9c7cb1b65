"""Takes out the layouts that the hook lent Gluon's front end, which leaves AutoLayout again."""

from ..ir.edits import Edit, Erase, SetAttributes, SetOperand, SetType
from ..ir.graph import Graph, Value
from .attributes import AUTO, is_tensor, with_layout
from .bridge import STAND_IN
from .model import CONVERT


def _is_lent(value: Value) -> bool:
    return value.owner.name == CONVERT and STAND_IN in value.owner.attributes


def opened(graph: Graph) -> list[Edit]:
    edits: list[Edit] = []
    marked = [op for op in graph.ops if STAND_IN in op.attributes]
    for op in marked:
        if op.name != CONVERT:
            edits.append(SetAttributes(op.index, {STAND_IN: None}))
            edits += [SetType(v.id, with_layout(v.type, AUTO)) for v in op.results if is_tensor(v)]
            continue
        source = op.result
        while _is_lent(source):
            source = source.owner.operands[0]
        edits += [SetOperand(user.index, at, source.id) for user, at in op.result.uses]
    return edits + [Erase(op.index) for op in marked if op.name == CONVERT]
