"""Control flow. A value keeps one layout on every path, and is converted on the way in."""

from ...graph import Op, Value
from ..model import Model, rule
from ..refs import kind_of

_SAME = "a value that control flow carries has one layout on every path"


def _carry(op: Op, m: Model, carried: Value, layout: int, original: Value) -> None:
    variable = m.define(carried, m.may_be_uniform(original))
    m.equal(op, layout, variable, "control.carry", _SAME)
    m.flows.append((original, carried))
    if carried.is_argument:
        m.arguments[variable] = layout


def _enter(op: Op, m: Model, first: int, *destinations: tuple[Value, ...]) -> None:
    for position, operand in enumerate(op.operands[first:], first):
        if kind_of(operand.type):
            layout = m.use(op, position)
            for values in destinations:
                _carry(op, m, values[position - first], layout, operand)


@rule("scf.for")
def for_loop(op: Op, m: Model) -> None:
    _enter(op, m, 3, op.regions[0][0].arguments[1:], op.results)


@rule("scf.while")
def while_loop(op: Op, m: Model) -> None:
    _enter(op, m, 0, op.regions[0][0].arguments)
    for result, argument in zip(op.results, op.regions[1][0].arguments, strict=True):
        if kind_of(result.type):
            _carry(op, m, argument, m.define(result, splat=True), result)


@rule("mosaic_gpu.warp_map")
def warp_map(op: Op, m: Model) -> None:
    _enter(op, m, 0, op.regions[0][0].arguments)


@rule("scf.if", "scf.index_switch")
def branches(op: Op, m: Model) -> None:
    for result in op.results:
        if kind_of(result.type):
            m.define(result, splat=True)


@rule("scf.yield", "scf.condition")
def leave(op: Op, m: Model) -> None:
    parent, first = op.parent, int(op.name == "scf.condition")
    assert parent is not None
    repeats = parent.name == "scf.while" and not first
    destinations = parent.regions[0][0].arguments if repeats else parent.results
    for position, destination in enumerate(destinations, first):
        if kind_of(destination.type):
            m.use(op, position, m.of(destination))
            m.flows.append((op.operands[position], destination))
