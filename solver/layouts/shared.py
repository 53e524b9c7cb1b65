"""Layouts of a buffer in shared memory, and the families of them that consumers accept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from . import gf2
from .linear import OFFSET, LinearLayout

TMA_SWIZZLES = (128, 64, 32)
ATOM_ROWS, CHUNK_BITS = 8, 128
"""TMA and wgmma permute 16-byte chunks, in a pattern that repeats every 8 rows."""
MAX_PADDING_BITS = 1024
ELEMENT_BITS = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True, slots=True)
class Tile:
    shape: tuple[int, ...]
    element_bits: int
    order: tuple[int, ...]
    """The axes, fastest first."""

    @staticmethod
    def of(shape: Sequence[int], element_bits: int, order: Sequence[int] | None = None) -> "Tile":
        """Checked, and row-major unless `order` says otherwise."""
        axes = list(range(len(shape)))
        if not axes:
            raise ValueError("a tile needs at least one axis")
        for size in shape:
            gf2.log2(size, "each extent of a swizzled tile")
        if order is not None and sorted(order) != axes:
            raise ValueError(f"{list(order)} is not an order of the axes of {tuple(shape)}")
        if element_bits not in ELEMENT_BITS:
            raise ValueError(f"an element has 4, 8, 16, 32, 64 or 128 bits, not {element_bits}")
        return Tile(tuple(shape), element_bits, tuple(order or reversed(axes)))

    @property
    def bits(self) -> int:
        return gf2.log2(prod(self.shape))

    @property
    def row(self) -> int:
        return self.shape[self.order[0]]

    @property
    def rows(self) -> int:
        return self.shape[self.order[1]] if len(self.shape) > 1 else 1

    def plain(self) -> list[int]:
        """With no swizzle, the offset of each bit of an element's row-major index."""
        offsets: list[int] = []
        for axis in reversed(range(len(self.shape))):
            stride = prod(self.shape[faster] for faster in self.order[: self.order.index(axis)])
            offsets += [stride << bit for bit in range(gf2.log2(self.shape[axis]))]
        return offsets


@dataclass(frozen=True, slots=True)
class SharedLayout:
    tile: Tile
    offsets: tuple[int, ...]
    """Before padding, the offset of each bit of an element's row-major index."""
    kind: str = "linear"
    parameters: tuple[int, ...] = ()
    """By kind. plain, linear: none. tma: the swizzle in bytes. triton: vec, perPhase, maxPhase.
    cute: B, M, S, on offsets in elements. padding: the interval and the padding, in elements."""

    @staticmethod
    def of(tile: Tile, memory: LinearLayout) -> "SharedLayout":
        """From a map of `offset` to elements."""
        if memory.shape != tile.shape:
            raise ValueError(f"the layout is of shape {memory.shape}, not {tile.shape}")
        inverse = memory.sublayout([OFFSET]).reshape([prod(tile.shape)]).invert()
        return SharedLayout(tile, inverse.columns("dim0"))

    @property
    def linear(self) -> LinearLayout:
        """Maps `offset`, before padding, to elements."""
        span = gf2.Span(self.offsets)
        columns = [span.solve(1 << bit) for bit in range(len(self.offsets))]
        return LinearLayout.from_columns({OFFSET: columns}, self.tile.shape)

    def padded(self, offset: int) -> int:
        if self.kind != "padding":
            return offset
        interval, padding = self.parameters
        return offset + offset // interval * padding

    @property
    def size(self) -> int:
        """In elements, padding included."""
        return self.padded(prod(self.tile.shape) - 1) + 1

    def __call__(self, *coordinates: int) -> int:
        """An element's offset, in elements."""
        index = 0
        for coordinate, size in zip(coordinates, self.tile.shape, strict=True):
            if not 0 <= coordinate < size:
                raise ValueError(f"{coordinates} is outside the shape {self.tile.shape}")
            index = index * size + coordinate
        return self.padded(gf2.apply(self.offsets, index))


def plain(tile: Tile) -> SharedLayout:
    return SharedLayout(tile, tuple(tile.plain()), "plain")


