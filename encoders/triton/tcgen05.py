"""What Blackwell's dots and copies need of their buffers, in shared and in tensor memory."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...solver.layouts.gf2 import log2
from ...solver.layouts.linear import BLOCK, OFFSET
from ..ir.graph import Type
from .attributes import Layout, layout
from .clusters import operand_blocks
from .constructors import as_python
from .layouts import Shape, blocks_along, cluster, linear, per_block
from .nvidia import DEPTH_BITS, MOST_COLUMNS, SHARED, WARP_GROUP
from .operand_buffers import as_lowered, is_misread, read_along, swizzled_buffers
from .releases import Release
from .tensor_memory import MATRIX, SCALES, block_bases
from .tensor_memory_access import WORD_BITS, Tile, memory

LINEAR = "ttg.shared_linear"
_COPIED_BITS = 128


class Flaw(NamedTuple):
    """One that no layout of registers or of shared memory mends."""

    rule: str
    message: str
    remedy: str
    miscompiles: bool = False


class Dot(NamedTuple):
    a: Type
    b: Type
    total: Type
    release: Release
    formats: tuple[str, ...] = ()
    """Of a scaled dot's operands."""

    @property
    def tiles(self) -> tuple[Tile, Tile, Tile]:
        return Tile.of(self.a), Tile.of(self.b), Tile.of(self.total)

    @property
    def is_of_matrices(self) -> bool:
        return self.tiles[2].layout.name == MATRIX and all(len(t.shape) == 2 for t in self.tiles)

    @property
    def is_paired(self) -> bool:
        """Whether two blocks make each instruction together, with half of B each."""
        return bool(self.tiles[2].layout.get("twoCTAs"))

    def is_packed(self, index: int) -> bool:
        return self.formats[index : index + 1] == ("e2m1",)


def _part(tile: Tile) -> Shape:
    """What each block has of a tile of tensor memory."""
    return per_block(layout(MATRIX, CGALayout=block_bases(tile.layout)), tile.shape)


def _own_shape(shared: Layout, whole: Shape) -> Shape:
    """A linear layout gives its blocks in elements, and leaves their part out of its offsets."""
    blocks = shared.get("block", ())
    return tuple(size >> sum(bool(b[axis]) for b in blocks) for axis, size in enumerate(whole))


def _sums(element: str, release: Release) -> tuple[str, ...]:
    """The types in which products of this one are summed."""
    if element == "i8" and release.sums_bytes:
        return ("i32",)
    if element in ("f32", "bf16"):
        return ("f32",)
    return ("f32", "f16") if element in ("f16", "i8") or element.startswith("f8") else ()


def _splits_alike(dot: Dot) -> bool:
    a, b, total = (block_bases(tile.layout) for tile in dot.tiles)
    down, across = operand_blocks(total, 0), operand_blocks(total, 1)
    if dot.is_paired:
        across = [(0, 1), *((0, 2 * column) for _, column in across[1:])]
    pairs = zip(dot.tiles, (a, b), (down, across), strict=False)
    return all(
        tile.layout.name == LINEAR or [*filter(any, has)] == [*filter(any, needs)]
        for tile, has, needs in pairs
    )


def _split_flaws(dot: Dot, miscompiles: bool = False) -> Iterator[Flaw]:
    if not _splits_alike(dot):
        message = "the blocks of a cluster share out A's rows and B's columns as the accumulator's"
        if dot.is_paired:
            message = "a pair of blocks splits A's rows and B's columns between them"
        remedy = "split A along M alone and B along N alone, as in cga_layout=[[1, 0]] and [[0, 1]]"
        yield Flaw("tcgen05.blocks", message, remedy, miscompiles)


def _fills_rows(tile: Tile, release: Release) -> bool:
    """A single block of 64 rows leaves half of each warp's rows empty."""
    stored = memory(tile, release)
    return stored is not None and stored.columns("row")[4] != 0


