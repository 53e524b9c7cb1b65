"""Loops, branches and calls. A value has one layout on every path to where it merges."""

from ...graph import Op, Value
from .. import costs
from ..attributes import is_tensor, layout_of
from ..model import Model, has_layout
from ..registry import rule


def _merged(op: Op, m: Model, *values: Value) -> int | None:
    if not has_layout(values[0]):
        return None
    variable = m.variable(op, values[0])
    for value in values:
        m.give(value, variable)
    return variable


def _hand_over(op: Op, m: Model, first: int, receivers: tuple[Value, ...]) -> None:
    for position, receiver in enumerate(receivers, first):
        if has_layout(receiver):
            m.take(op, position, m.given[receiver], convertible=op.name in ("scf.for", "scf.while"))


@rule("scf.for")
def for_loop(op: Op, m: Model) -> None:
    for result, argument in zip(op.results, op.regions[0][0].arguments[1:], strict=True):
        variable = _merged(op, m, result, argument)
        if variable is not None and is_tensor(result):
            facts = result.type.shape, result.type.bits
            m.charge(op, (variable,), "registers", "carrying a value", costs.crowding, *facts)
    _hand_over(op, m, 3, op.results)


@rule("scf.while")
def while_loop(op: Op, m: Model) -> None:
    before, after = (region[0].arguments for region in op.regions)
    for argument in before:
        _merged(op, m, argument)
    for result, argument in zip(op.results, after, strict=True):
        _merged(op, m, result, argument)
    _hand_over(op, m, 0, before)


@rule("scf.if")
def branch(op: Op, m: Model) -> None:
    for result in op.results:
        _merged(op, m, result)


@rule("scf.yield", "scf.condition")
def terminator(op: Op, m: Model) -> None:
    parent = op.parent
    assert parent is not None
    if op.name == "scf.condition":
        _hand_over(op, m, 1, parent.results)
    elif parent.name == "scf.while":
        _hand_over(op, m, 0, parent.regions[0][0].arguments)
    else:
        _hand_over(op, m, 0, parent.results)


@rule("tt.func", "tt.call", "tt.return", "cf.*")
@rule("ttg.warp_specialize", "ttg.warp_specialize.partitions", "ttg.warp_yield")
def boundary(op: Op, m: Model) -> None:
    """A signature, or a jump, fixes the layouts on both of its sides."""
    arguments = [v for region in op.regions for block in region for v in block.arguments]
    for value in filter(is_tensor, (*op.operands, *op.results, *arguments)):
        if layout_of(value).is_auto:
            message = (
                f"AutoLayout cannot cross `{op.name}`: inline the call, or set the layout first"
            )
            m.refuse(op, "boundary.auto", message)
    m.keep(op)
