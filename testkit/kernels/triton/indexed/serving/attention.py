"""Decoding attention, with whole numbers for the softmax: scores from one dot feed a second."""

from ..draft import BLOCKS
from .axes import Loop, Side, tiled_side, whole_side
from .loads import Tile, masking, paged_rows
from .operands import narrow, operand, packed, plain, widened
from .results import accumulate, accumulator, rounded, store, write

_CACHES = {plain: 5, widened: 4, packed: 1}


def _queries(sketch, loop, kind, heads, width):
    stride = sketch.stride(width.extent)
    array = sketch.array(kind, heads.extent * stride, -2, 2)
    offsets = f"{heads.index}[:, None] * {sketch.number('stride', stride)} + {width.index}[None, :]"
    masks = [heads.mask and f"{heads.mask}[:, None]", width.mask and f"{width.mask}[None, :]"]
    return loop.ahead("q", f"tl.load({array} + {offsets}{masking(sketch, kind, masks)})")


def _keys_and_values(sketch, tile, kind):
    """Keys have a column for each token, and values a row. The values come when they are called
    for, after the first dot."""
    way = sketch.weighted({"one tile": 5, "widened twice": 1, "two tiles": 3})
    if way == "two tiles":
        makers, turned = {sketch.weighted(_CACHES): 1}, tile._replace(axis=0)
        return operand(sketch, tile, kind, makers), lambda: operand(sketch, turned, kind, makers)
    tile = tile._replace(axis=sketch.pick(0, 1, 1))
    keys, values = ("{}", "tl.trans({})")[:: 1 if tile.axis else -1]
    if way == "widened twice":
        widen = narrow(sketch, tile)
        return keys.format(widen(kind)), lambda: values.format(widen(kind))
    both = sketch.weighted(_CACHES)(sketch, tile, kind)
    return keys.format(both), lambda: values.format(both)


def _scores(sketch, tile, kind, heads, keys):
    loop, width = tile.loop, tile.side
    q = _queries(sketch, loop, kind, heads, width)
    turned = f"tl.trans(tl.dot(tl.trans({keys}), tl.trans({q})))"
    scores = sketch.define("scores", turned if sketch.chance(0.15) else f"tl.dot({q}, {keys})")
    way = sketch.weighted({"alone": 6, "more queries": 1, "rotary part": 2})
    if way == "rotary part":
        width = Side(loop.ahead("d", "tl.arange(0, 16)"), 16, 16)
        keys = plain(sketch, tile._replace(side=width), kind)
    if way != "alone":
        accumulate(sketch, scores, _queries(sketch, loop, kind, heads, width), keys, kind)
    return scores


def _weights(sketch, loop, scores, heads, total):
    """In a softmax's stead. With a running maximum, `total` is corrected in each trip."""
    if loop.is_ragged or sketch.chance(0.3):
        scores = sketch.define("scores", f"tl.where({loop.mask()}[None, :], {scores}, 0.0)")
    if sketch.chance(0.5):
        return scores
    most = loop.ahead("most", f"tl.zeros([{heads.size}], tl.float32)")
    new = sketch.define("most", f"tl.maximum({most}, tl.max({scores}, 1))")
    sketch.lines.append(f"{total} = {total} * tl.where({new} > {most}, -1.0, 1.0)[:, None]")
    sketch.lines.append(f"{most} = {new}")
    return sketch.define("shifted", f"{scores} - {new}[:, None]")


def attention(sketch):
    block, kind = sketch.define("block", "tl.program_id(0)"), sketch.pick("fp16", "bf16", "bf16")
    counts = (16, 16, 16, 32, 64, 64) if sketch.warps >= 4 else (16, 16, 32)
    count, size, tokens = sketch.sizes(counts, (16, 32, 64, 64, 128, 128, 256), (16, 32, 32, 64))
    part = block if sketch.chance(0.3) else None
    written, heads = tiled_side(sketch, count, *("0", 1) if part else (block, BLOCKS))
    width, loop = whole_side(sketch, size), Loop(sketch, tokens, part)
    total = accumulator(loop, kind, count, size)
    sums = sketch.chance(0.5) and loop.ahead("sums", f"tl.zeros([{count}], tl.float32)")
    with loop.body():
        tile = Tile(loop, width, 1, paged_rows(sketch, loop) if sketch.chance(0.7) else None)
        keys, values = _keys_and_values(sketch, tile, kind)
        scores = _scores(sketch, tile, kind, heads, keys)
        if sketch.chance(0.1):
            store(sketch, scores, written, Side(loop.index, tokens, loop.extent, loop.mask()))
        weights = _weights(sketch, loop, scores, heads, total)
        if sums:
            sketch.lines.append(f"{sums} += tl.sum({weights}, 1)")
        weights = sketch.define("weights", rounded(weights, kind))
        if sketch.chance(0.1):
            turned = f"tl.dot(tl.trans({values()}), tl.trans({weights}))"
            sketch.lines.append(f"{total} += tl.trans({turned})")
        else:
            accumulate(sketch, total, weights, values(), kind)
    result = sketch.define("result", f"{total} + {sums}[:, None]") if sums else total
    write(sketch, result, written, width, part)
