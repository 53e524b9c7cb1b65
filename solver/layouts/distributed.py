"""The usual ways to spread a tensor over threads, as linear layouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod

from . import gf2
from .linear import LANE, REGISTER, WARP, LinearLayout
from .tiling import register_dims, tiled_dims

WARPGROUP_WARPS, WARP_LANES = 4, 32


def blocked(
    shape: Sequence[int],
    size_per_thread: Sequence[int],
    threads_per_warp: Sequence[int],
    warps_per_cta: Sequence[int],
    order: Sequence[int],
) -> LinearLayout:
    """Triton's and Gluon's blocked layout."""
    axes = list(range(len(shape)))
    sizes = {REGISTER: size_per_thread, LANE: threads_per_warp, WARP: warps_per_cta}
    if sorted(order) != axes or any(len(each) != len(axes) for each in sizes.values()):
        raise ValueError(f"a blocked layout of {len(axes)} axes needs each of them in every list")
    tile = LinearLayout({}, [1] * len(axes))
    for name, each in sizes.items():
        for axis in order:
            tile *= LinearLayout.identity(each[axis], name, f"dim{axis}")
    return tile.fit(shape, order)


def spread(
    shape: Sequence[int], vector: int, axis: int, lane_axis: int, lanes: int, warps: int
) -> LinearLayout:
    """Each thread takes `vector` elements along `axis`; lanes, then warps, follow `lane_axis`."""
    if vector > shape[axis]:
        raise ValueError(f"a vector of {vector} does not fit an axis of {shape[axis]}")
    order = [lane_axis, *(other for other in reversed(range(len(shape))) if other != lane_axis)]
    own = _bits(vector, prod(shape[axis + 1 :]))
    rest = [bit for a in order for bit in _bits(shape[a], prod(shape[a + 1 :])) if bit not in own]
    lane_bits, warp_bits = gf2.log2(lanes), gf2.log2(warps, "the number of warps")
    rest += [0] * (lane_bits - len(rest))
    columns = {
        REGISTER: own + rest[lane_bits + warp_bits :],
        LANE: rest[:lane_bits],
        WARP: rest[lane_bits : lane_bits + warp_bits],
    }
    return LinearLayout.from_columns(columns, shape)


def _bits(size: int, stride: int) -> list[int]:
    return [stride << bit for bit in range(gf2.log2(size, "in a linear layout, every extent"))]


@dataclass(frozen=True, slots=True)
class Replicated:
    """In Mosaic GPU's `warp_dims` or `lane_dims`: this many threads hold the same elements."""

    times: int


def mosaic_tiled(
    shape: Sequence[int],
    tiles: Sequence[Sequence[int]],
    warp_dims: Sequence[int | Replicated],
    lane_dims: Sequence[int | Replicated],
    vector_dim: int,
) -> LinearLayout:
    """Mosaic GPU's `TiledLayout`. Anything with `.times`, as JAX's has, counts as `Replicated`.

    Registers are numbered as JAX stores them: the vector first, then the rest, row-major.
    """
    ranks = accumulate(map(len, tiles), initial=len(shape))
    sound = all(len(t) <= n and min(t, default=1) > 0 for t, n in zip(tiles, ranks, strict=False))
    if not sound or prod(dim.size for dim in tiled_dims(shape, tiles)) != prod(shape):
        raise ValueError(f"the tiling {tiles} does not apply to the shape {tuple(shape)}")
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    dims = [(size, step * strides[axis]) for axis, step, size in tiled_dims(shape, tiles)]
    named = [dim for dim in (*warp_dims, *lane_dims, vector_dim) if isinstance(dim, int)]
    if len(set(named)) < len(named) or not all(-len(dims) <= dim < 0 for dim in named):
        raise ValueError(f"the dims {named} must differ, and lie between {-len(dims)} and -1")

    def columns(major_to_minor: Sequence[int | Replicated]) -> list[int]:
        modes = [dims[d] if isinstance(d, int) else (d.times, 0) for d in reversed(major_to_minor)]
        return [column for mode in modes for column in _bits(*mode)]

    registers = [*register_dims(len(dims), named), vector_dim]
    parts = {REGISTER: columns(registers), LANE: columns(lane_dims), WARP: columns(warp_dims)}
    return LinearLayout.from_columns(parts, shape)


def mosaic_strided(shape: Sequence[int], vec_size: int) -> LinearLayout:
    """Mosaic GPU's `WGStridedFragLayout`."""
    tiles = [(WARPGROUP_WARPS * WARP_LANES * vec_size,), (WARP_LANES * vec_size,), (vec_size,)]
    return mosaic_tiled([prod(shape)], tiles, [-3], [-2], -1).reshape(shape)


def mosaic_splat(shape: Sequence[int]) -> LinearLayout:
    """Mosaic GPU's `WGSplatFragLayout`: one register a thread, which stands for every element."""
    return LinearLayout.from_columns(
        {LANE: _bits(WARP_LANES, 0), WARP: _bits(WARPGROUP_WARPS, 0)}, shape
    )


def wgmma(shape: Sequence[int]) -> LinearLayout:
    """The accumulator of one warpgroup's wgmma."""
    return mosaic_tiled(shape, [(64, 8), (16, 8), (8, 8), (2,)], [-7], [-3, -2], -1)
