"""Where to cut a block that is too large for registers, and the passes over it that this takes."""

from itertools import combinations

from ...ir.control import Edge
from ...ir.graph import Graph, Op, Type
from ..layouts import THREADS, Shape
from ..rules.elementwise import ELEMENTWISE
from ..scratch import REDUCE, REDUCE_ALL
from .aliasing import have_one_window, is_global, may_overlap
from .links import Axis, Holder, Links, type_of
from .padding import can_split
from .pieces import may_need_padding
from .regions import (
    BROADCAST,
    CONCAT,
    EXTRACT,
    IOTA,
    LOAD,
    RESHAPE,
    SLICE,
    STORE,
    Region,
    regions,
    uniform_values,
)
from .staging import is_too_large_to_stage

_FEW_ELEMENTS, _MOST_ELEMENTS = 64 * THREADS, 224 * THREADS
"""A thread has 255 registers, and the more it takes, the fewer warps run at once."""
_STORED_CHUNK, _REDUCED_CHUNK = 32 * THREADS, 128 * THREADS
"""In elements. Each chunk of a reduction takes its own shuffles and barriers."""
_SHORTEST_ROW = 64
_MOST_OPS, _MOST_PASSES = 192, 5
_MAKERS = ELEMENTWISE | {LOAD, IOTA, BROADCAST, REDUCE, SLICE, EXTRACT, CONCAT}
_ACCESSES = (LOAD, STORE, "memref.load")
_VIEWS = ("memref.subview", "memref.expand_shape", "memref.collapse_shape")
_CHEAP = (*ELEMENTWISE, *_VIEWS, BROADCAST, "arith.", "vector.broadcast", "memref.load")
_MOVABLE = (*_MAKERS, *_CHEAP, STORE, "vector.")
"""Ops that neither wait for another writer, nor write unseen."""


def _is_too_large(type: Type) -> bool:
    return type.size > _MOST_ELEMENTS


def may_be_streamed(op: Op) -> bool:
    """A quick test, which spares most kernels the search for their regions."""
    if op.name == LOAD and op.result.type.size > _FEW_ELEMENTS and is_global(op):
        return True
    makes_block = op.name in (LOAD, BROADCAST, IOTA) and _is_too_large(op.result.type)
    return makes_block or is_too_large_to_stage(op)


def _flattens(op: Op) -> bool:
    """As Pallas does before it reduces a whole block."""
    return op.name == RESHAPE and all(user.name == REDUCE_ALL for user, _ in op.result.uses)


