"""What one warp does to change a tensor's layout, counted as Triton lowers it."""

from functools import lru_cache, reduce
from math import prod
from operator import mul, or_
from typing import Any, NamedTuple

import numpy as np

from ...solver.kinds import Kinds, sorts_cells_of
from ...solver.layouts.linear import Conversion, conversion
from ...solver.problem import Domain
from .attributes import Layout
from .costs import NOTHING, Held, held, words_of
from .layouts import Shape, linear
from .targets import Work

_COPIES = 1 << 62
"""In a mask of an element's bits, it stands for a lane that holds copies."""


class Relayout(NamedTuple):
    kind: Conversion
    work: Work
    scratch: int = 0
    """Bytes of shared memory."""


class _Side(NamedTuple):
    """Numbers of one layout, or arrays with those of many."""

    registers: Any
    """A hash, as the next two are."""
    lanes: Any
    warps: Any
    lane_bits: Any
    register_bits: Any
    in_thread: Any
    """A mask of the bits of an element's index, as the rest are."""
    in_word: Any
    """Those of the first four registers."""
    in_quad: Any
    """Those of four neighbouring lanes."""
    across_quads: Any


class _Meeting(NamedTuple):
    """All that matters of two layouts whose bases are single bits. Counts are below 64."""

    lane_bits: Any
    before_bits: Any
    after_bits: Any
    common_bits: Any
    """Of the registers that lie alike in both."""
    same_threads: Any
    same_registers: Any
    may_shuffle: Any
    """Triton shuffles only if at most one bit moves between registers and lanes, and only between
    layouts in which no lane holds copies."""
    repacks_before: Any
    """Bytes travel in words of those that both sides hold. A side whose own words have others
    takes them apart. Wider values are packed by the instruction that computes them."""
    repacks_after: Any
    rows: Any
    """Whether one side's quads hold the other's vectors, as for ldmatrix and stmatrix."""
    columns: Any
    """The same for their transposed forms."""


_PLACES = np.cumprod([1, 64, 64, 64, 64, 2, 2, 2, 2, 2, 2])
"""Of a meeting's fields, as the digits of one number."""


@lru_cache(1 << 14)
def _side(mine: Held) -> _Side:
    lanes = [lane or _COPIES for lane in mine.lanes]
    word, quad, rest = [reduce(or_, each, 0) for each in (mine.registers[:2], lanes[:2], lanes[2:])]
    registers, threads, warps = map(hash, (mine.registers, mine.lanes, mine.warps))
    bits = len(lanes), len(mine.registers)
    return _Side(registers, threads, warps, *bits, mine.in_thread, word, quad, rest)


def _meeting(a: _Side, b: _Side, count: Any = int.bit_count) -> _Meeting:
    not_a, not_b, same_warps = ~a.in_thread, ~b.in_thread, a.warps == b.warps
    in_lanes = (a.in_quad | a.across_quads) | (b.in_quad | b.across_quads)
    return _Meeting(
        a.lane_bits,
        a.register_bits,
        b.register_bits,
        count(a.in_thread & b.in_thread),
        same_warps & (a.lanes == b.lanes),
        a.registers == b.registers,
        same_warps & (count(b.in_thread & not_a) < 2) & (in_lanes < _COPIES),
        a.in_word & not_b != 0,
        b.in_word & not_a != 0,
        (a.in_quad & not_b == 0) | (b.in_quad & not_a == 0),
        (a.across_quads & not_b == 0) | (b.across_quads & not_a == 0),
    )


def _repacking(m: _Meeting, bits: int) -> float:
    elements: int = (m.repacks_before << m.before_bits) + (m.repacks_after << m.after_bits)
    return elements / 2 if bits == 8 else 0


