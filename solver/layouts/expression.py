"""The functions that an expression can call, in `tilesat layout` or as an access to a tile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from math import prod
from typing import Any

from . import cute, distributed
from .access import Access
from .banks import WIDTHS
from .convert import from_thread_value, to_cute, to_linear
from .cute import vocabulary
from .cute.layout import require_indices
from .cute.notation import Functions, Literals, NotationError, called, read
from .cute.tuples import show
from .cute.vocabulary import as_layout, integer
from .linear import BLOCK, LANE, REGISTER, WARP, LinearLayout, conversion, widest_vector
from .shared import FAMILIES, SharedLayout, Tile
from .spelling import as_cute

MAX_LINEAR_BITS, MAX_RANK, MAX_WEIGHT = 40, 8, 1_000_000
"""The input bits of a linear layout, and likewise its output bits; its axes; an access's weight."""

type _Functions = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Pattern:
    """A compiler's layout, which says where elements are only once the tensor has a shape."""

    on: Callable[[tuple[int, ...]], Any]
    natural_shape: Callable[[], Sequence[int]]
    """That of one repetition."""
    source: Any = None
    """What the compiler calls it."""

    def at(self, shape: Any) -> Any:
        return self if shape is None else shaped(self, shape)

    def __repr__(self) -> str:
        return "a compiler's layout"


@dataclass(frozen=True)
class Vocabulary:
    """What can be read besides the algebra's own words."""

    functions: Functions = field(default_factory=dict)
    literals: Literals = field(default_factory=dict)
    of_the_tile: Functions = field(default_factory=dict)
    """Functions whose `shape` can be left out in an access, where it is the tile's."""

    def __or__(self, other: "Vocabulary") -> "Vocabulary":
        return Vocabulary(**{k: {**v, **vars(other)[k]} for k, v in vars(self).items()})


