"""Layouts that are worth trying for a tensor that is read or written."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from math import inf, prod

from ...solver.layouts.gf2 import log2
from .attributes import Layout
from .layouts import Shape, axis_mask, blocked, of_columns, shifts

_MOST_IN_THREAD = 128


def _dealt(count: int, room: list[int], order: list[int], first: int | None = None) -> Shape:
    """Deals lanes or warps out to the axes in turn, and takes them from each axis's `room`."""
    dealt = [1] * len(room)
    for axis in [*order, order[0]]:
        share = min(count, room[axis], first or count)
        dealt[axis] *= share
        room[axis] //= share
        count, first = count // share, None
    dealt[order[-1]] *= count
    return tuple(dealt)


def _tile(
    shape: Shape, order: Shape, registers: Shape, lanes: int, warps: int, row: int, across: bool
) -> Layout:
    room = [size // held for size, held in zip(shape, registers, strict=True)]
    by_lane = _dealt(lanes, room, list(order), row)
    by_warp = _dealt(warps, room, [*order[:0:-1], order[0]] if across else list(order))
    return blocked(registers, by_lane, by_warp, order)


@lru_cache(1 << 10)
def coalesced(
    shape: Shape, order: Shape, vector: int, lanes: int, warps: int, wide: bool = False
) -> tuple[Layout, ...]:
    """Vectors of up to `vector` elements along `order[0]`, with the warps along it or across it.

    The first is the one that Triton's own coalescing picks.
    """
    fast = order[0]
    vector = min(vector, shape[fast])
    spread = min(vector, max(prod(shape) // (lanes * warps), 1))
    lengths = [spread, vector, spread // 2, spread // 4]
    if wide:
        lengths += [min(2 * vector, shape[fast]), 1]

    def along(length: int, depth: int = 1) -> Shape:
        sizes = {**dict.fromkeys(order[1:2], depth), fast: length}
        return tuple(sizes.get(axis, 1) for axis in range(len(shape)))

    found = [
        _tile(shape, order, along(length), lanes, warps, row, across)
        for length in dict.fromkeys(filter(None, lengths))
        for row in ((lanes, 8, 4) if wide else (lanes, 8) if length == spread else (lanes,))
        for across in (False, True)
    ]
    # With all of a thread's vectors in neighbouring rows, both sides of a transposition can move
    # vectors, and a thread needs few of the scales that groups of rows share.
    for length in dict.fromkeys(filter(None, lengths) if len(shape) > 1 else ()):
        depth = min(shape[order[1]], prod(shape) // (lanes * warps * length))
        if depth > 1 and (wide or length * lanes >= shape[fast] >= length * 8):
            found.append(_tile(shape, order, along(length, depth), lanes, warps, lanes, True))
    return tuple(dict.fromkeys(found))


@lru_cache(1 << 10)
def by_address(
    shape: Shape, steps: tuple[int, ...], size: int, lanes: int, warps: int
) -> tuple[Layout, ...]:
    """Linear layouts whose lanes follow memory, where no axis does.

    Each bit of an element's index moves its address by one of `steps`, and an element has `size`
    bytes. Threads keep some of the lowest bits, as vectors for the other accesses of the tensor.
    Among the layouts that do, these touch the fewest sectors.
    """
    bits, in_warp = range(len(steps)), log2(lanes)
    in_thread = len(steps) - in_warp - log2(warps)
    run = next((bit for bit in bits if steps[bit] != size << bit), len(steps))
    if in_thread < 0 or size << run >= 128:
        return ()
    found = []
    for kept in range(min(in_thread, 4) + 1):
        nearest = sorted(bits[kept:], key=lambda bit: steps[bit] or 1 << 32)[:in_warp]
        if sorted(nearest) != list(bits[kept : kept + in_warp]) and 0 < steps[nearest[0]] < 32:
            rest = [1 << bit for bit in bits if bit not in nearest]
            across = [1 << bit for bit in nearest]
            found.append(of_columns(rest[:in_thread], across, rest[in_thread:], shape))
    return tuple(found)


@lru_cache(1 << 10)
def repeating(
    shape: Shape, steps: tuple[int | None, ...], repeats: int, lanes: int, warps: int
) -> tuple[Layout, ...]:
    """Each thread holds a run along an axis on which addresses repeat, and so reads fewer.

    `steps` are as for `by_address`, with None for a far one, and `repeats` are the bits that move
    no address. Lanes go first along the axis whose different addresses are nearest.
    """

    def nearest(axis: int) -> float:
        own = steps[shifts(shape)[axis] :][: log2(shape[axis])]
        return min(filter(None, own), default=inf if None in own or not own else 0)

    order = tuple(sorted(row_major(shape), key=nearest))
    share, found = prod(shape) // (lanes * warps), []
    for axis in (axis for axis in order if repeats & axis_mask(shape, axis)):
        for run in (n for n in (2, 4, 8, 16) if n <= min(share, shape[axis])):
            registers = tuple(run if a == axis else 1 for a in range(len(shape)))
            found.append(_tile(shape, order, registers, lanes, warps, lanes, True))
    return tuple(found)


def whole_axes(shape: Shape, axis: int, lanes: int, warps: int) -> Iterator[Layout]:
    """Each thread holds all of `axis`, and of up to two more. Reductions along any of those then
    leave their results in the same threads, and so can be combined."""
    others = [a for a in range(len(shape)) if a != axis]
    for more in (c for count in range(3) for c in combinations(others, count)):
        registers = tuple(size if a in (axis, *more) else 1 for a, size in enumerate(shape))
        if prod(registers) <= _MOST_IN_THREAD:
            yield _tile(shape, row_major(shape), registers, lanes, warps, lanes, False)


def in_words(shape: Shape, axis: int, count: int, lanes: int, warps: int) -> Layout:
    """Each thread has `count` neighbours along `axis`, with copies if the axis has fewer."""
    registers = tuple(count if a == axis else 1 for a in range(len(shape)))
    room = tuple(map(max, shape, registers))
    return _tile(room, row_major(room, axis), registers, lanes, warps, lanes, False)


def row_major(shape: Shape, fast: int | None = None) -> Shape:
    """An order of the axes, fastest first. An axis of one element is never the fastest."""
    axes = sorted(range(len(shape)), key=lambda axis: (axis != fast, shape[axis] == 1, -axis))
    return tuple(axes)
