"""The way of a tile to its dot: through a buffer of its own, through one that holds it already,
or in registers. Triton settles that by rule. Here it is a variable, beside the layouts."""

from collections.abc import Iterator
from typing import NamedTuple

from ...solver.problem import Assignment, Relation, Variable, convertible
from ..ir.control import innermost_loop
from ..ir.graph import Op, Value
from .attributes import IN_REGISTERS, Layout, is_buffer, layout_of
from .buffers import Transfer, shared_access
from .layouts import linear
from .nvidia import along_k
from .targets import Target, Work

ALLOCATION, READ, TRANSPOSED_VIEW = "ttg.local_alloc", "ttg.local_load", "ttg.memdesc_trans"
FREEING = "ttg.local_dealloc"
_RESHUFFLING = ("ttg.convert_layout", "tt.trans", ALLOCATION)


class Reread(NamedTuple):
    """An op may take its operand from a buffer that holds it, and not from other registers."""

    buffer: Value
    way: Variable
    """The buffer's layout, or `IN_REGISTERS`."""


def views(buffer: Value) -> Iterator[Value]:
    """The buffer, and each buffer that an op makes of it."""
    yield buffer
    for user, _ in buffer.uses:
        for view in filter(is_buffer, () if user.regions else user.results):
            yield from views(view)


def _is_written_once(op: Op) -> bool:
    return (
        op.name == ALLOCATION and bool(op.operands) and "mutable" not in op.result.type.parameters
    )


def round_trip(allocation: Op) -> list[Op]:
    """The reads of a buffer that does nothing but bring one trip's tile to dots.

    A tile that is stored before a loop stays there: Triton put it away to free its registers.
    """
    if not _is_written_once(allocation):
        return []
    reads = []
    for user in (user for view in views(allocation.result) for user, _ in view.uses):
        if user.name == TRANSPOSED_VIEW and user.operands[0].owner is allocation:
            continue
        if (
            user.name != READ
            or len(user.operands) > 1
            or innermost_loop(user) is not innermost_loop(allocation)
        ):
            return []
        if layout_of(user.result).name != "ttg.dot_op":
            return []
        if any(reader.name != "tt.dot" for reader, _ in user.result.uses):
            return []
        reads.append(user)
    return reads


def turned(buffer: Value) -> Layout | None:
    """Another layout for a buffer that threads fill, and that is only one operand of wgmma."""
    uses = [use for use in buffer.uses if use[0].name != "ttng.warp_group_dot_wait"]
    if not _is_written_once(buffer.owner) or {op.name for op, _ in uses} != {"ttng.warp_group_dot"}:
        return None
    operand, *others = {position for _, position in uses}
    return None if others else along_k(layout_of(buffer), buffer.type.shape, operand)


def store_behind(read: Op) -> Op | None:
    """Of a read that ends a round trip: the allocation that begins it."""
    source = read.operands[0].owner
    source = source.operands[0].owner if source.name == TRANSPOSED_VIEW else source
    return source if read in round_trip(source) else None


def holder(op: Op, tile: Value) -> Value | None:
    """The buffer that holds `tile` by the time that `op`, in the same block, takes it."""
    if op.name not in _RESHUFFLING:
        return None
    stores = [user for user, _ in tile.uses if user.index < op.index and _is_written_once(user)]
    lasting = (
        store.result
        for store in stores
        if store in op.siblings
        and linear(layout_of(store.result), tile.type.shape)
        and all(user.name != FREEING for user, _ in store.result.uses)
    )
    return next(lasting, None)


def reread(offer: Reread | None, assignment: Assignment) -> Value | None:
    """The buffer that the operand comes from, if it does."""
    return offer.buffer if offer and assignment[offer.way] is not IN_REGISTERS else None


def is_open(way: Layout, buffer: Layout) -> bool:
    """A buffer is read again only if it is there, in the layout that it had."""
    return way is IN_REGISTERS or way is buffer


def can_hand_over(source: Layout, use: Layout, way: Layout, conversion: Relation) -> bool:
    return way is not IN_REGISTERS or convertible(source, use, conversion)


def handover(
    source: Layout, use: Layout, way: Layout, conversion: Relation, read: Transfer, target: Target
) -> Work:
    if way is not IN_REGISTERS:
        return shared_access(use, way, read, target)
    return (source is not use and conversion(source, use)) or Work()
