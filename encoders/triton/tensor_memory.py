"""Which row and column of Blackwell's tensor memory holds each element of a Triton buffer.

These are no registered forms: the solver keeps such layouts as they are.
"""

from ...solver.layouts.gf2 import log2
from ...solver.layouts.linear import BLOCK, LinearLayout
from .attributes import Layout, layout
from .layouts import Shape, blocks_along, cluster

MATRIX, SCALES = "ttng.tensor_memory_encoding", "ttng.tensor_memory_scales_encoding"

type _Bases = list[Shape]
_NOWHERE = (0, 0)
_COUNTS = ("CTASplitM", "CTASplitN")


def _walk(axis: int, start: int, end: int) -> _Bases:
    steps = [1 << bit for bit in range(log2(start), log2(max(start, end)))]
    return [(0, step) if axis else (step, 0) for step in steps]


def _matrix(encoding: Layout, rows: int, columns: int) -> tuple[_Bases, _Bases]:
    height, width = encoding["blockM"], min(encoding["blockN"], columns)
    if height not in (64, 128) or rows < height:
        raise ValueError(f"a block of tensor memory has 64 or 128 of the {rows} rows, not {height}")
    down = _walk(0, 1, height)
    stride = encoding["colStride"] * (2 if encoding.get("fp4Padded") else 1)
    within = [_NOWHERE] * log2(stride) + _walk(1, 1, width)
    further = _walk(0, height, rows) + _walk(1, width, columns)
    if height == 64 and encoding.get("twoCTAs") and width > 1:
        down.append(within.pop())  # The lower 64 rows have the right half of the block.
    elif height == 64:  # A block fills 16 of each warp's 32 rows, and the next block the others.
        down.insert(4, further.pop(0) if further else _NOWHERE)
    return down, within + further


def _scales(encoding: Layout, rows: int, columns: int) -> tuple[_Bases, _Bases]:
    """Each warp's 32 rows have all the scales, four to a word."""
    down, across = _walk(0, 1, rows), _walk(1, 1, columns)
    word, second = [*across, _NOWHERE, _NOWHERE][:2], down[5:6] or [_NOWHERE]
    further = down[6:] + across[2:]
    if encoding.get("blockRepOrder") == "kThenMn":
        further = down[6:7] + across[2:] + down[7:]
    return [*down[:5], *[_NOWHERE] * 7][:7], word + second + further


def counts_blocks(encoding: Layout) -> bool:
    """Before 3.8 it says how many parts each axis has, and not which block has which."""
    return any(field in encoding.fields for field in _COUNTS)


def block_bases(encoding: Layout) -> _Bases:
    """Those that are only counted come in any order: here, along the rows first."""
    counts = (encoding.get(field, 1) for field in _COUNTS)
    counted = [basis for axis, count in enumerate(counts) for basis in _walk(axis, 1, count)]
    return counted or list(cluster(encoding))


def block_shape(encoding: Layout) -> list[int]:
    blocks = block_bases(encoding)
    rows, columns = blocks_along(blocks, 0), blocks_along(blocks, 1)
    return [encoding.get("blockM", 128) * rows, encoding.get("blockN", 4) * columns]


def cells(encoding: Layout, shape: Shape, pairs_whole_tiles: bool = False) -> LinearLayout:
    """A column is one element wide. The flag is a `Release`'s."""
    if len(shape) != 2:
        raise ValueError(f"it is a layout of 2 axes, and the buffer has {len(shape)}")
    split = block_bases(encoding)
    rows, columns = (size // blocks_along(split, axis) for axis, size in enumerate(shape))
    blocks = [(row * rows, column * columns) for row, column in split]
    if pairs_whole_tiles and encoding.get("twoCTAs") and encoding["blockM"] == 64:
        encoding = layout(MATRIX, **{**encoding.fields, "blockN": columns})
    down, across = (_matrix if encoding.name == MATRIX else _scales)(encoding, rows, columns)
    return LinearLayout({"row": down, "column": across, BLOCK: blocks}, shape)
