"""Ops that combine or pick elements along an axis, where it matters which threads hold them."""

from ...graph import Op, Value
from .. import costs
from ..attributes import Layout, is_tensor, layout_of
from ..families import coalesced, row_major
from ..layouts import Shape, axis_mask
from ..model import Model
from ..registry import rule
from ..steps import step_of
from .elementwise import instructions
from .shapes import fits


def _root(layout: Layout) -> Layout:
    return _root(layout["parent"]) if layout.name == "ttg.slice" else layout


def _words(op: Op) -> int:
    return sum(-(-operand.type.bits // 32) for operand in op.operands)


def _suggest_whole_rows(op: Op, m: Model, variable: int, value: Value) -> None:
    shape = value.type.shape
    vector = m.target.vector_bytes // 4
    m.suggest(variable, coalesced(shape, row_major(shape), vector, m.target.lanes, m.warps(op)))


def _lanes_are_neighbours(layout: Layout, shape: Shape, axis: int) -> bool:
    """Triton 3.6 shuffles over one run of lane bits, and silently mixes rows if there are two."""
    mine = costs.held(layout, shape)
    if mine is None or _root(layout).name != "ttg.linear":
        return True
    mask = axis_mask(shape, axis)
    return "0" not in "".join(["1" if lane & mask else "0" for lane in mine.lanes]).strip("0")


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
        m.take(op, position, source, convertible=True)
    if m.release < (3, 9):
        message = f"Triton 3.6 reduces along axis {axis} only if the lanes along it are neighbours"
        m.require(op, (source,), "reduce.lanes", message, _lanes_are_neighbours, shape, axis)
    if not m.gluon:
        message = "a reduction between warps moves only to a blocked or an accumulator's layout"
        stock = layout_of(value)
        m.require(op, (source,), "reduce.warps", message, _warps_are_regular, stock, shape, axis)
    facts = shape, axis, _words(op), instructions(op), m.release >= (3, 9)
    m.charge(op, (source,), "reduce", f"reducing along axis {axis}", costs.reduction, *facts)
    if is_tensor(op.results[0]):
        result = m.result(op)
        for other in op.results[1:]:
            m.give(other, result, convertible=True)
        message = f"reducing along axis {axis} yields a slice of the operand's layout"
        m.link(op, source, result, step_of(op), "reduce.result", message)


def _is_blocked(layout: Layout) -> bool:
    return layout.name == "ttg.blocked"


def _has_no_copies(layout: Layout, stock: Layout, shape: Shape) -> bool:
    if layout is stock or not _is_blocked(layout) or costs.held(layout, shape) is None:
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
    if m.release < (3, 9) or _is_blocked(layout_of(value)) or layout_of(value).is_auto:
        m.require(op, scope, "scan.blocked", "a scan needs a blocked layout", _is_blocked)
    else:
        m.hold(op, variable, "scan.blocked", "a scan in this layout stays as it is")
    if not m.gluon:
        message = "a scan moves only to layouts in which no two threads hold one element"
        m.require(op, scope, "scan.copies", message, _has_no_copies, layout_of(value), shape)
    facts = shape, axis, _words(op), instructions(op)
    m.charge(op, scope, "scan", f"scanning along axis {axis}", costs.scan, *facts)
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
    return source is indices and _is_blocked(source)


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
        m.refuse(op, "gather.shapes", f"cannot gather {picks.type} from {table.type} along {axis}")
        m.keep(op)
        return
    scope = m.operand(op, 0), m.operand(op, 1)
    m.give(op.result, scope[1], convertible=True)
    m.relate(*scope)
    if not m.gluon:
        stock = layout_of(table), layout_of(picks)
        roomy = table.type.size * max(table.type.bits, 8) // 8 <= m.room
        message = "a gather between warps needs its whole source in shared memory"
        m.require(op, scope, "gather.room", message, _gathers, stock, shapes, axis, roomy)
    m.charge(op, scope, "gather", "gathering", costs.gather, shapes, axis, table.type.bits)


@rule("tt.histogram")
def histogram(op: Op, m: Model) -> None:
    """Its lowering divides the counts by the number of copies, which it works out from both
    layouts, so they stay. A conversion is allowed on either side."""
    source = m.operand(op, 0)
    for position in range(1, len(op.operands)):
        m.take(op, position, source, convertible=True)
    for variable in (source, m.result(op)):
        m.hold(op, variable, "histogram.kept", "a histogram keeps the layouts that it has")
