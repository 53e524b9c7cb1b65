"""Reshapes. Most are free in some pair of layouts, and libtpu knows only certain pairs."""

from collections.abc import Iterator
from math import prod

from ....solver.problem import relation
from ...ir.graph import Op
from ..layouts import (
    BOTH,
    MINOR,
    NO_DIMENSION,
    SECOND_MINOR,
    Form,
    Layout,
    Shape,
    dense_row,
    native,
)
from ..relayouts import relayout
from ..targets import LANES, SUBLANES, Chip, Work
from .transfer import Plan, Transfer, result_form, rule

RESHAPES = ("vector.shape_cast", "tpu.reshape")


def _views(layout: Layout, shape: Shape) -> Iterator[Layout]:
    """The same tiles under each implicit dimension that `shape` can take, in libtpu's order."""
    for implicit in (NO_DIMENSION, SECOND_MINOR, MINOR, BOTH):
        view = layout._replace(implicit=implicit)
        if view.rank <= len(shape) and (view.rank or not shape):
            yield view


def _fold_rows(layout: Layout, before: Shape, after: Shape) -> Plan | None:
    """Rows regroup for free in tiles so small that none straddles a group."""
    rows, columns = layout.tiled(before)
    for view in _views(layout, after):
        new_rows, new_columns = view.tiled(after)
        if new_columns != columns or (view.implicit | layout.implicit) & MINOR:
            continue
        tile = layout.tile_rows
        while tile > 1 and (rows % tile or new_rows % tile):
            tile //= 2
        source = layout.retiled(max(tile, 1))._replace(row=0)
        if tile < layout.packing:
            source = dense_row(layout.bits, layout.implicit)
        return Plan((source,), source._replace(implicit=view.implicit))
    return None


def _flat(form: Form) -> Layout | None:
    """A tiling in which each vreg holds consecutive elements."""
    *_, columns = form.shape
    packing = 32 // form.bits
    capacity = SUBLANES * LANES * packing
    if len(form.shape) == 1:
        return dense_row(form.bits)
    if columns % capacity == 0:
        return dense_row(form.bits, NO_DIMENSION)
    if columns % LANES or capacity % columns or capacity // columns < packing:
        return None
    return Layout(form.bits, 0, 0, capacity // columns)


def _splits_last_dimension(before: Shape, after: Shape) -> bool:
    longer, shorter = sorted((before, after), key=len, reverse=True)
    return len(shorter) >= 2 and longer[:-2] == shorter[:-1] and longer[-1] != 1


def _regroup(source: Form, after: Shape) -> Plan | None:
    """The last dimension changes. None only where libtpu is known to have no way."""
    before, result = source.shape, Form(after, source.bits)
    moved = native(source).vregs(before) + native(result).vregs(after)
    if not _splits_last_dimension(before, after):
        one, other = _flat(source), _flat(result)
        if one and other:
            return Plan((one,), other, Work(sublane_shift=other.vregs(after) * (one != other)))
        short, long = sorted((before[-1], after[-1]))
        is_flattened = min(len(before), len(after)) == 1
        if (short % LANES or long % LANES) and (long % short or is_flattened):
            return None
        if long > LANES and long % LANES:
            return None
    return Plan((native(source),), native(result), Work(retile=moved))


def reshape(layouts: tuple[Layout], source: Form, after: Shape) -> Plan | None:
    [layout], before = layouts, source.shape
    tiled = layout.tiled(before)
    for view in _views(layout, after):
        if view.tiled(after) == tiled:
            return Plan(layouts, view)
    if plan := _fold_rows(layout, before, after):
        return plan
    long_axes = [n for n in before if n != 1]
    if long_axes == [n for n in after if n != 1] and after[-1] == 1 and tiled[1] != 1:
        # Lanes become sublanes, which libtpu does in a reshape only for 32-bit numbers.
        if source.bits != 32:
            return None if len(long_axes) == 1 or source.is_mask else _regroup(source, after)
        column = Layout(32, 0, None, SUBLANES)
        work = Work(lane_gather=prod(after) // after[-2] * -(-after[-2] // SUBLANES))
        if after[-2] == 1:
            column = column.retiled(1)
        return Plan((layout.natively_tiled(),), column, work)
    if 1 in (*before[-1:], *after[-1:]) or not (before and after):
        view = native(Form(after, layout.bits))
        return Plan(
            layouts, view, relayout(layout, native(source._replace(bits=layout.bits)), source)
        )
    if source.is_mask:
        plan = _regroup(source._replace(bits=layout.bits), after)
        return plan and plan._replace(operands=layouts)
    return _regroup(source, after)


def _refusal(source: Form, after: Shape) -> str:
    shapes = " to ".join("x".join(map(str, shape)) for shape in (source.shape, after))
    if after[-1:] == (1,):
        return (
            f"reshaping {shapes} moves elements from lanes to sublanes, which libtpu does only for"
            " 32-bit numbers, or for a 1-D vector that already lies down the sublanes"
        )
    return (
        f"reshaping {shapes} regroups elements within rows of 128 lanes, which libtpu does in no"
        " layout"
    )


@rule(*RESHAPES)
def reshape_rule(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    after = result_form(op).shape
    return Transfer(
        "reshape.layout",
        "a reshape keeps registers as they are where it can, and otherwise regroups whole rows",
        relation(reshape, forms[0], after),
        refusal=_refusal(forms[0], after),
    )