class Cut:
    """One axis of a region's largest value: the values that have it, and the ops on them."""

    def __init__(self, region: Region, links: Links, axis: Axis) -> None:
        self._links, self._axis, self._family = links, axis, links.family(axis)
        self.axes = dict(self._family)
        self.flattenings = [
            op for op in region.ops if _flattens(op) and op.operands[0] in self.axes
        ]
        ours = {*self.axes, *(op.result for op in self.flattenings)}
        self.ops = [op for op in region.ops if not ours.isdisjoint((*op.operands, *op.results))]
        self._makers = [op for op in self.ops if op.results and op.result in ours]
        self.ends = [op for op in self.ops if ours.isdisjoint(op.results)]
        self.stores = [op for op in self.ends if op.name == STORE]
        self.reductions = [op for op in self.ends if op.name in (REDUCE, REDUCE_ALL)]
        self._others = max((v.type.size for v in region.values if v not in ours), default=0)
        whole = type_of(axis.holder)
        self._across = whole.size // axis.size
        loads = max(sum(op.name == LOAD for op in self.ops), 1)
        chunk = _STORED_CHUNK if self.stores else _REDUCED_CHUNK >> (loads - 1).bit_length()
        least = _SHORTEST_ROW if axis.number == len(whole.shape) - 1 else 1
        self._step = max(chunk >> (self._across - 1).bit_length(), least)

    def operand(self, op: Op, position: int) -> Holder:
        return self._links.operand(op, position)

    def shape(self, holder: Holder, length: int) -> Shape:
        """Its shape in a chunk of this length."""
        sizes, axis = type_of(holder).shape, self.axes.get(holder)
        return tuple(length if number == axis else size for number, size in enumerate(sizes))

    def chunks(self) -> tuple[range, range]:
        """The starts of the even chunks, and the indices of one more, which has the uneven rest
        too. A reduction starts from that one's result."""
        size, step = self._axis.size, self._step
        end = max(size // step - bool(size % step or self.reductions), 0) * step
        return range(0, end, step), range(end, size)

    def fits(self) -> bool:
        return self._step * self._across + self._others <= _MOST_ELEMENTS

    def can_hold(self, reductions: int) -> bool:
        """Whether there are some, and registers for a chunk of each. Only a block that is stored
        has such small chunks."""
        return bool(self.stores) and 0 < reductions * self._step * self._across <= _FEW_ELEMENTS

    def _is_whole(self) -> bool:
        """Whether each value has the axis once and entire, and comes of ops that can be cut."""
        values = {holder for holder in self.axes if not isinstance(holder, Edge)}
        return (
            len(self.axes) == len(self._family)
            and all(axis.size == self._axis.size for axis in self._family)
            and values == {op.result for op in self._makers if op.name in _MAKERS}
            and {user for value in values for user, _ in value.uses}.issubset(self.ops)
            and len(self.stores) + len(self.reductions) == len(self.ends) > 0
        )

    def _keeps_order(self, first: Op, second: Op) -> bool:
        """Loads are made again in any pass, and stores wait for the last."""
        if STORE not in (first.name, second.name) or not may_overlap(first, second):
            return True
        before, after = (self._moved_along(op) for op in (first, second))
        is_alike = before == after and have_one_window(first, second)
        return second.name == STORE and (before is None or is_alike)

    def _moved_along(self, access: Op) -> int | None:
        return self.axes.get(access.operands[0] if access.name == STORE else access.result)

    def can_stream(self) -> bool:
        """Shared memory rules it out: a reduction that moves takes its scratch along."""
        if not self._is_whole():
            return False
        first, last = self.ops[0], self.ends[-1]
        span = [op for op in first.siblings if first.index <= op.index <= last.index]
        accesses = [op for op in span if op.name in _ACCESSES]
        return (
            len(span) <= _MOST_OPS
            and set(span).issuperset(self.ops)
            and all(op.name.startswith(_MOVABLE) for op in span)
            and all(map(is_global, accesses))
            and all(self._keeps_order(*pair) for pair in combinations(accesses, 2))
            and len(self.passes()) <= _MOST_PASSES
        )

    def _can_join(self, end: Op, at: Op, done: set[Op]) -> bool:
        """Whether all that it needs is known at `at`, or can be computed there."""
        needed = {value.owner for value in end.operands}
        for op in reversed([op for op in at.siblings if at.index <= op.index < end.index]):
            if op in needed and op not in done:
                is_small = op.name == LOAD and not _is_too_large(op.result.type)
                is_cheap = len(op.results) == 1 and op.name.startswith(_CHEAP)
                if not (op in self._makers or is_small or is_cheap):
                    return False
                needed.update(value.owner for value in op.operands)
        return True

    def passes(self) -> list[tuple[Op, list[Op]]]:
        """Where each goes, and its ends. Reductions that need none of each other's results share
        one. All stores share the last, since they may overwrite what the others read."""
        found: list[list[Op]] = []
        for end in self.reductions:
            done = set[Op]()
            for members in found:
                if self._can_join(end, members[0], done):
                    members.append(end)
                    break
                done.update(members)
            else:
                found.append([end])
        storing = [(self.ends[-1], self.stores)] if self.stores else []
        return [*((members[0], members) for members in found), *storing]


def _crowds_registers(region: Region, largest: Type) -> bool:
    """Whether a block that fits is still quicker in a loop: if it is uneven and not reduced, if
    two words for each element are held during a reduction, or if it takes exponentials, whose
    latency only many warps hide."""
    if largest.size <= _FEW_ELEMENTS:
        return False
    reductions = [op.index for op in region.ops if op.name in (REDUCE, REDUCE_ALL)]
    if not reductions:
        is_long = largest.shape[-1] > _SHORTEST_ROW or largest.size > 2 * _FEW_ELEMENTS
        return is_long and may_need_padding(largest)
    blocks = [value for value in region.values if value.type.size == largest.size and value.uses]
    lives = [(v.owner.index, max(user.index for user, _ in v.uses), v.type.bits) for v in blocks]
    held = (sum(bits for first, last, bits in lives if first < at < last) for at in reductions)
    return max(held) >= 64 or any(value.owner.name.startswith("math.exp") for value in blocks)


def _best_cut(region: Region) -> Cut | None:
    """With the fewest passes, and then the outermost. A block that fits is read only once."""
    if region.pinned or region.tiled:
        return None
    largest = max(region.values, key=lambda value: value.type.size)
    spills = _is_too_large(largest.type) or any(map(is_too_large_to_stage, region.ops))
    if not (
        (spills or _crowds_registers(region, largest.type)) and all(map(can_split, region.ops))
    ):
        return None
    links = Links(region)
    cuts = [Cut(region, links, Axis(largest, n)) for n in range(len(largest.type.shape))]
    possible = [cut for cut in cuts if cut.fits() and cut.can_stream()]
    best = min(possible, key=lambda cut: len(cut.passes()), default=None)
    return best if best and (spills or len(best.passes()) == 1) else None


def best_cuts(graph: Graph) -> list[Cut]:
    """Each is judged with the others' stores where they were, so none may move into another."""
    found, last_store = list[Cut](), 0
    cuts = filter(None, map(_best_cut, regions(graph, uniform_values(graph))))
    for cut in sorted(cuts, key=lambda cut: cut.ops[0].index):
        if cut.ops[0].index > last_store:
            found.append(cut)
            last_store = cut.ends[-1].index if cut.stores else last_store
    return found
