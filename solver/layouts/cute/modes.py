"""Picking, adding and regrouping a layout's modes."""

from collections.abc import Callable, Sequence

from .algebra import innermost
from .layout import AnyLayout, Layout, make_layout, plain_layout
from .tuples import IntTuple, flatten, int_tuple, prefix_product, product, show, unflatten


def _rearranged[L: AnyLayout](layout: L, change: Callable[[list[Layout]], list[Layout]]) -> L:
    return innermost(layout, lambda inner: make_layout(change(list(inner))))


def _mode[L: AnyLayout](layout: L, mode: int) -> L:
    if mode not in range(-len(layout), len(layout)):
        raise ValueError(f"{layout} has no mode {show(mode)}")
    return innermost(layout, lambda inner: inner[mode])


def get[L: AnyLayout](layout: L, mode: Sequence[int] = ()) -> L:
    """The mode that this path leads down to."""
    for step in mode:
        layout = _mode(layout, step)
    return layout


def select[L: AnyLayout](layout: L, mode: Sequence[int]) -> L:
    return innermost(layout, lambda inner: make_layout([_mode(inner, each) for each in mode]))


def _between(layout: AnyLayout, begin: int, end: int) -> range:
    if not 0 <= begin < end <= len(layout):
        raise ValueError(f"{layout} has no modes from {begin} up to {end}")
    return range(begin, end)


def take[L: AnyLayout](layout: L, begin: int, end: int) -> L:
    """Modes `begin` up to `end`, where -1 is past the last."""
    return select(layout, _between(layout, begin, len(layout) if end == -1 else end))


def group[L: AnyLayout](layout: L, begin: int, end: int) -> L:
    """Modes `begin` up to `end` become one."""
    modes = _between(layout, begin, end)
    return _rearranged(layout, lambda m: [*m[:begin], make_layout(m[i] for i in modes), *m[end:]])


def prepend[L: AnyLayout](layout: L, first: Layout) -> L:
    return _rearranged(layout, lambda modes: [plain_layout(first, "prepend"), *modes])


def append[L: AnyLayout](layout: L, last: Layout) -> L:
    return _rearranged(layout, lambda modes: [*modes, plain_layout(last, "append")])


def flattened[L: AnyLayout](layout: L) -> L:
    return innermost(layout, lambda inner: Layout.of_modes(inner.any_modes))


def make_ordered_layout(shape: IntTuple, order: IntTuple) -> Layout:
    """Compact, with the strides rising as the numbers in `order` do. Modes that tie overlap."""

    def parts(shape: IntTuple, order: IntTuple) -> list[tuple[int, IntTuple]]:
        if isinstance(order, int):
            return [(order, shape)]
        if isinstance(shape, int) or len(shape) != len(order):
            raise ValueError(f"the order {show(order)} does not fit the shape {show(shape)}")
        return [part for pair in zip(shape, order, strict=True) for part in parts(*pair)]

    found = parts(Layout(shape).shape, int_tuple(order, "an order"))
    strides = tuple(
        prefix_product(part, product(tuple(inner for lower, inner in found if lower < place)))
        for place, part in found
    )
    return Layout(shape, unflatten(flatten(strides), shape))
