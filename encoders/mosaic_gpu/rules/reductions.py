"""Reductions, and the broadcasts that undo them."""

from math import prod
from typing import NamedTuple

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Type
from .. import targets
from ..candidates import new_axes_of
from ..exchanges import Exchange, exchange
from ..layouts import SPLAT, THREADS, WARPS, Layout, Shape, Strided, Tiled, is_tiled, without_axes
from ..model import Model, rule
from ..scratch import crosses_warps, reduced_axes, wants_scratch
from .elementwise import repeated_work

KINDS = ("add", "maxsi", "maxui", "maximumf", "minsi", "minui", "minimumf")


def reduces_to(source: Layout, result: Layout, axes: Shape) -> bool:
    return result == without_axes(source, axes) if isinstance(source, Tiled) else source is result


def _is_within_warps(layout: Layout, axis: int) -> bool:
    """As the lowering judges it, which looks for the axis among the tile's, and so ignores untiled
    axes before them. It asks for scratch memory otherwise."""
    if not isinstance(layout, Tiled) or axis >= len(layout.tile):
        return True
    return layout.threads_along(axis - len(layout.tile), layout.warps) == 1


def _spans(layout: Layout, rank: int, axis: int) -> bool:
    """The lowering finds the axis, and has scratch memory if the axis needs some."""
    if not isinstance(layout, Tiled):
        return True
    if axis >= len(layout.tile):
        return False
    return not (crosses_warps(layout, (axis - rank,)) and _is_within_warps(layout, axis))


def _fits_scratch(layout: Layout, axis: int, bits: int, scratch_bytes: int) -> bool:
    if not isinstance(layout, Tiled) or layout.threads_along(axis, layout.warps) == 1:
        return True
    if layout.threads_along(axis, layout.warps) < WARPS and len(layout.warps) != 2:
        return False
    width = without_axes(layout, (axis,)).vector * bits
    return width in (8, 16, 32, 64, 128) and THREADS * width <= 8 * scratch_bytes


