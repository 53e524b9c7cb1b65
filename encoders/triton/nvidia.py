"""The linear forms of NVIDIA's matrix layouts: mma.sync, wgmma, and the buffers that they read."""

from math import prod

from ...solver.layouts.gf2 import log2
from ...solver.layouts.linear import LANE, OFFSET, REGISTER, WARP, LinearLayout
from .attributes import Layout, layout
from .layouts import (
    Shape,
    Step,
    UnknownLayoutError,
    cluster,
    form,
    linear,
    operand_form,
    shifts,
    tiled,
)

MMA, SHARED = "ttg.nvidia_mma", "ttg.nvmma_shared"
WARP_GROUP = 4
"""So many warps make a wgmma, or reach tensor memory, together."""
DEPTH_BITS = 256
"""Of each row along K, in one matrix instruction."""
MOST_COLUMNS = 256
"""Of the accumulator, in one wgmma or tcgen05.mma."""
_WIDEST_SWIZZLE = 128
_TMA_BOX = 256
"""The most elements that one bulk copy moves along an axis."""


def _warps(mma: Layout, rank: int, copies: int | None = None) -> list[Step]:
    """The four warps of a wgmma lie along M first; those of mma.sync lie along N first."""
    if len(mma["warpsPerCTA"]) != rank or rank < 2:
        raise ValueError(f"it is a layout of {len(mma['warpsPerCTA'])} axes, not of {rank}")
    axes = range(rank) if mma["versionMajor"] == 3 else reversed(range(rank))
    return [(WARP, None if axis == copies else axis, mma["warpsPerCTA"][axis]) for axis in axes]


def _fragment(inner: int, outer: int, width: int, columns: int, rows: int) -> list[Step]:
    """Four lanes share a row, `width` elements each, and eight rows make a warp."""
    return [
        (REGISTER, inner, width),
        (LANE, inner, 4),
        (LANE, outer, 8),
        (REGISTER, outer, rows // 8),
        (REGISTER, inner, columns // (4 * width)),
    ]


@form(MMA)
def _accumulator(encoding: Layout, shape: Shape) -> LinearLayout:
    rank, instruction = len(shape), encoding["instrShape"]
    rows, columns = instruction[:2] if encoding["versionMajor"] == 3 else instruction[-2:]
    steps = [*_fragment(rank - 1, rank - 2, 2, columns, rows), *_warps(encoding, rank)]
    return tiled(steps, shape, range(rank - 1, -1, -1), cluster(encoding))


@operand_form(MMA)
def _operand(encoding: Layout, shape: Shape) -> LinearLayout:
    mma, rank, width = encoding["parent"], len(shape), encoding["kWidth"]
    k, other = (rank - 1, rank - 2) if encoding["opIdx"] == 0 else (rank - 2, rank - 1)
    rows = mma["instrShape"][0 if mma["versionMajor"] == 3 else -2] if k > other else 8
    steps = [*_fragment(k, other, width, 8 * width, rows), *_warps(mma, rank, copies=k)]
    blocks = [(*b[:k], 0, *b[k + 1 :]) for b in cluster(mma)]
    return tiled(steps, shape, [k, other, *range(rank - 3, -1, -1)], blocks)


def along_k(stated: Layout, shape: Shape, operand: int) -> Layout | None:
    """For an operand of wgmma whose rows lie along M or N: the buffer with its rows along K."""
    if stated.name != SHARED or len(shape) != 2 or stated["transposed"] == bool(operand):
        return None
    row = min(shape[1 - operand] * stated["elementBitWidth"] // 8, _WIDEST_SWIZZLE)
    fields = {**stated.fields, "swizzlingByteWidth": row, "transposed": bool(operand)}
    turned = layout(SHARED, **fields)
    return turned if linear(turned, shape) else None


@form(SHARED)
def _swizzle_atoms(encoding: Layout, shape: Shape) -> LinearLayout:
    """Boxes of the bulk copy engine, each a stack of rows that are one swizzle wide."""
    if encoding.get("fp4Padded"):
        raise UnknownLayoutError("a buffer of padded 4-bit values has no linear form")
    rank, bits, swizzle = len(shape), encoding["elementBitWidth"], encoding["swizzlingByteWidth"]
    inner = 0 if encoding["transposed"] else rank - 1
    box = [min(size, _TMA_BOX) for size in shape]
    if swizzle:
        box[inner] = 8 * swizzle // bits
        if shape[inner] < box[inner] or prod(shape) // shape[inner] < 8:
            raise ValueError(f"a {swizzle}-byte swizzle needs 8 rows of {box[inner]} elements")
    starts = shifts(shape)

    def walk(axis: int, start: int, end: int) -> list[int]:
        return [1 << starts[axis] + bit for bit in range(log2(start), log2(end))]

    rows = [c for a in reversed(range(rank)) if a != inner for c in walk(a, 1, box[a])]
    for bit, row in enumerate(rows[:3] if swizzle else ()):
        phase = (1 << bit) * swizzle // 128 % (swizzle // 16)
        rows[bit] = row | phase * 128 // bits << starts[inner]
    boxes = [c for axis in range(rank) for c in walk(axis, box[axis], shape[axis])]
    return LinearLayout.from_columns({OFFSET: walk(inner, 1, box[inner]) + rows + boxes}, shape)
