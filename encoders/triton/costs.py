"""What one warp does for an op under a layout, counted as Triton lowers it.

Each function returns a Work, which a target's weights turn into a price.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from math import prod
from operator import mul, or_
from typing import Any, NamedTuple, cast

from ...solver.layouts import gf2
from ...solver.layouts.linear import BLOCK, LANE, REGISTER, WARP, Conversion, conversion
from ...solver.problem import Assignment, Problem
from .alignment import Axis
from .attributes import Layout
from .layouts import Shape, axis_mask, linear, shifts
from .targets import Target, Work

NOTHING = Work()
_COMFORTABLE_REGISTERS = 32
_BANKS = 32
_CHANCE_WAYS = 2.5
"""The wavefronts that random addresses take beyond those of evenly spread ones."""


class Held(NamedTuple):
    """A linear layout's bases, without the registers that only hold copies."""

    registers: tuple[int, ...]
    lanes: tuple[int, ...]
    warps: tuple[int, ...]
    """The bases of a cluster's blocks too."""
    elements: int
    """Of each thread."""
    in_thread: int
    """The bits of an element's index that the registers walk."""


@lru_cache(1 << 14)
def held(layout: Layout, shape: Shape) -> Held | None:
    found = linear(layout, shape)
    if found is None:
        return None
    registers = tuple(filter(None, found.columns(REGISTER)))
    warps = found.columns(WARP) + found.columns(BLOCK)
    return Held(
        registers, found.columns(LANE), warps, 1 << len(registers), reduce(or_, registers, 0)
    )


@lru_cache(1 << 15)
def priced(*arguments: Any) -> int:
    """The price of `count(*layouts, *facts)`, given layouts, `count`, facts and weights."""
    *layouts, count, facts, weights = arguments
    return price(count(*layouts, *facts), weights)


def price(work: Work, weights: Work) -> int:
    return round(sum(map(mul, work, weights)))


def added(left: Work, right: Work, times: float = 1) -> Work:
    return Work(*[a + times * b for a, b in zip(left, right, strict=True)])


