"""Checks and prices an assignment directly: no Z3, no presolve and no tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .problem import Assignment, Constraint, Origin, Problem, Scope, Use


class Charge(NamedTuple):
    """One item of an assignment's cost. A conversion's scope is its source and the paying use."""

    amount: int
    scope: Scope
    origin: Origin
    conversion: bool = False


class WrongAnswerError(AssertionError):
    """The search returned an assignment that the check rejects. Always a bug in tilesat."""


def violations(problem: Problem, assignment: Assignment) -> list[Constraint]:
    return [c for c in problem.constraints if not c.holds(*[assignment[v] for v in c.scope])]


def is_legal(problem: Problem, assignment: Assignment) -> bool:
    in_domains = all(v in d.index for v, d in zip(assignment, problem.domains, strict=True))
    return in_domains and not violations(problem, assignment)


def charges(problem: Problem, assignment: Assignment) -> Iterator[Charge]:
    for cost in problem.costs:
        if amount := cost.weight * cost.amount(*[assignment[v] for v in cost.scope]):
            yield Charge(amount, cost.scope, cost.origin)
    for source, price, uses in problem.conversions.values():
        payers: dict[Any, Use] = {}
        for use in uses:
            target = assignment[use.variable]
            if target != assignment[source] and use.weight > payers.setdefault(target, use).weight:
                payers[target] = use
        for target, use in payers.items():
            if amount := use.weight * (price(assignment[source], target) or 0):
                yield Charge(amount, (source, use.variable), use.origin, conversion=True)


def total_cost(problem: Problem, assignment: Assignment) -> int:
    return sum(charge.amount for charge in charges(problem, assignment))
