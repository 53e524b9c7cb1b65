"""Which buffers wgmma and tcgen05 can read. A descriptor has only a swizzle and two strides."""

from functools import lru_cache, reduce
from itertools import product
from operator import or_

from ...solver.layouts import gf2
from ...solver.layouts.linear import OFFSET
from .attributes import Layout, layout
from .layouts import Shape, cluster, linear, per_block, shifts
from .nvidia import SHARED
from .releases import Release

_SWIZZLES, _VECTOR_BYTES = (128, 64, 32, 0), 16


def as_lowered(shared: Layout, release: Release) -> Layout:
    if shared.get("swizzlingByteWidth") != 0 or release.turns_unswizzled:
        return shared
    return layout(shared.name, **{**shared.fields, "transposed": False})


def is_misread(shared: Layout, release: Release) -> bool:
    """Whether Triton may go on, and be wrong, where no descriptor fits this buffer."""
    return release.misreads_unswizzled and shared.get("swizzlingByteWidth") == 0


def has_whole_atoms(shared: Layout, whole: Shape) -> bool:
    """Whether each block's part of a buffer is as large as its swizzle, as far as that is known."""
    is_swizzled = shared.name == SHARED and not shared.get("fp4Padded")
    return not is_swizzled or linear(shared, per_block(shared, whole)) is not None


def _offsets(shared: Layout, shape: Shape) -> list[list[int]] | None:
    """For each axis and each bit of an index along it, what that adds to the offset."""
    if (found := linear(shared, shape)) is None or not found.is_surjective:
        return None
    span = gf2.Span(found.columns(OFFSET))
    axes = zip(shape, shifts(shape), strict=True)
    return [[span.solve(1 << start + bit) for bit in range(gf2.log2(n))] for n, start in axes]


def _atom(swizzle: int, bits: int) -> tuple[list[int], list[int]]:
    """The same of eight rows that are one swizzle wide: down them, and along them."""
    width = 8 * max(swizzle, _VECTOR_BYTES) // bits
    phases = [(1 << bit) * swizzle // 128 % max(swizzle // _VECTOR_BYTES, 1) for bit in range(3)]
    down = [width << bit | phase * 128 // bits for bit, phase in enumerate(phases)]
    return down, [1 << bit for bit in range(gf2.log2(width))]


def _repeats(offsets: list[list[int]], atom: list[list[int]], instruction: Shape) -> bool:
    """Whether atoms at one stride along each axis make a tile, and whole tiles the buffer."""
    taken, others = 0, list[int]()
    for along, tile, size in zip(offsets, atom, instruction, strict=True):
        further = range(gf2.log2(size) - len(tile))
        tile = tile + [stride << n for stride in along[len(tile) :][:1] for n in further]
        if along[: len(tile)] != tile or size > 1 << len(along):
            return False
        taken, others = reduce(or_, tile, taken), others + along[len(tile) :]
    return not any(offset & taken for offset in others)


@lru_cache(1 << 10)
def read_along(shared: Layout, whole: Shape, bits: int, instruction: Shape) -> int | None:
    """The axis along which a descriptor finds the buffer's rows, or None if there is no descriptor.

    `whole` is the shape that the layout is of, and `instruction` what one descriptor covers.
    """
    if "padding" in shared.fields or not (offsets := _offsets(shared, per_block(shared, whole))):
        return None
    for axis, swizzle in product((1, 0), _SWIZZLES):
        if _repeats(offsets, [*_atom(swizzle, bits)][:: 1 if axis else -1], instruction):
            return axis
    return None


def swizzled_buffers(like: Layout, shape: Shape, bits: int) -> list[Layout]:
    """Each `NVMMASharedLayout` that a buffer could have instead, the widest swizzles first."""
    blocks = {"CGALayout": cluster(like)} if cluster(like) else {}
    found = [
        layout(
            SHARED, swizzlingByteWidth=swizzle, transposed=turned, elementBitWidth=bits, **blocks
        )
        for swizzle, turned in product(_SWIZZLES, (False, True))
    ]
    return [each for each in found if has_whole_atoms(each, shape[-2:])]
