"""Ops that combine or pick elements along an axis, where it matters which threads hold them."""

from ....solver.problem import relation
from ...ir.graph import Op, Value
from .. import costs, miscompiles, rounding
from ..attributes import Layout, is_tensor, layout_of
from ..families import coalesced, row_major, whole_axes
from ..layouts import Shape, axis_mask, is_blocked
from ..model import Model, rule
from ..steps import step_of
from .clusters import require_one_block
from .elementwise import instructions
from .shapes import fits


def _root(layout: Layout) -> Layout:
    return _root(layout["parent"]) if layout.name == "ttg.slice" else layout


def words(op: Op) -> int:
    return sum(-(-operand.type.bits // 32) for operand in op.operands)


def _suggest_whole_rows(op: Op, m: Model, variable: int, value: Value) -> None:
    shape = value.type.shape
    vector = m.target.vector_bytes // 4
    m.add_family(variable, coalesced(shape, row_major(shape), vector, m.target.lanes, m.warps(op)))


def _warps_are_regular(layout: Layout, stock: Layout, shape: Shape, axis: int) -> bool:
    """Between warps it numbers threads as a blocked or an accumulator's layout does."""
    mine = costs.held(layout, shape)
    if layout is stock or mine is None or _root(layout).name not in ("ttg.linear", "ttg.dot_op"):
        return True
    return not any(warp & axis_mask(shape, axis) for warp in mine.warps)


@rule("tt.reduce")
def reduction(op: Op, m: Model) -> None:
    if not fits(op, m):
        return
    value, axis = op.operands[0], op.integer("axis")
    source, shape = m.operand(op, 0), value.type.shape
    for position in range(1, len(op.operands)):
        m.use(op, position, source, convertible=True)
    require_one_block(op, m, source, axis)
    if miscompiles.require_reducible(op, m, source, axis):
        rounding.require_order(op, m, source)
    if not m.gluon:
        message = "a reduction between warps moves only to a blocked or an accumulator's layout"
        stock = layout_of(value)
        m.require(
            op, source, relation(_warps_are_regular, stock, shape, axis), "reduce.warps", message
        )
    facts = shape, axis, words(op), instructions(op), m.release.reduces_by_conversion
    m.charge(op, source, relation(costs.reduction, *facts), "reduce", f"reducing along axis {axis}")
    if m.wide:
        m.add_candidates(source, whole_axes(shape, axis, m.target.lanes, m.warps(op)))
    if is_tensor(op.results[0]):
        result = m.result(op)
        for other in op.results[1:]:
            m.define(other, result, convertible=True)
        message = f"reducing along axis {axis} yields a slice of the operand's layout"
        m.link(op, source, result, step_of(op, m.release), "reduce.result", message)


def _has_no_copies(layout: Layout, stock: Layout, shape: Shape) -> bool:
    if layout is stock or not is_blocked(layout) or costs.held(layout, shape) is None:
        return True
    fields = [layout[name] for name in ("sizePerThread", "threadsPerWarp", "warpsPerCTA")]
    return all(a * b * c <= size for a, b, c, size in zip(*fields, shape, strict=True))


@rule("tt.scan")
def scan(op: Op, m: Model) -> None:
    if not fits(op, m):
        return
    variable, value, axis = m.together(op, convertible=True), op.operands[0], op.integer("axis")
    assert variable is not None
    scope, shape = (variable,), value.type.shape
    if m.release.scans_only_blocked or is_blocked(layout_of(value)) or layout_of(value).is_auto:
        m.require(op, scope, relation(is_blocked), "scan.blocked", "a scan needs a blocked layout")
    else:
        m.keep_layout(op, variable, "scan.blocked", "a scan in this layout stays as it is")
    require_one_block(op, m, variable, axis)
    if miscompiles.require_scannable(op, m, variable, axis) and not m.gluon:
        rounding.require_order(op, m, variable)
        message = "a scan moves only to layouts in which no two threads hold one element"
        m.require(
            op, scope, relation(_has_no_copies, layout_of(value), shape), "scan.copies", message
        )
    facts = shape, axis, words(op), instructions(op)
    m.charge(op, scope, relation(costs.scan, *facts), "scan", f"scanning along axis {axis}")
    _suggest_whole_rows(op, m, variable, value)


def _gathers(
    source: Layout,
    indices: Layout,
    stock: object,
    shapes: tuple[Shape, Shape],
    axis: int,
    fits: bool,
) -> bool:
    if (source, indices) == stock:
        return True
    if not costs.gathers_in_warp(source, indices, shapes, axis):
        return fits
    # Shuffling is proposed only in the shape that Triton's own pass gives it: one blocked layout.
    return source is indices and is_blocked(source)


@rule("tt.gather")
def gather(op: Op, m: Model) -> None:
    table, picks = op.operands
    shapes, axis = (table.type.shape, picks.type.shape), op.integer("axis")
    others = [(*shape[:axis], *shape[axis + 1 :]) for shape in shapes]
    if (
        not 0 <= axis < len(shapes[0])
        or others[0] != others[1]
        or op.result.type.shape != shapes[1]
    ):
        m.malformed(
            op, "gather.shapes", f"cannot gather {picks.type} from {table.type} along {axis}"
        )
        m.keep_layouts(op)
        return
    scope = m.operand(op, 0), m.operand(op, 1)
    m.define(op.result, scope[1], convertible=True)
    m.relate(*scope)
    require_one_block(op, m, scope[0], axis)
    if not m.gluon:
        stock = layout_of(table), layout_of(picks)
        roomy = table.type.size * max(table.type.bits, 8) // 8 <= m.room
        message = "a gather between warps needs its whole source in shared memory"
        m.require(op, scope, relation(_gathers, stock, shapes, axis, roomy), "gather.room", message)
    m.charge(
        op, scope, relation(costs.gather, shapes, axis, table.type.bits), "gather", "gathering"
    )


@rule("tt.histogram")
def histogram(op: Op, m: Model) -> None:
    """Its lowering divides the counts by the number of copies, which it works out from both
    layouts, so they stay. A conversion is allowed on either side."""
    source = m.operand(op, 0)
    for position in range(1, len(op.operands)):
        m.use(op, position, source, convertible=True)
    right = miscompiles.require_counted_once(op, m, source)
    for variable in (source, m.result(op)) if right else (m.result(op),):
        m.keep_layout(op, variable, "histogram.kept", "a histogram keeps the layouts that it has")
