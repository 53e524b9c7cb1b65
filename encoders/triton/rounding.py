"""Constraints that keep floating-point results as stock rounds them.

Layouts change rounding in two ways. A reduction or a scan combines elements in the order in which
threads hold them. And a product that meets a sum in one thread is fused with it, and rounded once.
"""

from collections import defaultdict
from itertools import filterfalse

from ...solver.layouts.linear import BLOCK, LANE, REGISTER, WARP
from ...solver.problem import Variable, relation
from ..ir.control import handed_on
from ..ir.graph import Op, Value
from .attributes import Layout
from .indices.values import FORWARDING, SHAPING, is_integral
from .layouts import Shape, axis_mask, linear
from .model import Model

_COMBINING = ("tt.reduce", "tt.scan")
_FOREIGN = ("math.", "tt.extern_elementwise", "tt.elementwise_inline_asm", "tt.map_elementwise")
_MULTIPLYING = ("arith.mulf", "arith.divf", "arith.remf", "tt.precise_", "tt.approx_", *_FOREIGN)
_ADDING = ("arith.addf", "arith.subf", "tt.dot", *_COMBINING, *_FOREIGN)
_IN_PLACE = frozenset(["arith.select", "arith.negf", "arith.extf", "arith.truncf"])
_MOVING = FORWARDING | SHAPING | {"tt.join", "tt.split", "tt.cat", "tt.gather"}


def _order(layout: Layout, shape: Shape, axis: int) -> object:
    if (form := linear(layout, shape)) is None:
        return layout
    mask = axis_mask(shape, axis)
    return [[c for c in form.columns(level) if c & mask] for level in (REGISTER, LANE, WARP, BLOCK)]


def _combines_alike(layout: Layout, stock: Layout, shape: Shape, axis: int) -> bool:
    return _order(layout, shape, axis) == _order(stock, shape, axis)


def _rounded(op: Op) -> list[Value]:
    """What the body of a reduction or a scan computes inexactly."""
    inexact = [o for o in op.descendants() if o.name.startswith(_MULTIPLYING + _ADDING)]
    return [value for inner in inexact for value in inner.results if not is_integral(value)]


def sums_narrowly(op: Op) -> bool:
    """In 16 bits, another order can lose much more than the last bit, so it always stays."""
    return op.name in _COMBINING and any(value.type.bits <= 16 for value in _rounded(op))


def keeps_order(op: Op, m: Model) -> bool:
    return not m.gluon and (sums_narrowly(op) or (m.wishes.bitwise and bool(_rounded(op))))


def require_order(op: Op, m: Model, variable: Variable) -> None:
    """Of a reduction or a scan that stock gets right."""
    if keeps_order(op, m):
        facts = m.stated[variable], op.operands[0].type.shape, op.integer("axis")
        message = f"`{op.name}` combines its floats in stock's order"
        m.require(op, variable, relation(_combines_alike, *facts), "rounding.order", message)


def _moved(user: Op, position: int) -> list[Value]:
    """What an operand becomes with no arithmetic."""
    if not user.name.startswith("scf."):
        return list(user.results) if user.name in _IN_PLACE or user.name in _MOVING else []
    owner = user if user.regions else user.parent or user
    results = [value for at, value in handed_on(user) if at == position]
    inside = [v for region in owner.regions for block in region for v in block.arguments]
    return results + [v for v in inside if v.type == user.operands[position].type and results]


def _reached(product: Value) -> list[Value]:
    found, pending = {product: None}, [product]
    while pending:
        for use in pending.pop().uses:
            later = [value for value in _moved(*use) if value not in found]
            found |= dict.fromkeys(later)
            pending += later
    return list(found)


def _adds(op: Op) -> bool:
    return op.name.startswith(_ADDING) and (not op.regions or bool(_rounded(op)))


def _multiplies(op: Op) -> bool:
    inner = op.descendants() if op.name in _COMBINING else [op]
    return any(each.name.startswith(_MULTIPLYING) for each in inner)


def _keep_fusion(op: Op, m: Model, values: list[Value]) -> None:
    """No conversion comes between a product and a sum, and none that is there goes."""
    rule, message = "rounding.fusion", "a product meets its sum as in stock, to round alike"
    moves = any(value.owner.name in _MOVING or value in m.clones for value in values)
    for value in values:
        uses = [use for use in value.uses if use in m.uses and (_adds(use[0]) or _moved(*use))]
        own = [m.values[value]] if value in m.values else []
        for variable in own + [m.uses[use].variable for use in uses]:
            if moves:
                m.keep_layout(op, variable, rule, message)
            else:
                m.equal(op, own[0], variable, rule, message)


def require_same_fusions(m: Model) -> Op | None:
    """Under `bitwise`, and otherwise for what is summed in 16 bits.

    Returns a sum of several products, if there is one. Which of two LLVM fuses depends on the code
    around them, and lanes that each fuse their own end with different sums. So only stock's very
    layouts give its bits.
    """
    ordered = [op for op in m.graph.ops if op.name in _COMBINING and keeps_order(op, m)]
    if not (ordered or m.wishes.bitwise):
        return None
    fed: defaultdict[Op, set[int]] = defaultdict(set)
    for op in filter(_multiplies, m.graph.ops):
        for values in map(_reached, filterfalse(is_integral, op.results)):
            sums = [use for value in values for use in value.uses if _adds(use[0])]
            for user, position in sums:
                fed[user].add(position)
            if sums and m.wishes.bitwise:
                _keep_fusion(op, m, values)
    unsteady = [op for op in ordered if op in fed or _multiplies(op)]
    unsteady += [op for op, positions in fed.items() if m.wishes.bitwise and len(positions) > 1]
    return next(iter(unsteady), None)
