"""Loops, branches and calls. A value has one layout on every path to where it merges."""

from ....solver.problem import relation
from ...ir.control import handed_on, merges
from ...ir.graph import Op
from .. import costs
from ..attributes import is_tensor, layout_of
from ..model import Model, has_layout, rule

_PARTITIONS_SINCE = 90


@rule("scf.for", "scf.while", "scf.if")
def merge(op: Op, m: Model) -> None:
    for values, _ in merges(op):
        if has_layout(merged := values[-1]):
            variable = m.variable(op, merged)
            for value in reversed(values):
                m.define(value, variable)
            if op.name == "scf.for" and is_tensor(merged):
                work = relation(costs.crowding, merged.type.shape, merged.type.bits)
                m.charge(op, variable, work, "registers", "carrying a value")
    hand_on(op, m)


@rule("scf.yield", "scf.condition")
def hand_on(op: Op, m: Model) -> None:
    """A value may be converted on its way into a loop, and not on its way round."""
    for position, receiver in handed_on(op):
        if has_layout(receiver):
            m.use(op, position, m.values[receiver], convertible=bool(op.regions))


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
            m.malformed(op, "boundary.auto", message)
    m.keep_layouts(op)
    if "requestedRegisters" in op.attributes and 0 < m.target.capability < _PARTITIONS_SINCE:
        message = (
            f"partitions hand registers to each other, which {m.target.name} cannot: "
            "call their functions in turn, or compile for sm_90a"
        )
        m.unsatisfiable(op, "partitions.target", message)
        m.remedy(op, "partitions.target", "call the partitions' functions in turn")
