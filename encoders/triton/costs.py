"""What one warp does for an op under a layout, counted as Triton lowers it.

Each function returns a Work, which a target's weights turn into a price.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, reduce
from math import prod
from operator import mul, or_, xor
from typing import NamedTuple

from ...solver.layouts import gf2
from ...solver.layouts.linear import BLOCK, LANE, REGISTER, WARP
from ...solver.problem import Assignment, Problem
from ..prices import Priced
from .attributes import Layout
from .indices.runs import Axis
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


def added(left: Work, right: Work, times: float = 1) -> Work:
    return Work(*[a + times * b for a, b in zip(left, right, strict=True)])


def words_of(bits: int) -> int:
    return -(-bits // 32)


def along(bases: tuple[int, ...], mask: int) -> int:
    return sum([bool(basis & mask) for basis in bases])


def constant(_: Layout, work: Work) -> Work:
    return work


@lru_cache(1 << 12)
def arithmetic(layout: Layout, shape: Shape) -> Work:
    """Copies are not free: every thread computes each element that it holds."""
    mine = held(layout, shape)
    return NOTHING if mine is None else Work(arithmetic=mine.elements)


def crowding(layout: Layout, shape: Shape, bits: int) -> Work:
    mine = held(layout, shape)
    words = 0 if mine is None else mine.elements * max(bits, 16) // 32
    excess = words - _COMFORTABLE_REGISTERS
    return Work(crowding=excess) if excess > 0 else NOTHING


type Addresses = bytes
"""Of each element, as `evaluation` gives them."""


class AddressPattern(NamedTuple):
    """A read or a write of global memory."""

    shape: Shape
    bytes: int
    """Of an element."""
    axes: tuple[Axis, ...]
    """Of its addresses."""
    vectors: tuple[int, ...]
    """Along each axis, the most elements that Triton would move at once."""
    store: bool
    cached: bool = False
    """Whether other blocks are taken to read the same memory."""
    exact: Addresses | None = None
    """Where `axes` do not tell how far apart they are."""
    asynchronous: bool = False
    """Whether it is NVIDIA's copy to shared memory."""
    merged: int = 0
    """The bits of an element's index along which a thread's loads are of one address, and are
    made once."""


@lru_cache(1 << 12)
def distances(access: AddressPattern) -> dict[int, int | None]:
    """For each bit of an element's index, how many bytes it moves the address. None is far."""
    distances: dict[int, int | None] = {0: 0}
    if access.exact:
        at = memoryview(access.exact).cast("I")
        return distances | {1 << b: abs(at[1 << b] - at[0]) for b in range(gf2.log2(len(at)))}
    for size, start, axis in zip(access.shape, shifts(access.shape), access.axes, strict=True):
        for bit in range(size.bit_length() - 1):
            stride = 1 if 1 << bit < axis.contiguity else axis.stride
            if 1 << bit < axis.constancy:
                stride = 0
            distances[1 << start + bit] = (
                None if stride is None else abs(stride) * access.bytes << bit
            )
    return distances


def vector(layout: Layout, access: AddressPattern) -> int:
    mine = held(layout, access.shape)
    return 1 if mine is None else vector_length(mine, access.shape, access.vectors)


def vector_length(mine: Held, shape: Shape, vectors: tuple[int, ...]) -> int:
    """The elements that a lane moves at once: its first registers, if they walk along one axis."""
    if not mine.registers:
        return 1
    first, longest, length = mine.registers[0], 1, 1
    for start, size, most in zip(shifts(shape), shape, vectors, strict=True):
        if 1 << start == first and size > 1:
            longest = most
    for register in mine.registers:
        if length == longest or register != first * length:
            break
        length *= 2
    return length


