"""Constraints that keep floating-point results as stock rounds them.

Layouts change rounding in two ways. A reduction or a scan combines elements in the order in which
threads hold them. And a product that meets a sum in one thread is fused with it, and rounded once.
"""

from ...solver.layouts.linear import BLOCK, LANE, REGISTER, WARP
from ...solver.problem import Variable, relation
from ..ir.control import handed_on
from ..ir.graph import Op, Value
from .attributes import Layout, is_tensor
from .indices.values import FORWARDING, SHAPING, is_integral
from .layouts import Shape, axis_mask, linear
from .model import Model

_COMBINING = ("tt.reduce", "tt.scan")
_FOREIGN = ("math.", "tt.extern_elementwise", "tt.elementwise_inline_asm", "tt.map_elementwise")
_MULTIPLYING = ("arith.mulf", "arith.divf", "arith.remf", "tt.precise_", "tt.approx_", *_FOREIGN)
_ADDING = ("arith.addf", "arith.subf", "tt.dot", *_COMBINING, *_FOREIGN)
_IN_PLACE = frozenset(["arith.select", "arith.negf", "arith.extf", "arith.truncf"])
_MOVING = FORWARDING | SHAPING | {"tt.join", "tt.split", "tt.cat"}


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


def keeps_order(op: Op, m: Model) -> bool:
    """In 16 bits, another order can lose much more than the last bit, so it always stays."""
    widths = [value.type.bits for value in _rounded(op)]
    return bool(widths) and not m.gluon and (m.wishes.bitwise or min(widths) <= 16)


def require_order(op: Op, m: Model, variable: Variable) -> None:
    """Of a reduction or a scan that stock gets right."""
    if keeps_order(op, m):
        facts = m.stated[variable], op.operands[0].type.shape, op.integer("axis")
        message = f"`{op.name}` combines its floats in stock's order"
        m.require(op, variable, relation(_combines_alike, *facts), "rounding.order", message)


def _onward(user: Op, position: int) -> list[Value]:
    """What an operand becomes with no arithmetic."""
    if user.name in _IN_PLACE or user.name in _MOVING:
        return list(user.results)
    if not user.name.startswith("scf."):
        return []
    owner = user if user.regions else user.parent or user
    received = [value for at, value in handed_on(user) if at == position]
    inside = [v for region in owner.regions for block in region for v in block.arguments]
    return received + [v for v in inside if received and v.type == received[0].type]


def _fusible(product: Value) -> list[Value]:
    """The product and what it becomes, if a sum takes any of that."""
    found, pending = {product: None}, [product]
    while pending:
        for user, position in pending.pop().uses:
            later = [value for value in _onward(user, position) if value not in found]
            found |= dict.fromkeys(later)
            pending += later
    users = [user for value in found for user, _ in value.uses]
    adds = any(u.name.startswith(_ADDING) and (not u.regions or _rounded(u)) for u in users)
    return list(filter(is_tensor, found)) if adds else []


def require_same_fusions(m: Model) -> None:
    """No conversion comes between a product and a sum, and none that is there goes."""
    message = "a product reaches its sum as it does in stock, so that the two round alike"
    for op in m.graph.ops:
        multiplies = op.name.startswith(_MULTIPLYING) or (op.name in _COMBINING and _rounded(op))
        for product in op.results if multiplies else ():
            values = [] if is_integral(product) else _fusible(product)
            # How often a thread uses a product decides which of two is fused.
            moves = any(value.owner.name in _MOVING or value in m.clones for value in values)
            for value in values:
                taken = [
                    m.uses[use].variable for use in value.uses if use in m.uses and _fuses(*use)
                ]
                own = [m.values[value]] if value in m.values else []
                for variable in own + taken:
                    if moves:
                        m.keep_layout(op, variable, "rounding.fusion", message)
                    else:
                        m.equal(op, own[0], variable, "rounding.fusion", message)


def _fuses(user: Op, position: int) -> bool:
    return user.name.startswith(_ADDING) or bool(_onward(user, position))
