"""Control flow. A value keeps one layout on every path, and is converted on the way in."""

from ...ir.control import handed_on, merges
from ...ir.graph import Op, Value
from ..model import Model, rule
from ..refs import kind_of

_SAME = "a value that control flow carries has one layout on every path"


def _carry(op: Op, m: Model, carried: Value, layout: int, original: Value) -> None:
    variable = m.define(carried, m.may_be_uniform(original))
    m.equal(op, layout, variable, "control.carry", _SAME)
    m.flows.append((original, carried))
    if carried.is_argument:
        m.arguments[variable] = layout


@rule("scf.for", "scf.while", "scf.if", "scf.index_switch")
def merge(op: Op, m: Model) -> None:
    for values, edges in merges(op):
        if not kind_of(values[0].type):
            continue
        if edges[0].op is op:
            layout, original = m.use(op, edges[0].position), edges[0].value
        else:
            values, original = values[:-1], values[-1]
            layout = m.define(original, splat=True)
        for value in values:
            _carry(op, m, value, layout, original)


@rule("mosaic_gpu.warp_map")
def warp_map(op: Op, m: Model) -> None:
    for position, operand in enumerate(op.operands):
        if kind_of(operand.type):
            _carry(op, m, op.regions[0][0].arguments[position], m.use(op, position), operand)


@rule("scf.yield", "scf.condition")
def leave(op: Op, m: Model) -> None:
    for position, destination in handed_on(op):
        if kind_of(destination.type):
            m.use(op, position, m.of(destination))
            m.flows.append((op.operands[position], destination))