def _touched(distances: list[int | None], width: int, unit: int) -> float:
    """How many aligned pieces of `unit` bytes one instruction touches."""
    near = [d for d in distances if d is not None and d < unit]
    return -(-(sum(near) + width) // unit) << len(distances) - len(near)


def _counted(mine: Held, length: int, access: AddressPattern, unit: int) -> float:
    """The same from exact addresses, as the mean of a few instructions of a few warps."""
    at, lanes = memoryview(access.exact or b"").cast("I"), [0]
    for basis in mine.lanes:
        lanes += [lane ^ basis for lane in lanes]
    others = mine.registers[gf2.log2(length) :] + mine.warps
    starts = {reduce(xor, bases, 0) for bases in ((), others, others[::2], others[1::2])}
    return sum(len({at[start ^ lane] // unit for lane in lanes}) for start in starts) / len(starts)


@lru_cache(1 << 6)
def _distinct(addresses: Addresses) -> int:
    return len(set(memoryview(addresses).cast("I")))


@lru_cache(1 << 12)
def global_access(layout: Layout, access: AddressPattern, target: Target) -> Work:
    mine = held(layout, access.shape)
    if mine is None:
        return NOTHING
    length, moves = vector_length(mine, access.shape, access.vectors), distances(access)
    repeats = sum([register & access.merged == register for register in mine.registers])
    instructions, width = mine.elements // length >> repeats, length * access.bytes
    units = target.sector_bytes, target.line_bytes
    if access.exact:
        pieces = [_counted(mine, length, access, unit) for unit in units]
        distinct = _distinct(access.exact)
    else:
        lanes = list(map(moves.get, mine.lanes))
        pieces = [_touched(lanes, width, unit) for unit in units]
        distinct = prod(access.shape) >> list(moves.values()).count(0) - 1
    traffic = distinct * access.bytes / target.sector_bytes / (1 << len(mine.warps))
    # Of the warps that hold the same elements, only one stores them or copies them.
    share = 1 << mine.warps.count(0) if access.store or access.asynchronous else 1
    sectors, lines = [instructions * count / share for count in pieces]
    if access.store:
        return Work(stores=instructions, store_lines=lines, store_sectors=sectors, traffic=traffic)
    return Work(
        loads=instructions,
        load_lines=lines,
        load_sectors=sectors,
        # Only the widest copies pass the L1 cache by. Others put each line in it.
        wavefronts=lines if access.asynchronous and width < target.vector_bytes else 0,
        traffic=0 if access.cached else traffic,
        cached=traffic if access.cached else 0,
    )


def _ways(words: list[int]) -> int:
    """The wavefronts of a warp whose lane bits move its address by these numbers of words."""
    return 1 << gf2.rank(words) - gf2.rank([word % _BANKS for word in words])


def array_offsets(columns: Iterable[int], shape: Shape, order: Iterable[int]) -> list[int]:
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
    results = mine.elements >> along(mine.registers, mask)
    rounds, across = along(mine.lanes, mask), along(mine.warps, mask)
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
    offsets = array_offsets(mine.lanes, shape, order)
    ways = 1 if swizzles else _ways([at << across for at in offsets])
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
    runs, rounds, across = mine.elements // run, along(mine.lanes, mask), along(mine.warps, mask)
    accesses = runs * words * (1 + (1 << across)) if across else 0
    return Work(
        arithmetic=(2 * mine.elements + 2 * runs * rounds + accesses) * instructions,
        shuffles=runs * words * (rounds + 1) if rounds else 0,
        barriers=2 if across else 0,
        shared_accesses=accesses,
        wavefronts=accesses,
    )


@lru_cache(1 << 12)
def _column_owners(layout: Layout, shape: Shape, axis: int) -> list[Shape] | None:
    """The bases of the threads, without `axis`. None unless each warp owns whole columns."""
    found = linear(layout, shape)
    if found is None or any(b[axis] for level in (WARP, BLOCK) for b in found.bases(level)):
        return None
    bases = found.bases(LANE) + found.bases(WARP) + found.bases(BLOCK)
    return [(*basis[:axis], *basis[axis + 1 :]) for basis in bases]


def gathers_in_warp(
    source: Layout, indices: Layout, shapes: tuple[Shape, Shape], axis: int
) -> bool:
    """Whether each warp owns whole columns, and the same lanes own them on both sides."""
    owners = _column_owners(source, shapes[0], axis)
    return owners is not None and owners == _column_owners(indices, shapes[1], axis)


@lru_cache(1 << 12)
def _scratch_ways(columns: tuple[int, ...], shape: Shape, bits: int) -> tuple[int, int]:
    """Of a gather's buffer, whose first axis is fastest and which has no swizzle: the wavefronts
    that reach the elements which `columns` span, and the banks that those lie in."""
    words = [at * max(bits, 8) // 32 for at in array_offsets(columns, shape, range(len(shape)))]
    return _ways(words), 1 << gf2.rank([word % _BANKS for word in words])


def gather(
    source: Layout, indices: Layout, shapes: tuple[Shape, Shape], axis: int, bits: int
) -> Work:
    table, picks = held(source, shapes[0]), held(indices, shapes[1])
    if table is None or picks is None:
        return NOTHING
    if gathers_in_warp(source, indices, shapes, axis):
        # A lane cannot name another's register: it fetches each one that might be wanted.
        tries = picks.elements << along(table.registers, axis_mask(shapes[0], axis))
        return Work(shuffles=tries * words_of(bits), arithmetic=2 * tries + 4 * picks.elements)
    # The buffer is written one element at a time. Indices are taken to be random.
    shape = shapes[0]
    written, _ = _scratch_ways(table.lanes, shape, bits)
    others = [
        (start, shifts(shape)[a], shape[a] - 1)
        for a, start in enumerate(shifts(shapes[1]))
        if a != axis
    ]
    columns = [
        sum([(lane >> old & mask) << new for old, new, mask in others]) for lane in picks.lanes
    ]
    columns += [1 << shifts(shape)[axis] + bit for bit in range(shape[axis].bit_length() - 1)]
    ways, banks = _scratch_ways(tuple(columns), shape, bits)
    read = min(ways, _BANKS / banks + _CHANCE_WAYS)
    return Work(
        arithmetic=2 * picks.elements,
        barriers=2,
        shared_accesses=table.elements + picks.elements,
        wavefronts=table.elements * written + picks.elements * read,
    )


def total_work(problem: Problem, assignment: Assignment) -> Work:
    """What an assignment's cost is the price of. The weights are fitted to it."""
    times: defaultdict[Work, int] = defaultdict(int)
    for scope, amount, weight, _ in problem.costs:
        if isinstance(amount, Priced):
            times[amount.work(*[assignment[v] for v in scope])] += weight
    for source, price, uses in problem.conversions.values():
        weights: dict[Layout, int] = {}
        for use in uses:
            if (layout := assignment[use.variable]) is not assignment[source]:
                weights[layout] = max(weights.get(layout, 0), use.weight)
        if isinstance(price, Priced):
            for layout, weight in weights.items():
                times[price.work(assignment[source], layout) or NOTHING] += weight
    return Work(*[sum(map(mul, kind, times.values())) for kind in zip(*times, strict=True)])
