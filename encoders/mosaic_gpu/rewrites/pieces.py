"""The pieces in which threads can share an axis of uneven length.

The lowering has no masked transfer, so an axis is padded with its own elements. In tiles of 32, a
row of 197 is the pieces 0:192 and 165:197, side by side: 224 elements, of which 27 are repeats.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import gcd, prod
from typing import NamedTuple

from ....solver.problem import CACHE_SIZE
from ...ir.control import Edge
from ...ir.graph import Op, Type, Value
from ..layouts import THREADS, WARP, Shape
from ..refs import kind_of
from ..rows import LONG_ROW
from ..scratch import REDUCE
from ..targets import SECTOR_BYTES, VECTOR_BYTES
from .axes import window
from .regions import BROADCAST, CONCAT, EXTRACT, LOAD, SLICE, STORE, Region, is_vector

_LARGEST_TILE, _MOST_CUTS, _FEW_REGISTERS = 1 << 11, 9, 4
_MOST_REPEATS = 0.3
_SHORT_ROW_BYTES = 80
"""Up to here a thread does better with whole rows, whose sectors the cache keeps for it."""

type Holder = Value | Edge
"""A value of a region, or one use of a uniform value, which may have another shape at each."""


class Piece(NamedTuple):
    start: int
    size: int
    repeats: int = 0
    """How many of its first elements the piece before it has too."""


class _Axis(NamedTuple):
    holder: Holder
    number: int

    @property
    def size(self) -> int:
        return _type(self.holder).shape[self.number]


def _type(holder: Holder) -> Type:
    return holder.value.type if isinstance(holder, Edge) else holder.type


def _idles_threads(shape: Shape, tile: Sequence[int]) -> bool:
    """Whether a value's largest tile leaves threads to repeat more than a little work."""
    return prod(tile) < THREADS and prod(shape) > _FEW_REGISTERS * prod(tile)


def _wastes_sectors(shape: Shape, tile: Sequence[int], bits: int) -> bool:
    """Whether a value's largest tile allows only short runs of global memory."""
    if shape[-1] * bits <= 8 * _SHORT_ROW_BYTES or prod(shape) <= _FEW_REGISTERS * prod(tile):
        return False
    narrow = tile[-1] < WARP and prod(tile) * bits < 8 * VECTOR_BYTES * THREADS
    return narrow or tile[-1] * bits < 8 * SECTOR_BYTES


@lru_cache(CACHE_SIZE)
def may_need_padding(type: Type) -> bool:
    tile = tuple(gcd(size, _LARGEST_TILE) for size in type.shape)
    if tile == type.shape:
        return False
    return _idles_threads(type.shape, tile) or _wastes_sectors(type.shape, tile, type.bits)


def _floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1