def malformations(dot: Dot) -> Iterator[Flaw]:
    """What Triton's verifier refuses."""
    (a, b, total), release = dot.tiles, dot.release
    heights = a.layout.get("blockM"), total.layout["blockM"]
    if a.layout.name == MATRIX and 64 in heights and _fills_rows(a, release):
        message = "with blocks of 64 rows, A in tensor memory must be a single one"
        remedy = "give A and the accumulator blocks of 128 rows, or put A in shared memory"
        yield Flaw("tcgen05.rows", message, remedy)
    if dot.formats:
        return
    sums, stride = _sums(dot.a.element, release), WORD_BITS // total.bits
    if dot.total.element not in sums or a.bits != b.bits:
        message = (
            f"tcgen05_mma does not sum {dot.a.element} by {dot.b.element} in {dot.total.element}"
        )
        remedy = "give it operands of f16, and an accumulator of f32"
        if sums and (dot.a.element != "i8" or release.sums_bytes):
            remedy = f"give it two operands of {dot.a.element}, and an accumulator of {sums[0]}"
        yield Flaw("tcgen05.types", message, remedy)
    if total.layout.get("colStride") != stride:
        message = "tcgen05_mma keeps each sum in a word of its own"
        yield Flaw("tcgen05.stride", message, f"give the accumulator col_stride={stride}")
    if a.layout.get("colStride", 1) != 1:
        message = "tcgen05_mma reads A packed into the words of tensor memory"
        yield Flaw("tcgen05.packed", message, "give A col_stride=1")
    if dot.is_paired or release.checks_dot_blocks:
        yield from _split_flaws(dot)


def dot_flaws(dot: Dot) -> Iterator[Flaw]:
    """What passes the verifier, and stops the lowering."""
    total, release = dot.tiles[2], dot.release
    columns, width = _part(total)[1], total.layout["blockN"]
    if min(width, columns) > MOST_COLUMNS:
        message = f"one tcgen05_mma fills at most {MOST_COLUMNS} columns"
        remedy = f"give the accumulator block=({total.layout['blockM']}, {MOST_COLUMNS})"
        yield Flaw("tcgen05.width", message, remedy)
    if dot.formats and _part(total) != total.shape and not release.splits_scaled_dots:
        message = f"Triton {release.name} makes the whole of a scaled dot in each block's part"
        remedy = "launch it with num_ctas=1, or use Triton 3.8 or later"
        yield Flaw("tcgen05.scaled_blocks", message, remedy, not release.checks_dot_blocks)
    elif dot.is_paired and columns > width:
        # With more, the halves of B that the two blocks have are not those of one instruction.
        message = "a pair of blocks fills all its columns with one instruction"
        remedy = (
            f"give the accumulator a block as wide as itself, and at most {MOST_COLUMNS} columns"
        )
        yield Flaw("tcgen05.pair", message, remedy, miscompiles=not release.checks_dot_blocks)
    if not (dot.formats or dot.is_paired or release.checks_dot_blocks):
        # Each block multiplies what its own memory holds, whichever rows and columns those are.
        yield from _split_flaws(dot, miscompiles=True)
    if dot.a.element == "i8" and not (dot.formats or release.sums_bytes):
        message = f"Triton {release.name} has no tcgen05_mma of integers"
        yield Flaw("tcgen05.integers", message, "convert the operands to f16")


def _instruction(dot: Dot, index: int, along_k: bool) -> Shape:
    """What one instruction reads of an operand. Two 4-bit values that share a byte count once."""
    total = dot.tiles[2]
    columns = min(total.layout["blockN"], _part(total)[1]) >> dot.is_paired
    extent, depth = (
        columns if index else total.layout["blockM"],
        DEPTH_BITS // dot.tiles[index].bits,
    )
    if dot.is_packed(index) and not along_k:
        extent //= 2
    elif dot.is_packed(index) and not dot.is_packed(1 - index):
        depth //= 2
    return (depth, max(extent, 1)) if index else (extent, depth)


def multiplies(shared: Layout, dot: Dot, index: int) -> bool:
    """Whether the dot can read an operand in this layout. Rows of tf32 must lie along K."""
    tile = dot.tiles[index]
    if not dot.formats and shared.name not in (SHARED, LINEAR):
        return False
    if dot.is_packed(index) and shared.get("transposed") != tile.layout.get("transposed"):
        return False
    if shared.get("fp4Padded"):
        return True
    shared = as_lowered(shared, dot.release)
    whole = _own_shape(shared, tile.whole)
    return any(
        read_along(shared, whole, tile.bits, _instruction(dot, index, axis != index)) == axis
        for axis in ([1 - index] if tile.bits == 32 else [0, 1])
    )


