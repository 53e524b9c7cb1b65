"""The pieces in which threads can share an axis of uneven length.

The lowering has no masked transfer, so an axis is padded with its own elements. In tiles of 32, a
row of 197 is the pieces 0:192 and 165:197, side by side: 224 elements, of which 27 are repeats.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple

from ....solver.problem import CACHE_SIZE
from ...ir.graph import Type, Value
from ..layouts import THREADS, WARP, Shape
from ..refs import kind_of
from ..rows import LONG_ROW, longest_vector
from ..scratch import REDUCE, reduced_axes
from ..targets import RUN_BYTES, SECTOR_BYTES, VECTOR_BYTES
from .links import Axis, Holder, Links, type_of
from .regions import LOAD, STORE, Region

_LARGEST_TILE, _MOST_CUTS, _FEW_REGISTERS = 1 << 11, 9, 4
_MOST_REPEATS, _MOST_REPEATED_ROWS = 0.3, 0.15
_SHORT_ROW_BYTES, _SHORT_SUMMAND_BYTES = 80, 48
"""Up to here a thread does better with whole rows, whose sectors the cache keeps for it. The
second holds where rows are reduced into one, so that a whole row spares a thread no shuffle."""


class Piece(NamedTuple):
    start: int
    size: int
    repeats: int = 0
    """How many of its first elements the piece before it has too."""


def _idles_threads(shape: Shape, tile: Sequence[int]) -> bool:
    """Whether a value's largest tile leaves threads to repeat more than a little work."""
    return prod(tile) < THREADS and prod(shape) > _FEW_REGISTERS * prod(tile)


def _wastes_sectors(shape: Shape, tile: Sequence[int], bits: int, short: int) -> bool:
    """Whether a value's largest tile allows only short runs of global memory."""
    if shape[-1] * bits <= 8 * short or prod(shape) <= _FEW_REGISTERS * prod(tile):
        return False
    narrow = tile[-1] < WARP and prod(tile) * bits < 8 * VECTOR_BYTES * THREADS
    return narrow or tile[-1] * bits < 8 * RUN_BYTES


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1


def _repeats(lengths: Sequence[int], tile: int) -> float:
    return sum(-length % tile for length in lengths) / sum(lengths)


