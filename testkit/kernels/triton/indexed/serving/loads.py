"""A tile's load in a loop: its addresses, how they move from trip to trip, and its mask."""

from typing import NamedTuple

from .axes import Loop, Side
from .quotients import SLACK, quotient
from .sketch import is_integer


class Tile(NamedTuple):
    """Where an operand lies. The loop walks along its `axis`."""

    loop: Loop
    side: Side
    axis: int
    rows: str | None = None
    """In a paged cache, the row of each of this trip's tokens."""

    def along(self, vector):
        return f"{vector}[None, :]" if self.axis else f"{vector}[:, None]"

    def across(self, vector):
        return f"{vector}[:, None]" if self.axis else f"{vector}[None, :]"


def masking(sketch, kind, masks, varying=None):
    """A load's last arguments. With a `varying` tensor, `other` may be made from it."""
    if not (masks := [mask for mask in masks if mask]):
        return ""
    other = sketch.pick(0, 0, 0, 0, 1, 2, 2 if kind[0] == "u" else -1)
    other = other if is_integer(kind) else float(other)
    if varying and sketch.oddly(0.1):
        other = f"tl.cast({varying} % 3, tl.{'int32' if is_integer(kind) else 'float32'})"
    return f", mask={' & '.join(masks)}, other={other}"


def looked_up(sketch, loop, run, count):
    """An index below `count` for each `run` of the loop's, from a table."""
    table = sketch.array("i32", loop.extent, 0, count - 1)
    index = f"{loop.index} // {sketch.number('page', run, 0.2)}"
    mask = f", mask={loop.mask()}, other=0" * sketch.chance(0.5)
    found = f"tl.load({table} + {index}{mask})"
    return sketch.define("entry", f"tl.cast({found}, tl.int64)" if sketch.chance(0.3) else found)


def paged_rows(sketch, loop):
    page = sketch.pick(1, 4, 16, 16, 32, 64, *[] if sketch.tidy else [12, 24])
    page = page if page <= loop.extent else 16
    pages = looked_up(sketch, loop, page, loop.extent // page)
    return sketch.define("rows", f"{pages} * {page} + {loop.index} % {page}")


def _divided(sketch, tile, divide, index):
    """Before it is given its second axis, or after."""
    return divide(tile.along(index)) if sketch.chance(0.5) else tile.along(divide(index))


def _afresh(sketch, tile, base, across, divide, stride):
    loop = tile.loop
    if sketch.chance(0.65):
        return f"{base} + {_divided(sketch, tile, divide, loop.index)} * {stride} + {across}"
    within = _divided(sketch, tile, divide, loop.k)
    return f"{base} + {across} + {loop.start} // {divide.run} * {stride} + {within} * {stride}"


def _step(sketch, tile, divide, stride):
    loop, run = tile.loop, divide.run
    if sketch.oddly(0.1):
        # What repeats in the first trip no longer does in the second.
        return f"({loop.step // run} + {tile.along(loop.k)} % 2) * {stride}"
    if loop.step % run == 0 and sketch.chance(0.8):
        return f"{loop.step // run} * {stride}"
    if sketch.chance(0.6):
        return f"(({loop.start} + {loop.step}) // {run} - {loop.start} // {run}) * {stride}"
    index = tile.along(loop.index)
    return f"({divide(f'({index} + {loop.step})')} - {divide(index)}) * {stride}"


def _first_offsets(sketch, tile, across, divide, stride):
    index = f"({tile.loop.first} + {tile.loop.k})"
    return f"{_divided(sketch, tile, divide, index)} * {stride} + {across}"


def _carried_pointers(sketch, tile, base, across, divide, stride):
    first = f"{base} + ({_first_offsets(sketch, tile, across, divide, stride)})"
    return tile.loop.carried("pointers", first, _step(sketch, tile, divide, stride))


def _carried_offsets(sketch, tile, base, across, divide, stride):
    first = _first_offsets(sketch, tile, across, divide, stride)
    return f"{base} + {tile.loop.carried('offsets', first, _step(sketch, tile, divide, stride))}"


def _carried_index(sketch, tile, base, across, divide, stride):
    loop = tile.loop
    step = sketch.number("step", loop.step - sketch.oddly(0.3), 0.2)
    index = loop.carried("ks", f"{loop.first} + {loop.k}", step)
    return f"{base} + {across} + {_divided(sketch, tile, divide, index)} * {stride}"


_WALKS = {_afresh: 5, _carried_pointers: 4, _carried_offsets: 1, _carried_index: 1}


def _masks(sketch, tile, divide):
    loop, masks = tile.loop, []
    if sketch.chance(0.75 if loop.is_ragged else 0.3):
        masks.append(tile.along(loop.mask()))
        if divide.run > 1 and sketch.chance(0.3):
            masks = [f"({divide(tile.along(loop.index))} < tl.cdiv({loop.end}, {divide.run}))"]
    if tile.side.mask and sketch.chance(0.8):
        masks.append(tile.across(tile.side.mask))
    return masks


def load(sketch, tile, kind, values, runs=(1, 1), at_run_time=0.0):
    """A tile of a new array. One element serves `runs` indices: along the loop, and across it.

    The array has room for every index, so the result is defined with any mask or none.
    """
    loop, side = tile.loop, tile.side
    along, across = quotient(sketch, runs[0], at_run_time), quotient(sketch, runs[1])
    extents = [loop.extent // along.run + loop.trips + 1, -(-side.extent // across.run)]
    margins = [SLACK * divide.strays for divide in (along, across)]
    extents = [extent + 2 * margin for extent, margin in zip(extents, margins, strict=True)]
    major = 0 if tile.rows and sketch.chance(0.8) else sketch.pick(0, 1)
    strides = [sketch.stride(extents[1 - axis]) if axis == major else 1 for axis in (0, 1)]
    base = sketch.array(kind, extents[major] * strides[major], *values)
    if origin := margins[0] * strides[0] + margins[1] * strides[1]:
        base = f"{base} + {origin}"
    stride, side_stride = (sketch.number("stride", each) for each in strides)
    offsets = f"{across(tile.across(side.index))} * {side_stride}"
    if tile.rows:
        place = f"{base} + {along(tile.along(tile.rows))} * {stride} + {offsets}"
    else:
        place = sketch.weighted(_WALKS)(sketch, tile, base, offsets, along, stride)
    rest = masking(sketch, kind, _masks(sketch, tile, along), tile.along(loop.k))
    return sketch.define("tile", f"tl.load({place}{rest})")
