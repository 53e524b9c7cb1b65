"""Loads, stores and atomics: any layout is legal, and few are fast."""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import costs, miscompiles
from ..attributes import Layout, is_tensor, layout_of
from ..families import by_address, coalesced, repeating
from ..indices.alignment import offset
from ..indices.sites import Site, run_bits
from ..indices.values import pointee_bits
from ..layouts import Shape, linear
from ..model import ASYNCHRONOUS_COPY, GlobalAccess, Model, rule


def describe(
    op: Op, m: Model, address: int, bits: int, mask: int | None, store: bool, base: Value | None
) -> costs.AddressPattern:
    shape, size = op.operands[address].type.shape, max(bits // 8, 1)
    facts = m.alignment.of(op.operands[address])
    if base is not None:
        facts = offset(m.alignment.of(base), facts, shape, size)
    masking = None if mask is None else op.operands[mask]
    runs = m.audit.runs(Site(op, op.operands[address], True, base, masking), m.release)
    # Alignment past a vector's makes no difference, and equal accesses share their tables.
    widest = m.target.vector_bytes
    vectors = tuple([min(run, max(widest // size, 1)) for run in runs])
    axes = tuple(
        [axis._replace(divisibility=min(axis.divisibility, widest)) for axis in facts.axes]
    )
    known = costs.AddressPattern(shape, size, axes, vectors, store, m.streams_operands(op))
    if m.target.capability and op.name == ASYNCHRONOUS_COPY:
        known = known._replace(asynchronous=True)
    # ptxas merges a thread's loads of one address, unless they have a predicate.
    if m.target.capability and op.name == "tt.load" and not (masking or op.flag("isVolatile")):
        known = known._replace(merged=run_bits(shape, Site(op, op.operands[0]).runs(m.alignment)))
    if None not in costs.distances(known).values():
        return known
    return known._replace(exact=m.evaluation.addresses(op.operands[address], size if base else 1))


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
            m.use(op, position, variable, convertible=True, address=position in (address, mask))
    for result in filter(is_tensor, op.results):
        m.define(result, variable, convertible=True)
    masking = None if mask is None else op.operands[mask]
    m.accesses[op] = GlobalAccess(op, variable, base or pointer, pointer, masking, store)
    shape = pointer.type.shape
    if any(value.type.shape != shape for value in (*op.operands, *op.results) if is_tensor(value)):
        m.malformed(op, "access.shapes", f"the tensors of `{op.name}` differ in shape")
        return variable
    known = m.patterns[op] = describe(op, m, address, bits, mask, store, base)
    name, doing = ("store", "writing") if store else ("load", "reading")
    message = f"{doing} global memory"
    m.charge(op, variable, relation(costs.global_access, known, m.target), name, message)
    if not store:
        m.charge(
            op, variable, relation(costs.crowding, shape, bits), "registers", "holding what is read"
        )

    def nearness(axis: int) -> tuple[bool, int, float, int]:
        along = known.axes[axis]
        return shape[axis] == 1, -along.contiguity, abs(along.stride or 0) or float("inf"), -axis

    order = tuple(sorted(range(len(shape)), key=nearness))
    vector = known.vectors[order[0]]
    m.add_family(variable, coalesced(shape, order, vector, m.target.lanes, m.warps(op), m.is_wide))
    steps, threads = tuple(costs.distances(known).values())[1:], (m.target.lanes, m.warps(op))
    if known.merged and (family := repeating(shape, steps, known.merged, *threads)):
        m.add_family(variable, family)
    if known.exact and m.target.adds_exchanges:
        near = tuple([step or 0 for step in steps])
        if family := by_address(shape, near, known.bytes, *threads):
            m.add_family(variable, family)
    return variable


def _mask(op: Op, position: int) -> int | None:
    present = position < len(op.operands) and op.operands[position].type.element == "i1"
    return position if present else None


def _of_tensor(op: Op, m: Model, store: bool) -> bool:
    if is_tensor(op.operands[0]):
        return True
    m.accesses[op] = GlobalAccess(op, None, op.operands[0], op.operands[0], None, store)
    m.keep_layouts(op)
    return False


@rule("tt.load")
def load(op: Op, m: Model) -> None:
    if _of_tensor(op, m, store=False):
        variable = access(op, m, address=0, bits=pointee_bits(op.operands[0]), mask=_mask(op, 1))
        if (mask := m.accesses[op].mask) and mask.type.shape == op.operands[0].type.shape:
            vectors = m.audit.runs(Site(op, op.operands[0], True, None, mask), m.release)
            miscompiles.require_own_other(op, m, variable, vectors)
        if op.flag("isVolatile"):
            m.keep_layout(
                op, variable, "load.volatile", "a volatile load is made by the same threads"
            )


@rule("tt.store")
def store(op: Op, m: Model) -> None:
    if _of_tensor(op, m, store=True):
        access(op, m, address=0, bits=pointee_bits(op.operands[0]), mask=_mask(op, 2), store=True)


def _has_no_more_copies(layout: Layout, stock: Layout, shape: Shape) -> bool:
    mine, theirs = linear(layout, shape), linear(stock, shape)
    return mine is None or theirs is None or mine is theirs or mine.copies == 1


@rule("tt.atomic_rmw", "tt.atomic_cas", "tt.atomic_load", "tt.atomic_store")
def atomic(op: Op, m: Model) -> None:
    if not _of_tensor(op, m, store=True):
        return
    pointer = op.operands[0]
    mask = _mask(op, 1 if op.name == "tt.atomic_load" else 2)
    variable = access(op, m, address=0, bits=pointee_bits(pointer), mask=mask, store=True)
    if op.name in ("tt.atomic_rmw", "tt.atomic_cas"):
        right = miscompiles.require_counted_once(op, m, variable)
        if not (miscompiles.require_atomic_results(op, m, variable) and right):
            return
    if op.name != "tt.atomic_rmw":
        m.keep_layout(op, variable, "atomic.kept", f"`{op.name}` is made by the same threads")
        return
    if not m.gluon and all(axis.contiguity == 1 for axis in m.alignment.of(pointer).axes):
        # Its time depends on which lanes collide, which only the data says.
        m.keep_layout(op, variable, "atomic.scattered", "a scattered atomic keeps its lanes")
    message = "an atomic moves only to layouts in which no two threads hold one element"
    facts = layout_of(pointer), pointer.type.shape
    m.require(op, variable, relation(_has_no_more_copies, *facts), "atomic.copies", message)
