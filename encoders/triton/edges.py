"""The edges between ops, once each has had its rule: where a value and its use must have one
layout, and where a conversion may stand between them."""

from collections.abc import Iterator

from ...solver.layouts.linear import Conversion
from ...solver.problem import Assignment, Relation, relation
from ..encoding import Notice
from ..ir.control import hoisted
from ..ir.graph import Op, Value
from . import buffers, clusters, costs, ways
from .attributes import IN_REGISTERS, Layout, is_tensor, layout_of
from .conversions import conversion_work, relayout
from .model import CONVERT, DOTS, PRODUCTS, Link, Model, Use, is_implicit


def _stays_with(source: Layout, result: Layout, old_source: Layout, old_result: Layout) -> bool:
    return result is old_result or not (source is old_source or old_source.is_auto)


def connect(m: Model) -> None:
    for (op, position), taken in list(m.uses.items()):
        _connect(m, op, position, taken)
    inferred = {link.result: link.source for link in m.links if link.step}
    for value, variable in m.values.items() if m.gluon else ():
        stated, op = m.stated[variable], value.owner
        # A layout that only repeats an operand's is fixed already.
        repeats = variable in m.derived or is_implicit(value) or m.is_unwritten(op)
        if is_tensor(value) and not stated.is_auto and not repeats:
            message = f"the kernel asks for {stated}"
            if op.name in (CONVERT, "gluon.set_auto_layout"):
                message = f"{op.name.partition('.')[2]} asks for {stated}"
            if m.wide and (source := inferred.get(variable)) is not None:
                # A fix that changes the operand's layout changes this one with it.
                holds = relation(_stays_with, m.stated[source], stated)
                m.require(op, (source, variable), holds, "gluon.written", message)
            else:
                is_own = variable not in inferred
                m.require_layout(op, variable, stated, "gluon.written", message, is_own)


def _adds_exchanges(m: Model) -> bool:
    return m.target.adds_exchanges or m.wishes.repair or m.wide


def _connect(m: Model, op: Op, position: int, taken: Use) -> None:
    value, (use, convertible, _) = op.operands[position], taken
    explicit, stated = op.name == CONVERT, layout_of(value)
    # Without a conversion, Triton takes only an operand that has the very layout it needs.
    mismatched = m.checking and not explicit and stated is not m.stated[use]
    if m.clones.is_index(value) and not any(map(m.clones.is_index, op.results)):
        _charge_index(m, value, taken)
    if value in m.clones:
        if not (mismatched or (explicit and not m.gluon)):
            return
        source = m.variable(op, value)
        m.uses[op, position] = taken._replace(variable=source)
    else:
        source = m.values[value]
    convertible = is_tensor(value) and (convertible or value in m.convertible)
    # An author who leaves a dot's layouts open cannot say where to convert for it.
    for_dot = (m.stated[use].is_auto and (op.name in PRODUCTS or value.owner.name in DOTS)) or (
        op.name.startswith("ttng.tmem_") or value.owner.name == "ttng.tmem_load"
    )
    if m.gluon:
        convertible = convertible and stated.is_auto and (m.wide or for_dot)
    if mismatched or not (explicit or convertible):
        message = f"`{op.name}` needs this operand ({value.type}) in the layout that it works in"
        m.equal(op, source, use, "layout.same", message)
        return
    limit: int | None = m.target.shared_bytes << 8 if m.gluon else m.room
    message = f"converting {value.type} to another layout"
    if m.gluon and not (explicit or for_dot or m.wishes.repair):
        limit = None
        message = f"Gluon moves no data ({value.type}) between threads without a convert_layout"
    elif not (m.gluon or explicit or _adds_exchanges(m)):
        limit = None
        message = f"on {m.target.name} data moves between threads only where Triton moves it"
    if m.blocks > 1 and not (explicit and m.release.moves_between_blocks):
        exact = m.release.moves_between_blocks
        holds = relation(clusters.converts_in_block, value.type.shape, exact)
        reason = "a conversion moves nothing between blocks: both sides need one cga_layout"
        m.require(op, (source, use), holds, "cluster.convert", reason)
    facts = value.type.shape, value.type.bits, limit, m.target.capability >= 90
    work = relation(conversion_work, *facts)
    place = op if explicit else hoisted(op, value)
    # Under `bitwise`, a product must not come to meet its sum in another way.
    if m.chooses_ways and not m.wishes.bitwise and (held := ways.holder(op, value)):
        _offer_reread(m, op, position, held, work)
    else:
        m.convert(op, (source, use), work, "convert", message, before=place)
    m.links.append(Link(source, use, None))


def _offer_reread(m: Model, op: Op, position: int, buffer: Value, conversion: Relation) -> None:
    """One cost for both ways. As a conversion, it would widen the table of the value's uses."""
    way, pair = (
        m.variable(op, buffer),
        (m.values[op.operands[position]], m.uses[op, position].variable),
    )
    m.stated[way], m.fixed[way] = IN_REGISTERS, [IN_REGISTERS, layout_of(buffer)]
    m.rereads[op, position] = ways.Reread(buffer, way)
    rule, message = "way.reread", "taking a tile from registers, or from a buffer that holds it"
    work = relation(ways.handover, conversion, buffers.transfer_of(buffer, False), m.target)
    m.require(op, (way, m.values[buffer]), relation(ways.is_open), rule, message)
    m.require(op, (*pair, way), relation(ways.can_hand_over, conversion), rule, message)
    m.charge(op, (*pair, way), work, rule, message)


def repairs(m: Model, assignment: Assignment) -> Iterator[Notice]:
    """The conversions between threads that the answer adds to a Gluon kernel."""
    for (op, position), taken in m.uses.items():
        value = op.operands[position]
        if op.name != CONVERT and is_tensor(value) and value in m.values:
            have, want = assignment[m.values[value]], assignment[taken.variable]
            if relayout(have, want, value.type.shape, value.type.bits).kind > Conversion.REGISTERS:
                message = f"converted {value.type} from {have} to {want}"
                yield Notice("repair", message, op)


def _charge_index(m: Model, value: Value, taken: Use) -> None:
    # The addresses of a vector's later elements are never computed: its instruction pays.
    if not taken.address and (instructions := m.clones.instructions(value)):
        work = relation(costs.arithmetic, value.type.shape)
        m.charge(value.owner, taken.variable, work, "index", "computing indices", instructions)
