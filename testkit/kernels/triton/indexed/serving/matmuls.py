"""Quantised matmuls: tiled, split along K, or persistent."""

from contextlib import nullcontext

from ..draft import BLOCKS
from .axes import Loop, tiled_side
from .loads import Tile
from .operands import operand, packed, plain, widened
from .results import accumulate, accumulator, write

_WEIGHTS = {packed: 8, widened: 2, plain: 0.3}
_ACTIVATIONS = {plain: 12, widened: 1, packed: 1}


def _tile_of_the_product(sketch, tile, counts, part):
    kind = sketch.weighted({"fp16": 8, "bf16": 8, "i8": 2, "fp8e4nv": 1, "fp32": 1})
    depths = (32, 32, 64, 128) if "8" in kind else (16, 32, 32, 64, 64, 128)
    heights = (16, 16, 32, 64, 64, 64, 128) if sketch.warps >= 4 else (16, 16, 32, 64)
    *sizes, depth = sketch.sizes(heights, (16, 32, 32, 64, 64, 128), depths)
    across = sketch.number("tiles", counts[1])
    places = f"{tile} // {across}", f"{tile} % {across}"
    written, read = zip(*map(tiled_side, [sketch] * 2, sizes, places, counts), strict=True)
    loop = Loop(sketch, depth, part)
    tiles = Tile(loop, read[0], 1), Tile(loop, read[1], 0)
    makers = (_WEIGHTS, _ACTIVATIONS) if sketch.chance(0.3) else (_ACTIVATIONS, _WEIGHTS)
    totals = [accumulator(loop, kind, *sizes) for _ in range(1 + sketch.chance(0.15))]
    with loop.body():
        pair = {n: operand(sketch, tiles[n], kind, makers[n]) for n in sketch.pick((0, 1), (1, 0))}
        accumulate(sketch, totals[0], pair[0], pair[1], kind)
        for total in totals[1:]:
            # One operand serves both dots, as the activations do for a gate and its values.
            n = sketch.pick(0, 1)
            pair[n] = operand(sketch, tiles[n], kind, makers[n])
            accumulate(sketch, total, pair[0], pair[1], kind)
    write(sketch, sketch.define("result", " - ".join(totals)), *written, part)


def matmul(sketch):
    block = sketch.define("block", "tl.program_id(0)")
    schedule = sketch.weighted({"tiled": 6, "split": 2, "persistent": 1.5})
    tile, counts, outer = block, sketch.pick((1, BLOCKS), (BLOCKS, 1)), nullcontext()
    if schedule == "split":
        tile, counts = sketch.define("tile", f"{block} // {BLOCKS}"), (1, 1)
    elif schedule == "persistent":
        tile, counts = sketch.name("tile"), sketch.pick((1, 3), (3, 1), (2, 2))
        bounds = f"{block}, {sketch.number('tiles', counts[0] * counts[1])}, {BLOCKS}"
        outer = sketch.region(f"for {tile} in tl.range({bounds}, flatten={sketch.chance(0.3)}):")
    with outer:
        _tile_of_the_product(sketch, tile, counts, block if schedule == "split" else None)