@lru_cache(1 << 15)
def relayout(
    source: Layout, result: Layout, shape: Shape, bits: int, matrices: bool = False
) -> Relayout:
    """With `matrices`, the chip has ldmatrix and stmatrix."""
    before, after, bits = held(source, shape), held(result, shape), max(bits, 8)
    if before is None or after is None:
        return Relayout(Conversion.SHARED, Work(barriers=2), prod(shape) * bits // 8)
    m = _meeting(_side(before), _side(after))
    if m.same_threads and before.in_thread == after.in_thread:
        # Registers are only renamed, though narrow values may have to be packed again.
        moved = not m.same_registers and bits < 32
        return Relayout(Conversion.REGISTERS, Work(arithmetic=moved * after.elements / 2))
    if m.same_threads or m.may_shuffle:
        forms = linear(source, shape), linear(result, shape)
        assert forms[0] is not None and forms[1] is not None
        kind = conversion(forms[0], forms[1])
        if kind <= Conversion.REGISTERS:
            return Relayout(Conversion.REGISTERS, NOTHING)
        if kind is Conversion.SHUFFLES and m.may_shuffle:
            words = max(after.elements * bits // 32, 1)
            swaps = (after.in_thread & ~before.in_thread).bit_count()
            moves = 2 * words * swaps + _repacking(m, bits)
            return Relayout(kind, Work(shuffles=words, arithmetic=moves))
    return _through_shared(m, prod(shape), bits, matrices)


@lru_cache(1 << 12)
def _through_shared(m: _Meeting, size: int, bits: int, matrices: bool) -> Relayout:
    common = 1 << m.common_bits
    length = min(common, max(128 // bits, 1))
    # Registers that both sides have, beyond a vector, take turns in a smaller buffer.
    rounds = waits = common // length
    # With ldmatrix or stmatrix, every further register that the two share is a round of its own.
    if matrices and bits == 16 and m.columns:
        waits = common
    elif matrices and bits <= 32 and m.rows:
        waits = max(rounds, common * bits // 32)
    instructions = (1 << m.before_bits) // length + (1 << m.after_bits) // length
    phases = words_of(length * bits) * max((1 << m.lane_bits) // 32, 1)
    work = Work(
        arithmetic=_repacking(m, bits),
        barriers=2 * waits,
        shared_accesses=instructions,
        wavefronts=instructions * phases,
    )
    return Relayout(Conversion.SHARED, work, size * bits // 8 // rounds)


def conversion_work(
    source: Layout, result: Layout, shape: Shape, bits: int, room: int | None, matrices: bool
) -> Work | None:
    """`room` is the shared memory that a conversion may take, or None to stay in each thread."""
    kind, work, scratch = relayout(source, result, shape, bits, matrices)
    return None if kind > Conversion.REGISTERS and (room is None or scratch > room) else work


@sorts_cells_of(conversion_work)
def _alike(sources: Domain, results: Domain, shape: Shape, *_: object) -> Kinds | None:
    return _meetings(sources, results, shape)


def _has_single_bits(mine: Held, size: int) -> bool:
    bases = [*mine.registers, *filter(None, mine.lanes + mine.warps)]
    return sum(bases) == reduce(or_, bases, 0) == size - 1 == (1 << len(bases)) - 1


@lru_cache(1 << 10)
def _sides(layouts: Domain, shape: Shape) -> Kinds | None:
    """A row for each field. With any unusual layout among them, pairs are priced one by one."""
    found, size = [held(layout, shape) for layout in layouts.values], prod(shape)
    usual = [mine for mine in found if mine and _has_single_bits(mine, size)]
    if len(usual) < len(found):
        return None
    return np.array(list(map(_side, usual)), np.int64).T


@lru_cache(1 << 10)
def _meetings(sources: Domain, results: Domain, shape: Shape) -> Kinds | None:
    rows, columns = _sides(sources, shape), _sides(results, shape)
    if rows is None or columns is None:
        return None
    fields = _meeting(_Side(*rows[:, :, None]), _Side(*columns), np.bitwise_count)
    kinds: Kinds = sum(map(mul, fields, _PLACES))
    return kinds
