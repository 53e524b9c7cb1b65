"""The register layouts in which tcgen05.ld and tcgen05.st move a tile of tensor memory.

Each warp of four reaches its own 32 rows. An instruction's shape gives each lane fixed rows and
words among those, and all else may lie anywhere. An address here is `row * ROW + column`.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from ...solver.layouts import gf2
from ...solver.layouts.linear import BLOCK, LANE, REGISTER, WARP, LinearLayout
from ..ir.graph import Type
from .attributes import Layout, parse_layout
from .buffers import whole_shape
from .layouts import Shape, linear, spell
from .nvidia import WARP_GROUP
from .releases import Release
from .tensor_memory import SCALES, cells, counts_blocks

ROW, WORD_BITS = 1 << 16, 32
_MOST_BLOCKS = 16
"""Of a cluster."""
_WARP_ROWS = (32 * ROW, 64 * ROW)
_SHAPES = {
    "32x32b": ((), (ROW, 2 * ROW, 4 * ROW, 8 * ROW, 16 * ROW)),
    "16x32bx2": ((), (ROW, 2 * ROW, 4 * ROW, 8 * ROW)),
    "16x256b": ((1, 8 * ROW), (2, 4, ROW, 2 * ROW, 4 * ROW)),
    "16x128b": ((8 * ROW,), (1, 2, ROW, 2 * ROW, 4 * ROW)),
    "16x64b": ((), (8 * ROW, 1, ROW, 2 * ROW, 4 * ROW)),
}
"""The addresses of registers and of lanes, in words. Those of 16x32bx2 have one bit to spare."""


class Tile(NamedTuple):
    """A buffer, or a slice of one."""

    layout: Layout
    shape: Shape
    whole: Shape
    """The shape that the layout is of."""
    bits: int

    @staticmethod
    def of(kind: Type) -> "Tile":
        return Tile(parse_layout(kind.parameters[0]), kind.shape, whole_shape(kind), kind.bits)


def _folds_badly(tile: Tile, whole: LinearLayout, release: Release) -> bool:
    """A pair of blocks with 64 rows each keeps half of the columns in the other 64 rows."""
    if not tile.layout.get("twoCTAs") or tile.layout["blockM"] != 64:
        return False
    is_tall = any(row for row, _ in whole.bases("column"))
    return not whole.bases("row")[6][1] or (is_tall and release.pairs_whole_tiles)


@lru_cache(1 << 8)
def memory(tile: Tile, release: Release) -> LinearLayout | None:
    """From rows, columns and blocks to the tile's elements, or to 0 for what is outside it."""
    try:
        whole = cells(tile.layout, tile.whole, release.pairs_whole_tiles)
    except (ValueError, KeyError, TypeError):
        return None
    rows, columns = tile.shape
    bases = {
        name: [(r, c) if r < rows and c < columns else (0, 0) for r, c in whole.bases(name)]
        for name in whole.inputs
    }
    cuts_warps = tuple(bases["row"][5:]) != whole.bases("row")[5:]
    if (cuts_warps and not release.trims_tensor_memory) or _folds_badly(tile, whole, release):
        return None
    return LinearLayout(bases, tile.shape)


def _addresses(stored: LinearLayout) -> dict[int, int]:
    """Of each bit of an element's index that tells a block's elements apart."""
    rows = {c: ROW << bit for bit, c in enumerate(stored.columns("row"))}
    return rows | {c: 1 << bit for bit, c in enumerate(stored.columns("column"))} | {0: 0}


