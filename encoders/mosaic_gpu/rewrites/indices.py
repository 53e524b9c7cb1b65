"""Values that come from iotas are computed again for each way in which they are broadcast.

In `i[:, None] >= i[None, :]`, one `i` would have to be laid out as a column and as a row.
"""

from collections import defaultdict

from ...ir.edits import Edit
from ...ir.graph import Graph, Op, Value
from ..rules.elementwise import ELEMENTWISE
from ..script import Script
from .regions import BROADCAST, IOTA, RESHAPE, is_vector, uniform_values

_MOST_OPS = 32

type _Way = tuple[tuple[int, ...], tuple[int, ...]]
"""A broadcast's shape, and the axes of it that its operand has."""


def _behind_indices(graph: Graph) -> dict[Value, frozenset[Op]]:
    """The ops that compute each value that depends on nothing but iotas and uniform values."""
    uniform, behind = uniform_values(graph), dict[Value, frozenset[Op]]()
    for op in graph.ops:
        if op.name in ELEMENTWISE or op.name in (IOTA, BROADCAST, RESHAPE):
            varying = [v for v in op.operands if is_vector(v) and v not in uniform]
            if (varying or op.name == IOTA) and all(value in behind for value in varying):
                ops = frozenset([op]).union(*[behind[value] for value in varying])
                behind.update({op.result: ops} if len(ops) <= _MOST_OPS else {})
    return behind


def recompute_indices(graph: Graph) -> list[Edit]:
    if not any(op.name == IOTA and len(op.result.type.shape) == 1 for op in graph.ops):
        return []
    behind, script = _behind_indices(graph), Script(graph)
    ways = defaultdict[Op, set[_Way]](set)
    for op in graph.ops:
        if op.name != BROADCAST or op.operands[0] not in behind:
            continue
        way = op.result.type.shape, op.integers("broadcast_dimensions")
        chain = sorted(behind[op.operands[0]], key=lambda step: step.index)
        if all(ways[step] <= {way} for step in chain):
            ways.update({step: {way} for step in chain})
            continue
        copies: dict[Value, int] = {}
        for step in chain:
            operands = [copies.get(value, value.id) for value in step.operands]
            copies[step.result] = script.copy(step, operands, step.result.type.text)
        script.set_operand(op, 0, copies[op.operands[0]])
    return script.edits
