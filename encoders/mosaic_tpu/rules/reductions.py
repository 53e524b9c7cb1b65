"""Reductions. The result is replicated along each tiled dimension that was reduced."""

from math import prod

from ....solver.problem import relation
from ...ir.graph import Op
from ..layouts import MINOR, SECOND_MINOR, Form, Layout, Offset, Shape, meet, native
from ..targets import SUBLANES, Chip, Work
from .elementwise import narrow, widen
from .reshapes import reshape
from .transfer import Plan, Transfer, all_native, fixed, result_form, rule

_SUBLANE_ROUNDS = SUBLANES.bit_length() - 1


def _reduced(layout: Layout, rank: int, axes: tuple[int, ...]) -> tuple[bool, bool]:
    """Whether the rows, and the lanes, are reduced."""
    tiled = [rank - 1, rank - 2]
    lanes = not layout.implicit & MINOR and tiled.pop(0) in axes
    return not layout.implicit & SECOND_MINOR and tiled[0] in axes, lanes


def _reduce(layouts: tuple[Layout], source: Form, axes: tuple[int, ...]) -> Plan:
    """Keeps the reduced dimensions, with size 1."""
    [layout], shape = layouts, source.shape
    rows, lanes = _reduced(layout, len(shape), axes)
    if rows or lanes:
        layout = layout.natively_tiled()
    result = layout._replace(row=None if rows else layout.row, lane=None if lanes else layout.lane)
    count = result.vregs(_kept(shape, axes))
    rounds = _SUBLANE_ROUNDS * count * rows
    work = Work(
        compute=layout.vregs(shape) + rounds, sublane_shift=rounds, lane_reduce=count * lanes
    )
    return Plan((layout,), result, work)


def _kept(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape))


def _reduce_and_accumulate(
    layouts: tuple[Layout, Layout], source: Form, axes: tuple[int, ...], after: Shape, in_32: bool
) -> Plan | None:
    """libtpu splits a `multi_reduction` into a reduction, a reshape and an elementwise op."""
    layout, accumulator = layouts
    narrow_layout, layout = widen(layout, 32) if in_32 else (None, layout)
    reduced = _reduce((layout,), source, axes)
    assert reduced.result
    kept = Form(_kept(source.shape, axes), layout.bits)
    result = (reshape((reduced.result,), kept, after) or reduced).result
    assert result
    if in_32:
        result = narrow(result, source.bits, False)[1]
    if not accumulator.is_splat:
        result = accumulator = meet((result, accumulator), after)
    work = reduced.work.plus(Work(compute=result.vregs(after)))
    return Plan((narrow_layout or reduced.operands[0], accumulator), result, work)


def _summation_order(layout: Layout, rank: int, axes: tuple[int, ...]) -> tuple[Offset, ...]:
    """Floats are added vreg by vreg and then within one, so where they lie decides the rounding."""
    rows, lanes = _reduced(layout, rank, axes)
    if not (rows or lanes):
        return ()
    return layout.implicit, layout.row if rows else 0, layout.lane if lanes else 0


@rule("tpu.reduce", "vector.multi_reduction")
def reduction(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    source = forms[0]
    if op.name == "tpu.reduce":
        axes = op.integers("dimensions")
        infer = relation(_reduce, source, axes)
    elif len(forms) == 2:
        axes, in_32 = op.integers("reduction_dims"), source.bits < 32 and chip.generation < 6
        infer = relation(_reduce_and_accumulate, source, axes, forms[1].shape, in_32)
    else:
        return None
    rounds = "f" in op.operands[0].type.element and not any(
        kind in op.attributes["kind"] for kind in ("max", "min")
    )
    return Transfer(
        "reduce.layout",
        "a reduction takes whole tiles, and replicates its result along the reduced dimension",
        infer,
        order=relation(_summation_order, len(source.shape), axes) if rounds else None,
    )


def _arg_reduce(layouts: tuple[Layout], source: Form, axis: int, after: Shape) -> Plan:
    from_end = axis - len(source.shape)
    if from_end < -2:
        return Plan(layouts, layouts[0], Work(compute=3 * layouts[0].vregs(source.shape)))
    layout = native(source)
    result = Layout(32, 0, None if from_end == -1 else 0, SUBLANES)
    if len(after) < len(source.shape):
        result = result._replace(implicit=MINOR if from_end == -1 else SECOND_MINOR)
    return Plan((layout,), result, Work(compute=3 * prod(layout.grid(source.shape))))


@rule("tpu.reduce_index")
def arg_reduction(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    if len(forms[0].shape) < 2:
        return None
    infer = relation(_arg_reduce, forms[0], op.integer("axis"), result_form(op).shape)
    return Transfer("argmax.layout", "indices are counted from the corner of a tile", infer)


@rule("tpu.scan")
def scan(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    return fixed("scan.tiles", "a scan runs over aligned tiles", all_native(op, forms))
