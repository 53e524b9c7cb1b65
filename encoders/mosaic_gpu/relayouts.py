"""Conversions between register layouts: in registers where the lowering can, else through SMEM."""

from functools import lru_cache
from math import prod
from operator import itemgetter
from typing import NamedTuple

from ...solver.problem import CACHE_SIZE
from . import named, targets
from .layouts import SPLAT, Layout, Shape, Tiled, elements_per_thread
from .refs import PLAIN, SWIZZLES, Ref, Transforms, applies, atom, contiguous_strides
from .transfers import Site, transfer

_TRANSPOSES = (
    {named.WGMMA, named.WGMMA_TRANSPOSED},
    {named.TCGEN05, named.TCGEN05_TRANSPOSED},
)


@lru_cache(CACHE_SIZE)
def _shuffles(source: Tiled, target: Tiled, columns: int | None, bits: int) -> int | None:
    """Shuffles for every two elements of a thread, in eighths. Only a matrix has `columns`."""
    if {source, target} in _TRANSPOSES:
        return 8 if bits in (16, 32) else None
    if {source, target} == {named.WGMMA, named.WGMMA_ACC_32BIT}:
        return 0
    # The lowering of the other conversions takes the first two axes for rows and columns.
    if columns is None:
        return None
    if all(layout == named.tmem_native(layout.vector) for layout in (source, target)):
        short, long = sorted((source.vector, target.vector))
        return None if long % short else 0
    match source, target:
        case named.WGMMA_UPCAST_2X, named.WGMMA if bits in (8, 16):
            return 4
        case named.WGMMA_UPCAST_2X, named.WGMMA if bits == 4 and columns % 32 == 0:
            return 2
        case named.WGMMA_UPCAST_4X, named.WGMMA_UPCAST_2X if bits == 4:
            return 2
        case named.WGMMA_UPCAST_4X, named.WGMMA if bits == 4:
            return 4
    return None


def in_registers(source: Layout, target: Layout, shape: Shape, bits: int) -> int | None:
    if source is SPLAT:
        return 0
    if not (isinstance(source, Tiled) and isinstance(target, Tiled)):
        return None
    eighths = _shuffles(source, target, shape[1] if len(shape) == 2 else None, bits)
    if eighths is None:
        return None
    selects = 3 if bits >= 16 else 1
    shuffles = elements_per_thread(source, shape) * eighths // 16
    return 1 + shuffles * (targets.SHUFFLE + selects * targets.INSTRUCTION)


class RoundTrip(NamedTuple):
    cost: int
    transforms: Transforms


@lru_cache(CACHE_SIZE)
def one_way(layout: Layout, shape: Shape, bits: int) -> dict[Transforms, int]:
    """What a store or a load costs, with each buffer that allows it."""
    site = Site(Ref(shape, contiguous_strides(shape), bits), shared=True, matrix_bits=(16,))
    options = (PLAIN, *(atom(swizzle, bits, False) for swizzle in SWIZZLES))
    ways = {t: transfer(layout, t, site, False) for t in options if applies(t, site.ref)}
    return {transforms: way.cost for transforms, way in ways.items() if way}


def round_trip(source: Layout, target: Layout, shape: Shape, bits: int) -> RoundTrip | None:
    """The cheapest way to store in one layout and load in the other."""
    if target is SPLAT or bits < 4:
        return None
    stores, loads = one_way(source, shape, bits), one_way(target, shape, bits)
    trips = [(cost + loads[t], t) for t, cost in stores.items() if t in loads]
    if not trips:
        return None
    cost, transforms = min(trips, key=itemgetter(0))
    return RoundTrip(cost + 4 * targets.BARRIER, transforms)


def buffer_bytes(shape: Shape, bits: int) -> int:
    return prod(shape) * bits // 8


def in_registers_or_smem(source: Layout, target: Layout, shape: Shape, bits: int) -> int | None:
    price = in_registers(source, target, shape, bits)
    if price is not None:
        return price
    trip = round_trip(source, target, shape, bits)
    # A kilobyte of shared memory is priced like a slot, so that the smaller value takes the trip.
    return trip and trip.cost + buffer_bytes(shape, bits) // 1024
