"""CuTe's functions as its C++ and its Python DSL spell them, for the reader of expressions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

from . import layout as layouts
from . import modes, recast, tiling
from .basis import E, ScaledBasis
from .layout import Layout, Swizzle, is_layout
from .notation import Pointer, called, with_offset
from .tuples import ceil_div, crd2idx, flatten, idx2crd, int_tuple, show, unflatten

_MAX_PADDED_RANK = 32


class _Major(Enum):
    LEFT, RIGHT = 1, -1


@dataclass(frozen=True, slots=True)
class _ElementType:
    name: str
    bits: int

    def __str__(self) -> str:
        return self.name


_ELEMENT_BITS = {
    **{f"{sign}int{n}_t": n for sign in ("", "u") for n in (2, 4, 8, 16, 32, 64, 128)},
    **dict.fromkeys(("float_e2m3_t", "float_e3m2_t"), 6),
    **dict.fromkeys(("float_e4m3_t", "float_e5m2_t", "float_ue4m3_t", "float_ue8m0_t"), 8),
    **dict.fromkeys(("half", "half_t", "bfloat16_t"), 16),
    **dict.fromkeys(("int", "float", "tfloat32_t"), 32),
    "uint1_t": 1,
    "float_e2m1_t": 4,
    "double": 64,
}


def integer(value: Any) -> int:
    if type(value) is not int:
        raise ValueError(f"expected an integer, found {show(value)}")
    return value


def as_layout(value: Any) -> Any:
    return value if is_layout(value) else Layout(value)


def _path(mode: Any) -> tuple[int, ...]:
    return flatten(int_tuple(mode, "a mode"))


def _layout(shape: Any, stride: Any = None) -> Layout:
    if stride is not _Major.RIGHT:
        return Layout(shape, None if stride is _Major.LEFT else stride)
    ranks = range(0, -len(flatten(int_tuple(shape, "a shape"))), -1)
    return modes.make_ordered_layout(shape, unflatten(ranks, shape))


def _make_layout(*parts: Any, shape: Any = None, stride: Any = None) -> Layout:
    """Of a shape and a stride, or of the layouts that become its modes."""
    first = parts[0] if parts else shape
    if is_layout(first[0] if isinstance(first, tuple) and first else first) or first is None:
        return layouts.make_layout(*parts)
    given = [*parts, *(each for each in (shape, stride) if each is not None)]
    if len(given) > 2:
        raise ValueError("make_layout takes a shape and a stride, or layouts")
    return _layout(*given)


def _of_a_mode(function: Callable[[Any], Any]) -> Callable[..., Any]:
    """As in `size<0>(L)` and `size(L, mode=[0])`."""

    def call(layout: Any, mode: Any = ()) -> Any:
        if isinstance(layout, Swizzle) and function in (layouts.size, layouts.cosize):
            return function(layout)
        return function(modes.get(as_layout(layout), _path(mode)))

    return call


def _in_kind(function: Callable[..., Any], layout: Any, *rest: Any) -> Any:
    """A shape gives a shape, and a layout a layout."""
    found = function(as_layout(layout), *rest)
    return found if is_layout(layout) else found.shape


def _of_modes(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda layout, mode: _in_kind(function, layout, _path(mode))


def _of_a_range(function: Callable[[Any, int, int], Any]) -> Callable[..., Any]:
    def call(layout: Any, begin: Any = None, end: Any = None, *, mode: Any = None) -> Any:
        if len(ends := _path((begin, end) if mode is None else mode)) != 2:
            raise ValueError("give the first mode, and the one after the last")
        return _in_kind(function, layout, *ends)

    return call


def _group_modes(layout: Any, begin: Any = None, end: Any = None, *, mode: Any = None) -> Any:
    """The DSL counts as Python's slices do."""
    if mode is None:
        ends = slice(integer(begin), end if end is None else integer(end))
        mode = ends.indices(len(as_layout(layout)))[:2]
    return _of_a_range(modes.group)(layout, mode=mode)