def items(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        raise ValueError(f"expected a list, found {show(value)}")
    return value


def integers(value: Any) -> list[int]:
    if len(items(value)) > MAX_RANK:
        raise ValueError(f"a list of {len(value)} axes is over the limit of {MAX_RANK}")
    return [integer(item) for item in value]


def shaped(value: Any, shape: Any = None) -> Any:
    """A pattern on this shape, or else on its own. Any other value as it is."""
    if not isinstance(value, Pattern):
        return value
    extents = integers(tuple(value.natural_shape()) if shape is None else shape)
    if min(extents, default=0) < 1 or prod(extents) > 1 << MAX_LINEAR_BITS:
        raise ValueError(f"a shape has from 1 to 2^{MAX_LINEAR_BITS} elements, unlike {extents}")
    return value.on(tuple(extents))


def own_shape(*levels: Any) -> list[int]:
    """The smallest that holds these lists of bases."""
    bases = [integers(basis) for level in levels for basis in items(level)]
    return [1 << max(steps).bit_length() for steps in zip(*bases, strict=False)]


def _layout(value: Any) -> Any:
    return as_layout(shaped(value))


def _function(value: Any) -> Any:
    return value if isinstance(value, cute.Swizzle) else _layout(value)


def _linear(value: Any) -> LinearLayout:
    if not isinstance(value := shaped(value), LinearLayout):
        raise ValueError(f"expected a linear layout, found {show(value)}")
    return value


def _checked(function: Callable[..., Any], *checks: Callable[[Any], Any]) -> Callable[..., Any]:
    """Passes the leading arguments through the checks, and bounds a linear result."""

    @wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        if len(given) < len(checks):
            raise ValueError(f"{function.__name__} takes its arguments in order, without names")
        checked = [check(item) for check, item in zip(checks, given, strict=False)]
        result = function(*checked, *given[len(checks) :], **named)
        if isinstance(result, LinearLayout):
            size = max(prod(result.inputs.values()), prod(result.shape))
            if size > 1 << MAX_LINEAR_BITS or len(result.inputs) > MAX_RANK:
                limits = f"{MAX_LINEAR_BITS} bits and {MAX_RANK} inputs"
                raise ValueError(f"the linear layout is over the limit of {limits}")
        return result

    return call


def _outputs(**sizes: Any) -> dict[str, int]:
    return dict(zip(sizes, integers(tuple(sizes.values())), strict=True))


def linear(*, shape: Any = None, **bases: Any) -> LinearLayout:
    images = {name: [integers(b) for b in items(each)] for name, each in bases.items()}
    shape = shape or tuple(own_shape(*bases.values()))
    return LinearLayout(images, shape if isinstance(shape, dict) else integers(shape))


def _to_linear(layout: Any, shape: Any = None) -> LinearLayout:
    require_indices(layout, "a linear layout")
    if shape is None:
        return to_linear(_layout(layout))
    return from_thread_value(_layout(layout), integers(shape))


def _widest_vector(layout: Any, axis: Any = -1) -> int:
    return widest_vector(_linear(layout), integer(axis))


def _with_keywords(name: str, **ours: str) -> Callable[..., Any]:
    """Also takes the names that CuTe's DSL has for these arguments."""
    function = _ALGEBRA[name]

    def call(*given: Any, **named: Any) -> Any:
        renamed = {ours.get(key, key): value for key, value in named.items()}
        if len(renamed) < len(named):
            raise ValueError(f"{name} is given one argument under two names")
        return called(name, function, *given, **renamed)

    return call


_ON_A_LAYOUT = (
    "coalesce filter complement logical_divide zipped_divide tiled_divide flat_divide "
    "logical_product zipped_product tiled_product flat_product blocked_product raked_product "
    "local_tile local_partition"
)
_ON_A_FUNCTION = "composition right_inverse left_inverse"
_ALGEBRA: _Functions = {
    **vocabulary.FUNCTIONS,
    "outputs": _outputs,
    "to_linear": _checked(_to_linear),
    "to_cute": _checked(to_cute, _linear),
    "compose": _checked(LinearLayout.compose, _linear, _linear),
    "invert": _checked(LinearLayout.invert, _linear),
    "product": _checked(LinearLayout.__mul__, _linear, _linear),
    "reshape": _checked(LinearLayout.reshape, _linear, integers),
    "transpose": _checked(LinearLayout.transpose, _linear, integers),
    "conversion": lambda source, target: conversion(_linear(source), _linear(target)).name.lower(),
    "widest_vector": _widest_vector,
}
slice_of = _ALGEBRA["slice"] = _checked(LinearLayout.slice, _linear, integer)
_ALGEBRA |= {name: _checked(getattr(cute, name), _layout) for name in _ON_A_LAYOUT.split()}
_ALGEBRA |= {name: _checked(getattr(cute, name), _function) for name in _ON_A_FUNCTION.split()}
_ALGEBRA |= {
    "coalesce": _with_keywords("coalesce", target_profile="profile"),
    "complement": _with_keywords("complement", cotarget="max_idx"),
    "blocked_product": _with_keywords("blocked_product", tiler="arrangement"),
    "raked_product": _with_keywords("raked_product", tiler="arrangement"),
    "local_partition": _with_keywords("local_partition", tiler="threads"),
}


def _all_shaped(value: Any, shape: tuple[int, ...] | None) -> Any:
    if not isinstance(value, tuple):
        return shaped(value, shape)
    parts = tuple(_all_shaped(item, shape) for item in value)
    # Pallas takes even one transform as a tuple, and MLIR one layout as an array.
    return parts[0] if len(value) == 1 and isinstance(value[0], Pattern) else parts


def _on_tile(name: str, function: Callable[..., Any], tile_shape: Any) -> Callable[..., Any]:
    def call(*given: Any, shape: Any = None, **named: Any) -> Any:
        return called(name, function, *given, shape=shape or tile_shape, **named)

    return _checked(call)


def _read(
    text: str, more: Vocabulary | None, shape: tuple[int, ...] | None, **patterns: Any
) -> Any:
    words = Vocabulary(_ALGEBRA, of_the_tile={"linear": linear}) | (more or Vocabulary())
    on_tile = {name: _on_tile(name, f, shape) for name, f in words.of_the_tile.items()}
    value = read(text, {**words.functions, **on_tile, **patterns}, words.literals)
    try:
        return _all_shaped(value, shape)
    except ValueError as error:
        raise NotationError(str(error), 0) from None


def evaluate(text: str, more: Vocabulary | None = None) -> Any:
    """A layout of either kind, a swizzle, a number, a word, or a tuple of these."""
    return _read(text, more, None)


def read_access(
    text: str, tile: Tile, store: bool, lanes: int, warps: int, more: Vocabulary | None = None
) -> Access:
    """A pattern's name, a register layout, or a CuTe (thread, value) layout."""
    last = len(tile.shape) - 1
    widest = min(WIDTHS[-1] * 8 // tile.element_bits, tile.shape[last])

    def spread(vector: Any, lane_axis: int) -> Access:
        held = widest if vector is None else integer(vector)
        layout = distributed.spread(tile.shape, held, last, max(lane_axis, 0), lanes, warps)
        return Access(layout, store, vector)

    def matrices() -> Access:
        vector, forms = WIDTHS[-1] * 8 // tile.element_bits, []
        if tile.shape[last] >= vector:
            forms.append(spread(vector, last - 1).layout)
        if tile.element_bits == 16 and last and tile.shape[last - 1] >= vector:  # .trans
            forms.append(distributed.spread(tile.shape, vector, last - 1, last, lanes, warps))
        if not forms:
            raise ValueError(f"its rows are of 16 bytes, and those of {tile.shape} are shorter")
        return Access(forms[0], store, vector, other_forms=tuple(forms[1:]))

    def access(layout: Any, vector: Any = None, weight: Any = 1) -> Access:
        if cute.is_layout(layout := shaped(layout, tile.shape)):
            require_indices(layout, "an access")
            layout = from_thread_value(layout, tile.shape, lanes)
        if isinstance(layout, LinearLayout):
            layout = Access(layout, store)
        if not isinstance(layout, Access):
            raise ValueError(f"{show(layout)} is no access: try rows, columns or blocked(...)")
        if integer(weight) > MAX_WEIGHT:
            raise ValueError(f"a weight of {weight} is over the limit of {MAX_WEIGHT}")
        vector = layout.vector if vector is None else integer(vector)
        return replace(layout, vector=vector, weight=weight * layout.weight)

    patterns: _Functions = {
        "rows": lambda vector=None: spread(vector, last),
        "columns": lambda vector=1: spread(vector, last - 1),
        "ldmatrix": matrices,
        "stmatrix": matrices,
        "access": access,
    }
    result = access(_read(text, more, tile.shape, **patterns))
    if unknown := sorted(set(result.layout.inputs) - {REGISTER, LANE, WARP, BLOCK}):
        raise ValueError(f"an access has registers, lanes and warps, not {unknown[0]!r}")
    if len(result.registers + result.lanes + result.warps) > MAX_LINEAR_BITS:
        raise ValueError(f"the access is over the limit of {MAX_LINEAR_BITS} bits")
    return result


def _dense(shape: tuple[int, ...]) -> cute.Layout:
    return cute.make_ordered_layout(shape, tuple(range(len(shape), 0, -1)))


def read_shared(
    text: str, tile: Tile, more: Vocabulary | None = None, whole: Sequence[int] | None = None
) -> SharedLayout:
    """A layout from coordinates to offsets: dense, or with padded rows.

    It is of the shape `whole`, if the tile is one of several parts of that.
    """
    layout, whole = _layout(_read(text, more, tile.shape)), tuple(whole or tile.shape)
    require_indices(layout, "a buffer's layout")
    shape = tuple(mode.size() for mode in layout)
    has_longer_rows = shape[:-1] == whole[:-1] and shape > whole and layout == _dense(shape)
    if shape not in (whole, tile.shape) and not has_longer_rows:
        raise ValueError(f"{layout} has the shape {shape}, not {whole}")
    if shape != tile.shape:
        layout = cute.composition(layout, tile.shape)
    if isinstance(layout, cute.Layout) and len(shape) == 2:
        inner, outer = (cute.coalesce(layout[axis]).stride for axis in tile.order)
        if inner == 1 and isinstance(outer, int) and outer > tile.row:
            return SharedLayout(tile, tuple(tile.plain()), "padding", (tile.row, outer - tile.row))
    if isinstance(layout, cute.Layout):
        for padded in FAMILIES["padding"](tile):
            if cute.coalesce(as_cute(padded)) == cute.coalesce(layout):
                return padded
    linear = to_linear(layout)
    if not linear.is_injective or linear.shape != (1 << tile.bits,):
        raise ValueError(f"{layout} must give each element one offset below {1 << tile.bits}")
    return SharedLayout.of(tile, linear.invert())
