"""How a vector is spread over the 128 threads of a warpgroup.

Layouts carry no shape, so a reshape, a slice and an elementwise op all keep a layout as it is.
"""

import json
import re
from enum import Enum
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

from ...solver.layouts.tiling import Dim, register_dims, tiled_dims
from ...solver.problem import CACHE_SIZE

type Shape = tuple[int, ...]

WARP, WARPS, THREADS = 32, 4, 128

NAMES: dict["Tiled", str] = {}
"""What Pallas calls a layout. `named.py` fills it."""


class Splat(Enum):
    """Every element is the same, and every thread holds it once."""

    SPLAT = "WG_SPLAT"

    def __str__(self) -> str:
        return self.value


SPLAT = Splat.SPLAT


class Strided(NamedTuple):
    """The flattened array, dealt out to the threads `vector` elements at a time."""

    vector: int

    def __str__(self) -> str:
        return f"WG_STRIDED(vec_size={self.vector})"


class Tiled(NamedTuple):
    """Nested tiles over the trailing axes. Each tile splits the one before it into Dims.

    `warps`, `lanes` and `vector_dim` index those Dims from the end, major first, and the other Dims
    are registers. A positive entry stands for that many threads that hold the same elements.
    """

    tiles: tuple[Shape, ...]
    warps: tuple[int, ...]
    lanes: tuple[int, ...]
    vector_dim: int

    def __str__(self) -> str:
        if self in NAMES:
            return NAMES[self]
        warps, lanes = (
            ", ".join(f"Replicated({d})" if d > 0 else str(d) for d in dims)
            + "," * (len(dims) == 1)
            for dims in (self.warps, self.lanes)
        )
        return f"TILED(Tiling({self.tiles}), ({warps}), ({lanes}), {self.vector_dim})"

    @property
    def tile(self) -> Shape:
        return self.tiles[0]

    @property
    def dims(self) -> tuple[Dim, ...]:
        return _dims(self.tiles)

    @property
    def vector(self) -> int:
        return self.dims[self.vector_dim].size

    @property
    def copies(self) -> int:
        return prod(d for d in self.warps + self.lanes if d > 0)

    def registers(self, rank: int) -> list[int]:
        """The Dims that are registers, the vector's apart, in an array of `rank` axes."""
        return register_dims(rank + len(self.dims), (*self.warps, *self.lanes, self.vector_dim))

    def threads_along(self, axis: int, threads: tuple[int, ...]) -> int:
        """How many of `warps` or of `lanes` share the work along an axis."""
        return prod(self.dims[d].size for d in threads if d < 0 and self.dims[d].axis == axis)


class Tmem(NamedTuple):
    """Tensor memory, whose 128 rows play the part of threads. The vector is the packing."""

    tiled: Tiled

    def __str__(self) -> str:
        rows, packing = self.tiled.tile[0], self.tiled.vector
        if self.tiled.tiles == ((rows, packing), (WARP, packing)):
            return f"TMEM_DEFAULT(packing={packing})"
        return f"TMEM({self.tiled})"


type Layout = Splat | Strided | Tiled


@lru_cache(CACHE_SIZE)
def _dims(tiles: tuple[Shape, ...]) -> tuple[Dim, ...]:
    return tiled_dims(tiles[0], tiles[1:])


def assemble(
    tiles: list[Shape], warps: list[Dim | int], lanes: list[Dim | int], vector: Dim
) -> Tiled:
    """The layout with these Dims in these roles, spelled the one way that JAX accepts.

    Past the first, no tile starts with a 1 or leaves the one before it whole.
    """
    kept = [tiles[0]]
    for tile in tiles[1:]:
        while len(tile) > 1 and tile[0] == 1:
            tile = tile[1:]
        if kept[-1][-len(tile) :] != tile:
            kept.append(tile)
    dims = _dims(tuple(kept))

    def indices(threads: list[Dim | int]) -> tuple[int, ...]:
        real = [d for d in threads if isinstance(d, int) or d.size > 1]
        return tuple(d if isinstance(d, int) else dims.index(d) - len(dims) for d in real)

    if vector.size == 1:
        vector_dim = max(i for i, dim in enumerate(dims) if dim.size == 1)
    else:
        vector_dim = dims.index(vector)
    return Tiled(tuple(kept), indices(warps), indices(lanes), vector_dim - len(dims))


@lru_cache(CACHE_SIZE)
def without_axis(layout: Tiled, axis: int) -> Tiled:
    """The layout left by reducing an axis, counted from the end. Its threads become copies."""
    if -axis > len(layout.tile):
        return layout
    tiles = [tuple(n for a, n in enumerate(t, -len(t)) if a != axis) for t in layout.tiles]

    def moved(dim: Dim) -> Dim:
        return dim._replace(axis=dim.axis + (dim.axis < axis))

    def threads(indices: tuple[int, ...]) -> list[Dim | int]:
        dims = layout.dims
        return [
            d if d > 0 else dims[d].size if dims[d].axis == axis else moved(dims[d])
            for d in indices
        ]

    vector = moved(layout.dims[layout.vector_dim])
    if layout.dims[layout.vector_dim].axis == axis or vector.size == 1:
        tiles.append((1,))
        vector = Dim(-1, 1, 1)
    return assemble([t for t in tiles if t], threads(layout.warps), threads(layout.lanes), vector)