def _reduction_cost(layout: Layout, shape: Shape, bits: int, axis: int) -> int:
    if not isinstance(layout, Tiled):
        return 0
    lanes, warps = (layout.threads_along(axis, threads) for threads in (layout.lanes, layout.warps))
    partials = prod(shape) // shape[axis] * lanes * warps * layout.copies // THREADS
    words = max(partials * max(bits, 16) // 32, 1)
    cost = repeated_work(layout, shape) + words * (lanes.bit_length() - 1) * targets.SHUFFLE
    if warps > 1:
        cost += 2 * targets.BARRIER + words * (1 + WARPS) * targets.WAVEFRONT
    return cost


class _Reduction(NamedTuple):
    type: Type
    axis: int | None
    """Counted from the end. None for a reduction to a scalar."""
    scratch_bytes: int | None
    """None if its warpgroup has no scratch to itself."""
    room: int
    """The bytes that an exchange may take."""


def _needs_exchange(layout: Layout, reduction: _Reduction) -> bool:
    type, axis, scratch_bytes, _ = reduction
    if axis is not None and not isinstance(layout, Tiled):  # Another rule refuses it.
        return False
    if not crosses_warps(layout, tuple(range(-len(type.shape), 0)) if axis is None else (axis,)):
        return False
    if scratch_bytes is None:
        return True
    return axis is not None and not _fits_scratch(layout, axis, type.bits, scratch_bytes)


def _exchange(layout: Layout, reduction: _Reduction) -> Exchange | None:
    type, axis, _, room = reduction
    return exchange(layout, type, axis, room) if _needs_exchange(layout, reduction) else None


def _has_memory(layout: Layout, reduction: _Reduction) -> bool:
    return not _needs_exchange(layout, reduction) or _exchange(layout, reduction) is not None


def _cost(layout: Layout, reduction: _Reduction) -> int:
    type, axis = reduction.type, reduction.axis or -1
    if found := _exchange(layout, reduction):
        return found.cost + _reduction_cost(found.layout, found.shape, type.bits, axis)
    if isinstance(layout, Strided) and reduction.axis is None:
        return 5 * targets.SHUFFLE + 2 * targets.BARRIER + (1 + WARPS) * targets.WAVEFRONT
    return _reduction_cost(layout, type.shape, type.bits, axis)


def _across_warps(op: Op, m: Model, source: Variable, axis: int | None, what: str) -> None:
    """Warps meet in the lowering's scratch if it is theirs alone, and else in an exchange."""
    is_shared = op in m.scratch.shared
    size = op.integer("scratch_size") if "scratch_size" in op.attributes else 0
    # Where the scratch is only too small, a new layout is likely to do better than an exchange.
    room = m.mode.exchange_smem if wants_scratch(op) and (is_shared or m.pool.wide) else 0
    reduction = _Reduction(op.operands[0].type, axis, None if is_shared else size, room)
    holds = relation(_has_memory, reduction)
    if is_shared:
        message = f"{what} across warps needs shared memory that no other warpgroup uses"
        m.require(op, source, holds, "reduce.own_scratch", message, miscompiles=True)
    elif axis is not None and wants_scratch(op):
        message = f"{what} across warps must fit reduction_scratch_bytes={size}"
        m.lowering_requires(op, source, holds, "reduce.scratch", message)
    if wants_scratch(op):
        m.reductions[op] = relation(_exchange, reduction)
    amount = relation(_cost, reduction)
    m.charge(op, source, amount, "reduce.shuffles", f"{what} exchanges partial results")


def kind_of_reduction(op: Op) -> str:
    return op.attributes["kind"].removeprefix("#vector.kind<").removesuffix(">")


def _require_kind(op: Op, m: Model, source: int) -> None:
    if kind_of_reduction(op) not in KINDS:
        message = (
            f"the lowering reduces by sum, maximum and minimum only, not by {kind_of_reduction(op)}"
        )
        m.unsupported(op, source, "reduce.kind", message)


@rule("vector.multi_reduction")
def reduction(op: Op, m: Model) -> None:
    axes, rank = op.integers("reduction_dims"), len(op.operands[0].type.shape)
    source = m.use(op, 0)
    _require_kind(op, m, source)
    if op.result.type.kind != "vector":
        m.unsupported(op, source, "reduce.scalar", "a multi_reduction must leave an axis")
        return
    result = m.define(op.result, m.may_be_uniform(op.operands[0]))
    m.use(op, 1, result)
    along = f"reducing along axis {', '.join(map(str, axes))}"
    m.lowering_requires(
        op, source, relation(is_tiled), "reduce.tiled", f"{along} needs a tiled layout"
    )
    holds = relation(reduces_to, reduced_axes(op))
    message = f"{along} leaves each result with the threads that held its inputs"
    m.require(op, (source, result), holds, "reduce.result", message)
    if len(axes) != 1:
        message = "the lowering reduces one axis at a time; reduce the axes in turn"
        m.unsupported(op, source, "reduce.axes", message)
        return
    if rank > 2 or m.pool.wide:
        message = f"{along} needs a layout that tiles all {rank} axes"
        m.lowering_requires(op, source, relation(_spans, rank, axes[0]), "reduce.rank", message)
    if "scratch_size" not in op.attributes:
        message = f"{along} has no scratch memory, and so cannot cross warps"
        holds = relation(_is_within_warps, axes[0])
        m.lowering_requires(op, source, holds, "reduce.scratch", message)
    _across_warps(op, m, source, axes[0] - rank, along)


@rule("vector.reduction")
def reduction_to_scalar(op: Op, m: Model) -> None:
    source = m.use(op, 0)
    _require_kind(op, m, source)
    _across_warps(op, m, source, None, "reducing to a scalar")


def _broadcasts(source: Layout, result: Layout, before: Shape, after: Shape, axes: Shape) -> bool:
    if source is SPLAT:
        return True
    if isinstance(result, Strided):  # Whole copies, one after another.
        if any(axis >= -len(before) for axis in axes):
            return False
        while len(before) > 1 and before[0] == 1:
            before = before[1:]
        return source == result and after[-len(before) :] == before
    # A tiled layout gains axes, but cannot stretch one of size 1.
    stretches = prod(before) * prod(after[axis] for axis in axes) != prod(after)
    if result is SPLAT or stretches or len(result.tile) != len(after):
        return False
    return len(axes) < len(after) and source == without_axes(result, axes)


@rule("mosaic_gpu.broadcast_in_dim")
def broadcast_in_dim(op: Op, m: Model) -> None:
    source = op.operands[0]
    if m.is_uniform(source):
        m.use(op, 0, m.of(source))
        m.define_uniform(op.result)
        return
    before, after = source.type.shape, op.result.type.shape
    scope = m.use(op, 0), m.define(op.result, m.may_be_uniform(source))
    message = f"broadcasting {source.type} to {op.result.type} moves no data between threads"
    holds = relation(_broadcasts, before, after, new_axes_of(op))
    m.require(op, scope, holds, "broadcast.source", message)
