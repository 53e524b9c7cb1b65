"""Loads, stores and atomics: any layout is legal, and few are fast."""

from ....solver.problem import Variable
from ...graph import Op, Value
from .. import costs
from ..alignment import offset, pointee_bits
from ..attributes import Layout, is_tensor, layout_of
from ..families import coalesced
from ..layouts import Shape, linear
from ..model import Model
from ..registry import rule


def describe(
    op: Op, m: Model, address: int, bits: int, mask: int | None, store: bool, base: Value | None
) -> costs.Access:
    shape, size = op.operands[address].type.shape, max(bits // 8, 1)
    facts = m.alignment.of(op.operands[address])
    if base is not None:
        facts = offset(m.alignment.of(base), facts, shape, size)
    uniform = shape
    if mask is not None and op.operands[mask].type.shape == shape:
        uniform = tuple([axis.constancy for axis in m.alignment.of(op.operands[mask]).axes])
    # Alignment past a vector's makes no difference, and equal accesses share their tables.
    widest = m.target.vector_bytes
    axes = tuple(
        [axis._replace(divisibility=min(axis.divisibility, widest)) for axis in facts.axes]
    )
    return costs.Access(shape, size, axes, uniform, store, widest, m.streams_operands(op))


def access(
    op: Op,
    m: Model,
    *,
    address: int,
    bits: int,
    mask: int | None = None,
    store: bool = False,
    base: Value | None = None,
) -> Variable:
    """One layout for all of an op's tensors, priced by what the addresses at `address` touch.

    With a scalar `base`, they are offsets from it, in elements.
    """
    pointer = op.operands[address]
    variable = m.variable(op, op.results[0] if op.results and is_tensor(op.results[0]) else pointer)
    for position, operand in enumerate(op.operands):
        if is_tensor(operand):
            m.take(op, position, variable, convertible=True, address=position in (address, mask))
    for result in filter(is_tensor, op.results):
        m.give(result, variable, convertible=True)
    m.accesses.append((op, variable, base or pointer, store))
    shape = pointer.type.shape
    if any(value.type.shape != shape for value in (*op.operands, *op.results) if is_tensor(value)):
        m.refuse(op, "access.shapes", f"the tensors of `{op.name}` differ in shape")
        return variable
    known = describe(op, m, address, bits, mask, store, base)
    name, doing = ("store", "writing") if store else ("load", "reading")
    message = f"{doing} global memory"
    m.charge(op, (variable,), name, message, costs.global_access, known, m.target)
    if not store:
        m.charge(op, (variable,), "registers", "holding what is read", costs.crowding, shape, bits)

    def nearness(axis: int) -> tuple[bool, int, float, int]:
        along = known.axes[axis]
        return shape[axis] == 1, -along.contiguity, abs(along.stride or 0) or float("inf"), -axis

    order = tuple(sorted(range(len(shape)), key=nearness))
    vector = known.longest_vector(order[0])
    m.suggest(variable, coalesced(shape, order, vector, m.target.lanes, m.warps(op), m.is_wide))
    return variable


def _mask(op: Op, position: int) -> int | None:
    present = position < len(op.operands) and op.operands[position].type.element == "i1"
    return position if present else None


def _of_tensor(op: Op, m: Model, store: bool) -> bool:
    if is_tensor(op.operands[0]):
        return True
    m.accesses.append((op, None, op.operands[0], store))
    m.keep(op)
    return False


@rule("tt.load")
def load(op: Op, m: Model) -> None:
    if _of_tensor(op, m, store=False):
        variable = access(op, m, address=0, bits=pointee_bits(op.operands[0]), mask=_mask(op, 1))
        if op.flag("isVolatile"):
            m.hold(op, variable, "load.volatile", "a volatile load is made by the same threads")


@rule("tt.store")
def store(op: Op, m: Model) -> None:
    if _of_tensor(op, m, store=True):
        access(op, m, address=0, bits=pointee_bits(op.operands[0]), mask=_mask(op, 2), store=True)


def has_no_more_copies(layout: Layout, stock: Layout, shape: Shape) -> bool:
    mine, theirs = linear(layout, shape), linear(stock, shape)
    return mine is None or theirs is None or mine is theirs or mine.copies == 1


@rule("tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_load", "tt.atomic_store")
def atomic(op: Op, m: Model) -> None:
    if not _of_tensor(op, m, store=True):
        return
    pointer = op.operands[0]
    mask = _mask(op, 1 if op.name == "tt.atomic_load" else 2)
    variable = access(op, m, address=0, bits=pointee_bits(pointer), mask=mask, store=True)
    if op.name != "tt.atomic_rmw":
        m.hold(op, variable, "atomic.kept", f"`{op.name}` is made by the same threads")
        return
    message = "an atomic moves only to layouts in which no two threads hold one element"
    facts = layout_of(pointer), pointer.type.shape
    m.require(op, (variable,), "atomic.copies", message, has_no_more_copies, *facts)
