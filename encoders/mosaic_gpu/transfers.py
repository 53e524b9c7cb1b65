"""Transfers between registers and memory: which the lowering can emit, and what they cost."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...solver.layouts.banks import ideal_wavefronts, wavefronts
from ...solver.problem import CACHE_SIZE
from . import targets
from .layouts import SPLAT, THREADS, WARP, Layout, Strided, Tiled
from .offsets import ORIGIN, Congruence, Start
from .refs import ATOM_ROWS, PLAIN, Factors, Ref, Transforms, placement

_BANK_BYTES, _BANKS, _CHUNK_BYTES, _LINE_BYTES = 4, 32, 16, 128
_WIDEST_ACCESS = 32
_PERIOD_BITS = 8 * 1024
"""Banks and swizzles repeat every 1024 bytes, and so do the conflicts."""
_LANE_GROUPS = np.arange(WARP) >> np.arange(5)[:, None] & 1

type _Dims = tuple[Factors, ...]


class Site(NamedTuple):
    """A load or store, apart from its layouts."""

    ref: Ref
    shared: bool
    start: Start = ORIGIN
    matrix_bits: tuple[int, ...] = ()
    """The widths that ldmatrix and stmatrix can transpose. Empty where neither may be used."""
    plain: bool = True
    """Neither atomic nor multimem, so that LLVM may split a strided vector that is misaligned."""
    piece: int = _WIDEST_ACCESS
    """The most bytes that one instruction moves. Most atomics go a word at a time."""


class WarpPattern(NamedTuple):
    """A transfer as one warp sees it. Strides are in elements, and 0 between copies."""

    lanes: Factors
    warps: Factors
    registers: Factors
    vector: int


class Transfer(NamedTuple):
    conflict_free: bool
    """Whether the lowering accepts it as `optimized`."""
    cost: int
    excess: int
    """The part of the cost that bank conflicts, half-used sectors or short runs add."""
    assumes: int = 0
    """The bytes to which the view must be aligned, where nothing proves that it is."""


def _cut(factors: Factors, size: int) -> tuple[Factors, Factors] | None:
    """Splits off the minor `size` elements of an axis, if that respects the buffer's tiles."""
    major, minor = list(factors), list[tuple[int, int]]()
    while size > 1:
        extent, stride = major.pop()
        taken = min(extent, size)
        if max(extent, size) % taken:
            return None
        minor.insert(0, (taken, stride))
        size //= taken
        if extent > taken:
            major.append((extent // taken, stride * taken))
    return tuple(major), tuple(minor)


@lru_cache(CACHE_SIZE)
def _dim_factors(layout: Tiled, axes: tuple[Factors, ...]) -> _Dims | None:
    """Every axis outside the tile, then every Dim of the layout, as factors in memory."""
    rest = [tuple(factor for factor in axis if factor[0] > 1) for axis in axes]
    inner = []
    for dim in reversed(layout.dims):
        if (cut := _cut(rest[dim.axis], dim.size)) is None:
            return None
        rest[dim.axis] = cut[0]
        inner.append(cut[1])
    return (*rest, *reversed(inner))


@lru_cache(CACHE_SIZE)
def _access(layout: Tiled, dims: _Dims) -> WarpPattern:
    def threads(indices: tuple[int, ...]) -> Factors:
        return tuple(f for d in indices for f in (((d, 0),) if d > 0 else dims[d]))

    registers = (f for d in layout.registers(len(dims) - len(layout.dims)) for f in dims[d])
    return WarpPattern(
        threads(layout.lanes), threads(layout.warps), tuple(registers), layout.vector
    )


def offsets(factors: Iterable[tuple[int, int]]) -> NDArray[np.int64]:
    result = np.zeros(1, np.int64)
    for size, stride in factors:
        result = (result[:, None] + np.arange(size) * stride).ravel()
    return result


def swizzled(addresses: NDArray[np.int64], swizzle: int) -> NDArray[np.int64]:
    """Byte addresses. Each 128-byte line permutes its 16-byte chunks by its own number."""
    return addresses ^ (addresses >> 3 & max(swizzle - _CHUNK_BYTES, 0))


@lru_cache(CACHE_SIZE)
def _collision_test(
    pattern: Factors, vector: int, bits: int, swizzle: int
) -> Callable[[NDArray[np.int64]], NDArray[np.bool_]]:
    """The lowering's test, for each row of register offsets, a lane a column. It treats transfers
    narrower than a bank as if banks were that narrow too."""
    width = vector * bits // 8
    unit, phases = min(width, _BANK_BYTES), max(width // _BANK_BYTES, 1)
    first_copy = offsets((size, int(stride == 0)) for size, stride in pattern) == 0
    lanes, phase = offsets(pattern), np.arange(WARP) * phases // WARP * 128
    compared = slice(None) if first_copy.all() else first_copy

    def collides(starts: NDArray[np.int64]) -> NDArray[np.bool_]:
        banks = swizzled((starts + lanes) * bits >> 3, swizzle) % (_BANKS * _BANK_BYTES) // unit
        phase_and_bank = (phase + banks)[:, compared]
        phase_and_bank.sort()
        return np.asarray((phase_and_bank[:, 1:] == phase_and_bank[:, :-1]).any(axis=1))

    return collides


def _distinct_offsets(registers: Factors, bits: int) -> NDArray[np.int64]:
    period, found = _PERIOD_BITS // bits, {0}
    for size, stride in registers:
        steps = range(min(size, period // gcd(period, stride)))
        found = {(offset + step * stride) % period for offset in found for step in steps}
    return np.array(sorted(found))


def _plan(access: WarpPattern, bits: int, swizzle: int) -> bool | None:
    """Whether lanes must take their registers in different orders to avoid bank conflicts.

    None if the lowering finds no such plan.
    """
    width = access.vector * bits // 8
    alignment = gcd(*(s for n, s in access.registers + access.warps + access.lanes if n > 1))
    if bits > 32 or width not in (1, 2, 4, 8, 16) or not alignment:
        return None
    if 8 * _CHUNK_BYTES // bits % alignment and access.vector <= alignment:
        return None
    # A step of a whole period changes no bank, so tiles of any number share their plan.
    registers = tuple(f for f in access.registers if f[0] > 1 and f[1] * bits % _PERIOD_BITS)
    return _staggers(access.lanes, access.vector, registers, bits, swizzle)


@lru_cache(CACHE_SIZE)
def _staggers(
    lanes: Factors, vector: int, registers: Factors, bits: int, swizzle: int
) -> bool | None:
    width, collides = vector * bits // 8, _collision_test(lanes, vector, bits, swizzle)
    if not collides(_distinct_offsets(registers, bits)[:, None]).any():
        return False
    # A plan has every other group of 1, 2, 4, 8 or 16 lanes run some steps ahead along one axis.
    for number, (size, stride) in enumerate(registers):
        if stride * bits % (8 * _BANKS * min(width, _BANK_BYTES)) == 0:
            continue
        others = _distinct_offsets(registers[:number] + registers[number + 1 :], bits)
        plans = (np.arange(1, size)[:, None, None] * _LANE_GROUPS).reshape(-1, WARP)
        for ahead in plans[~collides(plans * stride)]:  # Most fail on the first register.
            steps = (np.arange(size)[:, None] + ahead) % size * stride
            if not collides((others[:, None, None] + steps).reshape(-1, WARP)).any():
                return True
    return None


def _as_matrices(layout: Tiled, dims: _Dims, site: Site) -> tuple[WarpPattern, int] | None:
    """The access that ldmatrix or stmatrix would make, and the Dim that is contiguous in it.

    They move 8x8 blocks whose rows are 16 contiguous bytes, along either of a block's axes.
    """
    bits, vector = site.ref.bits, layout.vector
    rows, columns = layout.lanes[0], layout.lanes[-1]
    if not site.matrix_bits or vector * bits != 32 or columns > 0 or layout.dims[columns].size % 4:
        return None
    access = _access(layout, dims)
    if dims[columns][-1][0] % 4 == 0 and dims[columns][-1][1] == vector:
        return access, layout.vector_dim
    if (
        bits not in site.matrix_bits
        or len(layout.lanes) != 2
        or rows > 0
        or dims[rows] != ((8, 1),)
    ):
        return None
    across, registers = dims[columns] + dims[layout.vector_dim], access.registers
    if bits == 8:  # Blocks go in pairs, 16 bytes long, and half of the 16 rows at a time.
        pair = next((f for f in registers if f[1] == 8 and f[0] % 2 == 0), None)
        halves = _cut(across, 8)
        if pair is None or halves is None:
            return None
        across = halves[1]
        registers = (
            *((n // 2, 16) if (n, s) == pair else (n, s) for n, s in registers),
            *halves[0],
        )
    return WarpPattern((*across, (4, vector)), access.warps, registers, vector), rows


def _level(layout: Tiled, dim: int) -> int:
    """Which of the nested tiles a Dim splits."""
    return [number for number, tile in enumerate(layout.tiles) for _ in tile][dim]


def _is_vectorised(dims: _Dims, contiguous: int, vector: int) -> bool:
    others = (f for d, factors in enumerate(dims, -len(dims)) if d != contiguous for f in factors)
    return [s for _, s in dims[contiguous]] in ([], [1]) and not any(s % vector for _, s in others)


@lru_cache(CACHE_SIZE)
def _traffic(lanes: Factors, bits: int, swizzle: int, piece: int, shared: bool) -> tuple[int, int]:
    """What the memory spends on one instruction, and the least that as many bytes could take."""
    addresses = swizzled(offsets(lanes)[:WARP] * bits // 8, swizzle).tolist()
    if shared:
        actual, least = wavefronts(addresses, piece), ideal_wavefronts(piece)
        return targets.WAVEFRONT * actual, targets.WAVEFRONT * least
    sectors = len({at // targets.SECTOR_BYTES for at in addresses})
    least = -(-len(set(addresses)) * piece // targets.SECTOR_BYTES)
    runs = -(-sectors * targets.SECTOR_BYTES // targets.RUN_BYTES)
    short = max(len({at // _LINE_BYTES for at in addresses}) - runs, 0)
    return targets.SECTOR * sectors + targets.SHORT_RUN * short, targets.SECTOR * least


def _priced(
    lanes: Factors, count: int, width: int, site: Site, swizzle: int = 0, batch: int = 1
) -> tuple[int, int]:
    """The cost and the excess of `count` accesses like the first, of `width` bytes a lane."""
    piece = min(width & -width, targets.VECTOR_BYTES)
    count *= width // piece
    actual, least = _traffic(lanes, site.ref.bits, swizzle, piece, site.shared)
    instructions = -(-count // batch) * targets.INSTRUCTION
    return instructions + count * actual, count * max(actual - least, 0)


def least_cost(site: Site) -> int:
    """Of any layout: the widest vectors, side by side, with no copies."""
    width = targets.VECTOR_BYTES
    count = -(-prod(site.ref.shape) * site.ref.bits // (8 * width * THREADS))
    return count * (targets.INSTRUCTION + _traffic(((WARP, width),), 8, 0, width, site.shared)[0])


def _priced_access(
    access: WarpPattern, site: Site, swizzle: int, batch: int = 1
) -> tuple[int, int]:
    count = prod([size for size, _ in access.registers])
    return _priced(access.lanes, count, access.vector * site.ref.bits // 8, site, swizzle, batch)


def _tiled(layout: Tiled, transforms: Transforms, site: Site, optimized: bool) -> Transfer | None:
    bits, swizzle = site.ref.bits, transforms.swizzle
    axes = placement(transforms, site.ref)
    dims = None if axes is None else _dim_factors(layout, axes)
    width, spare_bits = divmod(layout.vector * bits, 8)
    # The lowering counts in vectors, and silently skips the swizzle of one wider than a chunk.
    if dims is None or spare_bits or width > 128 or (swizzle and _CHUNK_BYTES % width):
        return None
    if matrices := _as_matrices(layout, dims, site):
        access, contiguous = matrices
        if not _is_vectorised(dims, contiguous, layout.vector):
            return None
        # To plan a transposing one, the lowering splits the tile that has its rows.
        inner = _level(layout, layout.vector_dim) > _level(layout, contiguous)
        if optimized and contiguous != layout.vector_dim and not inner:
            return None
        staggered = _plan(access, bits, swizzle)
        if not (optimized and staggered):
            # The lowering does not check that each row of a block is aligned. The GPU traps.
            *rows, (quads, step) = access.lanes
            strides = (*rows, (quads // 4, 4 * step), *access.warps, *access.registers)
            if any(n > 1 and s * bits % (8 * _CHUNK_BYTES) for n, s in strides):
                return None
            found = Transfer(staggered is False, *_priced_access(access, site, swizzle, batch=4))
            return _if_aligned(found, site, transforms, _CHUNK_BYTES)
    if not _is_vectorised(dims, layout.vector_dim, layout.vector):
        return None
    access = _access(layout, dims)
    staggered = _plan(access, bits, swizzle) if site.shared and optimized else None
    cost, excess = _priced_access(access, site, swizzle)
    if staggered:
        selects = 2 * prod(size for size, _ in access.registers) * max(width // 4, 1)
        return Transfer(True, cost - excess + selects, 0)
    return Transfer(staggered is not None, cost, excess)


def _first_warp(vectors: Factors) -> Factors:
    """Just enough of the minor factors to give each lane a vector."""
    lanes, missing = list[tuple[int, int]](), WARP
    for size, stride in reversed(vectors):
        lanes.insert(0, (min(size, missing), stride))
        missing = -(-missing // size)
    return tuple(lanes)


def _strided(vector: int, site: Site) -> Transfer | None:
    ref = site.ref
    if vector * ref.bits % 8 or prod(ref.shape) % (THREADS * vector):
        return None
    runs: list[tuple[int, int]] = []
    for size, stride in zip(ref.shape, ref.strides, strict=True):
        if runs and runs[-1][1] == size * stride:
            size *= runs.pop()[0]
        runs.append((size, stride))
    *outer, (size, stride) = runs
    # The lowering takes any axis of stride 1 for the vector's, even one of a single element.
    uneven = any(s == 1 or (n > 1 and s % vector) for n, s in outer)
    if vector > 1 and (stride != 1 or size % vector or uneven):
        return None
    lanes = _first_warp((*outer, (size // vector, stride * vector)))
    registers = prod(ref.shape) // (THREADS * vector)
    return Transfer(True, *_priced(lanes, registers, vector * ref.bits // 8, site))


def _misalignment(site: Site, transforms: Transforms, alignment: int) -> Congruence:
    """The view's first byte, modulo `alignment`, in bits."""
    minor, major = site.start
    if transforms.tiling:
        rows = prod(transforms.tiling) // transforms.tiling[site.ref.minor_axis]
        minor = minor.times(Congruence(rows, 0))
    return minor.plus(major).times(Congruence(site.ref.bits, 0)).modulo(8 * alignment)


def is_proved_aligned(site: Site) -> bool:
    """Whether the view's first byte is known as finely as any transfer can care."""
    return _misalignment(site, PLAIN, site.piece).step == 8 * site.piece


def _if_aligned(found: Transfer, site: Site, transforms: Transforms, need: int) -> Transfer | None:
    """No layout could do with less than a byte, or an atomic or a multimem with less than 4."""
    offset = _misalignment(site, transforms, need)
    if offset.rest:
        return None
    is_assumed = offset.step < 8 * need and need > (1 if site.plain else _BANK_BYTES)
    return found._replace(assumes=max(need, found.assumes)) if is_assumed else found


def starts_a_swizzle(transforms: Transforms, site: Site) -> bool:
    """The lowering swizzles from the view's start; TMA and the tensor cores from the buffer's."""
    period = ATOM_ROWS * transforms.swizzle
    return not period or _misalignment(site, transforms, period) == (0, 8 * period)


@lru_cache(CACHE_SIZE)
def transfer(
    layout: Layout, transforms: Transforms, site: Site, optimized: bool
) -> Transfer | None:
    """None where the lowering has no such transfer, or the GPU would trap on it."""
    size, bits = prod(site.ref.shape), site.ref.bits
    if layout is SPLAT:
        if size == 1:
            return Transfer(True, targets.INSTRUCTION, 0) if transforms == PLAIN else None
        vector = targets.stock_vector(bits)
        layout = Strided(vector if size >= vector * THREADS else 1)
    if isinstance(layout, Strided):
        found = _strided(layout.vector, site) if transforms == PLAIN else None
    else:
        found = _tiled(layout, transforms, site, optimized)
    if found is None:
        return None
    width = layout.vector * bits // 8
    need = min(width & -width, site.piece)
    if not (isinstance(layout, Strided) and site.plain and bits >= 8):
        return _if_aligned(found, site, transforms, need)
    # LLVM splits what it cannot prove aligned. At stock's width, it may know more than we do.
    offset = _misalignment(site, transforms, need)
    if offset.rest or (offset.step < 8 * need and width > targets.STOCK_VECTOR_BYTES):
        cost = found.cost * 8 * width // offset.multiple
        return Transfer(True, cost, found.excess + cost - found.cost)
    return found


def _fills(starts: NDArray[np.int64], width: int, unit: int) -> bool:
    """Whether pieces of `width` bytes leave no gap in any `unit` of bytes that they touch."""
    return len(np.unique(starts // width)) * width == len(np.unique(starts // unit)) * unit


def is_coalesced(layout: Tiled, ref: Ref) -> bool:
    """The lowering's test of an `optimized` transfer of global memory: each instruction of a warp
    moves whole sectors, 4 to 16 bytes a thread, and all of them together whole cache lines."""
    axes = placement(PLAIN, ref)
    dims = None if axes is None else _dim_factors(layout, axes)
    if dims is None or (width := layout.vector * ref.bits // 8) not in (1, 2, 4, 8, 16):
        return False
    access = _access(layout, dims)
    lanes = offsets(access.lanes) * ref.bits // 8
    steps = sorted((s * ref.bits // 8, n) for n, s in access.registers if n > 1 and s)
    if steps and steps[0][0] == width:  # LLVM joins a thread's neighbouring vectors.
        joined = gcd(steps[0][1] * width, targets.VECTOR_BYTES, *lanes.tolist())
        steps[0], width = (joined, steps[0][1] * width // joined), joined
    steps += [(s * ref.bits // 8, n) for n, s in access.warps]
    whole = (lanes[:, None] + offsets((n, s) for s, n in steps)).ravel()
    return (
        width >= 4
        and _fills(lanes, width, targets.SECTOR_BYTES)
        and not any(s % targets.SECTOR_BYTES for s, n in steps if n > 1)
        and _fills(whole, width, _LINE_BYTES)
    )
