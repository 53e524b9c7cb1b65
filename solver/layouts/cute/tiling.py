"""Dividing a layout into tiles, and repeating one as the tile of another."""

from collections.abc import Callable
from itertools import zip_longest

from .algebra import Tiler, complement, gaps, innermost, require_modes, right_inverse, tiled
from .compose import compose
from .layout import (
    IDENTITY,
    AnyLayout,
    ComposedLayout,
    Layout,
    index_layout,
    make_layout,
    plain_layout,
    require_indices,
    slice_and_offset,
)
from .modes import make_ordered_layout
from .tuples import Coordinate, IntTuple, crd2idx, idx2crd, show

type _Split = Callable[[Layout, Layout], Layout]


def _divide(layout: Layout, tile: Layout) -> Layout:
    require_indices(tile, "a divisor")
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
    for factor in (tile, arrangement):
        require_indices(factor, "a product")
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


def make_layout_tv(thr_layout: Layout, val_layout: Layout) -> tuple[IntTuple, Layout]:
    """The tile that threads cover with a block of values each, and (thread, value) to its index."""
    threads, values = (index_layout(each, "make_layout_tv") for each in (thr_layout, val_layout))
    for each in (threads, values):
        if right_inverse(each).size() < each.size():
            raise ValueError(f"{each} must count from 0 with no gap or repeat")
    tile = raked_product(threads, values)
    by_thread = compose(right_inverse(tile), Layout((threads.size(), values.size())))
    return tuple(mode.size() for mode in tile), by_thread


def _flat(zipped: Layout) -> Layout:
    return make_layout([*zipped[0], *zipped[1]])


def flat_divide[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """(tile m, tile n, ..., rest m, rest n, ...)."""
    return innermost(zipped_divide(layout, tiler), _flat)


def flat_product[L: AnyLayout](layout: L, tiler: Tiler) -> L:
    """(m, n, ..., copies along m, copies along n, ...)."""
    return innermost(zipped_product(layout, tiler), _flat)


def tile_to_shape[L: AnyLayout](layout: L, shape: IntTuple, order: IntTuple | None = None) -> L:
    """Copies of `layout` that fill `shape`: down its first mode first, or as `order` says."""
    whole = [mode.size() for mode in plain_layout(shape, "tile_to_shape")]
    block = [mode.size() for mode in layout] + [1] * (len(whole) - len(layout))
    if len(block) > len(whole) or any(n % b for n, b in zip(whole, block, strict=True)):
        raise ValueError(f"whole copies of {layout} do not fill the shape {show(shape)}")
    counts = tuple(n // b for n, b in zip(whole, block, strict=True))
    return blocked_product(layout, make_ordered_layout(counts, 0 if order is None else order))


def _part(zipped: AnyLayout, coordinate: Coordinate) -> AnyLayout:
    """A part that does not start at 0 keeps its offset, after a swizzle that changes nothing."""
    part, offset = slice_and_offset(coordinate, zipped)
    return ComposedLayout(IDENTITY, offset, part) if offset else part


def _every(shape: IntTuple) -> Coordinate:
    return (None,) * len(shape) if isinstance(shape, tuple) else None


def _projected[T](modes: T, projection: Coordinate) -> T:
    if projection is None:
        return modes
    if not (isinstance(modes, tuple) and isinstance(projection, tuple)):
        raise ValueError("a projection, and what it picks from, are tuples")
    if len(modes) != len(projection):
        raise ValueError(f"the projection {show(projection)} does not fit {show(modes)}")
    kept = (mode for mode, keep in zip(modes, projection, strict=True) if keep is not None)
    return type(modes)(kept)


def local_tile(
    layout: AnyLayout, tiler: Tiler, coord: Coordinate, proj: Coordinate = None
) -> AnyLayout:
    """The tile at `coord`, followed by the modes of tiles at which `coord` has None."""
    zipped, coord = zipped_divide(layout, _projected(tiler, proj)), _projected(coord, proj)
    if isinstance(coord, tuple):
        coord = (*coord, *(None,) * (len(zipped[1]) - len(coord)))
    return _part(zipped, (_every(zipped[0].shape), coord))


def local_partition(
    layout: AnyLayout, threads: Layout, index: int, proj: Coordinate = None
) -> AnyLayout:
    """What thread `index` holds, when tiles in the shape of `threads` are dealt out."""
    threads = index_layout(threads, "a layout of threads")
    if threads(idx2crd(index, threads.shape, threads.stride)) != index:
        raise ValueError(f"{threads} has no thread {show(index)}")
    modes = _projected(tuple(threads), proj)
    own = tuple(crd2idx(idx2crd(index, mode.shape, mode.stride), mode.shape) for mode in modes)
    zipped = zipped_divide(layout, tuple(mode.size() for mode in modes))
    return _part(zipped, (own, _every(zipped[1].shape)))
