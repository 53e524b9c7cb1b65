"""Layouts and transforms as Python that a Pallas author can type, with `plgpu` imported."""

from collections.abc import Hashable

from .layouts import NAMES, SPLAT, Shape, Strided, Tiled, Tmem
from .named import TMEM_NAMES, tmem_default, tmem_half_lane, tmem_m64_collective
from .refs import Transforms


def _is_nameless(layout: Tiled) -> bool:
    """Pallas keeps one of the names to itself."""
    return layout not in NAMES or "ACC_32BIT" in NAMES[layout]


def _tuple(parts: list[str]) -> str:
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def _threads(dims: tuple[int, ...]) -> str:
    return _tuple([f"plgpu.Replicated({dim})" if dim > 0 else str(dim) for dim in dims])


def _tmem_arguments(layout: Tmem) -> str:
    """Of `plgpu.TMEM`. Pallas cannot ask for any other layout, which keeps its name."""
    columns, packing = layout.tiled.tile[-1], layout.tiled.vector
    if layout in (tmem_default(packing), tmem_half_lane(columns, packing)):
        return f"packed={packing > 1}"
    collective = tmem_m64_collective(columns, packing)
    names = TMEM_NAMES | {collective: f"M64_COLLECTIVE_LAYOUT({columns}, packing={packing})"}
    return f"layout=plgpu.TMEMLayout.{names[layout]}" if layout in names else str(layout)


def as_python(layout: Hashable, shape: Shape) -> str:
    match layout:
        case Transforms(tiling, swizzle):
            parts = [f"plgpu.TilingTransform({tiling})"] * bool(tiling)
            return _tuple(parts + [f"plgpu.SwizzleTransform({swizzle})"] * bool(swizzle))
        case Strided(vector):
            return f"plgpu.Layout.WG_STRIDED({shape}, vec_size={vector})"
        case Tiled(tiles, warps, lanes, vector_dim) if _is_nameless(layout):
            dims = f"warp_dims={_threads(warps)}, lane_dims={_threads(lanes)}"
            return f"plgpu.Layout.TILED(plgpu.Tiling({tiles}), {dims}, vector_dim={vector_dim})"
        case Tmem():
            return _tmem_arguments(layout)
    return f"plgpu.Layout.{layout}" + f"({shape})" * (layout is SPLAT)
