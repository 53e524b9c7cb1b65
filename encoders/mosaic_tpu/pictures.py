"""Which vreg, sublane and lane holds each element. Vector memory has no banks to draw."""

from collections.abc import Hashable, Iterable
from math import prod

import numpy as np

from ..encoding import Encoding
from ..ir.graph import Type, Value
from ..pictures import Holders, Integers, Level, Transfer, bits_of
from .layouts import Form, Layout, Tiles, ceil_div
from .targets import LANES, SUBLANES


def _in_vregs(layout: Layout, type: Type, elements: Integers) -> Holders:
    (rows, columns), grid = layout.tiled(type.shape), layout.grid(type.shape)
    leading, row, column = np.unravel_index(elements, (grid[0], rows, columns))
    row = row * 0 if layout.row is None else row + layout.row
    column = column * 0 if layout.lane is None else column + layout.lane
    vreg = (leading * grid[1] + row // layout.tile_rows) * grid[2] + column // layout.span
    # A vreg is a stack of rows of 128 elements, and each sublane packs `packing` of those.
    depth = layout.tile_lanes // LANES
    stacked = column % layout.span // LANES * layout.tile_rows + row % layout.tile_rows * depth
    levels = [
        Level("vreg", prod(grid), vreg),
        Level("sublane", SUBLANES, stacked // layout.packing),
        Level("lane", LANES, column % LANES),
    ]
    if layout.packing > 1:
        levels.append(Level("slot", layout.packing, stacked % layout.packing))
    same = (layout.tile_rows - 1) * depth if layout.row is None else 0
    copies = []
    if layout.lane is None:
        same |= (layout.span // LANES - 1) * layout.tile_rows
        copies += bits_of(levels, "lane", LANES - 1)
    copies += bits_of(levels, "sublane", same // layout.packing)
    return Holders(levels, copies + bits_of(levels, "slot", same % layout.packing))


def _in_tiles(tiles: Tiles, type: Type, elements: Integers) -> Holders:
    *_, rows, columns = (1, 1, *type.shape)
    grid = type.size // (rows * columns), ceil_div(rows, tiles.rows), ceil_div(columns, LANES)
    leading, row, column = np.unravel_index(elements, (grid[0], rows, columns))
    tile = (leading * grid[1] + row // tiles.rows) * grid[2] + column // LANES
    within = Level("row", tiles.rows, row % tiles.rows), Level("lane", LANES, column % LANES)
    return Holders([Level("tile", prod(grid), tile), *within])


def holders(layout: Hashable, type: Type, elements: Integers) -> Holders | None:
    if isinstance(layout, Tiles):
        return _in_tiles(layout, type, elements)
    if isinstance(layout, Layout) and layout.fits(Form.of(type)):
        return _in_vregs(layout, type, elements)
    return None


def memory(encoding: Encoding, layout: Hashable, buffer: Value) -> None:
    return None


def transfers(encoding: Encoding) -> Iterable[Transfer]:
    return ()


def moves(encoding: Encoding, made: Transfer, registers: Hashable, kept: Hashable) -> None:
    return None
