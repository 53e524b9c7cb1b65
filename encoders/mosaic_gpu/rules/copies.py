"""Asynchronous copies between global and shared memory: TMA, and cp.async."""

from math import prod

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import named, targets
from ..candidates import im2col_transforms
from ..layouts import THREADS, Shape
from ..model import Model, rule
from ..refs import ATOM_ROWS, PLAIN, Ref, Transforms, contiguous_strides, placement, ref_of
from .views import cuts_between_tiles

_MOST_AXES = 5
_FILL_WITH_ZEROS = 2


def _box(transforms: Transforms, ref: Ref) -> list[tuple[int, int]]:
    """The sizes and strides of the tiled view, in memory order."""
    factors = [factor for axis in placement(transforms, ref) or () for factor in axis]
    return sorted(factors, key=lambda factor: (-factor[1], factor[0] > 1))


def _is_dense(transforms: Transforms, ref: Ref) -> bool:
    box = [factor for factor in _box(transforms, ref) if factor[0] > 1]
    return tuple(stride for _, stride in box) == contiguous_strides(tuple(size for size, _ in box))


def _row(transforms: Transforms, ref: Ref) -> int:
    """The bits that lie together in both memories."""
    return (transforms.tiling or ref.shape or (1,))[ref.minor_axis if ref.shape else 0] * ref.bits


def _has_whole_rows(transforms: Transforms, ref: Ref) -> bool:
    row = _row(transforms, ref)
    return row == 8 * transforms.swizzle if transforms.swizzle else row % 128 == 0


def _tiles_global(transforms: Transforms, shape: Shape) -> bool:
    return all(
        n <= t or n % t == 0 for n, t in zip(shape[::-1], transforms.tiling[::-1], strict=False)
    )


