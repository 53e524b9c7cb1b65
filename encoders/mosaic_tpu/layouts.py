"""Where the elements of a vector lie in vector registers (vregs), and of a buffer in memory.

>>> layout = Layout.parse("32,{1,0},(8,128)")
>>> layout.vregs((16, 256))  # one row down, so sixteen rows span three tiles
6
>>> str(join(Layout.parse("32,{*,0},(8,128)"), layout, (16, 256)))
'32,{1,0},(8,128)'
"""

import re
from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

from ..ir.graph import Type
from .targets import LANES, SUBLANES

type Shape = tuple[int, ...]
type Offset = int | None
"""None is replication: every position along that axis holds the same data."""

NO_DIMENSION, MINOR, SECOND_MINOR, BOTH = 0, 1, 2, 3
_SUFFIXES = ("", ",-1", ",-2", ",-2,-1")
_SPELLING = re.compile(r"(\d+),\{(\d+|\*),(\d+|\*)\},\((\d+),(\d+)\)((?:,-2)?(?:,-1)?)")


class Form(NamedTuple):
    """All that a layout needs to know of a vector's type. A mask has one bit."""

    shape: Shape
    bits: int

    @classmethod
    def of(cls, vector: Type) -> Self:
        return cls(vector.shape, 32 if vector.element == "index" else vector.bits)

    @property
    def is_mask(self) -> bool:
        return self.bits == 1


def with_implicit(items: Sequence[int], implicit: int, filler: int = 1) -> Shape:
    """A shape, or an index, with the implicit dimensions written out."""
    full = list(items)
    if implicit & MINOR:
        full.append(filler)
    if implicit & SECOND_MINOR:
        full.insert(len(full) - 1, filler)
    return tuple(full)


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class Layout(NamedTuple):
    """The last two dimensions, shifted by `row` and `lane`, are cut into tiles.

    A vreg holds as many tiles, side by side, as fit. An implicit dimension is one of size 1
    that the type lacks: a 1-D vector lies along lanes with SECOND_MINOR, and down sublanes with
    MINOR. A mask has the bit width of the values that it selects among.
    """

    bits: int
    row: Offset
    lane: Offset
    tile_rows: int
    tile_lanes: int = LANES
    implicit: int = NO_DIMENSION

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _SPELLING.fullmatch(text.replace(" ", ""))
        if found is None:
            raise ValueError(f"{text!r} is not a layout such as 32,{{0,0}},(8,128)")
        row, lane = (None if offset == "*" else int(offset) for offset in found.group(2, 3))
        return cls(
            int(found[1]), row, lane, int(found[4]), int(found[5]), _SUFFIXES.index(found[6])
        )

    def __str__(self) -> str:
        row, lane = ("*" if offset is None else offset for offset in (self.row, self.lane))
        tiling = f"({self.tile_rows},{self.tile_lanes})"
        return f"{self.bits},{{{row},{lane}}},{tiling}{_SUFFIXES[self.implicit]}"

    @property
    def packing(self) -> int:
        return 32 // self.bits

    @property
    def tiling(self) -> tuple[int, int]:
        return self.tile_rows, self.tile_lanes

    @property
    def span(self) -> int:
        """The columns that one vreg covers."""
        return SUBLANES * LANES * self.packing // self.tile_rows

    @property
    def is_splat(self) -> bool:
        return self.row is None and self.lane is None

    @property
    def is_native(self) -> bool:
        """Whether one tile fills a vreg."""
        return self.tiling == (SUBLANES * self.packing, LANES)

    @property
    def rank(self) -> int:
        """How many of the type's own dimensions are tiled."""
        return 2 - self.implicit.bit_count()

    def tiled(self, shape: Shape) -> tuple[int, int]:
        *_, rows, columns = (1, 1, *with_implicit(shape, self.implicit))
        return rows, columns

    def grid(self, shape: Shape) -> tuple[int, int, int]:
        """Distinct vregs across the leading dimensions, down the rows and along the columns."""
        rows, columns = self.tiled(shape)
        return (
            prod(shape[: len(shape) - self.rank]),
            1 if self.row is None else ceil_div(self.row + rows, self.tile_rows),
            1 if self.lane is None else ceil_div(self.lane + columns, self.span),
        )

    def vregs(self, shape: Shape) -> int:
        return prod(self.grid(shape))

    def unreplicated(self) -> "Layout":
        return self._replace(row=self.row or 0, lane=self.lane or 0)

    def retiled(self, tile_rows: int, bits: int | None = None) -> "Layout":
        """With tiles of 128 lanes, and the offsets brought within one vreg."""
        new = self._replace(bits=bits or self.bits, tile_rows=tile_rows, tile_lanes=LANES)
        return new._replace(
            row=new.row and new.row % tile_rows, lane=new.lane and new.lane % new.span
        )

    def natively_tiled(self, bits: int | None = None) -> "Layout":
        return self.retiled(SUBLANES * 32 // (bits or self.bits), bits)

    def fits(self, form: Form) -> bool:
        """Whether it is well formed, and for this type. libtpu aborts on any other."""
        if self.bits not in (2, 4, 8, 16, 32) or form.bits not in (1, self.bits):
            return False
        rows, packing = self.tile_rows, self.packing
        whole_words = self.tile_lanes == LANES and packing <= rows <= SUBLANES * packing
        return (
            (self.tiling == (1, LANES * packing) or (whole_words and rows.bit_count() == 1))
            and self.rank <= len(form.shape)
            and 0 <= (self.row or 0) < rows
            and 0 <= (self.lane or 0) < self.span
        )


def native(form: Form, row: Offset = 0, lane: Offset = 0) -> Layout:
    """One tile a vreg, with vectors of fewer than two dimensions along the lanes."""
    bits = 32 if form.is_mask else min(form.bits, 32)
    implicit = (BOTH, SECOND_MINOR, NO_DIMENSION)[min(len(form.shape), 2)]
    return Layout(bits, row, lane, SUBLANES * 32 // bits, LANES, implicit)


def splat(form: Form) -> Layout:
    return native(form, None, None)


def dense_row(bits: int, implicit: int = SECOND_MINOR) -> Layout:
    """One row fills whole vregs."""
    return Layout(bits, 0, 0, 1, LANES * 32 // bits, implicit)


def join(left: Layout, right: Layout, shape: Shape) -> Layout | None:
    """The layout that both reach by only dropping replication."""
    if left.is_splat and left.rank >= right.rank:
        return right
    if right.is_splat and right.rank >= left.rank:
        return left
    if (left.bits, left.tiling, left.tiled(shape)) != (
        right.bits,
        right.tiling,
        right.tiled(shape),
    ):
        return None
    offsets = []
    for one, other in ((left.row, right.row), (left.lane, right.lane)):
        if None not in (one, other) and one != other:
            return None
        offsets.append(other if one is None else one)
    return left._replace(row=offsets[0], lane=offsets[1])


def meet(layouts: Sequence[Layout], shape: Shape) -> Layout:
    """libtpu's choice for an elementwise op: the first of the highest rank wins a dispute."""
    # Only slices and broadcasts take a vector that starts beyond the first tile of a vreg.
    chosen, *others = (x._replace(lane=0) if (x.lane or 0) >= x.tile_lanes else x for x in layouts)
    for layout in others:
        winner = layout if layout.rank > chosen.rank else chosen
        chosen = join(layout, chosen, shape) or winner.unreplicated()
    return chosen


class Tiles(NamedTuple):
    """A buffer in vector memory, stored as tiles of `rows` x 128."""

    rows: int

    def __str__(self) -> str:
        return f"tiled({self.rows},{LANES})"
