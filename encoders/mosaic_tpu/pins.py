"""Pins: the one way to tell libtpu a layout.

libtpu refuses ops that carry layouts, except `tpu.assume_layout`, which relabels registers without
moving data and so must never see a live value. A pin applies it to a constant:

    pinned = (assume_layout(0, wanted) & assume_layout(0, replicated)) | value

Inference gives the `or` the layout of its first operand, and relayouts `value` to match. Once the
layouts are applied the second zero shows, and everything but that relayout folds away.
"""

from itertools import count

from ..ir.edits import Edit, Insert
from ..ir.graph import Graph, Op, Value
from .layouts import Form, Layout, meet, splat
from .rules.elementwise import assumed_layout
from .rules.transfer import CONTROL_FLOW
from .targets import SUBLANES

_NOT_EQUAL = "1 : i64"


def pinned_layout(had: Layout, wanted: Layout, form: Form) -> Layout:
    """What a pin leaves a value in. A mask is pinned as 32-bit integers."""
    if form.is_mask:
        wanted, had = (x.retiled(min(x.tile_rows, SUBLANES), 32) for x in (wanted, had))
    return meet((wanted, had), form.shape)


def _made_by(value: Value, name: str) -> Op | None:
    return value.owner if not value.is_argument and value.owner.name == name else None


def _is_zero(value: Value) -> bool:
    constant = _made_by(value, "arith.constant")
    return constant is not None and constant.attributes["value"].startswith("dense<0>")


def _read_or(value: Value) -> tuple[Value, Layout] | None:
    either = _made_by(value, "arith.ori")
    both = either and _made_by(either.operands[0], "arith.andi")
    if not (either and both):
        return None
    zeros = [_made_by(operand, "tpu.assume_layout") for operand in both.operands]
    if not all(zero and _is_zero(zero.operands[0]) for zero in zeros):
        return None
    return either.operands[1], assumed_layout(both.operands[0].owner)


def read_pin(value: Value) -> tuple[Value, Layout] | None:
    """If `value` comes out of a pin: what went in, and the layout asked for."""
    op = value.owner
    if value.is_argument or op.name not in ("arith.ori", "arith.bitcast", "arith.cmpi"):
        return None
    if op.name == "arith.ori":
        return _read_or(value)
    inner = _read_or(op.operands[0])
    if op.name == "arith.cmpi" and not (op.integer("predicate") == 1 and _is_zero(op.operands[1])):
        return None
    opening = inner and _made_by(inner[0], op.name.replace("cmpi", "extui"))
    if not (inner and opening and opening.operands[0].type == value.type):
        return None
    return opening.operands[0], inner[1]


class PinWriter:
    def __init__(self, graph: Graph) -> None:
        self.edits: list[Edit] = []
        self._ids = count(len(graph.values))

    def insert(
        self, before: Op, like: Op, name: str, operands: list[int], kind: str, **attributes: str
    ) -> int:
        result = next(self._ids)
        self.edits.append(
            Insert(before.index, like.index, name, operands, {result: kind}, attributes)
        )
        return result

    def pin(self, value: Value, layout: Layout, user: Op) -> int:
        """Returns the id of `value` in `layout`, made just before `user`."""
        form = Form.of(value.type)
        if form.is_mask:
            layout = pinned_layout(layout, layout, form)
        if not layout.fits(form):
            raise AssertionError(f"{layout} is ill-formed for {value.type}")
        kind = value.type.text
        integers = f"vector<{''.join(f'{n}x' for n in form.shape)}i{layout.bits}>"
        # libtpu strips each assume_layout from a loop that it infers twice, so they stay outside.
        outermost = user
        while outermost.parent and outermost.parent.name in CONTROL_FLOW:
            outermost = outermost.parent
        zero = self.insert(
            outermost, user, "arith.constant", [], integers, value=f"dense<0> : {integers}"
        )

        def assume(assumed: Layout) -> int:
            spelled = f'[#mosaic_tc.vpad<"{assumed}">]'
            layouts = {"in_layout": spelled, "out_layout": spelled}
            return self.insert(outermost, user, "tpu.assume_layout", [zero], integers, **layouts)

        def add(name: str, operands: list[int], result: str = integers, **attributes: str) -> int:
            return self.insert(user, user, name, operands, result, **attributes)

        nothing = add("arith.andi", [assume(layout), assume(splat(Form(form.shape, layout.bits)))])
        if kind == integers:
            return add("arith.ori", [nothing, value.id])
        opened = add("arith.extui" if form.is_mask else "arith.bitcast", [value.id])
        pinned = add("arith.ori", [nothing, opened])
        if form.is_mask:
            return add("arith.cmpi", [pinned, zero], kind, predicate=_NOT_EQUAL)
        return add("arith.bitcast", [pinned], kind)
