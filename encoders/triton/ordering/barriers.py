"""Where an answer needs barriers of its own.

Take two accesses of which one writes, with no barrier between them under the new layouts.

- If stock may have a barrier there, so do we. Any two pointers may overlap.
- If it has none, they met in stock within one thread or not at all. That holds as long as both keep
  their threads. Otherwise they get a barrier. Two pointers are the same array here, or apart.

Either way none is needed if the two are proved to meet only within a thread.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, filterfalse

from ....solver.layouts import gf2
from ....solver.layouts.linear import Conversion
from ....solver.problem import Assignment
from ...ir.control import LOOPS, known_trips
from ...ir.edits import Insert
from ...ir.graph import Block, Op
from .. import costs
from ..attributes import Layout, is_buffer, layout_of
from ..conversions import relayout
from ..effects import ASSEMBLY, EXTERN, may_touch_memory, only_computes, sees_threads
from ..indices.runs import UNKNOWN_BASE
from ..indices.values import pointee_bits
from ..layouts import Shape, axis_mask, owners
from ..model import CONVERT, GlobalAccess, Model
from ..releases import Release
from .addresses import Addresses

BARRIERS = ("gpu.barrier", "ttg.barrier")
MOST_PAIRS = 1 << 10
"""Past this many pairs of accesses at one place, a barrier is cheaper than the proofs."""

_PLAIN_ACCESSES = ("tt.load", "tt.store", "amdg.buffer_load", "amdg.buffer_store")
_BULK_READS = ("descriptor_load", "_gather", "_to_local")
_BULK_WRITES = ("descriptor_store", "_reduce", "_scatter", "_to_global")
_NOT_INLINE = ("tt.call", "ttg.warp_specialize")
_BODIES = ("tt.func", "ttg.warp_specialize", "ttg.warp_specialize.partitions")

type _Exposed = dict[Op, bool]
"""Accesses, and whether stock may have a barrier between each and some place."""


def barrier_before(op: Op, release: Release) -> Insert:
    return Insert(op.index, op.index, release.barrier, [], {}, dict(release.barrier_attributes))


def exchanges_between_warps(source: Layout, result: Layout, shape: Shape) -> bool:
    """Whether some warp needs an element that it lacks, which no lowering does with no barrier."""
    before, after = costs.held(source, shape), costs.held(result, shape)
    if before is None or after is None or len(before.warps) != len(after.warps):
        return False
    held = gf2.Span(before.registers + before.lanes)
    moves = [a ^ b for a, b in zip(before.warps, after.warps, strict=True)]
    return not all(basis in held for basis in (*after.registers, *after.lanes, *moves))


def _combines_warps(op: Op, layout: Layout) -> bool | None:
    """Of a reduction or a scan. None if its layout is not known."""
    shape = op.operands[0].type.shape
    held, axis = costs.held(layout, shape), axis_mask(shape, op.integer("axis"))
    return held and any(warp & axis for warp in held.warps)


def stock_may_synchronize(op: Op) -> bool:
    """Triton also puts barriers before whatever uses shared memory, to guard its reuse."""
    if op.name == CONVERT:
        kind, layouts = op.result.type, map(layout_of, (op.operands[0], op.result))
        return relayout(*layouts, kind.shape, kind.bits).kind > Conversion.REGISTERS
    if op.name == "tt.reduce":
        return _combines_warps(op, layout_of(op.operands[0])) is not False
    return not only_computes(op) and op.name not in (*_PLAIN_ACCESSES, ASSEMBLY, EXTERN)


@dataclass
class _Stretch:
    """Some ops, as the accesses before and after them see them."""

    first: _Exposed = field(default_factory=dict)
    """The accesses that can be reached from its start with no barrier of ours on the way."""
    last: _Exposed = field(default_factory=dict)
    """Those from which its end can."""
    passable: bool = True
    stock_synchronizes: bool = False

    def extend(self, following: "_Stretch") -> None:
        if self.passable:
            self.first |= _beyond(following.first, self.stock_synchronizes)
        self.last = _beyond(self.last, following.stock_synchronizes) if following.passable else {}
        self.last |= following.last
        self.passable &= following.passable
        self.stock_synchronizes |= following.stock_synchronizes


def _beyond(accesses: _Exposed, stock_synchronizes: bool) -> _Exposed:
    return dict.fromkeys(accesses, True) if stock_synchronizes else accesses


def _any_of(paths: Sequence[_Stretch]) -> _Stretch:
    return _Stretch(
        {op: ordered for path in paths for op, ordered in path.first.items()},
        {op: ordered for path in paths for op, ordered in path.last.items()},
        any(path.passable for path in paths),
        any(path.stock_synchronizes for path in paths),
    )


class _Placement:
    def __init__(self, m: Model, assignment: Assignment, exchanges: Collection[Op]) -> None:
        self.m, self.assignment, self.exchanges = m, assignment, exchanges
        self.barriers: list[Op] = []
        self._writes = {op: w for op in m.graph.ops if (w := self._effect(op)) is not None}
        self._writers = {op for op, writes in self._writes.items() if writes}
        self._moved = set(filterfalse(self._keeps_threads, self._writes))

    @cached_property
    def addresses(self) -> Addresses:
        return Addresses(list(self.m.graph.values))

    def _effect(self, op: Op) -> bool | None:
        """True if `op` may write global memory, False if it only reads, and None if neither."""
        if op in self.m.accesses:
            return self.m.accesses[op].writes
        if op.name in _NOT_INLINE or (sees_threads(op) and may_touch_memory(op)):
            return True
        takes = [v.type.element for v in op.operands if not is_buffer(v)]
        if only_computes(op) or not any(t.startswith(("!tt.ptr", "!tt.tensordesc")) for t in takes):
            return None
        if op.name.endswith(_BULK_READS + _BULK_WRITES):
            return op.name.endswith(_BULK_WRITES)
        return None if op.name in (CONVERT, ASSEMBLY, EXTERN) else True

    def place(self) -> list[Op]:
        for op in self.m.graph.ops:
            for region in op.regions if op.name in _BODIES else ():
                self._region(region)
        return sorted(set(self.barriers), key=lambda op: op.index)

    def _region(self, blocks: Sequence[Block]) -> _Stretch:
        stretches = [self._sequence(block.ops) for block in blocks]
        if len(blocks) < 2:
            return stretches[0] if stretches else _Stretch()
        # The Graph has no jumps: any block but the first is taken to follow any.
        whole = _any_of(stretches)
        earlier = _beyond(whole.last, whole.stock_synchronizes)
        for block, stretch in zip(blocks[1:], stretches[1:], strict=True):
            if self._may_race(earlier, stretch.first, provable=False):
                self.barriers.append(block.ops[0])
        return _Stretch(_beyond(whole.first, True), earlier, True, whole.stock_synchronizes)

    def _sequence(self, ops: Iterable[Op]) -> _Stretch:
        stretch = _Stretch()
        for op in ops:
            if op in self.exchanges:
                stretch.extend(_Stretch(passable=False))
            following = self._op(op)
            if self._may_race(stretch.last, following.first):
                self.barriers.append(op)
                stretch.extend(_Stretch(passable=False))
            stretch.extend(following)
        return stretch

    def _op(self, op: Op) -> _Stretch:
        if op.name in LOOPS:
            return self._loop(op)
        if op.name.startswith("scf.") and op.regions:
            return _any_of([self._region(region) for region in op.regions])
        synchronizes = stock_may_synchronize(op)
        if op in self._writes:
            return _Stretch({op: synchronizes}, {op: synchronizes}, True, synchronizes)
        holds_barrier = op.name in BARRIERS
        if op.name in ("tt.reduce", "tt.scan"):
            layout = self.assignment[self.m.uses[op, 0].variable]
            holds_barrier = bool(_combines_warps(op, layout))
        return _Stretch(passable=not holds_barrier, stock_synchronizes=synchronizes)

    def _loop(self, loop: Op) -> _Stretch:
        blocks = [block for region in loop.regions for block in region]
        body = self._sequence(op for block in blocks for op in block.ops)
        if loop.name == "scf.while":
            # It ends halfway through a trip.
            body.last = {op: False for op in loop.descendants() if op in self._writes}
        # Whole trips may lie between two accesses, or between one and the loop's start or end.
        between = body.stock_synchronizes and (body.passable or loop.name == "scf.while")
        first, last = _beyond(body.first, between), _beyond(body.last, between)
        if self._may_race(last, first, loop):
            self.barriers.append(blocks[-1].ops[-1])
            body.passable, last = False, last if loop.name == "scf.while" else {}
        return _Stretch(
            first, last, body.passable or not known_trips(loop), body.stock_synchronizes
        )

    def _may_race(
        self, earlier: _Exposed, later: _Exposed, loop: Op | None = None, provable: bool = True
    ) -> bool:
        if not later:
            return False
        rivals = {True: earlier.keys(), False: earlier.keys() & self._writers}
        if sum(len(rivals[self._writes[b]]) for b in later) > MOST_PAIRS:
            return True
        # Two that stock does not order, and that both keep their threads, are as safe as in stock.
        disturbed = earlier.keys() & self._moved | set(compress(earlier, earlier.values()))
        for b, ordered in later.items():
            others = rivals[self._writes[b]]
            for a in others if ordered or b in self._moved else disturbed & others:
                if not self._is_safe(a, b, earlier[a] or ordered, loop, provable):
                    return True
        return False

    def _is_safe(self, a: Op, b: Op, stock_orders: bool, loop: Op | None, provable: bool) -> bool:
        # An atomic, like a volatile load, may tell another block that other addresses are ready.
        if any(op.name not in _PLAIN_ACCESSES or op.flag("isVolatile") for op in (a, b)):
            return False
        first, second = self.m.accesses[a], self.m.accesses[b]
        if not stock_orders and self._never_met(first, second):
            return True
        threads = owners(*self._layout(first)) if first.variable is not None else None
        return (
            provable
            and threads is not None
            and (threads.copies == 1 or (first.writes and second.writes))
            and second.variable is not None
            and threads == owners(*self._layout(second))
            and (not stock_orders or self.addresses.share_an_array(first, second))
            and self.addresses.meet_in_place(first, second, loop)
        )

    def _layout(self, access: GlobalAccess) -> tuple[Layout, Shape]:
        assert access.variable is not None
        return self.assignment[access.variable], access.addresses.type.shape

    def _keeps_threads(self, op: Op) -> bool:
        access = self.m.accesses.get(op)
        if access is None or access.variable is None:
            return op.name not in _NOT_INLINE
        (layout, shape), stock = self._layout(access), self.m.stated[access.variable]
        threads = owners(layout, shape)
        return layout is stock or (threads is not None and threads == owners(stock, shape))

    def _never_met(self, first: GlobalAccess, second: GlobalAccess) -> bool:
        """Of two accesses that stock does not order, in a kernel that is right under stock."""
        mine, theirs = (self.m.alignment.of(access.pointer).bases for access in (first, second))
        apart = not mine & theirs and UNKNOWN_BASE not in mine | theirs
        if apart and pointee_bits(first.pointer) != pointee_bits(second.pointer):
            return True
        return self._is_read_by_two_warps(first) or self._is_read_by_two_warps(second)

    def _is_read_by_two_warps(self, access: GlobalAccess) -> bool:
        """Under stock. A write to one of its addresses would race with one warp or the other."""
        if access.writes:
            return False
        if access.variable is None:
            return self.m.warps(access.op) > 1
        held = costs.held(self.m.stated[access.variable], access.addresses.type.shape)
        return held is not None and 0 in held.warps


def needed_barriers(m: Model, assignment: Assignment, exchanges: Collection[Op]) -> list[Op]:
    """The ops to put a barrier before. The answer converts between warps before `exchanges`."""
    return _Placement(m, assignment, exchanges).place()
