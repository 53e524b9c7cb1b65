"""Why a value has its layout, and what another would cost or break."""

import re
from collections.abc import Hashable

from ...encoders.encoding import Encoding
from ...encoders.errors import InputError, Location
from ...encoders.ir.graph import Value
from ...solver.budget import OutOfTimeError
from ...solver.explain.conflict import minimal_core, narrowed
from ...solver.problem import Constraint, Origin, Problem, relation
from ...solver.search import optimize
from ..schemas import Choice, Force, WhatIf, Why
from ..solving.overrides import apply_overrides, forced, laid_out, replacing_force, unknown_layouts
from ..solving.run import Run
from .conflicts import tell
from .locations import Mentions
from .pricing import differences
from .view import layout_name

MOST_VALUES = 8
"""Of the values that one line defines, the last so many are answered for."""

_UNKNOWN = optimize.Solution("unknown", None, None, 0, optimize.Statistics())
_ID = re.compile(r"\d{1,9}")
_PLACE = re.compile(r"(.*?):(\d{1,9})(?::(\d{1,9}))?")


def _is_at(frame: Location, file: str, line: int, column: str | None) -> bool:
    """Either path may be the end of the other."""
    ours, theirs = (f"/{path.replace('\\', '/').removeprefix('./')}" for path in (frame.file, file))
    same_file = not file or ours.endswith(theirs) or theirs.endswith(ours)
    return same_file and frame.line == line and (column is None or frame.column == int(column))


def select(mentions: Mentions, wanted: str) -> list[Value]:
    encoding, wanted = mentions.encoding, wanted.strip()
    if _ID.fullmatch(wanted):
        laid_out(encoding, int(wanted))
        return [encoding.graph.values[int(wanted)]]
    if not (place := _PLACE.fullmatch(wanted)):
        raise InputError("unknown_value", f"{wanted!r} is neither a value's id nor FILE:LINE")
    held = {value.id: value for _, (value, user) in encoding.variables() if user is None}
    values = [held[number] for number in sorted(held)]
    file, line, column = place[1], int(place[2]), place[3]

    def frames(value: Value) -> tuple[Location, ...]:
        return value.owner.frames or tuple(filter(None, [mentions.location(value.owner.index)]))

    if found := [v for v in values if any(_is_at(f, file, line, column) for f in frames(v))]:
        # A line's constants have no choice, and nobody asks about them.
        domains = encoding.problem.domains
        free = {s.value.id for v, s in encoding.variables() if not s.user and len(domains[v]) > 1}
        return ([value for value in found if value.id in free] or found)[-MOST_VALUES:]
    known = dict.fromkeys(f"{f.file}:{f.line}" for value in values for f in frames(value))
    nearest = sorted(known, key=lambda where: abs(int(where.rpartition(":")[2]) - line))[:5]
    detail = f"no value with a layout is defined at {wanted}"
    raise InputError("unknown_value", detail + f"; try {', '.join(nearest)}" * bool(nearest))


def _differs(*arguments: Hashable) -> bool:
    *layouts, chosen = arguments
    return tuple(layouts) != chosen


def _outside(candidate: Hashable, spared: frozenset[Hashable]) -> bool:
    return candidate not in spared


def _plus(problem: Problem, constraint: Constraint) -> Problem:
    return problem.with_constraints([*problem.constraints, constraint])


