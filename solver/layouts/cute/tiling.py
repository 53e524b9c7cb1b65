"""Dividing a layout into tiles, and repeating one as the tile of another."""

from collections.abc import Callable
from itertools import zip_longest

from .algebra import Tiler, complement, gaps, innermost, require_modes, tiled
from .compose import compose
from .layout import AnyLayout, Layout, make_layout, plain_layout

type _Split = Callable[[Layout, Layout], Layout]


def _divide(layout: Layout, tile: Layout) -> Layout:
    whole, covered = make_layout(tile, complement(tile, layout.size())), 1
    for stride, extent in sorted((d, n) for n, d in whole.modes if n > 1):
        covered *= extent if stride == covered else 1
    if covered < layout.size():
        raise ValueError(
            f"cannot divide {layout} by {tile}: no copy of the tile reaches element {covered}, "
            "as a stride of the tile is not a multiple of what its smaller strides span"
        )
    return compose(layout, whole)


def _repeat(tile: Layout, arrangement: Layout) -> Layout:
    try:
        places = Layout.of_modes(gaps(tile))
    except ValueError:
        # With no complement to slot them into, the copies follow one another.
        places = Layout(1, tile.cosize())
    return make_layout(tile, compose(places, arrangement))


def logical_divide[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """(within a tile, which tile). The last tile may run past the end."""
    return tiled(layout, tiler, _divide)


def logical_product[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """(within `layout`, which copy of it), with the copies arranged as `tiler` says."""
    return tiled(layout, tiler, _repeat)


def _zipped(layout: Layout, tiler: Tiler, split: _Split) -> Layout:
    if tiler is None:
        return make_layout(Layout(1, 0), layout)
    if not isinstance(tiler, tuple):
        return split(layout, plain_layout(tiler, "a tiler"))
    require_modes(layout, tiler)
    pairs = [_zipped(layout[i], part, split) for i, part in enumerate(tiler)]
    rest = [*(pair[1] for pair in pairs), *layout[len(tiler) :]]
    return make_layout(make_layout(pair[0] for pair in pairs), make_layout(rest))


def _unpacked(zipped: Layout) -> Layout:
    return make_layout([zipped[0], *zipped[1]])


def zipped_divide[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """((tile m, tile n, ...), (rest m, rest n, ...))."""
    return innermost(layout, lambda inner: _zipped(inner, tiler, _divide))


def tiled_divide[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """((tile m, tile n, ...), rest m, rest n, ...)."""
    return innermost(zipped_divide(layout, tiler), _unpacked)


def zipped_product[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """((m, n, ...), (copies along m, copies along n, ...))."""
    return innermost(layout, lambda inner: _zipped(inner, tiler, _repeat))


def tiled_product[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """((m, n, ...), copies along m, copies along n, ...)."""
    return innermost(zipped_product(layout, tiler), _unpacked)


def _paired(tile: Layout, arrangement: Layout, step: int) -> Layout:
    copies = _repeat(tile, make_layout(list(plain_layout(arrangement, "a product"))))[1]
    pairs = zip_longest(tile, copies, fillvalue=Layout(1, 0))
    return make_layout(make_layout(pair[::step]) for pair in pairs)


def blocked_product[L: AnyLayout](layout: L, arrangement: Layout) -> L:
    """((m, copies along m), (n, copies along n), ...): each copy stays in one block."""
    return innermost(layout, lambda inner: _paired(inner, arrangement, 1))


def raked_product[L: AnyLayout](layout: L, arrangement: Layout) -> L:
    """((copies along m, m), (copies along n, n), ...): the copies interleave."""
    return innermost(layout, lambda inner: _paired(inner, arrangement, -1))
