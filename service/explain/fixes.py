"""Changes that end a conflict. The kernel has been solved with each that has a cost."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from ...encoders.encoding import Encoding
from ...encoders.errors import InputError, Location
from ...solver.budget import RLIMIT_PER_SECOND, Budget, OutOfTimeError
from ...solver.explain.conflict import is_conversion
from ...solver.explain.corrections import Correction, corrections
from ...solver.problem import EQUAL, Assignment, Constraint, Origin, Problem
from ...solver.search import optimize
from ...solver.verify import violations
from ..schemas import Fix, Force
from ..solving.overrides import apply_overrides
from ..solving.run import Run
from .conflicts import listed
from .locations import Locations, Mentions

MOST_CORRECTIONS = 3
_MOST_NOTICES = 2
_MOST_PHRASES = 4

_PERMISSIONS = {
    "repair": "pass repair=True to convert through shared memory",
    "reswizzle": "pass reswizzle=True to let tilesat choose the shared layouts",
}

type _Annotation = tuple[int, ...]
"""The ops that one piece of source text became: several, where a loop was unrolled."""


def _share(budget: Budget) -> Budget:
    """A fix needs an answer, and no proof that it is the best."""
    return budget.with_rlimit(RLIMIT_PER_SECOND)


def _changes(run: Run, widest: Encoding, budget: Budget) -> list[Fix]:
    """Among the narrowest candidates if it can, since a request that tries a fix starts there."""
    try:
        narrowest = run.encode()
    except OutOfTimeError:
        return []
    apply_overrides(narrowest, run.request.options)
    found = _Editor(run, narrowest, budget).changes()
    if narrowest.problem.domains != widest.problem.domains and (not found or found[0][0] > 1):
        found = _Editor(run, widest, budget).changes() or found
    return [fix for _, fix in found]


def _converts(problem: Problem, core: list[Constraint]) -> bool:
    """Whether a conversion leads to or from any variable of the core."""
    sides = {v for c in problem.constraints if is_conversion(c) for v in c.scope}
    return not core or any(not sides.isdisjoint(constraint.scope) for constraint in core)


def fixes(run: Run, widest: Encoding, core: list[Constraint]) -> tuple[list[Fix], bool]:
    """The fixes for an unsat encoding, and whether there was time to try everything.

    Takes at most half of the time that is left, so that the conflict itself is still told.
    """
    budget = Budget((run.budget.deadline - time.monotonic()) / 2)
    annotated = any(constraint.origin.annotation for constraint in core)
    offered, unsolved = _changes(run, widest, budget) if annotated else [], []
    # Repair does nothing for a core about what never converts, such as buffers. It can then only
    # matter to a second conflict, which keeps a change to this one from being enough.
    hopeless = not _converts(widest.problem, core) and (offered or not annotated)
    for option in _PERMISSIONS:
        if getattr(run.wishes, option) or budget.exhausted or (option == "repair" and hopeless):
            continue
        granted: dict[str, Any] = {option: True}
        try:
            encoding, solution = run.search(
                run.encode(replace(run.wishes, **granted)), _share(budget)
            )
        except (InputError, OutOfTimeError):
            continue
        if solution.assignment is not None:
            offered.append(_permission(Mentions(run, encoding), solution, option))
        elif solution.status == "unsat":
            unsolved.append((option, encoding))
    for option, encoding in unsolved:
        for _, fix in () if offered else _Editor(run, encoding, budget).changes():
            fix.message, fix.options[option] = f"{fix.message}, and {_PERMISSIONS[option]}", True
            offered.append(fix)
    for _, message, op in widest.remedies(core):
        location = op and Locations(run).location(op.index)
        offered.append(Fix(message=message, location=location))
    return offered, not budget.exhausted


class _Editor:
    """Finds changes to the annotations of one unsat encoding."""

    def __init__(self, run: Run, encoding: Encoding, budget: Budget) -> None:
        self.run, self.mentions, self.budget = run, Mentions(run, encoding), budget
        self.said: defaultdict[int, list[Constraint]] = defaultdict(list)
        for constraint in encoding.problem.constraints:
            if constraint.origin.annotation:
                self.said[constraint.origin.op].append(constraint)

    def _solve(self, problem: Problem) -> optimize.Solution:
        return self.run.optimum(self.mentions.encoding, problem, _share(self.budget))

    def changes(self) -> list[tuple[int, Fix]]:
        """Each with the number of annotations that it changes: fewest first, then cheapest."""
        if not self.said or self.budget.exhausted:
            return []
        alike: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index, constraints in self.said.items():
            op = self.mentions.ops[index]
            alike[op.frames or index, op.name, *(c.origin.message for c in constraints)].append(
                index
            )
        annotations = {index: group for group in map(tuple, alike.values()) for index in group}

        def group_of(constraint: Constraint) -> _Annotation | None:
            return annotations[constraint.origin.op] if constraint.origin.annotation else None

        found = corrections(self.mentions.encoding.problem, group_of, self._solve, self.budget)
        sized = [(len(c.groups), self._fix(c)) for c in islice(found, MOST_CORRECTIONS)]
        return sorted(sized, key=lambda pair: (pair[0], pair[1].cost))

    @cached_property
    def _callers(self) -> Counter[tuple[Location, ...]]:
        """How many of the annotations' distinct stacks start with some frames."""
        stacks = {self.mentions.ops[index].user_frames for index in self.said}
        return Counter(stack[: depth + 1] for stack in stacks for depth in range(len(stack)))

    def _mention(self, index: int) -> str:
        """With its caller, if only that tells it from another annotation, as in a helper."""
        mentions, frames = self.mentions, self.mentions.ops[index].user_frames
        for depth, frame in enumerate(frames):
            if self._callers[frames[: depth + 1]] == 1:
                return mentions.mention_caller(index, frame) if depth else mentions.mention(index)
        return mentions.mention(index)

    def _fix(self, correction: Correction[_Annotation]) -> Fix:
        by_op, groups = self.said, sorted(correction.groups)
        problem, solution = correction.problem, correction.solution
        # One edit to the source changes all the ops of a group alike.
        alike = [
            pair
            for first, *others in groups
            for other in others
            for ours, theirs in zip(by_op[first], by_op[other], strict=True)
            for pair in zip(ours.scope, theirs.scope, strict=False)
        ]
        if alike and (tied := self._with(problem, alike)):
            problem, solution = tied
        bypasses = {op: self._bypass(op) for group in groups for op in group}
        removed = self._with(problem, [pair for pair in bypasses.values() if pair])
        if removed and (removed[1].cost or 0) <= (solution.cost or 0):
            solution = removed[1]
        else:
            bypasses = {}
        assignment, phrases, forces = solution.assignment, list[str](), list[Force]()
        code: list[str] = []
        assert assignment is not None
        for group in groups:
            for op in group:
                if broken := violations(problem.with_constraints(by_op[op]), assignment):
                    removable = all(map(bypasses.get, group))
                    phrases.append(self._phrase(broken, assignment, removable))
                    code += self._code(broken, assignment)
                    forces += self._forces(broken, assignment)
        phrases = list(dict.fromkeys(phrases))
        if len(phrases) > _MOST_PHRASES:
            phrases[_MOST_PHRASES:] = [f"{len(phrases) - _MOST_PHRASES} more (see its options)"]
        given = self.run.request.options
        options: dict[str, Any] = {
            "set_aside": sorted({*given.set_aside, *(op for group in groups for op in group)}),
            "force": [force.model_dump() for force in dict.fromkeys([*given.force, *forces])],
        }
        return Fix(
            message="; and ".join(phrases),
            location=self.mentions.location(groups[0][0]),
            cost=solution.cost,
            options=options,
            code=list(dict.fromkeys(code)),
        )

    def _with(
        self, problem: Problem, equal: list[tuple[int, int]]
    ) -> tuple[Problem, optimize.Solution] | None:
        if not equal or self.budget.exhausted:
            return None
        origin = Origin("fix", "a fix needs these to agree", 0)
        extra = [Constraint(pair, EQUAL, origin) for pair in equal if pair[0] != pair[1]]
        problem = problem.with_constraints(problem.constraints + extra)
        solution = self._solve(problem)
        return None if solution.assignment is None else (problem, solution)

    def _bypass(self, index: int) -> tuple[int, int] | None:
        """The variables that are one once a hint is removed. A hint left in place may convert."""
        encoding, op = self.mentions.encoding, self.mentions.ops[index]
        if op.name not in encoding.hints or len(op.operands) != 1 or len(op.results) != 1:
            return None
        sides = [encoding.variables_of(value.id) for value in (*op.operands, *op.results)]
        return (sides[0][0], sides[1][0]) if all(len(side) == 1 for side in sides) else None

    def _code(self, broken: list[Constraint], assignment: Assignment) -> list[str]:
        variables = [constraint.scope[0] for constraint in broken if len(constraint.scope) == 1]
        names = (self.mentions.encoding.code(v, assignment[v]) for v in variables)
        return list(dict.fromkeys(filter(None, names)))

    def _phrase(self, broken: list[Constraint], assignment: Assignment, removable: bool) -> str:
        encoding, what = self.mentions.encoding, self._mention(broken[0].origin.op)
        if advice := [a for c in broken if (a := encoding.advice(c, assignment))]:
            return f"in {what}, {listed(list(dict.fromkeys(advice)))}"
        names = self._code(broken, assignment)
        if not names:
            return f"drop what {what} demands: {broken[0].origin.message}"
        if removable:
            return f"remove {what}, or change it to {listed(names)}"
        return f"change {what} to {listed(names)}"

    def _forces(self, broken: list[Constraint], assignment: Assignment) -> Iterator[Force]:
        encoding = self.mentions.encoding
        for variable in (c.scope[0] for c in broken if len(c.scope) == 1):
            name = str(assignment[variable])
            own = (s.value for s in self.mentions.subjects[variable] if s.user is None)
            value = next(own, None)
            if value and encoding.candidate(variable, name) == assignment[variable]:
                yield Force(value=value.id, layout=name)


def _permission(mentions: Mentions, solution: optimize.Solution, option: str) -> Fix:
    notices = [n for n in mentions.encoding.notices(solution.assignment) if n.code == option]
    details = list(dict.fromkeys(notice.message for notice in notices))
    if len(details) > _MOST_NOTICES:
        details[_MOST_NOTICES:] = [f"and {len(details) - _MOST_NOTICES} more"]
    return Fix(
        message=_PERMISSIONS[option] + (f" ({'; '.join(details)})" if details else ""),
        location=next((mentions.location(n.op.index) for n in notices if n.op), None),
        cost=solution.cost,
        options={option: True},
        code=[f"tilesat.clients.install({option}=True)"],
    )