class _Answerer:
    def __init__(
        self, run: Run, encoding: Encoding, best: optimize.Solution, choice: Choice | None = None
    ) -> None:
        assert best.assignment is not None and best.cost is not None
        self.run, self.encoding, self.mentions = run, encoding, Mentions(run, encoding)
        self.best, self.cost, self.choice = best.assignment, best.cost, choice
        self.left = narrowed(encoding.problem, encoding.problem.constraints)

    def _solve(self, problem: Problem) -> optimize.Solution:
        if self.run.budget.exhausted:
            return _UNKNOWN
        return self.run.optimum(self.encoding, problem)

    def _replaces(self, new: Force, old: Force) -> bool:
        return forced(self.encoding, new).scope == forced(self.encoding, old).scope

    def _priced(self, value: Value, layout: str, other: optimize.Solution) -> WhatIf:
        force = Force(value=value.id, layout=layout)
        forces = [f for f in self.run.request.options.force if not self._replaces(force, f)]
        forces.append(force)
        options = {"force": [force.model_dump() for force in forces]}
        answer = WhatIf(layout=layout, status=other.status, cost=other.cost, options=options)
        if other.assignment is not None and other.cost is not None:
            answer.extra_cost = other.cost - self.cost
            answer.charges = differences(self.mentions, other.assignment, self.best)
        return answer

    def what_if(self, force: Force) -> WhatIf | None:
        """None if the layout is no candidate for the value."""
        if any(unknown_layouts(self.encoding, [force])):
            return None
        problem = replacing_force(self.encoding.problem, forced(self.encoding, force))
        value = self.encoding.graph.values[force.value]
        answer = self._priced(value, force.layout, self._solve(problem))
        if answer.status == "unsat":
            answer.conflict = tell(
                self.mentions, minimal_core(problem, self.run.budget), self.run.budget
            )
        return answer

    def why(self, value: Value) -> Why:
        problem, scope = self.encoding.problem, tuple(laid_out(self.encoding, value.id))
        origin = Origin("why", "another layout", value.owner.index)
        chosen = tuple(self.best[v] for v in scope)
        question = Constraint(scope, relation(_differs, chosen), origin)
        other = self._solve(_plus(problem, question))
        answer = Why(
            **self.mentions.fields(value.owner.index),
            value=value.id,
            type=str(value.type),
            layout=layout_name(scope, self.best) or "",
            summary="",
        )
        candidates = problem.domains[scope[0]].values
        spared = frozenset(chosen[:1] if other.status == "unsat" else self.left[scope[0]].values)
        answer.ruled_out = [str(c) for c in candidates if c not in spared]
        if other.status != "unsat":
            question = Constraint(scope[:1], relation(_outside, spared), origin)
        if answer.ruled_out:
            core = minimal_core(_plus(problem, question), self.run.budget, confirm=False)
            if core.minimal:
                answer.constraints = tell(
                    self.mentions, core, self.run.budget, question
                ).constraints
        if layout := layout_name(scope, other.assignment):
            answer.runner_up = self._priced(value, layout, other)
        verdict = _verdict(answer, other.status, self.choice)
        answer.summary = f"{self.mentions.mention_value(value)} has {answer.layout}: {verdict}"
        return answer


def _verdict(answer: Why, others: optimize.Status, choice: Choice | None) -> str:
    if others == "unsat":
        return "no other candidate is legal" if answer.ruled_out else "it is the only candidate"
    if answer.runner_up is None or answer.runner_up.extra_cost is None:
        return "time ran out before another legal layout was found"
    other, extra = answer.runner_up.layout, answer.runner_up.extra_cost
    if extra <= 0 and choice and choice.cheapest_cost < (answer.runner_up.cost or 0) - extra:
        return f"{other} would cost {f'{-extra} less' if extra else 'the same'}; {choice.message}"
    if extra < 0:
        return f"the search was cut short, and {other} would cost {-extra} less"
    if extra == 0:
        return f"{other} would cost the same, and comes later in the order of preference"
    return f"the next best{' found' * (others != 'optimal')}, {other}, would cost {extra} more"


def answers(
    run: Run,
    encoding: Encoding,
    best: optimize.Solution,
    choice: Choice | None,
    wanted: str,
    layout: str | None,
) -> list[Why]:
    answerer = _Answerer(run, encoding, best, choice)
    whys = [answerer.why(value) for value in select(answerer.mentions, wanted)]
    if layout is None:
        return whys
    # As in a solve, a layout is impossible only once there are no more candidates to try.
    open_questions = whys
    while True:
        for why in open_questions:
            why.what_if = answerer.what_if(Force(value=why.value, layout=layout))
        if any(why.what_if for why in whys):
            open_questions = [w for w in whys if w.what_if and w.what_if.status == "unsat"]
        try:
            if not open_questions or (wider := run.encoded(answerer.encoding.widened)) is None:
                break
            apply_overrides(wider, run.request.options)
            best = run.optimum(wider, wider.problem)
        except OutOfTimeError:
            best = _UNKNOWN
        if best.assignment is None:
            for what_if in filter(None, (why.what_if for why in open_questions)):
                what_if.status = "unknown"
            break
        assert wider is not None
        answerer = _Answerer(run, wider, best)
    if not any(why.what_if for why in whys):
        force = Force(value=whys[-1].value, layout=layout)
        raise next(unknown_layouts(answerer.encoding, [force]))
    return [why for why in whys if why.what_if]