def _row_tile(lengths: Sequence[int], rows: int, bits: int) -> int:
    """A warp's worth of the longest vectors, or what leaves no thread idle. A short row takes a
    shorter tile, down to a sector, since each repeat costs as much arithmetic as an element."""
    vector = longest_vector(lengths, bits)
    filling = vector * THREADS // gcd(rows, THREADS)
    sharing = THREADS if min(lengths) > LONG_ROW and vector * bits <= 32 else WARP
    tile = min(max(filling, vector * sharing), _floor_power(min(lengths)))
    least = max(filling, 8 * SECTOR_BYTES // bits)
    while tile > least and _repeats(lengths, tile) > _MOST_REPEATS:
        tile //= 2
    return tile


def _column_tile(
    lengths: Sequence[Sequence[int]], tile: Sequence[int], bits: int, short: int
) -> int:
    """Enough rows for the threads that a row leaves over once each has the longest vector, or as
    many as a few repeats give. Otherwise 427 rows of 64 give every row to two warps. Short rows
    get all or none, since with fewer they would be padded too."""
    if len(tile) < 2:
        return 0
    *_, heights, widths = lengths
    vector, row = longest_vector(widths, bits), tile[-1]
    is_short = min(widths) * bits <= 8 * short
    if not is_short and row < WARP:
        row = max(row, _row_tile(widths, THREADS, bits))
    lanes = min(row // vector, THREADS if min(widths) > LONG_ROW else WARP)
    rows = min(THREADS // max(lanes, 1) // prod(tile[:-2]), _floor_power(min(heights)))
    most = _MOST_REPEATS if is_short else _MOST_REPEATED_ROWS
    while rows > tile[-2] and _repeats(heights, rows) > most:
        rows = 0 if is_short else rows // 2
    return rows if rows > tile[-2] else 0


@lru_cache(CACHE_SIZE)
def may_need_padding(type: Type) -> bool:
    shape, tile = type.shape, tuple(gcd(size, _LARGEST_TILE) for size in type.shape)
    if tile == shape:
        return False
    return _idles_threads(shape, tile) or any(
        _column_tile([[size] for size in shape], tile, type.bits, short)
        or _wastes_sectors(shape, tile, type.bits, short)
        for short in (_SHORT_ROW_BYTES, _SHORT_SUMMAND_BYTES)
    )


class Pieces(Links):
    """Slices and concatenations cut an axis into segments, and each is padded by itself."""

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self._seen = set(self.indexed)
        self._cuts: dict[Axis, list[int]] = {}
        self._tiles: dict[Axis, int] = {}
        refs = [op.operands[-1].type for op in region.ops if op.name in (LOAD, STORE)]
        self._bits = min((ref.bits for ref in refs), default=32)
        self._has_sectors = not all(map(kind_of, refs))
        reduced = {axis for op in region.ops if op.name == REDUCE for axis in reduced_axes(op)}
        self._short = _SHORT_SUMMAND_BYTES if reduced and -1 not in reduced else _SHORT_ROW_BYTES
        for value in sorted(region.values, key=lambda value: -value.type.size):
            self._choose(value)

    def __bool__(self) -> bool:
        return bool(self._tiles)

    def _segments(self, family: list[Axis]) -> set[int]:
        """Their lengths. A shift along the axis would cut it into single elements."""
        cuts = {axis: {0, axis.size} for axis in family}
        news = [(axis, cut) for axis in family for cut in cuts[axis]]
        for axis, cut in news:
            for other, offset in self.links[axis]:
                if 0 < cut + offset < other.size and cut + offset not in cuts[other]:
                    cuts[other].add(cut + offset)
                    news.append((other, cut + offset))
                    if len(cuts[other]) > _MOST_CUTS:
                        return {1}
        self._cuts |= {axis: sorted(cuts[axis]) for axis in family}
        return {b - a for axis in family for a, b in pairwise(self._cuts[axis])}

    def _choose(self, value: Value) -> None:
        """A few rows are repeated first, then rows are padded, and then any axis for the threads
        that are still idle."""
        axes = [Axis(value, number) for number in range(len(value.type.shape))]
        if self._seen.issuperset(axes):
            return
        families = list(map(self.family, axes))
        lengths = [sorted(self._segments(family)) for family in families]
        tile = [
            self._tiles.get(axis) or gcd(*segments, _LARGEST_TILE)
            for axis, segments in zip(axes, lengths, strict=True)
        ]
        shape = value.type.shape

        def widen(n: int, wanted: int) -> None:
            if wanted > tile[n] and self._seen.isdisjoint(families[n]):
                self._tiles |= dict.fromkeys(families[n], wanted)
                self._seen.update(families[n])
                tile[n] = wanted

        if rows := _column_tile(lengths, tile, self._bits, self._short):
            widen(-2, rows)
        wastes = self._has_sectors and _wastes_sectors(shape, tile, self._bits, self._short)
        for n in reversed(range(len(axes))) if wastes or _idles_threads(shape, tile) else ():
            if n == len(axes) - 1:
                widen(n, _row_tile(lengths[n], prod(tile[:-1]), self._bits))
            else:
                widen(n, min(tile[n] * THREADS // prod(tile), _floor_power(lengths[n][0])))
        self._seen.update(axis for family in families for axis in family)

    def _split(self, axis: Axis) -> Iterator[Piece]:
        tile = self._tiles[axis]
        for start, end in pairwise(self._cuts[axis]):
            rest = (end - start) % tile
            yield Piece(start, end - start - rest)
            if rest:
                yield Piece(end - tile, tile, tile - rest)

    def of(self, holder: Holder) -> list[list[Piece]]:
        """For each axis."""
        axes = (Axis(holder, number) for number in range(len(type_of(holder).shape)))
        return [[*self._split(a)] if a in self._tiles else [Piece(0, a.size)] for a in axes]

    def shape(self, holder: Holder) -> Shape:
        return tuple(sum(piece.size for piece in pieces) for pieces in self.of(holder))

    def place(self, holder: Holder, number: int, cut: int) -> int:
        """Where a cut of an axis lies once that is padded."""
        return cut + sum(p.repeats for p in self.of(holder)[number] if p.start + p.size <= cut)