def operand_layouts(dot: Dot, index: int) -> list[Layout]:
    """That the dot can read, those with rows along K first."""
    tile = dot.tiles[index]
    found = swizzled_buffers(tile.layout, tile.whole, tile.bits)
    found.sort(key=lambda shared: shared["transposed"] != bool(index))
    return [shared for shared in found if multiplies(shared, dot, index)]


def operand_flaw(dot: Dot, index: int) -> Flaw:
    name, (rows, columns) = "AB"[index], _instruction(dot, index, True)
    axes = "along K" if dot.tiles[index].bits == 32 else "along either axis"
    message = (
        f"tcgen05_mma reads {name} {rows}x{columns} at a time, in atoms of 8 rows that lie {axes}, "
        "each row as wide as its swizzle"
    )
    remedy = f"give each block a tile of {name} of at least {max(rows, 8)}x{max(columns, 8)}"
    if others := operand_layouts(dot, index):
        remedy = f"give it {name} in {as_python(others[0])}"
    is_wrong = is_misread(dot.tiles[index].layout, dot.release)
    return Flaw(f"tcgen05.reads_{name.lower()}", message, remedy, is_wrong)


def _copied(tile: Tile, release: Release) -> tuple[list[Shape], list[Shape]]:
    """The elements down and across what a copy writes. Scales go to each warp's rows at once."""
    stored = memory(tile, release)
    if stored is None:
        return [], []
    across = list(stored.bases("column"))
    while across and not any(across[-1]):
        across.pop()
    return list(stored.bases("row")[: 5 if tile.layout.name == SCALES else 7]), across