def without_axes(layout: Tiled, axes: tuple[int, ...]) -> Tiled:
    for axis in sorted(axes):
        layout = without_axis(layout, axis)
    return layout


@lru_cache(CACHE_SIZE)
def with_axis(layout: Tiled, axis: int) -> Tiled:
    """A layout that `without_axis` takes back to this one: the new axis lies in registers."""
    tiles = [
        (*t[: len(t) + axis + 1], 1, *t[len(t) + axis + 1 :]) if len(t) + axis + 1 >= 0 else t
        for t in layout.tiles
    ]

    def moved(index: int) -> Dim:
        dim = layout.dims[index]
        return dim._replace(axis=dim.axis - (dim.axis <= axis))

    warps, lanes = ([d if d > 0 else moved(d) for d in ds] for ds in (layout.warps, layout.lanes))
    return assemble(tiles, warps, lanes, moved(layout.vector_dim))


def divides(tile: Shape, shape: Shape) -> bool:
    """Whether `tile` divides the trailing axes of `shape`."""
    return len(tile) <= len(shape) and not any(
        n % t for n, t in zip(reversed(shape), reversed(tile), strict=False)
    )


def fits(layout: Layout, shape: Shape) -> bool:
    if isinstance(layout, Tiled):
        return divides(layout.tile, shape)
    return layout is SPLAT or prod(shape) % (THREADS * layout.vector) == 0


def is_tiled(layout: Layout) -> bool:
    return isinstance(layout, Tiled)


def vector_length(layout: Layout) -> int:
    return 1 if layout is SPLAT else layout.vector


def elements_per_thread(layout: Layout, shape: Shape) -> int:
    if layout is SPLAT:
        return 1
    return prod(shape) * (layout.copies if isinstance(layout, Tiled) else 1) // THREADS


@lru_cache(CACHE_SIZE)
def to_attribute(layout: Layout | Tmem, shape: Shape) -> str:
    match layout:
        case Splat():
            return f"#mosaic_gpu.WGSplatFragLayout<{list(shape)}>"
        case Strided(vector):
            return f"#mosaic_gpu.WGStridedFragLayout<{list(shape)}, {vector}>"
        case Tmem(tiled):
            return to_attribute(tiled, shape)
    warps, lanes = (
        ", ".join(f"#mosaic_gpu.Replicated<times = {d}>" if d > 0 else str(d) for d in dims)
        for dims in (layout.warps, layout.lanes)
    )
    return (
        f"#mosaic_gpu.TiledLayout<{[list(tile) for tile in layout.tiles]}, "
        f"warp_dims = [{warps}], lane_dims = [{lanes}], vector_dim = {layout.vector_dim}>"
    )


@lru_cache(CACHE_SIZE)
def from_attribute(text: str) -> tuple[Layout, Shape | None]:
    """A layout, and the shape that it names if it names one. A ValueError if it is ill-formed."""
    kind, _, body = text.removeprefix("#mosaic_gpu.").partition("<")
    numbers = re.sub(r"#mosaic_gpu\.Replicated<|\w+ = |>| : i\d+", "", body)
    match kind, json.loads(f"[{numbers}]"):
        case "WGSplatFragLayout", [list(shape)]:
            return SPLAT, tuple(shape)
        case "WGStridedFragLayout", [list(shape), int(vector)] if vector > 0:
            return Strided(vector), tuple(shape)
        case "TiledLayout", [list(tiles), list(warps), list(lanes), int(vector)]:
            layout = Tiled(tuple(map(tuple, tiles)), tuple(warps), tuple(lanes), vector)
            if _is_well_formed(layout):
                return layout, None
    raise ValueError(f"{text} is not a layout of a warpgroup")


def _is_well_formed(layout: Tiled) -> bool:
    tiles = layout.tiles
    if not tiles or not all(tile and min(tile) > 0 for tile in tiles):
        return False
    if not all(divides(inner, outer) for outer, inner in pairwise(tiles)):
        return False
    used = [d for d in layout.warps + layout.lanes if d <= 0] + [layout.vector_dim]
    if len(set(used)) < len(used) or not all(-len(layout.dims) <= d < 0 for d in used):
        return False
    counts = [
        prod(d if d > 0 else layout.dims[d].size for d in dims)
        for dims in (layout.warps, layout.lanes)
    ]
    return counts == [WARPS, WARP]