def _block_orders(stored: LinearLayout, tile: Tile, count: int) -> list[tuple[int, ...]]:
    """An encoding that counts blocks leaves out their order, and those that hold copies."""
    blocks = (*stored.columns(BLOCK), *[0] * gf2.log2(max(count // stored.size(BLOCK), 1)))
    is_counted = counts_blocks(tile.layout) and count <= _MOST_BLOCKS
    return [*dict.fromkeys(permutations(blocks))] if is_counted else [blocks]


def _packing(registers: Sequence[int], threads: Sequence[int], bits: int) -> tuple[int, int] | None:
    """How many bits of a register's number stay inside a word, and how many of a column's do.

    Neighbours fill a word, or what is left of it is padding. Two 16-bit values that have a word
    each are packed on their way.
    """
    spare = gf2.log2(WORD_BITS // bits)
    ways = [(tuple(1 << bit for bit in range(count)), spare) for count in range(spare, -1, -1)]
    for inside, width in [*[((2,), 2)] * (bits == 16), *ways]:
        others = [*registers[len(inside) :], *threads]
        if tuple(registers[: len(inside)]) == inside and not any(a % (1 << width) for a in others):
            return len(inside), width
    return None


def _in_words(found: Sequence[int], width: int) -> list[int]:
    return [address - address % ROW + (address % ROW >> width) for address in found]


@lru_cache(1 << 12)
def instruction(layout: Layout, tile: Tile, release: Release) -> str | None:
    """The shape of the instruction that moves the tile to or from this layout, if one does."""
    held, stored = linear(layout, tile.shape), memory(tile, release)
    if held is None or stored is None or tile.bits not in (8, 16, 32):
        return None
    if held.columns(WARP)[:2] != stored.columns("row")[5:]:
        return None
    if held.columns(BLOCK) not in _block_orders(stored, tile, held.size(BLOCK)):
        return None
    places, own = _addresses(stored), [tuple(filter(None, held.columns(REGISTER)))]
    own += [held.columns(LANE), held.columns(WARP)[2:]]
    if any(column not in places for level in own for column in level):
        return None
    registers, lanes, groups = ([places[column] for column in level] for level in own)
    if (packing := _packing(registers, lanes + groups, tile.bits)) is None:
        return None
    inside, width = packing
    if stored.size("column") < 1 << width and not release.trims_tensor_memory:
        return None
    registers, lanes, groups = (_in_words(a, width) for a in (registers[inside:], lanes, groups))
    for name, (first, fixed) in _SHAPES.items():
        if tuple(lanes[: len(fixed)]) != fixed or not set(first) <= set(registers):
            continue
        free = [*(a for a in registers if a not in first), *lanes[len(fixed) :], *groups]
        # With the second half of a warp at the first's address, ptxas drops the offset.
        overlaps = lanes[-1] == 0 and tile.layout.name != SCALES and release.needs_second_half
        if not overlaps and not set(free) & {*first, *fixed, *_WARP_ROWS}:
            return name
    return None


def suits(layout: Layout, tile: Tile, reduces: bool, release: Release) -> bool:
    """If a load also `reduces`, to each row's extreme, a thread has one whole row and no other."""
    held = linear(layout, tile.shape)
    if held is None or instruction(layout, tile, release) is None:
        return False
    row = {1 << bit for bit in range(gf2.log2(tile.shape[1]))}
    return not reduces or set(held.columns(REGISTER)) - {0} == row


def _arrangements(
    stored: LinearLayout, tile: Tile, warps: int, blocks: tuple[int, ...]
) -> Iterator[LinearLayout]:
    rows, columns = stored.columns("row"), stored.columns("column")
    spare = gf2.log2(WORD_BITS // tile.bits)
    width = 2 if tile.bits == 16 and len(columns) > 1 and columns[1] and not columns[0] else spare
    words = {1 << bit: c for bit, c in enumerate(columns[width:])}
    words |= {ROW << bit: c for bit, c in enumerate(rows[:5])}
    groups = gf2.log2(warps // WARP_GROUP)
    for first, fixed in _SHAPES.values():
        if not all(map(words.get, first)) or not set(fixed) <= words.keys():
            continue
        free = [c for address, c in words.items() if c and address not in (*first, *fixed)]
        # Further warps take rows, which a reduction along them likes, or the last of the columns.
        by_rows = sorted(free, key=lambda column: column >= tile.shape[1])
        for left in (by_rows, free):
            warp_bits = left[max(len(left) - groups, 0) :] if groups else []
            left = left[: len(left) - len(warp_bits)]
            lanes = [words[address] for address in fixed]
            if len(lanes) < 5:  # The second half of a warp takes columns, if any are left.
                last = [at for at, column in enumerate(left) if column < tile.shape[1]] or [-1]
                lanes.append(left.pop(last[-1]) if left else warp_bits.pop(0) if warp_bits else 0)
            levels = {
                REGISTER: [*filter(None, columns[:width]), *(words[a] for a in first), *left],
                LANE: lanes,
                WARP: [*rows[5:], *warp_bits, *[0] * (groups - len(warp_bits))],
                BLOCK: [*blocks],
            }
            yield LinearLayout.from_columns(levels, tile.shape)


@lru_cache(1 << 8)
def register_layouts(tile: Tile, warps: int, blocks: int, release: Release) -> tuple[Layout, ...]:
    """For each shape of instruction that suits the tile, with a row for each thread first."""
    stored = memory(tile, release)
    if stored is None or warps % WARP_GROUP or tile.bits not in (8, 16, 32):
        return ()
    found = dict.fromkeys(
        spell(arrangement)
        for order in _block_orders(stored, tile, blocks)
        for arrangement in _arrangements(stored, tile, warps, order)
    )
    return tuple(layout for layout in found if instruction(layout, tile, release))
