"""Minimal correction sets: the fewest groups of constraints without which a Problem has an answer.

Every correction must touch every core, so Z3 proposes the smallest set that touches the cores known
so far. Either the Problem solves without that set, or it yields one more core. Where cores are
many that would take a solve for each, so the search itself then chooses which groups to break.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from ..budget import Budget
from ..problem import Constraint, Origin, Problem, Variable, domain, relation
from ..search import optimize
from .conflict import minimal_core

MOST_REFUSALS = 8
"""Of proposed sets, in a row."""

_SWITCH = domain((False, True))
_BREAKING = Origin("correction", "each group that is broken counts", 0)


class Correction[Group](NamedTuple):
    groups: list[Group]
    problem: Problem
    """The Problem without them."""
    solution: optimize.Solution


class _HittingSets[Group: Hashable]:
    def __init__(self) -> None:
        self._numbers: dict[Group, int] = {}
        self._cores: list[list[Group]] = []
        self._blocked: list[list[Group]] = []

    def touch(self, groups: list[Group]) -> None:
        for group in groups:
            self._numbers.setdefault(group, len(self._numbers))
        self._cores.append(groups)

    def block(self, groups: list[Group]) -> None:
        """Rules out this set, and every set that holds it."""
        self._blocked.append(groups)

    def smallest(self, budget: Budget) -> list[Group] | None:
        """None if no set is left, or no budget."""
        blocked = [set(groups) for groups in self._blocked]
        alone = [[g] for g in self._numbers if {g} not in blocked]
        if single := next((s for s in alone if all(s[0] in core for core in self._cores)), None):
            return single
        if any(all({group} in blocked for group in core) for core in self._cores):
            return None
        return self._ask_z3(budget)

    def _ask_z3(self, budget: Budget) -> list[Group] | None:
        import z3

        context = z3.Context()
        optimiser = z3.Optimize(ctx=context)
        chosen = {group: z3.Bool(f"g{n}", context) for group, n in self._numbers.items()}
        for switch in chosen.values():
            optimiser.add_soft(z3.Not(switch))
        optimiser.add([z3.Or([chosen[g] for g in core]) for core in self._cores])
        optimiser.add([z3.Or([z3.Not(chosen[g]) for g in found]) for found in self._blocked])
        if budget.check(optimiser) != z3.sat:
            return None
        model = optimiser.model()
        return [group for group, switch in chosen.items() if z3.is_true(model[switch])]


def _holds_unless_broken(*arguments: Any) -> bool:
    *values, is_broken, holds = arguments
    return bool(is_broken or holds(*values))


def _fewest_broken[Group: Hashable](
    problem: Problem, owners: list[Group | None], kept: set[Group], budget: Budget
) -> list[Group] | None:
    """Each group but the `kept` gets a switch that breaks it, and only switches cost anything."""
    relaxed, switches = Problem(list(problem.domains)), dict[Group, Variable]()
    for (scope, holds, origin), group in zip(problem.constraints, owners, strict=True):
        if group is not None and group not in kept:
            if group not in switches:
                switches[group] = relaxed.variable(_SWITCH)
                relaxed.charge((switches[group],), relation(int), 1, _BREAKING)
            scope, holds = (*scope, switches[group]), relation(_holds_unless_broken, holds)
        relaxed.require(scope, holds, origin)
    answer = optimize.solve(relaxed, budget).assignment
    return None if answer is None else [group for group, v in switches.items() if answer[v]]


def corrections[Group: Hashable](
    problem: Problem,
    group_of: Callable[[Constraint], Group | None],
    solve: Callable[[Problem], optimize.Solution],
    budget: Budget,
) -> Iterator[Correction[Group]]:
    """Of an unsat Problem. Smallest first, each with the solution that proves it.

    A constraint in no group stays. Ends early, and claims nothing, if the budget runs out.
    Among many cores only the first is sure to be the smallest, and only a few more follow.
    """
    owners = [group_of(constraint) for constraint in problem.constraints]
    sets = _HittingSets[Group]()

    def learn(unsat: Problem) -> None:
        core = minimal_core(unsat, budget, confirm=False).constraints
        sets.touch([group for group in dict.fromkeys(map(group_of, core)) if group is not None])

    learn(problem)
    refusals, kept = 0, set[Group]()
    while not budget.exhausted:
        if refusals < MOST_REFUSALS:
            groups = sets.smallest(budget)
        else:
            groups = _fewest_broken(problem, owners, kept, budget)
        if not groups:
            return
        aside = set(groups)
        pairs = zip(problem.constraints, owners, strict=True)
        rest = problem.with_constraints([c for c, owner in pairs if owner not in aside])
        solution = solve(rest)
        if solution.status == "unknown":
            return
        if solution.status == "unsat":
            refusals += 1
            learn(rest)
        else:
            refusals = 0 if refusals < MOST_REFUSALS else refusals
            sets.block(groups)
            kept.add(groups[0])
            yield Correction(groups, rest, solution)
