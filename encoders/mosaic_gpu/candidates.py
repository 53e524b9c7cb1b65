"""The search space: which layouts and transforms a module's values may take."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, combinations
from math import gcd, prod
from typing import NamedTuple

from ...solver.problem import CACHE_SIZE, Domain, domain
from ..ir.graph import Op, Type
from ..nvidia import Chip
from . import named, targets
from .attributes import Annotation, annotations, permutation, reassociation
from .layouts import (
    NAMES,
    SPLAT,
    THREADS,
    Layout,
    Shape,
    Strided,
    Tiled,
    Tmem,
    elements_per_thread,
    fits,
    with_axis,
    without_axes,
)
from .offsets import Offsets
from .refs import (
    ATOM_ROWS,
    PLAIN,
    SWIZZLES,
    Kind,
    Ref,
    Transforms,
    applies,
    atom,
    collapsed,
    kind_of,
    permuted,
    ref_of,
)

_DROPPING = ("vector.multi_reduction", "mosaic_gpu.broadcast_in_dim")
_REDUCING = (*_DROPPING, "mosaic_gpu.async_load_tmem")
_MOST_WITH_COPIES, _MOST_AXES = 256, 5
_CUTTING = ("memref.subview", "mosaic_gpu.async_load", "mosaic_gpu.async_store")
_COPIES = ("mosaic_gpu.async_load", "mosaic_gpu.async_store", "mosaic_gpu.async_prefetch")


class Pool(NamedTuple):
    """A module's candidates, before each value's type rules some out. Most preferred first."""

    registers: Domain
    demanded: Domain
    """The register layouts that an op or the author asks for."""
    transforms: Domain
    tmem: Domain
    wide: bool
    ragged: bool
    """Whether some view or copy cuts between the 8 rows of a tile."""

    def of(self, type: Type, splat: bool = False) -> Domain:
        kind = kind_of(type)
        if kind is Kind.VECTOR:
            return _register_domain(self.registers, self.demanded, type, splat, self.wide)
        if kind is Kind.SMEM:
            return _smem_domain(self.transforms, ref_of(type), self.wide, self.ragged)
        return _tmem_domain(self.tmem, type.shape)


@lru_cache(CACHE_SIZE)
def _register_domain(pool: Domain, demanded: Domain, type: Type, splat: bool, wide: bool) -> Domain:
    shape = type.shape

    def is_sensible(layout: Tiled) -> bool:
        if len(layout.tile) >= min(len(shape), 2) and (layout.copies == 1 or layout in NAMES):
            return True
        # Copies, and above all a row's layout on a matrix, multiply what each thread holds.
        affordable = layout.copies == 1 or elements_per_thread(layout, shape) <= _MOST_WITH_COPIES
        return affordable and (wide or len(layout.tile) >= min(len(shape), 2))

    fitting = [
        layout
        for layout in pool.values
        if fits(layout, shape)
        and (not isinstance(layout, Tiled) or layout in demanded.index or is_sensible(layout))
    ]
    return domain((SPLAT, *fitting) if splat else tuple(fitting))


def padding(shape: Shape) -> Shape | None:
    """If no layout fits a shape: the nearest in which each thread has its share of every row."""
    sharing = gcd(prod(gcd(size, THREADS) for size in shape), THREADS)
    if sharing == THREADS or prod(shape) // sharing <= _MOST_WITH_COPIES:
        return None
    grain = THREADS // gcd(prod(shape[:-1]), THREADS)
    return (*shape[:-1], -(-shape[-1] // grain) * grain)


@lru_cache(CACHE_SIZE)
def _smem_domain(pool: Domain, ref: Ref, wide: bool, ragged: bool) -> Domain:
    options = [PLAIN]
    if len(ref.shape) >= 2:
        transposed = ref.minor_axis == -2
        for rows in (ATOM_ROWS, 4, 2, 1) if ragged else (ATOM_ROWS,):
            options += [atom(swizzle, ref.bits, transposed, rows) for swizzle in SWIZZLES]
        if wide:
            options.append(atom(16, ref.bits, transposed))
    if ref.shape[-1:] > (targets.TMA_BOX_SIDE,):
        # These move nothing, and let TMA copy a long row as several short ones.
        run = gcd(ref.shape[-1], targets.TMA_BOX_SIDE)
        options += [Transforms(tile, 0) for tile in ((run,), (1, run))]
    return domain(tuple(t for t in (*options, *pool.values) if applies(t, ref)))


@lru_cache(CACHE_SIZE)
def _tmem_domain(pool: Domain, shape: Shape) -> Domain:
    return domain(tuple(layout for layout in pool.values if fits(layout.tiled, shape)))


@lru_cache(CACHE_SIZE)
def _register_pool(
    seeds: Domain,
    widths: tuple[int, ...],
    reduces: bool,
    new_axes: tuple[Shape, ...],
    dropped: tuple[Shape, ...],
) -> Domain:
    """Strided layouts from stock's width outward, then the seeds, reduced and broadcast."""
    stock = targets.stock_vector(widths[0])
    widest = max(8 * targets.VECTOR_BYTES // min(widths), 1)
    vectors = sorted((1 << n for n in range(widest.bit_length())), key=lambda v: (v != stock, -v))
    tiled = [layout for layout in seeds.values if isinstance(layout, Tiled)]
    tiled += _reductions(tiled, dropped) if reduces else ()
    for *axes, rank in new_axes:
        sources = [layout for layout in tiled if len(layout.tile) == rank - len(axes)]
        for axis in sorted(axes, reverse=True):
            sources = [with_axis(layout, axis) for layout in sources]
        tiled += sources
    tiled += _reductions(tiled, dropped) if new_axes else ()
    return domain((*map(Strided, vectors), *tiled, *(s for s in seeds.values if s is not SPLAT)))


def _reductions(layouts: list[Tiled], dropped: tuple[Shape, ...]) -> list[Tiled]:
    """A tile of many axes has too many subsets of them, and loses only those that ops drop."""
    found, left = list[Tiled](), list(layouts)
    for layout in left:
        rank = len(layout.tile)
        if rank <= _MOST_AXES:
            subsets = (combinations(range(-1, -rank - 1, -1), count) for count in range(1, rank))
            found += [without_axes(layout, axes) for axes in chain(*subsets)]
            continue
        for *axes, of_rank in dropped:
            if of_rank == rank > len(axes) and (new := without_axes(layout, (*axes,))) not in left:
                found.append(new)
                left.append(new)
    return found


def _dropped_axes(op: Op) -> Shape:
    """Those that a reduction drops or a broadcast adds, and then the rank that has them."""
    if op.name == "mosaic_gpu.broadcast_in_dim":
        return (*new_axes_of(op), len(op.result.type.shape))
    rank = len(op.operands[0].type.shape)
    return (*(axis - rank for axis in op.integers("reduction_dims")), rank)


def new_axes_of(broadcast: Op) -> Shape:
    """The axes that a broadcast_in_dim adds, counted from the end."""
    rank, kept = len(broadcast.result.type.shape), broadcast.integers("broadcast_dimensions")
    return tuple(axis - rank for axis in range(rank) if axis not in kept)


def mma_operands(op: Op) -> tuple[Tiled, Tiled, Tiled] | None:
    """The warps split the rows as far as the shape lets them."""
    rows, columns = op.operands[0].type.shape
    warps = [w for w in (4, 2, 1) if rows % (16 * w) == 0 and columns % (32 // w) == 0]
    return named.mma_layouts(op.operands[1].type.bits, warps[0]) if warps else None


def _tmem_layouts(type: Type) -> Iterator[Tmem]:
    _, columns = type.shape
    for packing in (1, max(32 // type.bits, 1)):
        yield named.tmem_default(packing)
        if columns % 16 == 0 and packing < columns // 2:
            yield named.tmem_half_lane(columns, packing)
            yield named.tmem_m64_collective(columns, packing)
    yield from (named.SCALES, named.B_SCALES_M64_COLLECTIVE, named.SPARSE_METADATA)


def _demands(op: Op) -> Iterable[Annotation]:
    if op.name == "mosaic_gpu.mma":
        return mma_operands(op) or ()
    if op.name in _COPIES and any(v.type.kind == "vector" for v in op.operands):
        return named.TMA_INDICES, named.TMA_INDICES_4
    if op.name == "mosaic_gpu.async_store_smem_to_tmem":
        return [atom(16, op.operands[0].type.bits, False)]
    if op.name == "mosaic_gpu.async_load_im2col":
        return im2col_transforms(op.operands[1].type)
    return ()


def im2col_transforms(type: Type) -> tuple[Transforms, ...]:
    """The copy writes whole rows of channels, one after another."""
    row = type.shape[-1] * type.bits // 8
    swizzles = (row, 0) if row in SWIZZLES else (0,)
    return tuple(Transforms(t, s) for t in ((ATOM_ROWS, type.shape[-1]), ()) for s in swizzles)


def _before_collapse(type: Type, groups: Shape) -> Iterator[Transforms]:
    """Each tile of the last two merged axes, dealt out to the axes that they were."""
    if len(groups) < 2 or groups[-2:] == (1, 1):
        return
    for swizzle in SWIZZLES:
        sizes, tiling = list(type.shape), list[int]()
        for left, count in zip(
            atom(swizzle, type.bits, False).tiling[::-1], groups[::-1], strict=False
        ):
            for _ in range(count):
                tiling.insert(0, gcd(left, sizes.pop()))
                left //= tiling[0]
        yield Transforms(tuple(tiling), swizzle)


def _related_transforms(written: list[Transforms], ops: Iterable[Op]) -> list[Transforms]:
    """What transposes and collapses make of the author's transforms, and of those that would
    collapse into the tensor cores' tiles."""
    found = list(written)
    for op in ops:
        if op.name == "memref.transpose":
            order = permutation(op)
            inverse = tuple(map(order.index, range(len(order))))
            found += [t for source in found for o in (order, inverse) if (t := permuted(source, o))]
        elif op.name == "memref.collapse_shape":
            shape, groups = op.operands[0].type.shape, reassociation(op)
            found += _before_collapse(op.operands[0].type, groups)
            sources = [t for t in found if len(t.tiling) <= len(shape)]
            found += [t for source in sources if (t := collapsed(source, shape, groups))]
        else:
            continue
        found = list(dict.fromkeys(found))
    return found


def _is_ragged(op: Op, offsets: Offsets) -> bool:
    cuts = offsets.cuts(op)
    return len(cuts) >= 2 and any(cut % ATOM_ROWS for cut in cuts[-2:])


def gather(
    ops: list[Op],
    target: Chip,
    offsets: Offsets,
    stated: Iterable[Annotation],
    offered: Iterable[Tiled],
    wide: bool,
) -> Pool:
    """`stated` and `offered` add candidates, and `wide` adds the rarely useful ones."""
    types = dict.fromkeys([v.type for op in ops for v in op.results])
    widths = tuple(dict.fromkeys(t.bits for t in types if t.kind == "vector" and t.bits > 1)) or (
        32,
    )
    tmem_types = [t for t in types if kind_of(t) is Kind.TMEM]
    names = {op.name for op in ops}
    wanted = [*(a for op in ops for a in (*annotations(op), *_demands(op))), *stated]
    tmem = [layout for type in tmem_types for layout in _tmem_layouts(type)]
    tmem += [layout for layout in wanted if isinstance(layout, Tmem)]

    seeds: list[Layout] = [named.WGMMA, named.WGMMA_TRANSPOSED]
    if target.major >= 10 or tmem_types:
        seeds[:0] = named.TCGEN05, named.TCGEN05_TRANSPOSED
    elif wide:
        seeds += named.TCGEN05, named.TCGEN05_TRANSPOSED
    if min(widths) <= 8:
        seeds += named.WGMMA_8BIT, named.WGMMA_UPCAST_2X, named.WGMMA_UPCAST_4X
    if tmem_types or wide:
        seeds.append(named.TMEM_NATIVE)
        if tmem_types and min(widths) <= 8:  # They convert to it for nothing.
            seeds += map(named.tmem_native, (4, 8, 16, 32)[: 5 - min(widths) // 4])
        moved = [op for op in ops if op.name.endswith(("async_load_tmem", "async_store_tmem"))]
        for type in dict.fromkeys(op.operands[-1].type for op in moved):
            shaped = [t.tiled for t in tmem if fits(t.tiled, type.shape)]
            wanted += [layout for layout in shaped if layout.vector * type.bits == 32]
            if type.shape[1] % 16 == 0 and type.shape[1] > 16:
                seeds.append(named.m64_collective(type.shape[1]))
    if wide:
        columns = dict.fromkeys(t.shape[-1] for t in types if t.kind == "vector" and t.shape[1:])
        seeds += [named.m64_collective(n) for n in columns if n % 16 == 0 and n > 16]
        seeds.append(named.EVERYWHERE)
    seeds += offered
    demanded = [layout for layout in wanted if isinstance(layout, Tiled | Strided)]

    broadcasts = [op for op in ops if op.name == "mosaic_gpu.broadcast_in_dim"] if wide else []
    new_axes = tuple(dict.fromkeys(map(_dropped_axes, broadcasts)))
    deep = any(len(t.shape) > _MOST_AXES for t in types)
    dropping = [op for op in ops if op.name in _DROPPING] if deep else []
    dropped = tuple(dict.fromkeys(map(_dropped_axes, dropping)))
    reduces = wide or not names.isdisjoint(_REDUCING) or any(len(t.shape) == 1 for t in types)
    transforms = [t for t in wanted if isinstance(t, Transforms)]
    return Pool(
        _register_pool(domain((*seeds, *demanded)), widths, reduces, new_axes, dropped),
        domain(tuple(demanded)),
        domain(tuple(_related_transforms(transforms, ops) if transforms or wide else ())),
        domain(tuple(tmem)),
        wide,
        any(_is_ragged(op, offsets) for op in ops if op.name in _CUTTING),
    )
