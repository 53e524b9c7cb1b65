"""Asynchronous copies from global to shared memory, one vector from each lane."""

from ....solver.problem import relation
from ...ir.graph import Op
from .. import buffers, costs
from ..attributes import Layout, layout_of
from ..families import coalesced
from ..indices.values import pointee_bits
from ..model import ASYNCHRONOUS_COPY, Model, rule
from ..targets import Target
from .memory import access, describe

_SMALLEST_ASYNC_COPY = 4


def _copies(
    layout: Layout,
    shared: Layout,
    known: costs.AddressPattern,
    transfer: buffers.Transfer,
    least: int,
) -> bool:
    """Whether each lane moves at least so many bytes at a time."""
    read = costs.vector(layout, known) * known.bytes
    return min(read, buffers.vector_bytes(layout, shared, transfer)) >= least


def _fills_as_well(
    layout: Layout, shared: Layout, stock: Layout, transfer: buffers.Transfer, target: Target
) -> bool:
    """In vectors as long, and with no more bank conflicts."""
    if shared is stock:
        return True
    mine, theirs = (buffers.vector_bytes(layout, each, transfer) for each in (shared, stock))
    passes = [buffers.shared_access(layout, s, transfer, target) for s in (shared, stock)]
    return mine >= min(theirs, target.vector_bytes) and passes[0] <= passes[1]


def _widest_copy(op: Op, m: Model, transfer: buffers.Transfer) -> Layout | None:
    """Triton shares a small tile out among all threads. Fewer of them could copy whole vectors."""
    known, stated = m.patterns.get(op), layout_of(op.operands[0])
    if not (m.chooses_ways and known and stated.name == "ttg.blocked"):
        return None
    widest, order = m.target.vector_bytes, stated["order"]
    if costs.vector(stated, known) * known.bytes == widest:
        return None
    family = coalesced(known.shape, order, widest // known.bytes, m.target.lanes, m.warps(op))
    facts = layout_of(op.operands[1]), known, transfer
    return next((layout for layout in family if _copies(layout, *facts, widest)), None)


@rule(ASYNCHRONOUS_COPY)
def asynchronous_copy(op: Op, m: Model) -> None:
    pointer, destination = op.operands[:2]
    bits, mask = pointee_bits(pointer), 2 if op.segments()[2] else None
    variable = access(op, m, address=0, bits=bits, mask=mask)
    transfer, is_open = buffers.transfer_of(destination, store=True), layout_of(pointer).is_auto
    if wider := _widest_copy(op, m, transfer):
        m.fixed[variable] = [layout_of(pointer), wider]
        message = "an asynchronous copy keeps its layout, or moves the widest vectors"
        m.one_of(op, variable, tuple(m.fixed[variable]), "copy.kept", message)
    else:
        message = "an asynchronous copy keeps the layouts that it has"
        m.keep_layout(op, variable, "copy.kept", message)
    if m.target.capability and not is_open:
        holds = relation(_fills_as_well, layout_of(destination), transfer, m.target)
        message = "another swizzle must leave an asynchronous copy its vectors"
        m.require(op, (variable, m.operand(op, 1)), holds, "copy.swizzle", message)
    m.keep_layouts(op)
    if is_open:
        facts = layout_of(destination), describe(op, m, 0, bits, mask, False, None), transfer
        message = f"an asynchronous copy moves at least {_SMALLEST_ASYNC_COPY} bytes a lane"
        holds = relation(_copies, *facts, _SMALLEST_ASYNC_COPY)
        m.require(op, variable, holds, "copy.width", message)
