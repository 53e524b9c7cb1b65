"""Minimal correction sets: the fewest groups of constraints without which a Problem has an answer.

Every correction must touch every core, so Z3 proposes the smallest set that touches the cores known
so far. Either the Problem solves without that set, or it yields one more core.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from ..budget import Budget
from ..problem import Constraint, Problem
from ..search import optimize
from .conflict import minimal_core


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


def corrections[Group: Hashable](
    problem: Problem,
    group_of: Callable[[Constraint], Group | None],
    solve: Callable[[Problem], optimize.Solution],
    budget: Budget,
) -> Iterator[Correction[Group]]:
    """Of an unsat Problem. Smallest first, each with the solution that proves it.

    A constraint in no group stays. Ends early, and claims nothing, if the budget runs out.
    """
    owners = [group_of(constraint) for constraint in problem.constraints]
    sets = _HittingSets[Group]()

    def learn(unsat: Problem) -> None:
        core = minimal_core(unsat, budget, confirm=False).constraints
        sets.touch([group for group in dict.fromkeys(map(group_of, core)) if group is not None])

    learn(problem)
    while not budget.exhausted and (groups := sets.smallest(budget)) is not None:
        aside = set(groups)
        pairs = zip(problem.constraints, owners, strict=True)
        rest = problem.with_constraints([c for c, owner in pairs if owner not in aside])
        solution = solve(rest)
        if solution.status == "unknown":
            return
        if solution.status == "unsat":
            learn(rest)
        else:
            sets.block(groups)
            yield Correction(groups, rest, solution)
