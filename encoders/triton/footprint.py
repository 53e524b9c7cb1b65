"""The shared memory that a kernel takes under some layouts: its buffers while they live, and the
scratch of each op that moves data between warps. A conversion may take less than is counted."""

from collections.abc import Iterator
from itertools import accumulate
from math import prod
from typing import NamedTuple

from ...solver.problem import Assignment
from ..ir.control import LOOPS
from ..ir.graph import Op, Value
from ..nvidia import RESERVED_BYTES
from . import costs, ways
from .attributes import IN_REGISTERS, Layout, is_buffer, is_tensor, layout_of
from .buffers import in_shared_memory
from .clusters import block_columns
from .conversions import relayout
from .layouts import axis_mask, cluster
from .model import CONVERT, Model


class Buffer(NamedTuple):
    op: Op
    bytes: int
    purpose: str
    last: int
    """The index of the last op during which it lives."""
    is_allocated: bool = False
    """Whether the module asks for it, and not an op for its scratch."""


def _bytes(value: Value) -> int:
    return max(value.type.bits, 8) // 8


def _parts(m: Model, value: Value, layout: Layout) -> int:
    """Into how many the blocks of a cluster split it."""
    if is_buffer(value):
        return 1 << sum(map(any, cluster(layout) or layout.get("block", ())))
    return 1 << sum(map(bool, block_columns(layout, value.type.shape))) if m.blocks > 1 else 1


def _last_use(buffer: Value) -> int:
    """Through its views, and to the end of each loop that uses it and began after it."""
    born, last, seen, pending = buffer.owner.index, buffer.owner.index, {buffer}, [buffer]
    while pending:
        for user, _ in pending.pop().uses:
            loops = [op for op in user.ancestors() if op.name in LOOPS and op.index > born]
            last = max(last, user.end, *[loop.end for loop in loops])
            heir = user.parent if user.name == "scf.yield" and user.parent else user
            views = {v for v in heir.results if is_buffer(v) and in_shared_memory(v)} - seen
            seen |= views
            pending += views
    return last


def read_for(m: Model, assignment: Assignment, op: Op) -> list[Op]:
    """`op`, which takes its operand from a buffer, and the ops that only hand that on. The last
    is the first that needs it, and the read stands there."""
    chain = [op]
    while (last := chain[-1]).name in (CONVERT, "tt.trans") and len(last.result.uses) == 1:
        user = (use := last.result.uses[0])[0]
        if user.parent is not op.parent or use not in m.uses:
            break
        converts = assignment[m.uses[use].variable] is not assignment[m.values[last.result]]
        if converts and user.name in (CONVERT, "tt.trans"):
            break
        chain.append(user)
    return chain


def _conversions(m: Model, assignment: Assignment) -> Iterator[Buffer]:
    for (op, position), taken in m.uses.items():
        value = op.operands[position]
        is_read = ways.reread(m.rereads.get((op, position)), assignment)
        if is_tensor(value) and value in m.values and not is_read:
            have = assignment[m.values[value]]
            want = assignment[m.values[op.result] if op.name == CONVERT else taken.variable]
            if have is not want:
                scratch = relayout(have, want, value.type.shape, value.type.bits).scratch
                scratch //= _parts(m, value, have)
                yield Buffer(op, scratch, f"converting {value.type}", op.index)


def _scratch(m: Model, assignment: Assignment, op: Op) -> int:
    """Of a reduction, a scan or a gather."""
    if (op, 0) not in m.uses:
        return 0
    layout, shape = assignment[m.uses[op, 0].variable], op.operands[0].type.shape
    axis, held = op.integer("axis"), costs.held(layout, shape)
    if op.name == "tt.gather":
        picks, shapes = assignment[m.uses[op, 1].variable], (shape, op.result.type.shape)
        in_warp = costs.gathers_in_warp(layout, picks, shapes, axis)
        return 0 if in_warp else prod(shape) * _bytes(op.operands[0])
    mask = axis_mask(shape, axis)
    parts = 1 << costs.along(held.warps, mask) if held else 1
    if parts == 1:
        return 0
    if op.name == "tt.scan" and held:
        slowest = max(thread & mask for thread in held.warps)
        parts <<= sum(register & mask > slowest for register in held.registers)
    return prod(shape) // shape[axis] * parts * sum(map(_bytes, op.operands))


def _buffers(m: Model, assignment: Assignment) -> Iterator[Buffer]:
    yield from _conversions(m, assignment)
    rereads = [
        (ways.reread(offer, assignment), read_for(m, assignment, op)[-1].index)
        for (op, _), offer in m.rereads.items()
    ]
    for op in m.graph.ops:
        if op.name == ways.ALLOCATION and in_shared_memory(buffer := op.result):
            if assignment[m.values[buffer]] is not IN_REGISTERS:
                last = max([_last_use(buffer), *[at for read, at in rereads if read is buffer]])
                size = buffer.type.size * _bytes(buffer) // _parts(m, buffer, layout_of(buffer))
                yield Buffer(op, size, f"a buffer of {buffer.type}", last, is_allocated=True)
        elif op.name in ("tt.reduce", "tt.scan", "tt.gather"):
            yield Buffer(op, _scratch(m, assignment, op), f"scratch of `{op.name}`", op.index)


def at_peak(m: Model, assignment: Assignment) -> list[Buffer]:
    """Those that are live when the most is, largest first."""
    lasting, passing = [], dict[int, Buffer]()
    for buffer in _buffers(m, assignment):
        if buffer.last > buffer.op.index:
            lasting.append(buffer)
        elif buffer.bytes > getattr(passing.get(buffer.last), "bytes", 0):
            passing[buffer.last] = buffer
    found = [*lasting, *passing.values()]
    changes = [0] * (len(m.graph.ops) + 1)
    for buffer in found:
        changes[buffer.op.index] += buffer.bytes
        changes[buffer.last + 1] -= buffer.bytes
    totals = list(accumulate(changes))
    peak = totals.index(max(totals))
    return sorted((b for b in found if b.op.index <= peak <= b.last), key=lambda b: -b.bytes)


def shared_bytes(m: Model, assignment: Assignment) -> int:
    return sum(buffer.bytes for buffer in at_peak(m, assignment))


def allowance(m: Model, parts: int = 1) -> int:
    """So little that a processor has room for all its warps, or for one in `parts` of them."""
    share = parts * m.target.shared_bytes * m.warps(m.graph.ops[-1]) // m.target.resident_warps
    return max(share - RESERVED_BYTES, 0)


def cannot_fit(m: Model, assignment: Assignment) -> bool:
    """By the buffers alone, whose sizes are exact."""
    allocated = (b.bytes for b in at_peak(m, assignment) if b.is_allocated)
    return sum(allocated) > m.target.shared_bytes


def overflow(m: Model, assignment: Assignment) -> tuple[str, Op] | None:
    """If the kernel cannot be launched: what takes the memory, and the op that takes most."""
    live = at_peak(m, assignment)
    total, limit = sum(buffer.bytes for buffer in live), m.target.shared_bytes
    if total <= limit:
        return None

    def where(op: Op) -> str:
        return op.locator.cite(op.location, whole=True) if op.location else op.name

    items = [f"{b.bytes:,} for {b.purpose} at {where(b.op)}" for b in live]
    needs = f"it needs up to {total:,} bytes of shared memory, and {m.target.name} has {limit:,}"
    return f"the kernel does not fit: {needs}: {'; '.join(items)}", live[0].op
