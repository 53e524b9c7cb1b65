"""The functions that an expression can call, in `tilesat layout` or as an access to a tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from math import prod
from typing import Any

from . import cute, distributed
from .access import Access
from .banks import WIDTHS
from .convert import from_thread_value, to_cute, to_linear
from .cute.notation import read
from .cute.tuples import int_tuple, show
from .linear import BLOCK, LANE, REGISTER, WARP, LinearLayout, conversion, widest_vector
from .shared import SharedLayout, Tile

MAX_LINEAR_BITS, MAX_RANK, MAX_WEIGHT = 40, 8, 1_000_000
"""The input bits of a linear layout, and likewise its output bits; its axes; an access's weight."""

type _Functions = dict[str, Callable[..., Any]]


def _integer(value: Any) -> int:
    if type(value) is not int:
        raise ValueError(f"expected an integer, found {show(value)}")
    return value


def _items(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        raise ValueError(f"expected a list, found {show(value)}")
    return value


def _integers(value: Any) -> list[int]:
    if len(_items(value)) > MAX_RANK:
        raise ValueError(f"a list of {len(value)} axes is over the limit of {MAX_RANK}")
    return [_integer(item) for item in value]


def _layout(value: Any) -> Any:
    return value if cute.is_layout(value) else cute.Layout(value)


def _function(value: Any) -> Any:
    return value if isinstance(value, cute.Swizzle) else _layout(value)


def _linear(value: Any) -> LinearLayout:
    if not isinstance(value, LinearLayout):
        raise ValueError(f"expected a linear layout, found {show(value)}")
    return value


def _checked(function: Callable[..., Any], *checks: Callable[[Any], Any]) -> Callable[..., Any]:
    """Passes the leading arguments through the checks, and bounds a linear result."""

    @wraps(function)
    def call(*items: Any, **named: Any) -> Any:
        if len(items) < len(checks):
            raise ValueError(f"{function.__name__} takes its arguments in order, without names")
        checked = [check(item) for check, item in zip(checks, items, strict=False)]
        result = function(*checked, *items[len(checks) :], **named)
        if isinstance(result, LinearLayout):
            size = max(prod(result.inputs.values()), prod(result.shape))
            if size > 1 << MAX_LINEAR_BITS or len(result.inputs) > MAX_RANK:
                limits = f"{MAX_LINEAR_BITS} bits and {MAX_RANK} inputs"
                raise ValueError(f"the linear layout is over the limit of {limits}")
        return result

    return call


def _register_layouts(tile_shape: Sequence[int] | None) -> _Functions:
    """Their `shape` argument can be left out in an access, where it is the tile's."""

    def shape_of(shape: Any) -> list[int]:
        if shape is None and tile_shape is None:
            raise ValueError("give the tensor's shape, as in shape=[64, 64]")
        return _integers(tuple(tile_shape or ()) if shape is None else shape)

    def outputs(**sizes: Any) -> dict[str, int]:
        return dict(zip(sizes, _integers(tuple(sizes.values())), strict=True))

    def linear(*, shape: Any = None, **bases: Any) -> LinearLayout:
        images = {name: [_integers(b) for b in _items(each)] for name, each in bases.items()}
        return LinearLayout(images, shape if isinstance(shape, dict) else shape_of(shape))

    def gluon_linear(
        reg_bases: Any, lane_bases: Any, warp_bases: Any, block_bases: Any, shape: Any
    ) -> LinearLayout:
        bases = {REGISTER: reg_bases, LANE: lane_bases, WARP: warp_bases, BLOCK: block_bases}
        return linear(shape=shape, **bases)

    def blocked(
        size_per_thread: Any,
        threads_per_warp: Any,
        warps_per_cta: Any,
        order: Any,
        *,
        shape: Any = None,
    ) -> LinearLayout:
        lists = map(_integers, (size_per_thread, threads_per_warp, warps_per_cta, order))
        return distributed.blocked(shape_of(shape), *lists)

    def tiled(
        tiles: Any, warp_dims: Any, lane_dims: Any, vector_dim: Any, *, shape: Any = None
    ) -> LinearLayout:
        warps, lanes = (
            [d if isinstance(d, distributed.Replicated) else _integer(d) for d in _items(dims)]
            for dims in (warp_dims, lane_dims)
        )
        tiles = [_integers(tile) for tile in _items(tiles)]
        return distributed.mosaic_tiled(shape_of(shape), tiles, warps, lanes, _integer(vector_dim))

    def strided(vec_size: Any, *, shape: Any = None) -> LinearLayout:
        return distributed.mosaic_strided(shape_of(shape), _integer(vec_size))

    def wgmma(*, shape: Any = None) -> LinearLayout:
        return distributed.wgmma(shape_of(shape))

    functions: _Functions = {
        f.__name__: f for f in (outputs, linear, blocked, tiled, strided, wgmma)
    }
    functions |= {"BlockedLayout": blocked, "DistributedLinearLayout": gluon_linear}
    functions["Replicated"] = lambda times: distributed.Replicated(_integer(times))
    return {name: _checked(function) for name, function in functions.items()}


def _to_linear(layout: Any, shape: Any = None) -> LinearLayout:
    if shape is None:
        return to_linear(_layout(layout))
    return from_thread_value(_layout(layout), _integers(shape))


_ON_A_LAYOUT = (
    "coalesce filter complement logical_divide zipped_divide tiled_divide logical_product "
    "zipped_product tiled_product blocked_product raked_product rank depth"
)
_ON_A_FUNCTION = "composition right_inverse left_inverse size cosize"
_ALGEBRA: _Functions = {
    "Layout": cute.Layout,
    "make_layout": cute.make_layout,
    "slice_and_offset": lambda coordinate, layout: cute.slice_and_offset(
        coordinate, _layout(layout)
    ),
    "idx2crd": lambda index, shape: cute.idx2crd(
        int_tuple(index, "an index"), _layout(shape).shape
    ),
    "to_linear": _checked(_to_linear),
    "to_cute": _checked(to_cute, _linear),
    "compose": _checked(LinearLayout.compose, _linear, _linear),
    "invert": _checked(LinearLayout.invert, _linear),
    "product": _checked(LinearLayout.__mul__, _linear, _linear),
    "slice": _checked(LinearLayout.slice, _linear, _integer),
    "reshape": _checked(LinearLayout.reshape, _linear, _integers),
    "transpose": _checked(LinearLayout.transpose, _linear, _integers),
    "conversion": lambda source, target: conversion(_linear(source), _linear(target)).name.lower(),
    "widest_vector": lambda layout, axis=-1: widest_vector(_linear(layout), _integer(axis)),
}
_ALGEBRA |= {name: _checked(getattr(cute, name), _layout) for name in _ON_A_LAYOUT.split()}
_ALGEBRA |= {name: _checked(getattr(cute, name), _function) for name in _ON_A_FUNCTION.split()}


def evaluate(text: str) -> Any:
    """A layout of either kind, a swizzle, a number, a word, or a tuple of these."""
    return read(text, _ALGEBRA | _register_layouts(None))


def read_access(text: str, tile: Tile, store: bool, lanes: int, warps: int) -> Access:
    """A pattern's name, a register layout, or a CuTe (thread, value) layout."""
    last = len(tile.shape) - 1
    widest = min(WIDTHS[-1] * 8 // tile.element_bits, tile.shape[last])

    def spread(vector: Any, lane_axis: int) -> Access:
        held = widest if vector is None else _integer(vector)
        layout = distributed.spread(tile.shape, held, last, max(lane_axis, 0), lanes, warps)
        return Access(layout, store, vector)

    def access(layout: Any, vector: Any = None, weight: Any = 1) -> Access:
        if cute.is_layout(layout):
            layout = from_thread_value(layout, tile.shape, lanes)
        if isinstance(layout, LinearLayout):
            layout = Access(layout, store)
        if not isinstance(layout, Access):
            raise ValueError(f"{show(layout)} is no access: try rows, columns or blocked(...)")
        if _integer(weight) > MAX_WEIGHT:
            raise ValueError(f"a weight of {weight} is over the limit of {MAX_WEIGHT}")
        vector = layout.vector if vector is None else _integer(vector)
        return replace(layout, vector=vector, weight=weight * layout.weight)

    patterns: _Functions = {
        "rows": lambda vector=None: spread(vector, last),
        "columns": lambda vector=1: spread(vector, last - 1),
        "ldmatrix": lambda: spread(widest, last - 1),
        "stmatrix": lambda: spread(widest, last - 1),
        "access": access,
    }
    result = access(read(text, _ALGEBRA | _register_layouts(tile.shape) | patterns))
    if unknown := sorted(set(result.layout.inputs) - {REGISTER, LANE, WARP, BLOCK}):
        raise ValueError(f"an access has registers, lanes and warps, not {unknown[0]!r}")
    if len(result.registers + result.lanes + result.warps) > MAX_LINEAR_BITS:
        raise ValueError(f"the access is over the limit of {MAX_LINEAR_BITS} bits")
    return result


def read_shared(text: str, tile: Tile) -> SharedLayout:
    """A CuTe layout from the tile's coordinates to offsets: dense, or with padded rows."""
    layout = _layout(evaluate(text))
    if (shape := tuple(mode.size() for mode in layout)) != tile.shape:
        raise ValueError(f"{layout} has the shape {shape}, not {tile.shape}")
    if isinstance(layout, cute.Layout) and len(shape) == 2:
        inner, outer = (cute.coalesce(layout[axis]).stride for axis in tile.order)
        if inner == 1 and isinstance(outer, int) and outer > tile.row:
            return SharedLayout(tile, tuple(tile.plain()), "padding", (tile.row, outer - tile.row))
    linear = to_linear(layout)
    if not linear.is_injective or linear.shape != (1 << tile.bits,):
        raise ValueError(f"{layout} must give each element one offset below {1 << tile.bits}")
    return SharedLayout.of(tile, linear.invert())
