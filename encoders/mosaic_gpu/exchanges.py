"""Reductions across warps that cannot use the lowering's scratch.

The warps exchange the operand through their warpgroup's own buffer instead, and take it back in a
layout in which the reduction stays within each of them.
"""

from functools import lru_cache
from math import gcd
from typing import NamedTuple

from ...solver.problem import CACHE_SIZE
from ..ir.graph import Type
from . import targets
from .layouts import WARP, WARPS, Layout, Shape, Tiled
from .refs import PLAIN
from .relayouts import buffer_bytes, one_way, round_trip
from .synthesis import LANE_BITS, Bit, from_bits


class Exchange(NamedTuple):
    """The operand as it is loaded again, and what getting it there costs."""

    layout: Tiled
    shape: Shape
    cost: int


def _gathered(layout: Tiled, axis: int) -> Tiled:
    """The warps that shared an axis each hold all of it. Reducing it leaves the same layout."""
    dims = layout.dims
    warps = (dims[d].size if d < 0 and dims[d].axis == axis else d for d in layout.warps)
    return layout._replace(warps=tuple(warps))


def _bands(size: int, bits: int) -> tuple[Tiled, Shape]:
    """A row for each warp, as far as the size divides."""
    rows = gcd(size, WARPS)
    lanes = gcd(size // rows, WARP)
    vector = gcd(size // rows // lanes, targets.stock_vector(bits))
    first = vector.bit_length() - 1
    threads: list[Bit | None] = [
        (-1, first + bit) if 1 << bit < lanes else None for bit in range(LANE_BITS)
    ]
    threads += [(-2, bit) if 1 << bit < rows else None for bit in range(2)]
    return from_bits(2, (-1, vector), threads), (rows, size // rows)


@lru_cache(CACHE_SIZE)
def exchange(layout: Layout, type: Type, axis: int | None, room: int) -> Exchange | None:
    """For a reduction along `axis` or, with None, to a scalar. `room` is a warpgroup's bytes."""
    shape, bits = type.shape, type.bits
    size = buffer_bytes(shape, bits)
    if size > room or bits < 16:
        return None
    if axis is not None:
        if not isinstance(layout, Tiled):
            return None
        trip = round_trip(layout, gathered := _gathered(layout, axis), shape, bits)
        return trip and Exchange(gathered, shape, trip.cost + size // 1024)
    bands, banded = _bands(type.size, bits)
    store, load = one_way(layout, shape, bits).get(PLAIN), one_way(bands, banded, bits).get(PLAIN)
    if store is None or load is None or len(shape) != 1:
        return None
    # The rows' results take a second trip.
    partials = (1 + WARPS) * targets.WAVEFRONT
    return Exchange(bands, banded, store + load + partials + 8 * targets.BARRIER + size // 1024)