def _words(bits: int) -> int:
    return -(-bits // 32)


def _along(bases: tuple[int, ...], mask: int) -> int:
    return sum([bool(basis & mask) for basis in bases])


def constant(_: Layout, work: Work) -> Work:
    return work


def arithmetic(layout: Layout, shape: Shape) -> Work:
    """Copies are not free: every thread computes each element that it holds."""
    mine = held(layout, shape)
    return NOTHING if mine is None else Work(arithmetic=mine.elements)


def crowding(layout: Layout, shape: Shape, bits: int) -> Work:
    mine = held(layout, shape)
    words = 0 if mine is None else mine.elements * max(bits, 16) // 32
    return Work(crowding=max(words - _COMFORTABLE_REGISTERS, 0))


class Access(NamedTuple):
    """A read or a write of global memory."""

    shape: Shape
    bytes: int
    """Of an element."""
    axes: tuple[Axis, ...]
    """Of its addresses."""
    uniform: tuple[int, ...]
    """Along each axis, the runs in which its mask is the same."""
    store: bool
    widest: int
    """The most bytes that a lane can move at once."""
    cached: bool = False
    """Whether other blocks are taken to read the same memory."""

    def longest_vector(self, axis: int) -> int:
        known = self.axes[axis]
        aligned = known.divisibility // self.bytes
        return max(min(known.contiguity, aligned, self.uniform[axis], self.widest // self.bytes), 1)


@lru_cache(1 << 12)
def _distances(access: Access) -> dict[int, int | None]:
    """For each bit of an element's index, how many bytes it moves the address. None is far."""
    distances: dict[int, int | None] = {0: 0}
    for size, start, axis in zip(access.shape, shifts(access.shape), access.axes, strict=True):
        for bit in range(size.bit_length() - 1):
            stride = 1 if 1 << bit < axis.contiguity else axis.stride
            if 1 << bit < axis.constancy:
                stride = 0
            distances[1 << start + bit] = (
                None if stride is None else abs(stride) * access.bytes << bit
            )
    return distances


def vector(layout: Layout, access: Access) -> int:
    """The elements that a lane moves at once: its first registers, if they walk along one axis."""
    mine, shape = held(layout, access.shape), access.shape
    if mine is None or not mine.registers:
        return 1
    first = mine.registers[0]
    axis = next(
        (a for a, start in enumerate(shifts(shape)) if 1 << start == first and shape[a] > 1), None
    )
    longest, length = 1 if axis is None else access.longest_vector(axis), 1
    for register in mine.registers:
        if length == longest or register != first * length:
            break
        length *= 2
    return length


def _touched(distances: list[int | None], width: int, unit: int) -> int:
    """How many aligned pieces of `unit` bytes one instruction touches."""
    near = [d for d in distances if d is not None and d < unit]
    return -(-(sum(near) + width) // unit) << len(distances) - len(near)


def global_access(layout: Layout, access: Access, target: Target) -> Work:
    mine = held(layout, access.shape)
    if mine is None:
        return NOTHING
    length, moves = vector(layout, access), _distances(access)
    instructions, width = mine.elements // length, length * access.bytes
    lanes = [moves.get(lane) for lane in mine.lanes]
    sectors = instructions * _touched(lanes, width, target.sector_bytes)
    lines = instructions * _touched(lanes, width, target.line_bytes)
    distinct = prod(access.shape) >> list(moves.values()).count(0) - 1
    traffic = distinct * access.bytes / target.sector_bytes / (1 << len(mine.warps))
    if not access.store:
        work = Work(loads=instructions, load_lines=lines, load_sectors=sectors)
        return work._replace(cached=traffic) if access.cached else work._replace(traffic=traffic)
    # Of the warps that hold copies, only one writes.
    share = 1 << mine.warps.count(0)
    return Work(
        stores=instructions,
        store_lines=lines / share,
        store_sectors=sectors / share,
        traffic=traffic,
    )


class Relayout(NamedTuple):
    kind: Conversion
    work: Work
    scratch: int = 0
    """Bytes of shared memory."""


@lru_cache(1 << 15)
def relayout(source: Layout, result: Layout, shape: Shape, bits: int) -> Relayout:
    before, after, bits = held(source, shape), held(result, shape), max(bits, 8)
    if before is None or after is None:
        return Relayout(Conversion.SHARED, Work(barriers=2), prod(shape) * bits // 8)
    if before.warps == after.warps:
        if before.lanes == after.lanes and before.in_thread == after.in_thread:
            # Registers are only renamed, though narrow values may have to be packed again.
            moved = before.registers != after.registers and bits < 32
            return Relayout(Conversion.REGISTERS, Work(arithmetic=moved * after.elements / 2))
        forms = linear(source, shape), linear(result, shape)
        assert forms[0] is not None and forms[1] is not None
        kind = conversion(forms[0], forms[1])
        if kind <= Conversion.REGISTERS:
            return Relayout(Conversion.REGISTERS, NOTHING)
        # Triton shuffles only if at most one bit moves between registers and lanes, and only
        # between layouts in which no lane holds copies.
        swaps = (after.in_thread & ~before.in_thread).bit_count()
        if kind is Conversion.SHUFFLES and swaps < 2 and 0 not in before.lanes + after.lanes:
            words = max(after.elements * bits // 32, 1)
            return Relayout(kind, Work(shuffles=words, arithmetic=2 * words * swaps))
    common = 1 << (before.in_thread & after.in_thread).bit_count()
    length, lanes = min(common, max(128 // bits, 1)), 1 << len(before.lanes)
    # Registers that both sides have, beyond a vector, take turns in a smaller buffer.
    rounds = common // length
    stored, loaded = before.elements // length, after.elements // length
    instructions = stored + loaded
    phases = _words(length * bits) * max(lanes // 32, 1)
    work = Work(barriers=2 * rounds, shared_accesses=instructions, wavefronts=instructions * phases)
    return Relayout(Conversion.SHARED, work, prod(shape) * bits // 8 // rounds)


def conversion_price(
    source: Layout, result: Layout, shape: Shape, bits: int, room: int | None, weights: Work
) -> int | None:
    """`room` is the shared memory that a conversion may take, or None to stay in each thread."""
    kind, work, scratch = relayout(source, result, shape, bits)
    if kind > Conversion.REGISTERS and (room is None or scratch > room):
        return None
    return 1 + price(work, weights)


def _ways(words: list[int]) -> int:
    """The wavefronts of a warp whose lane bits move its address by these numbers of words."""
    return 1 << gf2.rank(words) - gf2.rank([word % _BANKS for word in words])


def _offsets(columns: Iterable[int], shape: Shape, order: Iterable[int]) -> list[int]:
    """Of elements in an array with no swizzle, whose axes are in `order`, fastest first."""
    starts, moves, stride = shifts(shape), [], 1
    for axis in order:
        moves.append((starts[axis], shape[axis] - 1, stride))
        stride *= shape[axis]
    return [sum([(c >> start & mask) * unit for start, mask, unit in moves]) for c in columns]


def reduction(
    layout: Layout, shape: Shape, axis: int, words: int, instructions: float, swizzles: bool
) -> Work:
    """In each thread, then by shuffles in each warp, then between warps in shared memory."""
    mine = held(layout, shape)
    if mine is None:
        return NOTHING
    mask = axis_mask(shape, axis)
    results = mine.elements >> _along(mine.registers, mask)
    rounds, across = _along(mine.lanes, mask), _along(mine.warps, mask)
    combined, shuffles = mine.elements - results + results * rounds, results * rounds * words
    if not across:
        return Work(arithmetic=combined * instructions, shuffles=shuffles)
    threads = 1 << len(mine.lanes) + len(mine.warps)
    passes = max((prod(shape) // shape[axis] << across) // threads, 1)
    # Triton 3.6 puts the warps' partial results for one element side by side, with no swizzle. A
    # sum down the columns of a tile that is read in vectors can so meet in one bank 32 ways.
    walked = [
        a for c in mine.registers + mine.lanes for a in range(len(shape)) if c & axis_mask(shape, a)
    ]
    order = [a for a in dict.fromkeys([*walked, *reversed(range(len(shape)))]) if a != axis]
    ways = 1 if swizzles else _ways([at << across for at in _offsets(mine.lanes, shape, order)])
    return Work(
        arithmetic=(combined + passes * across) * instructions,
        shuffles=shuffles + passes * across * words,
        barriers=3,
        shared_accesses=2 * words * (results + passes),
        wavefronts=2 * words * (results * ways + passes),
    )


def scan(layout: Layout, shape: Shape, axis: int, words: int, instructions: float) -> Work:
    """Each run of neighbours in a thread is scanned there, and its total between threads."""
    mine = held(layout, shape)
    if mine is None:
        return NOTHING
    mask, run = axis_mask(shape, axis), 1
    while run << shifts(shape)[axis] & mask & mine.in_thread:
        run *= 2
    runs, rounds, across = mine.elements // run, _along(mine.lanes, mask), _along(mine.warps, mask)
    accesses = runs * words * (1 + (1 << across)) if across else 0
    return Work(
        arithmetic=(2 * mine.elements + 2 * runs * rounds + accesses) * instructions,
        shuffles=runs * words * (rounds + 1) if rounds else 0,
        barriers=2 if across else 0,
        shared_accesses=accesses,
        wavefronts=accesses,
    )


def gathers_in_warp(
    source: Layout, indices: Layout, shapes: tuple[Shape, Shape], axis: int
) -> bool:
    """Whether each warp owns whole columns, and the same lanes own them on both sides."""
    threads = []
    for layout, shape in zip((source, indices), shapes, strict=True):
        found = linear(layout, shape)
        if found is None or any(b[axis] for level in (WARP, BLOCK) for b in found.bases(level)):
            return False
        bases = found.bases(LANE) + found.bases(WARP) + found.bases(BLOCK)
        threads.append([(*basis[:axis], *basis[axis + 1 :]) for basis in bases])
    return threads[0] == threads[1]


def gather(
    source: Layout, indices: Layout, shapes: tuple[Shape, Shape], axis: int, bits: int
) -> Work:
    table, picks = held(source, shapes[0]), held(indices, shapes[1])
    if table is None or picks is None:
        return NOTHING
    if gathers_in_warp(source, indices, shapes, axis):
        # A lane cannot name another's register: it fetches each one that might be wanted.
        tries = picks.elements << _along(table.registers, axis_mask(shapes[0], axis))
        return Work(shuffles=tries * _words(bits), arithmetic=2 * tries + 4 * picks.elements)
    # The scratch buffer has its first axis fastest and no swizzle, and is written one element at
    # a time. Indices are taken to be random.
    shape, order, size = shapes[0], range(len(shapes[0])), max(bits, 8)
    written = _ways([at * size // 32 for at in _offsets(table.lanes, shape, order)])
    others = [
        (start, shifts(shape)[a], shape[a] - 1)
        for a, start in enumerate(shifts(shapes[1]))
        if a != axis
    ]
    columns = [
        sum([(lane >> old & mask) << new for old, new, mask in others]) for lane in picks.lanes
    ]
    columns += [1 << shifts(shape)[axis] + bit for bit in range(shape[axis].bit_length() - 1)]
    reach = [at * size // 32 for at in _offsets(columns, shape, order)]
    banks = 1 << gf2.rank([word % _BANKS for word in reach])
    read = min(_ways(reach), _BANKS / banks + _CHANCE_WAYS)
    return Work(
        arithmetic=2 * picks.elements,
        barriers=2,
        shared_accesses=table.elements + picks.elements,
        wavefronts=table.elements * written + picks.elements * read,
    )


type Count = Callable[..., Work]


def total_work(problem: Problem, assignment: Assignment) -> Work:
    """What an assignment's cost is the price of. The weights are fitted to it."""
    total = NOTHING
    for scope, amount, weight, _ in problem.costs:
        if amount.function is priced:
            count, facts, _ = cast("tuple[Count, tuple[Any, ...], Work]", amount.arguments)
            total = added(total, count(*[assignment[v] for v in scope], *facts), weight)
    for source, price, uses in problem.conversions.values():
        weights: dict[Layout, int] = {}
        for use in uses:
            layout = assignment[use.variable]
            weights[layout] = max(weights.get(layout, 0), use.weight)
        for layout, weight in weights.items():
            if layout is not assignment[source]:
                work = relayout(assignment[source], layout, *price.arguments[:2]).work
                total = added(total, work, weight)
    return total
