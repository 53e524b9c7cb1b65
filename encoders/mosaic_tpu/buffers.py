"""The tiling of buffers in vector memory: libtpu's choice, and where another is ours to make."""

import re
from math import prod

from ..ir.graph import DYNAMIC, Op, Type, Value
from .layouts import Tiles, ceil_div
from .targets import LANES, SUBLANES, Chip

ERASE = "tpu.erase_memref_layout"

_ACCESSES = ("vector.load", "tpu.vector_load", "vector.store", "tpu.vector_store")
_TILED = re.compile(r"#tpu\.tiled<\((\d+),\d+\)")
_TALL_BF16_SCRATCH_GENERATION = 7


def stated_tiles(buffer: Type) -> Tiles | None:
    found = _TILED.search(buffer.text)
    return Tiles(int(found[1])) if found else None


def is_scratch(value: Value) -> bool:
    """The kernel's last arguments, which XLA never sees."""
    function = value.owner
    if not value.is_argument or "scratch_operands" not in function.attributes:
        return False
    count = len(function.regions[0][0].arguments)
    return value.position >= count - function.integer("scratch_operands")


def default_tiles(root: Value, chip: Chip) -> Tiles:
    """The smallest tile that holds the buffer's rows, up to the one that fills a vreg."""
    *_, rows, _ = (1, 1, *root.type.shape)
    bits = min(max(root.type.bits, 2), 32)
    packing = 32 // bits
    is_xlas = root.is_argument and not is_scratch(root)
    tall = bits < 16 or (not is_xlas and chip.generation >= _TALL_BF16_SCRATCH_GENERATION)
    if tall and rows % (SUBLANES * packing) == 0:
        return Tiles(SUBLANES * packing)
    rows = SUBLANES if rows == DYNAMIC else min(rows, SUBLANES)
    return Tiles(max(packing, 1 << (rows - 1).bit_length()))


def tiles_of(memref: Value, chip: Chip) -> Tiles:
    """Looks through slices, squeezes, reshapes and bitcasts."""
    view = memref
    while (tiles := stated_tiles(view.type)) is None:
        op = view.owner
        if view.is_argument or not op.operands or op.operands[0].type.kind != "memref":
            tiles = default_tiles(view, chip)
            break
        view = op.operands[0]
    return Tiles(max(1, tiles.rows * view.type.bits // memref.type.bits))


def _users(root: Value) -> list[Op]:
    users = []
    for op, _ in root.uses:
        users += _users(op.result) if op.name == ERASE else [op]
    return users


def open_scratch(memref: Value) -> Value | None:
    """The scratch buffer behind `memref`, if only loads and stores see how it is tiled.

    One that is a single tile wide is stored row by row, whatever its tiling.
    """
    root = memref
    while not root.is_argument and root.owner.name == ERASE:
        root = root.owner.operands[0]
    shape = root.type.shape
    if len(shape) < 2 or DYNAMIC in shape or shape[-1] <= LANES or root.type.bits > 32:
        return None
    if not is_scratch(root) or "vmem" not in root.type.text:
        return None
    plain = all(
        op.name in _ACCESSES and op.attributes.get("strides", "array<i32>") == "array<i32>"
        for op in _users(root)
    )
    return root if plain else None


def tilings(root: Value, chip: Chip) -> tuple[Tiles, ...]:
    """The one that it has first. No other takes more memory than that one."""
    rows, packing = root.type.shape[-2], 32 // root.type.bits
    first = stated_tiles(root.type) or default_tiles(root, chip)
    heights = [packing << n for n in reversed(range(SUBLANES.bit_length()))]
    most = ceil_div(rows, first.rows) * first.rows
    others = [Tiles(n) for n in heights if ceil_div(rows, n) * n <= most]
    return tuple(dict.fromkeys((first, *others)))


def tiled_type(buffer: Type, tiles: Tiles) -> str:
    *leading, rows, columns = buffer.shape
    counts = [*leading, ceil_div(rows, tiles.rows), ceil_div(columns, LANES)]
    strides = ",".join(str(prod(counts[axis + 1 :])) for axis in range(len(counts)))
    words = f"({32 // buffer.bits},1)" if buffer.bits < 32 else ""
    layout = f"#tpu.tiled<({tiles.rows},{LANES}){words},[{strides}]>"
    shape = "x".join(map(str, buffer.shape))
    return f"memref<{shape}x{buffer.element}, {layout}, {buffer.parameters[-1]}>"