def _swizzled(offsets: Sequence[int], bits: int, base: int, shift: int) -> tuple[int, ...]:
    mask = (1 << bits) - 1 << base
    return tuple(offset ^ offset >> shift & mask for offset in offsets)


def tma(tile: Tile, swizzle: int, tile_rows: int | None = None) -> SharedLayout:
    """Tiles `swizzle` bytes wide, in row-major order. They are as tall as the buffer in CuTe and
    Gluon, and 8 rows tall in Pallas. A swizzle of 16 gives wgmma's unswizzled core matrices."""
    width, height = swizzle * 8 // tile.element_bits, tile_rows or tile.rows

    def tiled(offset: int) -> int:
        row, column = divmod(offset, tile.row)
        start = row // height * height * tile.row + column // width * width * height
        return start + row % height * width + column % width

    base = gf2.log2(CHUNK_BITS // tile.element_bits)
    offsets = _swizzled([tiled(o) for o in tile.plain()], gf2.log2(swizzle // 16), base, 3)
    return SharedLayout(tile, offsets, "tma", (swizzle,))


def triton(tile: Tile, vec: int, per_phase: int, max_phase: int) -> SharedLayout:
    offsets = tuple(
        offset ^ vec * (offset // tile.row % tile.rows // per_phase % max_phase) % tile.row
        for offset in tile.plain()
    )
    return SharedLayout(tile, offsets, "triton", (vec, per_phase, max_phase))


def _powers(low: int, high: int) -> list[int]:
    return [1 << bit for bit in range(low.bit_length() - 1, high.bit_length())]


def _swizzling_modes(tile: Tile) -> Iterator[SharedLayout]:
    for swizzle in TMA_SWIZZLES:
        if tile.rows >= ATOM_ROWS and tile.row * tile.element_bits >= swizzle * 8:
            yield tma(tile, swizzle)


def _tma_family(tile: Tile) -> Iterator[SharedLayout]:
    if tile.row * tile.element_bits >= CHUNK_BITS:
        yield plain(tile)
        yield from _swizzling_modes(tile)


def _wgmma_family(tile: Tile) -> Iterator[SharedLayout]:
    if tile.rows >= ATOM_ROWS and tile.row * tile.element_bits >= CHUNK_BITS:
        yield from _swizzling_modes(tile)
        yield tma(tile, CHUNK_BITS // 8)


def _triton_family(tile: Tile) -> Iterator[SharedLayout]:
    yield plain(tile)
    for max_phase, per_phase in product(_powers(2, tile.rows), _powers(1, tile.rows)):
        if max_phase * per_phase <= tile.rows:
            for vec in reversed(_powers(1, tile.row // max_phase)):
                yield triton(tile, vec, per_phase, max_phase)


def cute_family(tile: Tile, changing: range | None = None) -> Iterator[SharedLayout]:
    """`changing` is the offset bits that a swizzle may XOR into."""
    yield plain(tile)
    offsets, total = tile.plain(), tile.bits
    changing = range(total) if changing is None else changing
    for bits in range(1, len(changing) + 1):
        for base in range(changing.start, changing.stop - bits + 1):
            for shift in range(bits, total - bits - base + 1):
                swizzled = _swizzled(offsets, bits, base, shift)
                yield SharedLayout(tile, swizzled, "cute", (bits, base, shift))


def _padding_family(tile: Tile) -> Iterator[SharedLayout]:
    yield plain(tile)
    line = MAX_PADDING_BITS // tile.element_bits
    pairs = [
        (interval, padding)
        for interval in _powers(min(tile.row, line), prod(tile.shape) // 2)
        for padding in _powers(max(8 // tile.element_bits, 1), min(interval, line))
    ]
    for pair in sorted(pairs, key=lambda pair: pair[1] / pair[0]):
        yield SharedLayout(tile, tuple(tile.plain()), "padding", pair)


FAMILIES: dict[str, Callable[[Tile], Iterator[SharedLayout]]] = {
    "tma": _tma_family,
    "wgmma": _wgmma_family,
    "triton": _triton_family,
    "cute": cute_family,
    "padding": _padding_family,
}
"""Every member that fits a tile, the simplest or smallest first."""