def _joined(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """As in `append(L, 1:0)`, `append<3>(L)` and `append(L, 1:0, up_to_rank=3)`."""

    def call(layout: Any, elem: Any = None, *, up_to_rank: Any = None, mode: Any = None) -> Any:
        rank = len(as_layout(layout))
        wanted = _path(rank + 1 if (asked := mode or up_to_rank) is None else asked)
        if len(wanted) != 1 or not rank <= wanted[0] <= max(rank + 1, _MAX_PADDED_RANK):
            raise ValueError(f"{show(layout)} cannot be padded to the rank {show(asked)}")
        for _ in range(rank, wanted[0]):
            layout = _in_kind(function, layout, Layout(1, 0) if elem is None else as_layout(elem))
        return layout

    return call


def _recast_layout(*given: Any, mode: Any = None, **named: Any) -> Any:
    """The DSL gives the new width first, and C++ the old type."""

    def of_widths(new_type_bits: Any, old_type_bits: Any, src_layout: Any) -> Any:
        return recast.recast_layout(integer(new_type_bits), integer(old_type_bits), src_layout)

    if mode is not None:
        if not isinstance(mode, tuple) or list(map(type, mode)) != [_ElementType] * 2:
            raise ValueError(
                "write recast_layout<OldType, NewType>(L) with types such as half_t, "
                "or recast_layout(new_bits, old_bits, L)"
            )
        given = (mode[1].bits, mode[0].bits, *given)
    return called("recast_layout", of_widths, *given, **named)


def _by_a_factor(function: Callable[[int, Any], Any]) -> Callable[..., Any]:
    """As in `upcast<4>(L)` and `upcast(4, L)`."""

    def of_a_factor(factor: Any, layout: Any) -> Any:
        return function(integer(factor), layout)

    def call(*given: Any, mode: Any = (), **named: Any) -> Any:
        return called(function.__name__, of_a_factor, *_path(mode), *given, **named)

    return call


def _tile_to_shape(atom: Any, trg_shape: Any, order: Any = None) -> Any:
    if isinstance(order, _Major):
        order = tuple(order.value * mode for mode in range(len(as_layout(trg_shape))))
    return tiling.tile_to_shape(as_layout(atom), trg_shape, order)


def _crd2idx(coordinate: Any, shape: Any, stride: Any = None) -> Any:
    layout = shape if isinstance(shape, Layout) else Layout(shape, stride)
    return crd2idx(int_tuple(coordinate, "a coordinate"), layout.shape, layout.stride)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Layout": _layout,
    "make_layout": _make_layout,
    "make_ordered_layout": modes.make_ordered_layout,
    "smem_ptr_flag_bits": lambda bits: Pointer(integer(bits)),
    "slice_and_offset": lambda at, layout: layouts.slice_and_offset(at, as_layout(layout)),
    "slice_": lambda src, coord: layouts.slice_and_offset(coord, as_layout(src))[0],
    "make_layout_tv": tiling.make_layout_tv,
    "recast_layout": _recast_layout,
    "upcast": _by_a_factor(recast.upcast),
    "downcast": _by_a_factor(recast.downcast),
    "E": lambda *axis: E(*axis) if _path(axis) else 1,
    "ScaledBasis": lambda value, *axis: ScaledBasis(value, axis),
    "make_identity_layout": layouts.make_identity_layout,
    "make_identity_tensor": layouts.make_identity_tensor,
    "ceil_div": lambda shape, tiler: ceil_div(*(int_tuple(x, "a shape") for x in (shape, tiler))),
    "idx2crd": lambda index, shape: idx2crd(int_tuple(index, "an index"), as_layout(shape).shape),
    "crd2idx": _crd2idx,
    "shape": _of_a_mode(lambda layout: layout.shape),
    "stride": _of_a_mode(lambda layout: layouts.plain_layout(layout, "stride").stride),
    "layout": _of_a_mode(as_layout),
    "get": _of_modes(modes.get),
    "select": _of_modes(modes.select),
    "take": _of_a_range(modes.take),
    "group": _of_a_range(modes.group),
    "group_modes": _group_modes,
    "prepend": _joined(modes.prepend),
    "append": _joined(modes.append),
    "flatten": lambda x: modes.flattened(x) if is_layout(x) else flatten(Layout(x).shape),
    "product_each": lambda shape: tuple(mode.size() for mode in as_layout(shape)),
    "tile_to_shape": _tile_to_shape,
}
FUNCTIONS |= {f.__name__: _of_a_mode(f) for f in (layouts.size, layouts.cosize)}
FUNCTIONS |= {f.__name__: _of_a_mode(f) for f in (layouts.rank, layouts.depth)}
FUNCTIONS |= {name: partial(_ElementType, name, bits) for name, bits in _ELEMENT_BITS.items()}
FUNCTIONS |= dict.fromkeys(("Int", "C"), integer)
FUNCTIONS |= dict.fromkeys(("decltype", "tensor"), lambda value: value)
FUNCTIONS |= dict.fromkeys(("ComposedLayout", "make_composed_layout"), with_offset)
FUNCTIONS |= dict.fromkeys(("LayoutLeft", "GenColMajor"), lambda: _Major.LEFT)
FUNCTIONS |= dict.fromkeys(("LayoutRight", "GenRowMajor"), lambda: _Major.RIGHT)
for _kind in ("Shape", "Stride", "Step", "Coord", "Tile"):
    FUNCTIONS |= dict.fromkeys((_kind, f"make_{_kind.lower()}"), lambda *items: items)
