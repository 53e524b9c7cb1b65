"""Memory references, and the tilings and swizzles of shared memory."""

import re
from enum import Enum, auto
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ...solver.problem import CACHE_SIZE
from ..ir.graph import Type
from .layouts import Shape, divides

DYNAMIC_OFFSET = -(2**63)
SWIZZLES = (128, 64, 32)
ATOM_ROWS = 8
"""A swizzle repeats every 8 rows of its own width, and the tensor cores read 8 rows at a time."""


class Kind(Enum):
    """What layout inference sees in a type."""

    VECTOR = auto()
    SMEM = auto()
    TMEM = auto()


class Transforms(NamedTuple):
    """`tiling` is over the trailing axes as the view orders them. `swizzle` is in bytes, or 0."""

    tiling: Shape
    swizzle: int

    def __str__(self) -> str:
        parts = [f"TilingTransform({self.tiling})"] if self.tiling else []
        parts += [f"SwizzleTransform({self.swizzle})"] if self.swizzle else []
        return " + ".join(parts) or "no transforms"


PLAIN = Transforms((), 0)


class Ref(NamedTuple):
    """A view. Strides are in elements, and are those of the untiled buffer."""

    shape: Shape
    strides: Shape
    bits: int

    @property
    def is_transposed(self) -> bool:
        return any(a < b for a, b in zip(self.strides, self.strides[1:], strict=False))

    @property
    def is_dense(self) -> bool:
        return self.strides == contiguous_strides(self.shape)

    @property
    def minor_axis(self) -> int:
        """Counted from the end. The last one wins a tie, which only axes of size 1 can cause."""
        return min(range(-1, -len(self.shape) - 1, -1), key=self.strides.__getitem__)


type Factors = tuple[tuple[int, int], ...]
"""An axis as (size, stride) pairs, major first."""


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(CACHE_SIZE)
def kind_of(type: Type) -> Kind | None:
    if type.kind == "vector":
        return Kind.VECTOR
    space = type.parameters[-1] if type.kind == "memref" and type.parameters else ""
    if space in ("#gpu.address_space<workgroup>", "#mosaic_gpu.smem_cluster"):
        return None if type.element.startswith("!mosaic_gpu.barrier") else Kind.SMEM
    return Kind.TMEM if space == "#mosaic_gpu.tmem" else None


@lru_cache(CACHE_SIZE)
def ref_of(type: Type) -> Ref:
    strided = re.match(r"strided<\[([^\]]*)\]", type.parameters[0]) if type.parameters else None
    if strided is None:
        return Ref(type.shape, contiguous_strides(type.shape), type.bits)
    return Ref(type.shape, tuple(int(s) for s in strided[1].split(",") if s), type.bits)


@lru_cache(CACHE_SIZE)
def placement(transforms: Transforms, ref: Ref) -> tuple[Factors, ...] | None:
    """Where each axis lies in memory before the swizzle, or None if the tiling does not apply.

    Tiles are contiguous, and lie in the order that their elements would have had.
    """
    tiling, leading = transforms.tiling, len(ref.shape) - len(transforms.tiling)
    axes: list[Factors] = [((n, s),) for n, s in zip(ref.shape, ref.strides, strict=True)]
    if not tiling:
        return tuple(axes)
    if not divides(tiling, ref.shape):
        return None
    if leading and min(ref.strides[:leading]) < max(ref.strides[leading:]):
        return None
    minor_first = sorted(range(len(tiling)), key=lambda a: (ref.strides[leading + a], tiling[a]))
    inner, outer, extent = 1, prod(tiling), ref.strides[leading + minor_first[0]]
    if extent != 1:
        return None
    for axis in minor_first:
        size, stride, tile = ref.shape[leading + axis], ref.strides[leading + axis], tiling[axis]
        if stride % extent:
            return None
        outer *= stride // extent
        axes[leading + axis] = ((size // tile, outer), (tile, inner))
        inner, extent = inner * tile, stride * tile
    return tuple(axes)


def applies(transforms: Transforms, ref: Ref) -> bool:
    if transforms == PLAIN:
        return True
    if ref.strides.count(1) != 1 and (transforms.swizzle or 1 not in ref.strides):
        return False
    if placement(transforms, ref) is None:
        return False
    row = (transforms.tiling or ref.shape)[ref.minor_axis]
    return not transforms.swizzle or row * ref.bits % (8 * transforms.swizzle) == 0


def atom(swizzle: int, bits: int, transposed: bool, rows: int = ATOM_ROWS) -> Transforms:
    """Tiles whose rows are exactly as wide as the swizzle. A swizzle of 16 bytes moves nothing."""
    tiling = (rows, max(8 * swizzle // bits, 1))
    return Transforms(tiling[::-1] if transposed else tiling, swizzle if swizzle > 16 else 0)


def permuted(transforms: Transforms, order: Shape) -> Transforms | None:
    """The transforms of a transposed view, whose tiled axes must still be the trailing ones."""
    leading = len(order) - len(transforms.tiling)
    if leading < 0 or any(axis < leading for axis in order[leading:]):
        return None
    return transforms._replace(
        tiling=tuple(transforms.tiling[a - leading] for a in order[leading:])
    )


def collapsed(transforms: Transforms, shape: Shape, groups: Shape) -> Transforms | None:
    """The transforms after merging runs of `groups` axes. A merged tile must be contiguous."""
    tiling, sizes, merged = list(transforms.tiling), list(shape), list[int]()
    for count in reversed(groups):
        if not tiling:
            break
        if count > len(tiling):
            return None
        run = list(zip(tiling[-count:], sizes[-count:], strict=True))
        merged.insert(0, prod(tiling[-count:]))
        del tiling[-count:], sizes[-count:]
        while run and run[-1][0] == run[-1][1]:
            run.pop()
        if any(tile != 1 for tile, _ in run[:-1]):
            return None
    return None if tiling else transforms._replace(tiling=tuple(merged))


@lru_cache(CACHE_SIZE)
def transforms_attribute(transforms: Transforms) -> str:
    parts = [f"#mosaic_gpu.tile<{list(transforms.tiling)}>"] if transforms.tiling else []
    parts += [f"#mosaic_gpu.swizzle<{transforms.swizzle} : i32>"] if transforms.swizzle else []
    return f"[{', '.join(parts)}]"


@lru_cache(CACHE_SIZE)
def parse_transforms(text: str) -> Transforms:
    found = re.fullmatch(
        r"\[(?:#mosaic_gpu\.tile<\[([1-9]\d*(?:, [1-9]\d*)*)\]>)?(?:, )?"
        r"(?:#mosaic_gpu\.swizzle<(16|32|64|128)(?: : i32)?>)?\]",
        text,
    )
    if found is None:
        raise ValueError(f"{text} is not a tiling followed by a swizzle")
    swizzle = int(found[2] or 16)
    tiling = tuple(map(int, found[1].split(","))) if found[1] else ()
    return Transforms(tiling, swizzle if swizzle > 16 else 0)
