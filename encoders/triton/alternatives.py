"""The best answers that really differ, for timing on the GPU."""

from collections.abc import Hashable
from dataclasses import replace

from ...solver import optimize
from ...solver.budget import Budget
from ...solver.problem import Assignment, Problem, Variable, domain
from ...solver.verify import is_legal, total_cost
from .attributes import is_tensor
from .costs import total_work
from .layouts import linear
from .model import Model
from .targets import FLOOR

MOST_TRIALS = 160
DISTANCES = (0.1, 0.03, 0)
"""How unlike two answers' work must be, as a share of the best one's. Each is tried in turn."""
_INCIDENTAL = ("arithmetic", "index", "stock.margin")
_TRIAL_RLIMIT = 100_000


def _meaning(m: Model, assignment: Assignment, variable: Variable) -> Hashable:
    found = linear(assignment[variable], m.subjects[variable].value.type.shape)
    return found or assignment[variable]


def _principal(m: Model, group: list[Variable]) -> list[Variable]:
    """A variable for each group that touches memory or combines elements, and is nearly as large
    as the largest such: answers that differ only in a row of scalars are not worth timing."""
    working = {c.scope[0] for c in m.problem.costs if c.origin.rule not in _INCIDENTAL}
    sizes = {
        variable: m.subjects[variable].value.type.size
        for variable in sorted(working)
        if len(m.problem.domains[variable]) > 1
    }
    largest = max(sizes.values(), default=0)
    chosen = {group[v]: v for v, size in sizes.items() if 16 * size >= largest}
    buffers = {group[v]: v for _, _, v, _ in m.transfers if len(m.problem.domains[v]) > 1}
    return [*chosen.values(), *buffers.values()]


def _profile(m: Model, assignment: Assignment) -> list[float]:
    """The price of each kind of work that layouts can change."""
    work = total_work(m.problem, assignment)._replace(**dict.fromkeys(FLOOR, 0))
    return [amount * weight for amount, weight in zip(work, m.target.weights, strict=True)]


def _forced(problem: Problem, variable: Variable, layout: Hashable) -> Assignment | None:
    domains = list(problem.domains)
    domains[variable] = domain((layout,))
    return optimize.solve(
        replace(problem, domains=domains), Budget(rlimit=_TRIAL_RLIMIT)
    ).assignment


def distinct_answers(
    m: Model, group: list[Variable], best: Assignment, stock: Assignment | None, count: int
) -> list[Assignment]:
    """`best`, then the cheapest with each candidate forced on each principal group, by cost.

    Two answers differ if some thread holds other elements of a principal value. Those that do
    different kinds of work come first, since the model is least sure how they compare.
    """
    problem, principal = m.problem, _principal(m, group)
    first = [best]
    if stock is not None and list(stock) != list(best) and is_legal(problem, stock):
        first.append(stock)
    trials = [
        (rank, variable, layout)
        for variable in principal
        for rank, layout in enumerate(problem.domains[variable].values)
        if is_tensor(m.subjects[variable].value) or rank < 8
    ]
    found: list[Assignment] = []
    for _, variable, layout in sorted(trials, key=lambda trial: trial[:2])[:MOST_TRIALS]:
        if count > len(first) and not any(answer[variable] is layout for answer in first + found):
            found += filter(None, [_forced(problem, variable, layout)])
    found.sort(key=lambda answer: total_cost(problem, answer))
    meanings = [tuple(_meaning(m, answer, v) for v in principal) for answer in first + found]
    profiles = [_profile(m, answer) for answer in first + found]
    chosen = list(range(len(first)))
    for share in DISTANCES:
        least = share * sum(profiles[0])
        for number, profile in enumerate(profiles):
            if len(chosen) < count and all(
                meanings[number] != meanings[other]
                and sum(abs(a - b) for a, b in zip(profile, profiles[other], strict=True)) >= least
                for other in chosen
            ):
                chosen.append(number)
    rest = [(first + found)[number] for number in chosen[1:count]]
    return [best, *sorted(rest, key=lambda answer: total_cost(problem, answer))]
