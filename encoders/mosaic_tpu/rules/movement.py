"""Ops that move, copy or pick elements: slices, broadcasts, transposes, rotations, gathers."""

from ....solver.problem import relation
from ...ir.graph import Op
from ..layouts import (
    NO_DIMENSION,
    SECOND_MINOR,
    Form,
    Layout,
    Shape,
    dense_row,
    native,
    with_implicit,
)
from ..targets import LANES, Chip, Work
from .elementwise import splat_of
from .transfer import Plan, Transfer, all_native, constant_of, fixed, result_form, rule


def shifted(layout: Layout, start: Shape) -> Layout:
    """The layout of the part that begins at `start`, in the same registers."""
    *_, row, lane = (0, 0, *with_implicit(start, layout.implicit, 0))
    return layout._replace(
        row=None if layout.row is None else (layout.row + row) % layout.tile_rows,
        lane=None if layout.lane is None else (layout.lane + lane) % layout.span,
    )


def _slice(layouts: tuple[Layout], start: Shape) -> Plan:
    return Plan(layouts, shifted(layouts[0], start))


def _padded(start: Shape, form: Form) -> Shape:
    return (*start, *[0] * (len(form.shape) - len(start)))


@rule("vector.extract_strided_slice")
def strided_slice(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    message = "a slice moves no data: where it starts is added to the offsets"
    infer = relation(_slice, _padded(op.integers("offsets"), forms[0]))
    return Transfer("slice.offsets", message, infer, kind="slice")


def _extract(layouts: tuple[Layout], start: Shape, rank: int | None) -> Plan:
    [layout] = layouts
    if rank is None:
        return Plan((layout._replace(row=0, lane=0),), None)
    result = shifted(layout, start)
    if result.rank > rank:
        result = result._replace(implicit=native(Form((1,) * rank, 32)).implicit)
    return Plan(layouts, result)


@rule("vector.extract")
def extract(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    if len(op.operands) > 1:
        return None
    kind = op.result.type
    start = _padded(op.integers("static_position"), forms[0])
    infer = relation(_extract, start, len(kind.shape) if kind.kind == "vector" else None)
    message = "indexing moves no data: the index is added to the offsets"
    return Transfer("slice.offsets", message, infer, kind="slice")


def _broadcast(layouts: tuple[Layout], before: Shape, after: Shape) -> Plan:
    [layout] = layouts
    plain = layout._replace(implicit=NO_DIMENSION)
    if len(before) > 1 and plain.tiled(before) == layout.tiled(before):
        layout = plain
    rows, lanes = (a != b for a, b in zip(layout.tiled(before), layout.tiled(after), strict=True))
    if rows and layout.row is not None:
        from_one_row = layout.tile_rows == 1 and layout.bits == 32
        layout = layout._replace(row=None if from_one_row else layout.row).natively_tiled()
    result = layout._replace(row=None if rows else layout.row, lane=None if lanes else layout.lane)
    count = result.vregs(before)
    work = Work(
        sublane_shift=count * layout.packing * (result.row != layout.row),
        lane_gather=count * (result.lane != layout.lane),
    )
    return Plan((layout,), result, work)


@rule("vector.broadcast")
def broadcast(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    if not forms:
        return splat_of(result_form(op))
    infer = relation(_broadcast, forms[0].shape, result_form(op).shape)
    return Transfer("broadcast.layout", "a broadcast replicates each dimension that grows", infer)


def _transpose(layouts: tuple[Layout], source: Form, order: Shape) -> Plan:
    [layout], shape, last = layouts, source.shape, len(order) - 1
    after = tuple(shape[axis] for axis in order)
    if order[-2:] == (last - 1, last):
        return Plan(layouts, layout)
    aligned = layout._replace(row=0, lane=0, implicit=NO_DIMENSION)
    if order[-1] == last:
        count = max(aligned.vregs(shape), aligned.vregs(after))
        return Plan((aligned,), aligned, Work(retile=3 * count))
    aligned = aligned.natively_tiled()
    return Plan((aligned,), aligned, Work(lane_shift=aligned.vregs(shape)))


@rule("tpu.transpose", "vector.transpose")
def transpose(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    if len(forms[0].shape) < 2:
        return None
    infer = relation(_transpose, forms[0], op.integers("permutation"))
    return Transfer("transpose.tiles", "transposing tiled dimensions takes aligned tiles", infer)


def _concatenate(layouts: tuple[Layout, ...], sizes: Shape, result: Form, axis: int) -> Plan:
    """Each part is brought to the offset at which it will lie."""
    first, rank = layouts[0].unreplicated(), len(result.shape)
    if axis < rank - 2:
        return Plan((first,) * len(layouts), first)
    whole = dense_row(first.bits) if rank == 1 else first.natively_tiled()._replace(implicit=0)
    if rank > 1:
        whole = whole._replace(lane=0) if axis == rank - 1 else whole._replace(row=0)
    parts, start = [], [0] * rank
    for size in sizes:
        parts.append(shifted(whole, tuple(start)))
        start[axis] += size
    seams = sum(part != whole for part in parts)
    leading, down, along = whole.grid(result.shape)
    work = Work(select=seams * leading * (down if axis == rank - 1 else along))
    return Plan(tuple(parts), whole, work)


@rule("tpu.concatenate")
def concatenate(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    axis = op.integer("dimension")
    infer = relation(_concatenate, tuple(f.shape[axis] for f in forms), result_form(op), axis)
    message = "each part of a concatenation must lie at the offset where the one before it ends"
    return Transfer("concatenate.offsets", message, infer)


def _repeat(layouts: tuple[Layout], size: int, result: Form, axis: int) -> Plan:
    plan = _concatenate(layouts, (size,), result, axis)
    return plan._replace(work=Work())


@rule("tpu.repeat")
def repeat(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    axis = op.integer("dimension")
    infer = relation(_repeat, forms[0].shape[axis], result_form(op), axis)
    return Transfer("repeat.offsets", "a repeated dimension starts at the edge of a tile", infer)


@rule("tpu.dynamic_rotate", "tpu.rotate")
def rotate(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    [form], axis = forms, op.integer("dimension")
    amount = constant_of(op.operands[1]) if op.operands[1:] else None
    source = result = native(form)
    tile = {1: LANES, 2: source.tile_rows}.get(len(form.shape) - axis)
    if amount is not None and tile and (size := form.shape[axis]) % tile:
        start = [size - amount % size if n == axis else 0 for n in range(len(form.shape))]
        result = shifted(source, tuple(start))
    message = "a rotation takes aligned tiles, and leaves a ragged dimension shifted"
    return fixed("rotate.tiles", message, Plan((source,), result))


@rule("tpu.dynamic_gather")
def dynamic_gather(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    return fixed("gather.tiles", "a gather indexes within aligned tiles", all_native(op, forms))


def _unmoved(layouts: tuple[Layout]) -> Plan:
    return Plan(layouts, layouts[0])


@rule("tpu.gather")
def gather(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    return Transfer("gather.layout", "a constant gather keeps its layout", relation(_unmoved))


def _bitcast(layouts: tuple[Layout], bits: int) -> Plan:
    """Words stay as they are, and rows split or merge within them."""
    source = layouts[0].natively_tiled()
    if source.bits != bits:
        splits = source.bits > bits
        if (source.row is None and splits) or (source.row or 0) * source.bits % bits:
            source = source._replace(row=0)
        source = source._replace(implicit=NO_DIMENSION)
    row = source.row and source.row * source.bits // bits
    return Plan((source,), source._replace(row=row).natively_tiled(bits))


@rule("tpu.bitcast")
def bitcast(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    bits = result_form(op).bits
    if bits != forms[0].bits and native(forms[0]).implicit & SECOND_MINOR:
        return None
    message = "a bitcast reads the same words as other elements, and takes whole tiles"
    return Transfer("bitcast.tiles", message, relation(_bitcast, bits))
