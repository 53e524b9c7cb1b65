"""A dot's operand: loaded as it is, widened from 8 bits, or unpacked; then shifted and scaled."""

import numpy as np

from .loads import load, looked_up
from .sketch import KINDS, dtype, is_integer

_SCALES = (1, 3)


def converted(value, kind):
    """Triton has no cast between an 8-bit float and an integer, or another such float."""
    return f"tl.cast({f'tl.cast({value}, tl.float32)' if 'fp8' in kind else value}, {dtype(kind)})"


def _group(sketch, loop):
    """How many indices share a scale: fewer than a trip has, or more."""
    if sketch.oddly(0.3):
        return sketch.pick(3, 12, 24, 48, 96)
    return sketch.pick(8, 16, 32, 32, 64, 128, 128, loop.size)


def _unpacked(sketch, tile, group=None):
    """With a `group`, these are its zero points, which are packed across the loop."""
    kind = sketch.pick("u8", "u8", "i8", "i32", "i32")
    count = 3 if sketch.oddly(0.1) else sketch.pick(*(2, 2, 4, 8) if "8" in kind else (8, 8, 4, 2))
    limits, along = np.iinfo(KINDS[kind]), not group and sketch.chance(0.3 if tile.rows else 0.7)
    runs = (count, 1) if along else (group or 1, count)
    words = load(sketch, tile, kind, (limits.min, limits.max), runs, 0.3 if group else 0.05)
    index = tile.along(sketch.pick(tile.loop.k, tile.loop.index))
    index = index if along else tile.across(tile.side.index)
    bits = limits.bits // count
    field = f"({words} >> tl.cast({index} % {count} * {bits}, tl.int32))"
    return sketch.define("field", f"{field} & {(1 << min(bits, 4)) - 1}")


def _by_groups(sketch, tile, group, kind, values):
    """One value for each group and column, or for each block of columns."""
    loop, side = tile.loop, tile.side
    way = sketch.weighted({"tile": 6, "looked up": 1, "row": 2 * (group >= loop.size)})
    if way == "row":
        array = sketch.array(kind, (loop.extent // group + 1) * side.extent, *values)
        row = f"{array} + {loop.start} // {sketch.number('run', group, 0.3)} * {side.extent}"
        return tile.across(sketch.define("row", f"tl.load({row} + {side.index})"))
    if way == "looked up":
        groups = looked_up(sketch, loop, 1, -(-loop.extent // group))
        return load(sketch, tile._replace(rows=groups), kind, values)
    return load(sketch, tile, kind, values, (group, sketch.pick(1, 1, 1, 1, 8, 32)), 0.3)


def _zero_points(sketch, tile, group):
    way = sketch.weighted({"constant": 4, "packed": 2, "plain": 2})
    if way == "constant":
        return sketch.pick("8", "8", "2", "1")
    if way == "packed":
        return _unpacked(sketch, tile, group)
    return _by_groups(sketch, tile, group, sketch.pick("u8", "i8", "fp16"), (0, 9))


def _scales(sketch, tile, group, by_groups):
    loop, kind = tile.loop, sketch.pick("fp32", "fp16", "bf16")
    if sketch.chance(by_groups):
        return _by_groups(sketch, tile, group, kind, _SCALES)
    array = sketch.array(kind, max(loop.extent, tile.side.extent), *_SCALES)
    way = sketch.pick("one", "one", "along", "across")
    if way == "along":
        return tile.along(sketch.define("scale", f"tl.load({array} + {tile.rows or loop.index})"))
    if way == "across":
        return tile.across(loop.ahead("scale", f"tl.load({array} + {tile.side.index})"))
    return loop.ahead("scale", f"tl.load({array})")


def _working_type(sketch, kind):
    return "i32" if is_integer(kind) else sketch.pick("fp32", "fp32" if "8" in kind else kind)


def plain(sketch, tile, kind):
    return load(sketch, tile, kind, (-2, 2))


def narrow(sketch, tile):
    """A tile of 8-bit numbers, as a function from a type to an operand that is made from it."""
    stored = load(sketch, tile, sketch.pick("fp8e4nv", "fp8e4nv", "fp8e5", "i8", "i8"), (-4, 4))
    scales = _scales(sketch, tile, _group(sketch, tile.loop), 0.25) if sketch.chance(0.75) else None

    def widen(kind):
        if not scales:
            return sketch.define("wide", f"tl.cast({stored}, {dtype(kind)})")
        working = dtype(_working_type(sketch, kind))
        product = f"tl.cast({stored}, {working}) * tl.cast({scales}, {working})"
        return sketch.define("wide", converted(product, kind))

    return widen


def widened(sketch, tile, kind):
    return narrow(sketch, tile)(kind)


def packed(sketch, tile, kind):
    """For a dot of 8-bit numbers it is not scaled."""
    group, working = _group(sketch, tile.loop), dtype(_working_type(sketch, kind))
    value = f"tl.cast({_unpacked(sketch, tile)}, {working})"
    if "fp8" in kind:
        value = f"tl.minimum({value}, 3.0)"
    elif sketch.chance(0.8):
        value = f"({value} - tl.cast({_zero_points(sketch, tile, group)}, {working}))"
    if "8" not in kind and sketch.chance(0.85):
        value = f"{value} * tl.cast({_scales(sketch, tile, group, 0.85)}, {working})"
    return sketch.define("weights", converted(value, kind))


def operand(sketch, tile, kind, makers):
    """By one of the weighted `makers`. At times it is loaded the other way round, and turned."""
    make = sketch.weighted({m: w for m, w in makers.items() if m != widened or "8" not in kind})
    if sketch.chance(0.15):
        return f"tl.trans({make(sketch, tile._replace(axis=1 - tile.axis), kind)})"
    return make(sketch, tile, kind)
