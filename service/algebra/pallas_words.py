"""Mosaic GPU's layouts as Pallas, its IR and tilesat's own messages spell them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...encoders.mosaic_gpu import named
from ...encoders.mosaic_gpu.layouts import (
    NAMES,
    THREADS,
    Strided,
    Tiled,
    from_attribute,
    without_axes,
)
from ...encoders.mosaic_gpu.refs import (
    PLAIN,
    SWIZZLES,
    Ref,
    Transforms,
    contiguous_strides,
    parse_transforms,
    placement,
)
from ...solver.layouts import cute, distributed, gf2
from ...solver.layouts.cute.notation import called
from ...solver.layouts.cute.vocabulary import integer
from ...solver.layouts.expression import Pattern, Vocabulary, integers, items, shaped

_TILING = r"(?:\w+\.)?TilingTransform\(\([\d, ]+\)\)"
_SWIZZLE = r"(?:\w+\.)?SwizzleTransform\(\d{1,9}\)"


def _pattern(layout: Tiled, shape: Any = None) -> Any:
    warps, lanes = (
        [distributed.Replicated(dim) if dim > 0 else dim for dim in dims]
        for dims in (layout.warps, layout.lanes)
    )
    rest = layout.tiles, warps, lanes, layout.vector_dim
    own = layout.tile if layout.tiles else ()
    return Pattern(lambda on: distributed.mosaic_tiled(on, *rest), lambda: own).at(shape)


def _member(name: str, /, *given: Any, shape: Any = None, **by_name: Any) -> Any:
    if min(map(integer, (*given, *by_name.values())), default=1) < 1:
        raise ValueError(f"each argument of {name} is a count, of at least 1")
    return _pattern(called(name, _FAMILIES[name], *given, **by_name), shape)


def _mma(role: int, dtype: int, *, m_warps: int = 4) -> Tiled:
    if dtype not in (4, 8, 16, 32) or m_warps not in (1, 2, 4):
        raise ValueError("mma takes elements of 4 to 32 bits, and has 1, 2 or 4 warps along M")
    return named.mma_layouts(dtype, m_warps)[role]


def _m64_collective(columns: int, packing: int = 1) -> Tiled:
    return named.tmem_m64_collective(columns, packing).tiled


def _tensor_memory(
    shape: Any,
    dtype: Any = None,
    *,
    layout: Any = None,
    packed: Any = False,
    collective: Any = False,
) -> Any:
    """Pallas's `TMEM(shape, dtype, ...)`, or the `TMEM(layout)` of our messages."""
    if isinstance(shape, Pattern):
        return shape
    if layout is None:
        packing = max(32 // max(integer(dtype), 1), 1) if packed else 1
        found = named.tmem_for_mma((0, 0, *integers(shape))[-2:], bool(collective), packing)
        if found is None:
            raise ValueError("tensor memory takes 128 rows, or 64 rows of a multiple of 16 columns")
        layout = _pattern(found.tiled)
    return shaped(layout, items(shape)[-2:])


def _reduced(layout: Tiled, axes: Any, *, shape: Any = None) -> Any:
    rank, wanted = len(layout.tile), integers(axes if isinstance(axes, tuple) else (axes,))
    if len(wanted) != 1 or wanted[0] not in range(rank) or rank < 2:
        raise ValueError(f"give one of the {rank} axes of {layout}")
    return _pattern(without_axes(layout, (wanted[0] - rank,)), shape)


def _tiled(
    tiling: Any, warp_dims: Any, lane_dims: Any, vector_dim: Any, *, shape: Any = None
) -> Any:
    warps, lanes = (
        tuple(d.times if isinstance(d, distributed.Replicated) else integer(d) for d in items(dims))
        for dims in (warp_dims, lane_dims)
    )
    tiles = tuple(tuple(integers(tile)) for tile in items(tiling))
    return _pattern(Tiled(tiles, warps, lanes, integer(vector_dim)), shape)


def _tiled_by_index(
    tiles: Any, warp_dims: Any, lane_dims: Any, vector_dim: Any, *, shape: Any
) -> Any:
    if any(type(dim) is int and dim > 0 for dim in items(warp_dims) + items(lane_dims)):
        raise ValueError("dims count from the end, from -1, and copies are written Replicated(n)")
    return _tiled(tiles, warp_dims, lane_dims, vector_dim, shape=shape)


def _strided(shape: Any = None, vec_size: Any = None) -> Any:
    on = partial(distributed.mosaic_strided, vec_size=integer(vec_size))
    return Pattern(on, lambda: [THREADS * vec_size]).at(shape)


def _splat(shape: Any = None) -> Any:
    return Pattern(distributed.mosaic_splat, lambda: [1]).at(shape or None)


def _attribute(text: str) -> Any:
    layout, shape = from_attribute(text)
    if isinstance(layout, Tiled):
        return _pattern(layout)
    return _strided(shape, layout.vector) if isinstance(layout, Strided) else _splat(shape)


def _placed(transforms: Transforms, dtype: Any, shape: Any) -> Any:
    """From coordinates to offsets. A tile's rows are one swizzle wide, which tells the type."""
    extents, tile, swizzle = tuple(integers(shape)), transforms.tiling, transforms.swizzle or 16
    dense = Ref(extents, contiguous_strides(extents), bits=0)
    axes = placement(transforms, dense) if min((*extents, *tile), default=0) > 0 else None
    if axes is None:
        raise ValueError(f"the tiling {tile} does not divide the shape {shape}")
    modes = [cute.make_layout(cute.Layout(*factor) for factor in axis[::-1]) for axis in axes]
    layout = cute.make_layout(cute.coalesce(mode) if len(mode) > 1 else mode[0] for mode in modes)
    if swizzle == 16:
        return layout
    row = (tile or extents)[-1]
    chunk = 128 // dtype if type(dtype) is int and dtype > 0 else row * 16 // swizzle
    base = gf2.log2(chunk, "the number of elements in 16 bytes")
    return cute.composition(cute.Swizzle(gf2.log2(swizzle // 16), base, 3), layout)


def _transformed(transforms: Transforms) -> Pattern:
    """With no tiling to tell the type by, a swizzle is shown on bytes."""
    own = transforms.tiling or ((8, transforms.swizzle) if transforms.swizzle else (1,))
    return Pattern(partial(_placed, transforms, None), lambda: own, transforms)


def _swizzled(swizzle: Any, tiling: Sequence[int] = (), /) -> Pattern:
    if integer(swizzle) not in (16, *SWIZZLES):
        raise ValueError(f"a swizzle is of 16, 32, 64 or 128 bytes, not {swizzle}")
    return _transformed(Transforms(tuple(tiling), swizzle))


def _both_transforms(text: str) -> Pattern:
    *tiling, swizzle = map(int, re.findall(r"\b\d+", text))
    return _swizzled(swizzle, tiling)


def _buffer(shape: Any, dtype: Any = None, *, transforms: Any = ()) -> Any:
    whole = PLAIN
    for step in transforms if isinstance(transforms, tuple) else (transforms,):
        if not isinstance(step, Pattern) or not isinstance(step.source, Transforms):
            raise ValueError("the transforms are a TilingTransform and a SwizzleTransform")
        whole = Transforms(step.source.tiling or whole.tiling, step.source.swizzle or whole.swizzle)
    return _placed(whole, dtype, shape)


_WHOLE = {name: layout for layout, name in NAMES.items() if "." not in name}
_FAMILIES: dict[str, Callable[..., Tiled]] = {
    "TCGEN05_TMEM_NATIVE": lambda vector_length=2: named.tmem_native(vector_length),
    "TCGEN05_M64_COLLECTIVE": named.m64_collective,
    "TCGEN05_M64_COLLECTIVE_NATIVE": _m64_collective,
    "M64_COLLECTIVE_LAYOUT": _m64_collective,
    "TMEM_DEFAULT": lambda packing=1: named.tmem_default(packing).tiled,
    **{f"MMA_{name}": partial(_mma, role) for role, name in enumerate(("ACC", "LHS", "RHS"))},
}
VOCABULARY = Vocabulary(
    {name: partial(_pattern, layout) for name, layout in _WHOLE.items()}
    | {f"{name}.reduce": partial(_reduced, layout) for name, layout in _WHOLE.items()}
    | {name: partial(_pattern, layout.tiled) for layout, name in named.TMEM_NAMES.items()}
    | {name: partial(_member, name) for name in _FAMILIES}
    | {
        "WGMMA_LAYOUT": partial(_pattern, named.WGMMA),
        "_WGMMA_ACC_32BIT": partial(_pattern, named.WGMMA_ACC_32BIT),
        "TILED": _tiled,
        "TiledLayout": _tiled,
        "Replicated": lambda times: distributed.Replicated(integer(times)),
        "Tiling": lambda tiles: tiles,
        "WG_STRIDED": _strided,
        "WG_SPLAT": _splat,
        "SMEM": _buffer,
        "TilingTransform": lambda tiling: _transformed(Transforms(tuple(integers(tiling)), 0)),
        "SwizzleTransform": lambda swizzle: _swizzled(swizzle),
        "TMEM": _tensor_memory,
        "dtype": lambda: None,
    },
    {
        r"#mosaic_gpu\.\w+<": _attribute,
        r"\[#mosaic_gpu\.(?:tile<[^>]*>, #mosaic_gpu\.)?(?:tile|swizzle)<[^>]*>\]": lambda text: (
            _transformed(parse_transforms(text))
        ),
        rf"{_TILING}(?: \+|,) {_SWIZZLE}": _both_transforms,
        "no transforms": lambda _: _transformed(PLAIN),
        r"(?:jnp|np)\.(?:b?float|u?int)\d{1,2}\w*": lambda name: int(
            "".join(filter(str.isdigit, name.partition("_")[0])), 10
        ),
    },
    of_the_tile={
        "tiled": _tiled_by_index,
        "strided": lambda vec_size, *, shape: _strided(shape, vec_size),
        "wgmma": partial(_pattern, named.WGMMA),
    },
)
