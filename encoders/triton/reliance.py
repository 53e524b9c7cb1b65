"""Constraints that keep a layout from relying on a belief of Triton's that is not proved."""

from ...solver.layouts.linear import REGISTER
from ...solver.problem import Variable, relation
from ..ir.graph import Op, Value
from .attributes import Layout, is_tensor, layout_of
from .indices.audit import Doubt
from .indices.sites import relied_bits
from .layouts import Shape, linear
from .miscompiles import blamed
from .model import Model
from .steps import Step

type _Way = tuple[Step, ...]
"""From the layout in which a clone is wanted back to that of an op behind it."""


def _avoids(
    layout: Layout,
    allowed: Layout | None,
    way: _Way,
    shape: Shape,
    runs: tuple[int, ...],
    is_access: bool,
    bits: int,
) -> bool:
    if layout is allowed:
        return True
    for step in way:
        if (inner := step.backward(layout)) is None:
            return True
        layout = inner
    return not relied_bits(layout, shape, runs, is_access) & bits


def _forbidden(doubt: Doubt) -> int:
    site, stock = doubt.site, layout_of(doubt.site.value)
    form = linear(stock, site.value.type.shape)
    # Registers that hold copies may have kept stock from using a run.
    if doubt.example or form is None or 0 in form.columns(REGISTER):
        return doubt.bits
    return doubt.bits & ~relied_bits(stock, form.shape, doubt.runs, site.is_access)


def _deciders(m: Model, value: Value) -> list[tuple[Variable, _Way]]:
    """The variables that decide in which layouts a clone is computed."""
    found: dict[tuple[Variable, _Way], None] = {}
    pending: list[tuple[Value, _Way]] = [(value, ())]
    seen = set(pending)
    while pending:
        value, way = pending.pop()
        for user, position in value.uses:
            if (user, position) in m.uses:
                found[m.uses[user, position].variable, way] = None
            elif user.results and is_tensor(result := user.results[0]) and result in m.clones:
                step = m.clones.steps.get(user)
                plain = step is None or type(step) is Step
                if (onward := (result, way if plain or not step else (step, *way))) not in seen:
                    seen.add(onward)
                    pending.append(onward)
    return list(found)


def _variables(m: Model, op: Op, value: Value) -> list[tuple[Variable, _Way]]:
    if value.owner is not op:
        return [(m.uses[op, op.operands.index(value)].variable, ())]
    return _deciders(m, value) if value in m.clones else [(m.values[value], ())]


def require_proofs(m: Model) -> None:
    """Once every op has had its rule. Gluon's layouts are those that stock would use."""
    for site, release, example in m.audit.mended:
        m.mend(site.op, blamed(m, release, example))
    for doubt in m.audit.doubts:
        op, value, is_access = doubt.site[:3]
        is_false = doubt.example is not None and (doubt.release is m.release or not m.checking)
        if doubt.example and not is_false:
            m.notice("assumed_release", blamed(m, doubt.release, doubt.example), op)
        if not (bits := _forbidden(doubt)) or (m.gluon and not is_false):
            continue
        doing = "take these addresses as neighbours" if is_access else "compute these elements once"
        message = doubt.example or f"would {doing}, and nothing proves that it may"
        rule, facts = (
            "belief.false" if is_false else "belief.unproved",
            (value.type.shape, doubt.runs, is_access, bits),
        )
        for variable, way in _variables(m, op, value):
            holds = relation(_avoids, None if is_false else m.stated[variable], way, *facts)
            m.require(
                op, variable, holds, rule, blamed(m, doubt.release, message), miscompiles=True
            )
