"""What libtpu does to bring a vector from one layout to another."""

from functools import lru_cache
from math import prod

from ...solver.problem import CACHE_SIZE
from .layouts import MINOR, Form, Layout, Offset, Shape, ceil_div, with_implicit
from .targets import LANES, SUBLANES, Work


def _logical_offsets(layout: Layout) -> list[Offset]:
    """Of the type's own tiled dimensions, the last first."""
    offsets = (layout.lane, layout.row)
    return [offset for axis, offset in enumerate(offsets) if not layout.implicit & (1 << axis)]


def keeps_data(source: Layout, target: Layout, shape: Shape) -> bool:
    """A dimension can be replicated only if it has one element, or already was."""
    had = [*_logical_offsets(source), 0, 0]
    return all(
        offset is not None or had[axis] is None or shape[-1 - axis] == 1
        for axis, offset in enumerate(_logical_offsets(target))
    )


def _shift(source: Layout, target: Layout, shape: Shape) -> Work:
    """Between offsets, within one tiling."""
    work = Work()
    if source.row is not None and source.row != target.row:
        moved = source._replace(row=target.row)
        count = source.vregs(shape)
        if target.row is None:
            work = Work(sublane_shift=count, pack=2 * count * (source.packing > 1))
        else:
            splits_words = (target.row - source.row) % source.packing != 0
            merges = moved.vregs(shape) * (source.grid(shape)[1] > 1) * (1 + 3 * splits_words)
            work = Work(sublane_shift=count * (1 + (not source.is_native)), select=merges)
        source = moved
    if source.lane is not None and source.lane != target.lane:
        count = source.vregs(shape)
        if target.lane is None:
            return work.plus(Work(lane_gather=count))
        crosses_tiles = source.lane + source.tiled(shape)[1] > LANES
        return work.plus(
            Work(
                lane_shift=count * ((target.lane - source.lane) % LANES != 0),
                select=source._replace(lane=target.lane).vregs(shape) * crosses_tiles,
                sublane_shift=count * (not source.is_native),
            )
        )
    return work


def _retile(source: Layout, like: Layout, shape: Shape) -> tuple[Layout, Work]:
    """To the tiling of `like`. Each tile of the smaller kind is moved by itself."""
    if source.tiling == like.tiling:
        return source, Work()
    target = source.retiled(like.tile_rows)._replace(tile_lanes=like.tile_lanes)
    rows, columns = source.tiled(shape)
    smaller = min(source.tile_rows, like.tile_rows)
    if rows == 1 and source.tiling == (1, LANES) and like.row is None:
        target = target._replace(row=None)
    if (source.lane or 0) + columns <= LANES and (source.row or 0) + rows <= smaller:
        return target, Work(sublane_shift=target.vregs(shape) * (target.row != source.row))
    if source.packing > 1 and smaller >= SUBLANES:
        return target, Work(pack=source.vregs(shape) + target.vregs(shape))
    down = 1 if source.row is None else ceil_div(source.row % smaller + rows, smaller)
    along = 1 if source.lane is None else ceil_div(source.lane % LANES + columns, LANES)
    pieces = source.grid(shape)[0] * down * along * source.packing
    if rows == 1:
        return target, Work(sublane_shift=pieces, select=pieces * (like.tile_rows == smaller))
    return target, Work(retile=pieces, memory_wait=int(like.tile_rows > smaller))


def _turn(source: Layout, target: Layout, shape: Shape) -> tuple[Layout, Work]:
    """To the implicit dimension of `target`, which may move data between lanes and sublanes."""
    turned = source._replace(implicit=target.implicit)
    if turned.tiled(shape) == source.tiled(shape):
        return turned, Work()
    if not (source.implicit ^ target.implicit) & MINOR:
        if source.tile_rows == 1 or source.row is None:
            return turned, Work()
        turned = turned._replace(row=(target.row or 0) % turned.tile_rows)
        return turned, Work(retile=max(source.vregs(shape), turned.vregs(shape)))
    wide, work = _retile(source, source.natively_tiled(), shape)
    packed = source.packing > 1
    if target.implicit & MINOR:
        row = None if wide.lane is None and target.row is None else target.row or 0
        column = wide._replace(implicit=target.implicit, row=row, lane=None)
        count = column.vregs(shape) * source.packing
        if wide.lane is None:
            return column, work
        return column, work.plus(Work(lane_gather=count, pack=2 * count * packed))
    count = wide.vregs(shape) * source.packing
    line = wide._replace(implicit=target.implicit, row=None, lane=(target.lane or 0) % LANES)
    gathers = count * (wide.row is not None) * (1 + (wide.lane is not None))
    work = work.plus(Work(lane_gather=gathers, select=count, pack=2 * count * packed))
    if line.tiled(shape)[0] > 1:
        line = line._replace(row=(target.row or 0) % line.tile_rows)
        rows = prod(with_implicit(shape, line.implicit)[:-1])
        work = work.plus(Work(select=rows * line.grid(shape)[2]))
    return line, work


@lru_cache(CACHE_SIZE)
def relayout(source: Layout, target: Layout, form: Form) -> Work:
    """In libtpu's order: bit width, implicit dimension, tiling, offsets."""
    shape = form.shape
    if source == target or source.is_splat:
        return Work()
    resize = Work()
    if source.bits != target.bits:
        resized = source.retiled(min(max(source.tile_rows, target.packing), SUBLANES), target.bits)
        resize, source = Work(pack=source.vregs(shape) + resized.vregs(shape)), resized
    turned, turn = _turn(source, target, shape)
    retiled, retile = _retile(turned, target, shape)
    work = turn.plus(retile, _shift(retiled, target, shape))
    if form.is_mask and any(work):
        # Mask registers cannot be shuffled: they become integers first, and are compared after.
        work = work.plus(Work(select=source.vregs(shape), compute=target.vregs(shape)))
    crosses_lanes = work.lane_shift + work.lane_gather > 0
    return work.plus(resize, Work(setup=int(any(work)), lane_wait=int(crosses_lanes)))
