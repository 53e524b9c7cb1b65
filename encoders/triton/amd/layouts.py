"""The register layouts of AMD's matrix cores: accumulators, their operands and their scales.

Each is one instruction's tile, repeated over warps and then over registers until it covers the
tensor. The order of the registers matters, because Triton hands them to the instruction by number.

>>> mfma = Mfma(version=3, instruction=(16, 16, 16), transposed=True, warps=(1, 1))
>>> mfma.operand(0, 4, (16, 16))(register=3, lane=17)    # lane 17 holds row 1, columns 4 to 7
(1, 7)
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from ....solver.layouts.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from .chips import Core, InstructionShape

type Shape = tuple[int, ...]
type Bases = tuple[tuple[int, ...], ...]

ROWS, COLUMNS = -2, -1
"""The axes of a matrix. A third, before them, is the batch."""
SCALED_WMMA_K = 128
"""The values along K that one scaled WMMA takes."""


def operand_axes(index: int) -> tuple[int, int]:
    """K's axis and the other one, in operand A (0) or B (1)."""
    return (COLUMNS, ROWS) if index == 0 else (ROWS, COLUMNS)


def _doublings(count: int) -> range:
    return range(max(count, 1).bit_length() - 1)


class _Tile:
    """A layout that grows outwards: each step goes past all that the earlier ones cover."""

    def __init__(self, rank: int) -> None:
        self.size = [1] * rank
        self.bases: dict[str, list[tuple[int, ...]]] = {REGISTER: [], LANE: [], WARP: []}

    def spread(self, level: str, axis: int, count: int) -> None:
        for _ in _doublings(count):
            basis = [0] * len(self.size)
            basis[axis] = self.size[axis]
            self.bases[level].append(tuple(basis))
            self.size[axis] *= 2

    def copy(self, level: str, count: int) -> None:
        self.bases[level] += [(0,) * len(self.size) for _ in _doublings(count)]

    def repeat(self, registers: Bases, warps: Bases) -> None:
        """The bases count in tiles."""
        for level, bases in ((REGISTER, registers), (WARP, warps)):
            self.bases[level] += [tuple(map(prod, zip(b, self.size, strict=True))) for b in bases]
        counts = _extent((*registers, *warps), len(self.size))
        self.size = [size * count for size, count in zip(self.size, counts, strict=True)]

    def cover(self, shape: Shape, order: Sequence[int], blocks: Bases = ()) -> LinearLayout:
        """Registers repeat the tile along the axes in `order`, and then along the batch."""
        rank = len(self.size)
        if len(shape) != rank:
            raise ValueError(f"a layout of rank {rank} cannot hold a tensor of shape {shape}")
        axes = list(dict.fromkeys(axis % rank for axis in (*order, 0)))
        split = tuple(map(min, _extent(blocks, rank), shape))
        share = [size // parts for size, parts in zip(shape, split, strict=True)]
        one_block = LinearLayout(self.bases, self.size).fit(share, axes)
        return one_block * LinearLayout({BLOCK: blocks}, _extent(blocks, rank)).fit(split)


def _extent(bases: Bases, rank: int) -> Shape:
    return tuple(1 << max((b[axis] for b in bases), default=0).bit_length() for axis in range(rank))


def _without(bases: Bases, axis: int) -> Bases:
    return tuple(tuple(n * (i != axis % len(b)) for i, n in enumerate(b)) for b in bases)


def _nonzero(bases: Bases) -> Bases:
    return tuple(basis for basis in bases if any(basis))


def _as_scale(bases: Bases, index: int) -> Bases:
    """A scale tensor is M (or N) by K for either operand, so B's columns are its rows."""
    return tuple((*b[:-2], b[ROWS if index == 0 else COLUMNS], 0) for b in bases)


def grid(warps: Shape, tiles: Shape) -> tuple[Bases, Bases]:
    """The register and warp bases, in tiles, of warps that each hold `tiles` adjacent tiles."""
    tile = _Tile(len(warps))
    for axis in reversed(range(len(warps))):
        tile.spread(REGISTER, axis, tiles[axis])
        tile.spread(WARP, axis, warps[axis])
    return tuple(tile.bases[REGISTER]), tuple(tile.bases[WARP])


def _counts(bases: Bases, rank: int) -> Shape:
    return tuple(1 << sum(basis[axis] != 0 for basis in bases) for axis in range(rank))


def _list(items: Sequence[int] | Bases) -> str:
    return f"[{', '.join(_list(i) if isinstance(i, tuple) else str(i) for i in items)}]"


def by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


@dataclass(frozen=True, slots=True)
class Mfma:
    """`#ttg.amd_mfma`: the accumulator of CDNA's matrix instructions, over 64 lanes."""

    core: ClassVar[Core] = "MFMA"
    lanes: ClassVar[int] = 64

    version: int
    instruction: InstructionShape
    transposed: bool
    warps: Shape
    tiles: Shape = ()
    """How many adjacent tiles a warp holds along each axis: by default one."""
    element_bits: int = 32
    blocks: Bases = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "tiles", self.tiles or (1,) * self.rank)

    @property
    def rank(self) -> int:
        return len(self.warps)

    def __str__(self) -> str:
        return _name(self, "" if self.element_bits == 32 else f" {self.element_bits}-bit")

    def text(self) -> str:
        fields = [
            f"version = {self.version}",
            f"warpsPerCTA = {_list(self.warps)}",
            f"instrShape = {_list(self.instruction)}",
            f"isTransposed = {str(self.transposed).lower()}",
        ]
        if self.blocks:
            fields.append(f"CGALayout = {_list(self.blocks)}")
        if prod(self.tiles) > 1:
            fields.append(f"tilesPerWarp = {_list(self.tiles)}")
        if self.element_bits != 32:
            fields.append(f"elementBitWidth = {self.element_bits}")
        return f"#ttg.amd_mfma<{{{', '.join(fields)}}}>"

    def linear(self, shape: Shape) -> LinearLayout:
        m, n, _ = self.instruction
        along, across, width = (COLUMNS, ROWS, m) if self.transposed else (ROWS, COLUMNS, n)
        run = 1 if self.element_bits == 64 else 4
        tile = _Tile(self.rank)
        tile.spread(REGISTER, along, run)
        tile.spread(LANE, across, width)
        tile.spread(LANE, along, self.lanes // width)
        tile.spread(REGISTER, along, m * n // (self.lanes * run))
        return _row_by_row(tile, n, self.warps, self.tiles, shape, self.blocks)

    def operand(self, index: int, k_width: int, shape: Shape) -> LinearLayout:
        """A lane holds `k_width` adjacent values along K."""
        k, other = operand_axes(index)
        width = self.instruction[index]
        tile = _Tile(self.rank)
        tile.spread(REGISTER, k, k_width)
        tile.spread(LANE, other, width)
        tile.spread(LANE, k, self.lanes // width)
        # The long side of a 4x64 instruction meets 16 blocks of the short one, one after another.
        tile.spread(REGISTER, k, 16 if width == 64 else 1)
        tile.spread(REGISTER, k, shape[k] // tile.size[k])
        tile.spread(REGISTER, other, self.tiles[other])
        tile.repeat((), _without(self._warp_bases, k))
        return tile.cover(shape, (k, other), self.blocks)

    def scale(self, index: int, shape: Shape, block: int = 32) -> LinearLayout:
        """Of operand `index`'s scales: each lane gives the scale of the K values that it holds."""
        width = self.instruction[0]
        tile = _Tile(self.rank)
        tile.spread(LANE, ROWS, width)
        tile.spread(LANE, COLUMNS, self.lanes // width)
        tile.spread(REGISTER, COLUMNS, shape[COLUMNS] // tile.size[COLUMNS])
        tile.spread(REGISTER, ROWS, self.tiles[operand_axes(index)[1]])
        tile.repeat((), _as_scale(self._warp_bases, index))
        return tile.cover(shape, (COLUMNS, ROWS))

    @property
    def _warp_bases(self) -> Bases:
        return grid(self.warps, (1,) * self.rank)[1]


def _row_by_row(
    tile: _Tile, width: int, warps: Shape, tiles: Shape, shape: Shape, blocks: Bases
) -> LinearLayout:
    """An accumulator whose registers finish one row of tiles before they start the next."""
    tile.spread(REGISTER, COLUMNS, tiles[COLUMNS])
    tile.spread(WARP, COLUMNS, warps[COLUMNS])
    tile.spread(REGISTER, COLUMNS, shape[COLUMNS] // (width * tiles[COLUMNS] * warps[COLUMNS]))
    tile.spread(REGISTER, ROWS, tiles[ROWS])
    tile.spread(WARP, ROWS, warps[ROWS])
    tile.spread(WARP, 0, prod(warps[:-2]))
    return tile.cover(shape, (COLUMNS, ROWS), blocks)


@dataclass(frozen=True, slots=True)
class Wmma:
    """`#ttg.amd_wmma`: the accumulator of RDNA's and gfx1250's instructions, over 32 lanes.

    Triton 3.6 spells it with counts (`warpsPerCTA`), and 3.9 with bases (`ctaLayout`). They differ
    in more than spelling: in the order of registers, and in which lanes hold the scales.
    """

    core: ClassVar[Core] = "WMMA"
    lanes: ClassVar[int] = 32

    version: int
    instruction: InstructionShape
    transposed: bool
    warp_bases: Bases
    tile_bases: Bases = ()
    """Both count in instruction tiles."""
    rank: int = 2
    blocks: Bases = ()
    counted: bool = False
    """Whether it is Triton 3.6's."""

    @classmethod
    def of_grid(
        cls,
        version: int,
        instruction: InstructionShape,
        transposed: bool,
        warps: Shape,
        tiles: Shape = (),
        blocks: Bases = (),
        *,
        counted: bool,
    ) -> "Wmma":
        registers, bases = grid(warps, tiles or (1,) * len(warps))
        return cls(version, instruction, transposed, bases, registers, len(warps), blocks, counted)

    @property
    def warps(self) -> Shape:
        return _counts(self.warp_bases, self.rank)

    @property
    def tiles(self) -> Shape:
        return _counts(self.tile_bases, self.rank)

    def __str__(self) -> str:
        # With one tile a warp in a plain grid, Triton's two spellings mean the same.
        is_plain = grid(self.warps, (1, 1, 1)) == (self.tile_bases, self.warp_bases)
        if self.counted or (is_plain and self.rank == 2 and not self.blocks):
            return _name(self)
        return _name(self, f" at {_list(self.tile_bases)}, {_list(self.warp_bases)}")

    def text(self) -> str:
        fields = [f"version = {self.version}", f"isTranspose = {str(self.transposed).lower()}"]
        if self.counted:
            fields.append(f"warpsPerCTA = {_list(self.warps)}")
        else:
            registers = f"register = {_list(self.tile_bases)}, " if self.tile_bases else ""
            fields.append(f"ctaLayout = {{{registers}warp = {_list(self.warp_bases)}}}")
            if self.rank != 2:
                fields.append(f"rank = {self.rank}")
        if self.blocks:
            fields.append(f"CGALayout = {_list(self.blocks)}")
        if self.counted and self.tile_bases:
            fields.append(f"tilesPerWarp = {_list(self.tiles)}")
        if self.instruction != (16, 16, 16):
            fields.append(f"instrShape = {_list(self.instruction)}")
        return f"#ttg.amd_wmma<{{{', '.join(fields)}}}>"

    def packed(self) -> "Wmma":
        """The parent of an e2m1 operand, whose K counts bytes of two values each."""
        m, n, k = self.instruction
        return replace(self, instruction=(m, n, k // 2))

    def _width(self, index: int) -> int:
        """Of the instruction's tile along M (0) or N (1). Transposing swaps its operands."""
        return self.instruction[index ^ self.transposed]

    def linear(self, shape: Shape) -> LinearLayout:
        along, across = (COLUMNS, ROWS) if self.transposed else (ROWS, COLUMNS)
        tile = _Tile(self.rank)
        tile.spread(LANE, across, 16)
        # The two halves of an RDNA3 wave take turns; later ones take eight values each.
        for level, count in ((REGISTER, 8), (LANE, 2))[:: -1 if self.version == 1 else 1]:
            tile.spread(level, along, count)
        tile.spread(REGISTER, along, self.instruction[0] // 16)
        if self.counted:
            return _row_by_row(tile, 16, self.warps, self.tiles, shape, self.blocks)
        tile.repeat(self.tile_bases, self.warp_bases)
        return tile.cover(shape, (COLUMNS, ROWS), self.blocks)

    def operand(self, index: int, k_width: int, shape: Shape) -> LinearLayout:
        """A lane holds `k_width` adjacent values along K."""
        k, other = operand_axes(index)
        depth = self.instruction[2]
        tile = _Tile(self.rank)
        tile.spread(REGISTER, k, k_width)
        tile.spread(LANE, other, 16)
        if self.version == 1:
            tile.copy(LANE, 2)
        else:
            tile.spread(LANE, k, 2)
        tile.spread(REGISTER, k, depth // (2 * k_width))
        tile.spread(REGISTER, other, self._width(index) // 16)
        if self.counted and self.tiles[other] > 1:
            tile.spread(REGISTER, k, shape[k] // max(depth, 2 * k_width))
        tile.repeat(_nonzero(_without(self.tile_bases, k)), _without(self.warp_bases, k))
        blocks = self.blocks if self.counted else _without(self.blocks, k)
        return tile.cover(shape, (k, other), blocks)

    def scale(self, index: int, shape: Shape, block: int = 32) -> LinearLayout:
        """Of operand `index`'s scales, one for every `block` values: a lane holds a row's."""
        tile = _Tile(self.rank)
        # Triton takes the second size for K's even with a batch, which adds unused registers.
        tile.spread(REGISTER, COLUMNS, max(SCALED_WMMA_K // block, shape[1]))
        tile.spread(LANE, ROWS, self._width(index))
        tile.copy(LANE, self.lanes // self._width(index))
        first = len(tile.bases[REGISTER])
        registers = _nonzero(_as_scale(self.tile_bases, index))
        tile.repeat(registers, _as_scale(self.warp_bases, index))
        blocks = () if self.counted else _as_scale(self.blocks, index)
        layout = tile.cover(shape, range(self.rank), blocks)
        # A 16-row instruction reads its scales from either half of the wave, so the upper half
        # can hold the next tile's. Triton 3.6 does that only for tiles that are adjacent.
        held = layout.columns(REGISTER)
        shares = bool(registers) if self.counted else self.instruction[0] == 16
        if not shares or len(held) == first:
            return layout
        lanes = (*layout.columns(LANE)[:-1], held[first])
        return layout.with_columns(register=held[:first] + held[first + 1 :], lane=lanes)


type Accumulator = Mfma | Wmma


def unsplit(layout: Accumulator, axis: int) -> Accumulator:
    """Without the blocks of a cluster along one axis: an operand's parent may differ in those."""
    return replace(layout, blocks=_without(layout.blocks, axis))


def _name(layout: Accumulator, details: str = "") -> str:
    words = [f"{layout.core.lower()}{layout.version}", by(layout.instruction)]
    words += ["transposed"] if layout.transposed else []
    words += [f"warps {by(layout.warps)}"]
    words += [f"tiles {by(layout.tiles)}"] if prod(layout.tiles) > 1 else []
    blocks = f" blocks {_list(layout.blocks)}" if layout.blocks else ""
    return " ".join(words) + details + blocks
