"""Rows that start anywhere in a sector, as rows of uneven width do.

Each run that a warp stores then ends in sectors which it fills only in part, so the fewest and
longest runs are best. Z3 is content once eight lanes lie side by side.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import gcd, prod

from ...solver.problem import CACHE_SIZE
from ..ir.graph import Op
from .layouts import THREADS, WARP, Layout, Shape, Tiled, elements_per_thread
from .refs import Ref, Transforms, kind_of
from .synthesis import LANE_BITS, Bit, from_bits
from .targets import SECTOR, SECTOR_BYTES, TMA_BOX_SIDE, VECTOR_BYTES
from .transfers import Site

_THREAD_BITS = THREADS.bit_length() - 1
LONG_ROW, _WAIT = 32 * WARP, 8
"""On an H100, a warp that takes a longer row alone, in single words, is up to 1.4 times slower."""


@lru_cache(CACHE_SIZE)
def has_ragged_rows(ref: Ref) -> bool:
    if len(ref.shape) < 2 or ref.strides[-1] != 1 or ref.shape[-2] == 1:
        return False
    pitch = ref.strides[-2] * ref.bits
    return pitch.bit_count() > 1 and pitch % (8 * SECTOR_BYTES) > 0


def split_sectors(layout: Layout, shape: Shape) -> int:
    """The cost of the sectors at both ends of each run that a warp stores."""
    if not isinstance(layout, Tiled):
        return 0
    runs = prod(layout.threads_along(axis, layout.lanes) for axis in range(-len(shape), -1))
    return 2 * SECTOR * runs * elements_per_thread(layout, shape) // layout.vector


def long_shares(layout: Layout, shape: Shape, bits: int) -> int:
    """The cost of each element past a thread's share of a `LONG_ROW`."""
    if not isinstance(layout, Tiled) or layout.vector * bits > 32 or shape[-1] <= LONG_ROW:
        return 0
    share = shape[-1] // layout.threads_along(-1, layout.lanes + layout.warps)
    return _WAIT * max(share - LONG_ROW // WARP, 0) * elements_per_thread(layout, shape) // share


def _bits(size: int) -> range:
    return range((size & -size).bit_length() - 1)


def longest_vector(lengths: Iterable[int], bits: int) -> int:
    return gcd(*lengths, max(8 * VECTOR_BYTES // bits, 1))


def _vectors(site: Site) -> list[int]:
    """The longest that leaves no thread idle, and the one word that some ops insist on."""
    (shape, strides, bits), start = site.ref, site.start.minor.plus(site.start.major).multiple
    longest = longest_vector((shape[-1], start, *strides[:-1]), bits)
    share = max(prod(size & -size for size in shape) // THREADS, 1)
    return [gcd(longest, share), gcd(longest, max(32 // bits, 1))]


def _along_rows(site: Site, vector: int, sharing: int) -> Tiled:
    """The first `sharing` thread bits follow a row. The others take rows of their own."""
    (shape, _, bits), rank = site.ref, len(site.ref.shape)
    along: list[Bit] = [(-1, bit) for bit in _bits(shape[-1]) if 1 << bit >= vector]
    if site.shared and vector * bits == 32:
        # With four words side by side the lowering takes ldmatrix, which traps on such rows.
        along[:2] = reversed(along[:2])
    across = [(axis, bit) for axis in range(-2, -rank - 1, -1) for bit in _bits(shape[axis])]
    threads = [*along[:sharing], *across, *along[sharing:], *[None] * _THREAD_BITS]
    return from_bits(rank, (-1, vector), threads[:_THREAD_BITS])


def _is_ragged(site: Site) -> bool:
    if site.shared and site.ref.strides == (1,):
        return site.start.minor.rest * site.ref.bits % (8 * VECTOR_BYTES) > 0
    return has_ragged_rows(site.ref)


def row_layouts(sites: Iterable[Site]) -> list[Tiled]:
    """A warp with rows of its own spares a reduction its barriers. All four may share long ones."""
    found = [
        _along_rows(site, vector, sharing)
        for site in dict.fromkeys(filter(_is_ragged, sites))
        for vector in _vectors(site)
        for sharing in (LANE_BITS, _THREAD_BITS if site.ref.shape[-1] > LONG_ROW else LANE_BITS)
    ]
    return list(dict.fromkeys(found))


def inherited_tiles(ops: Iterable[Op]) -> Iterator[Transforms]:
    """TMA copies a long row in tiles that divide it. A piece of the row must be able to keep them,
    though longer ones divide the piece."""
    for op in ops:
        if op.name == "memref.subview" and kind_of(op.result.type) and op.result.type.shape:
            row, piece = op.operands[0].type.shape[-1], op.result.type.shape[-1]
            if (
                row > TMA_BOX_SIDE
                and piece < row
                and (run := gcd(row, TMA_BOX_SIDE)) < TMA_BOX_SIDE
            ):
                yield from (Transforms(tile, 0) for tile in ((run,), (1, run)))