def _row_tile(lengths: Sequence[int], rows: int, bits: int) -> int:
    """A warp's worth of the longest vectors, or what leaves no thread idle. A short row takes a
    shorter tile, down to a sector, since each repeat costs as much arithmetic as an element."""
    vector = gcd(*lengths, 8 * VECTOR_BYTES // bits)
    filling = vector * THREADS // gcd(rows, THREADS)
    sharing = THREADS if min(lengths) > LONG_ROW and vector * bits <= 32 else WARP
    tile = min(max(filling, vector * sharing), _floor_power(min(lengths)))
    least = max(filling, 8 * SECTOR_BYTES // bits)
    while tile > least and sum(-length % tile for length in lengths) > _MOST_REPEATS * sum(lengths):
        tile //= 2
    return tile


class Pieces:
    """Slices and concatenations cut an axis into segments, and each is padded by itself."""

    def __init__(self, region: Region) -> None:
        self._values = set(region.values)
        self._links = defaultdict[_Axis, list[tuple[_Axis, int]]](list)
        """The axes that share elements with each, and how far their indices are ahead."""
        self._seen: set[_Axis] = set()
        self._cuts: dict[_Axis, list[int]] = {}
        self._tiles: dict[_Axis, int] = {}
        for op in region.ops:
            self._link_through(op)
        for first, *others in region.carried:
            for other in others:
                self._link_wholes(first, other)
        for edge, value in region.edges:
            self._link_wholes(self.operand(*edge), value)
        refs = [op.operands[-1].type for op in region.ops if op.name in (LOAD, STORE)]
        self._bits = min((ref.bits for ref in refs), default=32)
        self._has_sectors = not all(map(kind_of, refs))
        for value in sorted(region.values, key=lambda value: -value.type.size):
            self._choose(value)

    def __bool__(self) -> bool:
        return bool(self._tiles)

    def operand(self, op: Op, position: int) -> Holder:
        value = op.operands[position]
        return value if value in self._values else Edge(op, position)

    def _link(self, part: _Axis, whole: _Axis, offset: int = 0) -> None:
        self._links[part].append((whole, offset))
        self._links[whole].append((part, -offset))

    def _link_wholes(self, left: Holder, right: Holder) -> None:
        for number in range(len(_type(left).shape)):
            self._link(_Axis(left, number), _Axis(right, number))

    def _link_through(self, op: Op) -> None:
        if not (op.results and is_vector(op.result)):
            return
        result, rank = op.result, len(op.result.type.shape)
        sources = [self.operand(op, n) for n, value in enumerate(op.operands) if is_vector(value)]
        if op.name == BROADCAST:
            for number, target in enumerate(op.integers("broadcast_dimensions")):
                if _Axis(sources[0], number).size > 1:
                    self._link(_Axis(sources[0], number), _Axis(result, target))
        elif op.name == REDUCE:
            kept = (n for n in range(rank + 1) if n not in op.integers("reduction_dims"))
            for target, number in enumerate(kept):
                self._link(_Axis(sources[0], number), _Axis(result, target))
            self._link_wholes(sources[1], result)
        elif op.name in (SLICE, EXTRACT):
            offsets, _ = window(op)
            for target, number in enumerate(range(len(offsets) - rank, len(offsets))):
                self._link(_Axis(result, target), _Axis(sources[0], number), offsets[number])
            self._seen.update(_Axis(sources[0], n) for n in range(len(offsets) - rank))
        elif op.name == CONCAT:
            along = op.integer("dimension")
            starts = accumulate((_Axis(source, along).size for source in sources), initial=0)
            for source, start in zip(sources, starts, strict=False):
                for n in range(rank):
                    self._link(_Axis(source, n), _Axis(result, n), start * (n == along))
        else:
            for source in sources:
                self._link_wholes(source, result)

    def _family(self, first: _Axis) -> list[_Axis]:
        found, known = [first], {first}
        for axis in found:
            new = dict.fromkeys(other for other, _ in self._links[axis] if other not in known)
            found += new
            known.update(new)
        return found

    def _segments(self, family: list[_Axis]) -> set[int]:
        """Their lengths. A shift along the axis would cut it into single elements."""
        cuts = {axis: {0, axis.size} for axis in family}
        news = [(axis, cut) for axis in family for cut in cuts[axis]]
        for axis, cut in news:
            for other, offset in self._links[axis]:
                if 0 < cut + offset < other.size and cut + offset not in cuts[other]:
                    cuts[other].add(cut + offset)
                    news.append((other, cut + offset))
                    if len(cuts[other]) > _MOST_CUTS:
                        return {1}
        self._cuts |= {axis: sorted(cuts[axis]) for axis in family}
        return {b - a for axis in family for a, b in pairwise(self._cuts[axis])}

    def _choose(self, value: Value) -> None:
        """Rows are padded first, and other axes only for the threads that are still idle."""
        axes = [_Axis(value, number) for number in range(len(value.type.shape))]
        if self._seen.issuperset(axes):
            return
        families = list(map(self._family, axes))
        lengths = [sorted(self._segments(family)) for family in families]
        tile = [
            self._tiles.get(axis) or gcd(*segments, _LARGEST_TILE)
            for axis, segments in zip(axes, lengths, strict=True)
        ]
        shape = value.type.shape
        wastes = self._has_sectors and _wastes_sectors(shape, tile, self._bits)
        for n in reversed(range(len(axes))) if wastes or _idles_threads(shape, tile) else ():
            if n == len(axes) - 1:
                wanted = _row_tile(lengths[n], prod(tile[:-1]), self._bits)
            else:
                wanted = min(tile[n] * THREADS // prod(tile), _floor_power(lengths[n][0]))
            if wanted > tile[n] and self._seen.isdisjoint(families[n]):
                self._tiles |= dict.fromkeys(families[n], wanted)
                self._seen.update(families[n])
                tile[n] = wanted
        self._seen.update(axis for family in families for axis in family)

    def _split(self, axis: _Axis) -> Iterator[Piece]:
        tile = self._tiles[axis]
        for start, end in pairwise(self._cuts[axis]):
            rest = (end - start) % tile
            yield Piece(start, end - start - rest)
            if rest:
                yield Piece(end - tile, tile, tile - rest)

    def of(self, holder: Holder) -> list[list[Piece]]:
        """For each axis."""
        axes = (_Axis(holder, number) for number in range(len(_type(holder).shape)))
        return [[*self._split(a)] if a in self._tiles else [Piece(0, a.size)] for a in axes]

    def shape(self, holder: Holder) -> Shape:
        return tuple(sum(piece.size for piece in pieces) for pieces in self.of(holder))

    def place(self, holder: Holder, number: int, cut: int) -> int:
        """Where a cut of an axis lies once that is padded."""
        return cut + sum(p.repeats for p in self.of(holder)[number] if p.start + p.size <= cut)