def _fits_a_descriptor(
    transforms: Transforms, ref: Ref, whole: Shape, squeezed: int, bulk: bool, split: int
) -> bool:
    """Axes of size 1 in global memory are dropped, and indexed axes can share one."""
    if bulk and transforms == PLAIN:
        return True
    leading = len(ref.shape) - len(transforms.tiling)
    tiles = (*[1] * leading, *transforms.tiling)
    outer = [n // t for n, t, w in zip(ref.shape, tiles, whole, strict=True) if w > t]
    box = outer + [t for t in transforms.tiling if t > 1]
    if box and box[0] % split == 0:  # The blocks of a cluster each copy a part.
        box[0] //= split
    return len(box) + min(squeezed, 1) <= _MOST_AXES and max(box, default=1) <= targets.TMA_BOX_SIDE


def _copy_cost(transforms: Transforms, ref: Ref) -> int:
    rows = prod(ref.shape) * ref.bits // min(_row(transforms, ref), 8 * 128)
    return rows // targets.TMA_ROWS


def _gathers_whole_lines(transforms: Transforms, ref: Ref) -> bool:
    """One instruction moves four rows, which must fill 128 bytes."""
    row = _row(transforms, ref)
    return row % 256 == 0 and row <= targets.TMA_BOX_SIDE * ref.bits


def _suits_cp_async(transforms: Transforms, ref: Ref) -> bool:
    if transforms == PLAIN:
        return prod(ref.shape) * ref.bits % (32 * THREADS) == 0 or ref.bits >= 32
    width = 8 * (transforms.swizzle or 16) // ref.bits
    return (
        transforms.tiling == (ATOM_ROWS, width) and prod(ref.shape) % (4 * ATOM_ROWS * width) == 0
    )


def _indices(op: Op, m: Model, indices: tuple[Value, ...]) -> None:
    for position, value in enumerate(op.operands):
        if value.type.kind == "vector" and value in indices:
            options = (named.TMA_INDICES, named.TMA_INDICES_4)
            message = "a gather's indices must be TMA_INDICES or TMA_INDICES_4"
            m.anchor(op, m.use(op, position), options, "tma.indices", message)


def _is_one_run(lengths: Shape, whole: Shape) -> bool:
    partial = [axis for axis, (n, w) in enumerate(zip(lengths, whole, strict=True)) if n != w]
    return not partial or all(abs(n) == 1 for n in lengths[: partial[-1]])


def _tma(op: Op, m: Model, buffer: Variable, ref: Ref, other: Ref, gathers: bool) -> None:
    lengths = op.integers("slice_lengths")
    whole = tuple(w for w, n in zip(other.shape, lengths, strict=True) if n != -1)
    if any(stride * ref.bits % 128 for stride in other.strides[:-1]):
        message = f"TMA needs strides that are multiples of 16 bytes, not {other.strides} elements"
        m.unsupported(op, buffer, "tma.strides", message)
    limits = [
        (relation(_is_dense, ref), "dense", "TMA needs a view with no gaps"),
        (
            relation(_has_whole_rows, ref),
            "rows",
            "TMA needs rows of the swizzle's width, or of 16n bytes",
        ),
        (
            relation(_tiles_global, whole),
            "global",
            f"the tiles must divide the {whole} in global memory",
        ),
    ]
    if gathers:
        message = "a gather needs rows of 32n bytes, and of at most 256 elements"
        m.require(op, buffer, relation(_gathers_whole_lines, ref), "tma.gather", message)
    elif len(whole) == len(ref.shape):
        fills = "oob_fill_mode" in op.attributes and op.integer("oob_fill_mode") == _FILL_WITH_ZEROS
        collective = op.attributes.get("collective", "[]") != "[]"
        plain = not (fills or collective or "reduction_op" in op.attributes)
        bulk = plain and _is_one_run(lengths, other.shape)
        split = 8 if collective else 1
        holds = relation(_fits_a_descriptor, ref, whole, lengths.count(-1), bulk, split)
        limits.append((holds, "box", "a TMA box has at most 5 axes, of at most 256 elements"))
    for holds, name, message in limits:
        m.lowering_requires(op, buffer, holds, f"tma.{name}", message)
    m.charge(op, buffer, relation(_copy_cost, ref), "tma.rows", "TMA moves narrow rows more slowly")


@rule("mosaic_gpu.async_load", "mosaic_gpu.async_store")
def copy(op: Op, m: Model) -> None:
    loads, segments = op.name == "mosaic_gpu.async_load", op.segments()
    shared, other = op.operands[loads], op.operands[not loads]
    buffer, indices = m.use(op, int(loads)), segments[2 + loads]
    gathers = any(index.type.kind == "vector" for index in indices)
    if gathers:
        _indices(op, m, indices)
    multiples = m.offsets.cuts(op)
    message = (
        f"a copy must start at a tile's edge, and its start is only known to be a multiple of"
        f" {multiples}; pl.multiple_of can vouch for a dynamic index"
    )
    m.require(
        op,
        buffer,
        relation(cuts_between_tiles, multiples),
        "tma.aligned",
        message,
        miscompiles=True,
    )
    ref = ref_of(shared.type)
    if loads and not segments[2]:
        message = (
            "cp.async needs no transforms, or tiles of 8 rows of the swizzle's width, in fours"
        )
        m.lowering_requires(op, buffer, relation(_suits_cp_async, ref), "cp_async.tiles", message)
    else:
        _tma(op, m, buffer, ref, ref_of(other.type), gathers)


@rule("mosaic_gpu.async_prefetch")
def prefetch(op: Op, m: Model) -> None:
    _indices(op, m, op.operands)


@rule("mosaic_gpu.async_load_im2col")
def im2col(op: Op, m: Model) -> None:
    buffer, type = m.use(op, 1), op.operands[1].type
    message = "an im2col copy writes whole rows of channels"
    m.one_of(op, buffer, im2col_transforms(type), "im2col.rows", message)
    m.require(
        op, buffer, relation(_is_dense, ref_of(type)), "tma.dense", "TMA needs a view with no gaps"
    )
