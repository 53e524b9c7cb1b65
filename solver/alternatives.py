"""Good answers besides the best: what is cheapest once one variable has another candidate."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from math import inf

from .budget import Budget
from .problem import EQUAL, Assignment, Domain, Problem, Variable, domain
from .search.eliminate import LARGEST_TABLE, Factors
from .search.optimize import cheapest
from .search.presolve import Network, simplify

MOST_TRIALS = 160
TRIAL_RLIMIT = 100_000
MOST_HARD_TRIALS = 4
"""Those that use up their `rlimit`. The trials after them do without Z3."""


class Neighbourhood:
    """A Problem, presolved once for many trials. Callers check what they keep.

    Each trial has the `rlimit` of `budget`, and none starts after its deadline.

    With `converting_like`, only the answers that convert nowhere else than that one does. Nearly
    all variables then merge, which makes the search many times quicker.
    """

    def __init__(
        self, problem: Problem, budget: Budget, converting_like: Assignment | None = None
    ) -> None:
        network = Network.of(problem)
        if (like := converting_like) is not None:
            pairs = [(source, use) for source, _, uses in network.conversions for use in uses]
            network.constraints += [((a, b), EQUAL) for a, b in pairs if like[a] == like[b]]
        variables = range(len(problem.domains))
        self._network, names = simplify(network) or (Network.of(Problem()), None)
        self._names = [names[variable] for variable in variables] if names else []
        """Empty if there is no answer."""
        self._budget, self._hard_trials = budget, 0
        self._eliminated: dict[Variable, Factors | None] = {}

    def candidates(self, variable: Variable) -> Domain:
        """Those that presolve could not rule out."""
        return self._network.domains[self._names[variable]]

    def best_with(
        self, variable: Variable, candidates: Iterable[Hashable]
    ) -> tuple[int, Assignment] | None:
        """The cheapest answer that gives `variable` one of `candidates`, after its cost."""
        domains = self._network.domains | {self._names[variable]: domain(tuple(candidates))}
        share = self._budget.rlimit if self._hard_trials < MOST_HARD_TRIALS else 0
        budget = self._budget.with_rlimit(share)
        found = cheapest(replace(self._network, domains=domains), budget)
        self._hard_trials += budget.exhausted
        return found and (found[0], [found[1][name] for name in self._names])

    def _all_but(self, name: Variable) -> Factors | None:
        """One elimination answers for every candidate of the variable that it leaves."""
        if name not in self._eliminated:
            factors = Factors(self._network)
            order = factors.plan(LARGEST_TABLE, name)
            whole = not factors.wide and factors.sizes.keys() - order == {name}
            if whole:
                factors.eliminate(order)
            self._eliminated[name] = factors if whole else None
        return self._eliminated[name]

    def _trial(self, variable: Variable, candidate: Hashable) -> tuple[int, Assignment] | None:
        name = self._names[variable]
        if (factors := self._all_but(name)) is None:
            return self.best_with(variable, [candidate])
        position, table = self.candidates(variable).index[candidate], factors.tables.get((name,))
        cost = factors.constant + (0 if table is None else table[position])
        if cost == inf:
            return None
        values = factors.complete({name: position})
        return int(cost), [values[name] for name in self._names]

    def rivals(
        self, principal: Iterable[Variable], known: Iterable[Assignment], most: int = MOST_TRIALS
    ) -> list[tuple[int, Assignment]]:
        """Each after its cost, cheapest first: an answer for each candidate of each principal
        variable, unless an earlier one has it. Preferred candidates get the `most` trials."""
        variables = {self._names[v]: v for v in principal if self._names}.values()
        trials = [
            (rank, variable, candidate)
            for variable in variables
            for rank, candidate in enumerate(self.candidates(variable).values)
        ]
        seen = {(v, answer[v]) for answer in known for v in variables}
        found: list[tuple[int, Assignment]] = []
        for _, variable, candidate in sorted(trials, key=lambda trial: trial[0]):
            if most and (variable, candidate) not in seen and not self._budget.expired:
                most -= 1
                if priced := self._trial(variable, candidate):
                    found.append(priced)
                    seen.update((v, priced[1][v]) for v in variables)
        return sorted(found, key=lambda priced: priced[0])

    def runners_up(self, variable: Variable, best: Assignment) -> Iterator[Assignment]:
        """The cheapest answer for each other candidate of one variable, cheapest first."""
        left = [c for c in self.candidates(variable).values if c != best[variable]]
        while left and not self._budget.expired and (priced := self.best_with(variable, left)):
            left.remove(priced[1][variable])
            yield priced[1]


def distinct(
    answers: Iterable[Assignment], meaning: Callable[[Assignment], Hashable], count: int
) -> list[Assignment]:
    """The first `count` answers of which no two mean the same."""
    kept: dict[Hashable, Assignment] = {}
    for answer in answers:
        if len(kept) >= count:
            break
        kept.setdefault(meaning(answer), answer)
    return list(kept.values())