def copy_flaws(source: Tile, tile: Tile, release: Release) -> Iterator[Flaw]:
    if not release.copies_on_clusters and (cluster(source.layout) or block_bases(tile.layout)):
        message = f"Triton {release.name} has no tcgen05_copy on a cluster"
        yield Flaw("tcgen05.copy_blocks", message, "load the tile, and store it to tensor memory")
    if tile.layout.name == MATRIX and (source.bits, tile.layout["blockM"]) != (32, 128):
        message = "tcgen05_copy writes scales, or 32-bit values in blocks of 128 rows"
        yield Flaw("tcgen05.copy_tile", message, "load the tile, and store it to tensor memory")
    across, least = _copied(tile, release)[1], log2(_COPIED_BITS // tile.bits)
    if len(across) < least or not all(map(any, across[:least])):
        smallest = "128x4 scales" if tile.layout.name == SCALES else "4 columns, with col_stride=1"
        message = "tcgen05_copy writes at least 16 bytes of each row, with no gaps"
        yield Flaw("tcgen05.copy_width", message, f"give each block at least {smallest}")


def is_copy_source(shared: Layout, tile: Tile) -> bool:
    """Triton's verifier takes no other `NVMMASharedLayout`, even where a descriptor would do."""
    if shared.name != SHARED:
        return True
    is_plain = not (shared["transposed"] or shared.get("fp4Padded"))
    return is_plain and bool(shared["swizzlingByteWidth"]) == (tile.layout.name == MATRIX)


@lru_cache(1 << 8)
def copies(shared: Layout, source: Tile, tile: Tile, release: Release) -> bool:
    """Whether a descriptor finds the rows of tensor memory, in order, in a shared buffer."""
    offsets = linear(shared, per_block(shared, _own_shape(shared, source.whole)))
    if offsets is None or "padding" in shared.fields or not is_copy_source(shared, tile):
        return False
    down, across = _copied(tile, release)
    rows, columns = offsets.shape
    steps = [(1 << bit, 0) for bit in range(log2(rows))] + [
        (0, 1 << b) for b in range(log2(columns))
    ]
    if not {*down, *filter(any, across)} <= {*steps}:
        return False
    width = min(1 << len(across), 2 * _COPIED_BITS // tile.bits)
    if tile.layout.name == SCALES:
        width = _COPIED_BITS // tile.bits
    across = [*filter(any, across), *(step for step in steps if step not in down + across)]

    def gathered(basis: Shape, bits: list[Shape]) -> int:
        return sum(1 << n for n, (r, c) in enumerate(bits) if basis[0] & r or basis[1] & c)

    bases = [(gathered(basis, down), gathered(basis, across)) for basis in offsets.bases(OFFSET)]
    shape = 1 << len(down), 1 << len(across)
    return read_along(layout(LINEAR, offset=bases), shape, tile.bits, (shape[0], width)) == 1


def source_layouts(source: Tile, tile: Tile, release: Release) -> list[Layout]:
    found = swizzled_buffers(source.layout, source.whole, source.bits)
    return [shared for shared in found if copies(shared, source, tile, release)]


def _seems_padded(source: Tile, tile: Tile, release: Release) -> bool:
    """Whether each row's second 8 bytes lie apart, so that a copy takes those of another's."""
    offsets, (down, across) = list(source.layout.get("offset", ())), _copied(tile, release)
    if not release.mistakes_padding or tile.bits != 8 or len(across) < 4:
        return False
    if across[3] not in offsets[4:] or offsets[3] in down + across[:3]:
        return False
    offsets[offsets.index(across[3])], offsets[3] = offsets[3], across[3]
    joined = layout(source.layout.name, **{**source.layout.fields, "offset": offsets})
    return copies(joined, source, tile, release)


def source_flaw(source: Tile, tile: Tile, release: Release) -> Flaw:
    message = (
        "tcgen05_copy reads the rows of tensor memory in atoms of 8, each row as wide as its "
        "swizzle, and all atoms at one stride"
    )
    remedy = "load the tile, and store it to tensor memory"
    others = source_layouts(source, tile, release)
    if stored := memory(tile, release):
        (down, across), vector = _copied(tile, release), log2(_COPIED_BITS // tile.bits)
        offsets = [*across[:vector], *down, *filter(any, across[vector:])]
        others.append(layout(LINEAR, offset=offsets, block=stored.bases(BLOCK), alignment=128))
    if others:
        remedy = f"copy from a buffer in {as_python(others[0])}"
    return Flaw("tcgen05.copy_source", message, remedy, _seems_padded(source, tile, release))


def slice_flaws(tile: Tile, start: int = 0) -> Iterator[Flaw]:
    """A slice is an address: that of a word, and the same in each block."""
    if start % (count := max(WORD_BITS // (tile.bits * tile.layout.get("colStride", 1)), 1)):
        message = "a slice of tensor memory starts at a whole 32-bit word"
        yield Flaw("tmem.slice_start", message, f"start it at a multiple of {count}")
    if any(
        blocks_along(block_bases(tile.layout), a) > 1
        for a in (0, 1)
        if tile.shape[a] != tile.whole[a]
    ):
        message = "tensor memory cannot be sliced along an axis that a cluster's blocks split"
        remedy = "allocate each slice as a buffer of its own, or split the other axis"
        yield Flaw("tmem.slice", message, remedy, miscompiles=True)


def access_flaw(tile: Tile, warps: int, reduces: bool) -> Flaw:
    """For a tile that no layout of registers suits."""
    if warps < WARP_GROUP:
        message = f"four warps reach tensor memory together, and here there are {warps}"
        return Flaw("tmem.warps", message, "give this code 4 warps or more")
    if reduces:
        message = "a load reduces only where each thread can have one whole row"
        return Flaw("tmem.reduces", message, "use .load(), and then gl.max or gl.min along axis 1")
    message = f"tcgen05.ld and tcgen05.st cannot move {tile.bits}-bit values in {tile.layout}"
    remedy = "give each block 128 rows or more, each of whole 32-bit words, with col_stride=1"
    return Flaw("tmem.tile", message, remedy)


def layout_flaw(loads: bool, reduces: bool) -> Flaw:
    """For a layout of registers that does not suit a tile, where others do."""
    message = (
        "each of four warps reaches its own 32 rows of tensor memory, with its lanes as in "
        f"{'the shape 32x32b' if reduces else 'one of the shapes of tcgen05.ld and tcgen05.st'}"
    )
    if reduces:
        message += ", and a load that reduces gives each thread one whole row"
    remedy = "store gl.convert_layout(value, gl.AutoLayout()) in place of the value"
    return Flaw("tmem.layout", message, "load in gl.AutoLayout()" if loads else remedy)
