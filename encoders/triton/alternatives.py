"""Good answers that really differ: for the ranker to choose from, and for timing on the GPU."""

from collections.abc import Hashable, Iterable, Sequence
from math import inf

from ...solver.alternatives import TRIAL_RLIMIT, Neighbourhood, distinct
from ...solver.budget import Budget
from ...solver.problem import Assignment, Variable
from ..prices import Priced
from .costs import arithmetic
from .layouts import linear
from .model import Model
from .targets import FLOOR, Target, Work

DISTANCES = (0.1, 0.03, 0)
"""How unlike two answers' work must be, as a share of the best one's. Each is tried in turn."""


def _meaning(m: Model, assignment: Assignment, variable: Variable) -> Hashable:
    found = linear(assignment[variable], m.subjects[variable].value.type.shape)
    return found or assignment[variable]


def _principal(m: Model, group: list[Variable]) -> list[Variable]:
    """A variable for each group that touches memory or combines elements, and is nearly as large
    as the largest such: answers that differ only in a row of scalars are not worth timing."""
    working = {
        scope[0]
        for scope, amount, *_ in m.problem.costs
        if isinstance(amount, Priced) and amount.work.function is not arithmetic
    }
    sizes = {
        variable: m.subjects[variable].value.type.size
        for variable in sorted(working)
        if len(m.problem.domains[variable]) > 1
    }
    largest = max(sizes.values(), default=0)
    chosen = {group[v]: v for v, size in sizes.items() if 16 * size >= largest}
    buffers = {group[v]: v for _, _, v, _ in m.transfers if len(m.problem.domains[v]) > 1}
    return [*chosen.values(), *buffers.values()]


class Rivals:
    """The cheapest answer with each candidate forced on each principal group.

    Two answers differ if some thread holds other elements of a principal value.
    """

    def __init__(self, m: Model, group: list[Variable]) -> None:
        self._m, self._principal = m, _principal(m, group)

    def _meaning(self, answer: Assignment) -> Hashable:
        return tuple(_meaning(self._m, answer, v) for v in self._principal)

    def _others(
        self, known: Sequence[Assignment], found: list[tuple[int, Assignment]]
    ) -> list[Assignment]:
        answers = [*known, *(answer for _, answer in sorted(found, key=lambda priced: priced[0]))]
        unlike = distinct(answers, self._meaning, len(answers))
        return [answer for answer in unlike if not any(answer is each for each in known)]

    def near(
        self, known: Sequence[Assignment], budget: Budget, most: int, below: float = inf
    ) -> list[Assignment]:
        """Of those that cost less than `below`, and convert only where a known answer does, or
        nowhere. Cheapest first."""
        problem, found = self._m.problem, list[tuple[int, Assignment]]()
        pairs = [(c.source, use.variable) for c in problem.conversions.values() for use in c.uses]
        nowhere = [None] * len(problem.domains)
        patterns = {tuple(a[v] == a[use] for v, use in pairs): a for a in (*known, nowhere)}
        for like in patterns.values():
            around = Neighbourhood(problem, budget.with_rlimit(0), converting_like=like)
            found += around.rivals(self._principal, (), most)
        return self._others(known, [(cost, answer) for cost, answer in found if cost < below])

    def anywhere(self, known: Sequence[Assignment], budget: Budget) -> list[Assignment]:
        around = Neighbourhood(self._m.problem, budget.with_rlimit(TRIAL_RLIMIT))
        return self._others(known, around.rivals(self._principal, known))


def varied(target: Target, works: Iterable[Work], kept: int, count: int) -> list[int]:
    """The places of `count` answers: the first `kept`, then the earliest that do different kinds
    of work, since the model is least sure how those compare."""
    prices = target.weights._replace(**dict.fromkeys(FLOOR, 0))
    profiles = [[a * price for a, price in zip(work, prices, strict=True)] for work in works]
    chosen = list(range(kept))
    for share in DISTANCES:
        least = share * sum(profiles[0])
        for number, profile in enumerate(profiles):
            if len(chosen) < count and all(
                number != other
                and sum(abs(a - b) for a, b in zip(profile, profiles[other], strict=True)) >= least
                for other in chosen
            ):
                chosen.append(number)
    return chosen[:count]
