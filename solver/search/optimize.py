"""Finds the cheapest legal assignment: presolve, then Z3 on what is left, then the check."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal, NamedTuple

from ..budget import Budget, OutOfTimeError, within
from ..problem import Assignment, Problem, Variable, domain
from ..verify import WrongAnswerError, is_legal, total_cost
from . import smt
from .cuts import by_cut
from .eliminate import LARGEST_TABLE, Factors
from .presolve import Network, components, simplify

type Status = Literal["optimal", "feasible", "unsat", "unknown"]
type Values = dict[Variable, Any]

LARGEST_TABLE_FOR_Z3 = 1 << 10
"""Elimination that cannot finish stops here: a larger table costs Z3 more than it saves."""

IMPROVEMENT_ROUNDS = 4
RLIMIT_GROWTH = 8


@dataclass
class Statistics:
    variables: int = 0
    candidates: int = 0
    constraints: int = 0
    costs: int = 0
    merged_variables: int = 0
    pruned_candidates: int = 0
    components: int = 0
    presolved_variables: int = 0
    """All the variables that Z3 never saw."""
    floor: int | None = None
    """The cost if nothing were converted, and each op had the layouts that suit it best."""
    z3_variables: int = 0
    z3_calls: int = 0
    z3_seconds: float = 0.0
    z3: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Solution:
    status: Status
    assignment: Assignment | None
    cost: int | None
    lower_bound: int | None
    statistics: Statistics


class _Outcome(NamedTuple):
    """The best values found for a network. An infinite bound proves that there are none."""

    values: Values | None
    cost: float
    bound: float


_UNSAT = _Outcome(None, inf, inf)


def solve(
    problem: Problem,
    budget: Budget | None = None,
    *,
    presolve: bool = True,
    incumbent: Assignment | None = None,
) -> Solution:
    """A legal `incumbent` bounds the answer from above, and is the answer unless it is beaten."""
    statistics = Statistics(
        variables=len(problem.domains),
        candidates=sum([len(d.values) for d in problem.domains]),
        constraints=len(problem.constraints),
        costs=len(problem.costs) + len(problem.conversions),
    )
    if incumbent is not None and not is_legal(problem, incumbent):
        incumbent = None
    search = _Search(budget or Budget(), statistics)
    if presolve:
        known = None if incumbent is None else dict(enumerate(incumbent))
        outcome = search.presolved(Network.of(problem), known)
    else:
        outcome = search.whole(problem)
    statistics.presolved_variables = max(statistics.variables - statistics.z3_variables, 0)
    if incumbent is not None and (known_cost := total_cost(problem, incumbent)) <= outcome.cost:
        outcome = _Outcome(dict(enumerate(incumbent)), known_cost, outcome.bound)
    if outcome.values is None:
        if outcome.bound == inf:
            return Solution("unsat", None, None, None, statistics)
        return Solution("unknown", None, None, int(outcome.bound), statistics)
    assignment = [outcome.values[v] for v in range(len(problem.domains))]
    if not is_legal(problem, assignment):
        raise WrongAnswerError("the search returned an assignment that breaks a constraint")
    cost = total_cost(problem, assignment)
    if not outcome.bound <= cost == outcome.cost:
        raise WrongAnswerError(f"the search priced at {outcome[1:]} what costs {cost}")
    status: Status = "optimal" if cost == outcome.bound else "feasible"
    return Solution(status, assignment, cost, int(outcome.bound), statistics)


def solve_briefly(
    problem: Problem, budget: Budget, rlimit: int, incumbent: Assignment | None = None
) -> Solution:
    """Within `rlimit` if that gives any answer. If not, with ever more, up to the budget's."""
    while True:
        solution = solve(problem, budget.with_rlimit(rlimit), incumbent=incumbent)
        if solution.status != "unknown" or budget.expired or rlimit >= budget.rlimit:
            return solution
        rlimit = min(rlimit * RLIMIT_GROWTH, budget.rlimit)


def cheapest(network: Network, budget: Budget) -> tuple[int, Values] | None:
    """The best values that are found for a network, after their cost. They are not checked."""
    outcome = _Search(budget, Statistics()).presolved(network, None)
    return None if outcome.values is None else (int(outcome.cost), outcome.values)


@dataclass
class _Search:
    budget: Budget
    statistics: Statistics

    def whole(self, problem: Problem) -> _Outcome:
        verdict = self._ask_z3(smt.encode(problem))
        if verdict.positions is None:
            return _UNSAT if verdict.proved else _Outcome(None, inf, verdict.lower_bound)
        assignment = [problem.domains[v].values[i] for v, i in verdict.positions.items()]
        if not verdict.proved and not is_legal(problem, assignment):
            return _Outcome(None, inf, verdict.lower_bound)
        cost = total_cost(problem, assignment)
        return _Outcome(dict(enumerate(assignment)), cost, _bound(verdict, cost))

    def presolved(self, network: Network, known: Values | None) -> _Outcome:
        with within(self.budget), suppress(OutOfTimeError):
            return self._in_parts(network, known)
        return _Outcome(None, inf, 0)

    def _in_parts(self, network: Network, known: Values | None) -> _Outcome:
        simplified = simplify(network)
        if simplified is None:
            return _UNSAT
        smaller, names = simplified
        statistics = self.statistics
        statistics.merged_variables = len(names) - len(smaller.domains)
        left = sum([len(smaller.domains[name].values) for name in names.values()])
        statistics.pruned_candidates = statistics.candidates - left
        parts = list(components(smaller))
        statistics.components, statistics.floor = len(parts), smaller.floor()
        return _sum(smaller, names, [self._bounded(part, known) for part in parts])

    def _bounded(self, part: Network, known: Values | None) -> _Outcome:
        """Most kernels need no conversion, and without them nearly all variables merge.

        That cheap answer then rules out each conversion that costs more than it could save.
        """
        best = _Outcome(None, inf, part.floor())
        if known is not None:
            best = _Outcome({v: known[v] for v in part.domains}, part.cost(known), best.bound)
        if part.conversions and best.cost > best.bound:
            best = _better(best, self._restricted(part.with_conversions_up_to(0), prove=False))
        if best.cost == best.bound:
            return best
        try:
            if part.conversions and best.values is not None:
                affordable = part.with_conversions_up_to(int(best.cost - best.bound))
                found = self._restricted(affordable, best.values, prove=True)
            else:
                found = self._exact(part, best.values, prove=True)
        except OutOfTimeError:
            return best
        return _better(best, found)._replace(bound=max(best.bound, found.bound))

    def _restricted(
        self, network: Network, known: Values | None = None, *, prove: bool
    ) -> _Outcome:
        simplified = simplify(network)
        if simplified is None:
            return _UNSAT
        smaller, names = simplified
        return _sum(smaller, names, [self._exact(p, known, prove) for p in components(smaller)])

    def _exact(self, part: Network, known: Values | None, prove: bool) -> _Outcome:
        if eliminated := _eliminated(part):
            return eliminated
        best = _Outcome(None, inf, part.floor())
        if not prove:
            return best
        if cut := _by_cuts(part):
            return cut
        if known is not None:
            best = _better(best, self._improved(part, known))
        found = self._residual(part)
        return _better(best, found)._replace(bound=max(best.bound, found.bound))

    def _improved(self, part: Network, known: Values) -> _Outcome:
        """Holds a few busy variables at their known values, and eliminates all the others."""
        best = _Outcome({v: known[v] for v in part.domains}, part.cost(known), 0)
        held_before: Counter[Variable] = Counter()
        for _ in range(IMPROVEMENT_ROUNDS):
            values = best.values or known
            held = Network(dict(part.domains), part.constraints, part.costs, part.conversions)
            while not self.budget.expired:
                factors = Factors(held)
                stuck = set(factors.sizes).difference(factors.plan(LARGEST_TABLE >> 3))
                if not stuck:
                    best = _better(best, self._exact(held, None, prove=False))
                    break
                busiest = sorted(stuck, key=lambda v: (held_before[v], -len(factors.scopes[v]), v))
                for variable in busiest[: 1 + len(stuck) // 5]:
                    held.domains[variable] = domain((values[variable],))
                    held_before[variable] += 1
        return best

    def _residual(self, part: Network) -> _Outcome:
        if self.budget.exhausted:
            return _Outcome(None, inf, 0)
        factors = Factors(part, LARGEST_TABLE_FOR_Z3)
        factors.eliminate(factors.plan(LARGEST_TABLE_FOR_Z3))
        if factors.constant == inf:
            return _UNSAT
        left = {*factors.scopes, *(v for source, _, uses in factors.wide for v in (source, *uses))}
        formula = smt.Formula({v: part.domains[v] for v in sorted(left)})
        formula.offset = int(factors.constant)
        for scope, table in factors.tables.items():
            formula.charge(scope, table)
        for conversion in factors.wide:
            formula.convert(*conversion)
        verdict = self._ask_z3(formula)
        if verdict.positions is None:
            return _UNSAT if verdict.proved else _Outcome(None, inf, verdict.lower_bound)
        values = factors.complete(verdict.positions)
        if not verdict.proved and not all(
            holds(*[values[v] for v in scope]) for scope, holds in part.constraints
        ):
            return _Outcome(None, inf, verdict.lower_bound)
        cost = part.cost(values)
        return _Outcome(values, cost, _bound(verdict, cost))

    def _ask_z3(self, formula: smt.Formula) -> smt.Verdict:
        start, statistics = time.perf_counter(), self.statistics
        verdict = smt.minimise(formula, self.budget)
        statistics.z3_calls += 1
        statistics.z3_variables += len(formula.domains)
        statistics.z3_seconds += time.perf_counter() - start
        for name, amount in verdict.statistics.items():
            statistics.z3[name] = statistics.z3.get(name, 0) + amount
        return verdict


def _eliminated(part: Network) -> _Outcome | None:
    factors = Factors(part)
    order = factors.plan(LARGEST_TABLE)
    if len(order) < len(factors.sizes) or (factors.wide and factors.sizes):
        return None
    factors.eliminate(order)
    if factors.constant == inf:
        return _UNSAT
    values = factors.complete({})
    cost = part.cost(values) if factors.wide else factors.constant
    return _Outcome(values, cost, cost)


def _cut(part: Network) -> _Outcome | None:
    if (found := by_cut(part)) is None:
        return None
    cost, values = found
    return _UNSAT if cost == inf else _Outcome(values, cost, cost)


def _by_cuts(part: Network) -> _Outcome | None:
    """Few layouts convert to each other, so choosing one often leaves the others a pair each."""
    widest = max(part.domains, key=lambda variable: len(part.domains[variable]))
    best = _UNSAT
    for candidate in part.domains[widest].values:
        chosen = replace(part, domains=part.domains | {widest: domain((candidate,))})
        if simplified := simplify(chosen):
            outcomes = []
            for piece in components(simplified[0]):
                if (outcome := _cut(piece) or _eliminated(piece)) is None:
                    return None
                outcomes.append(outcome)
            best = min(best, _sum(*simplified, outcomes), key=lambda outcome: outcome.cost)
    return best


def _bound(verdict: smt.Verdict, cost: int) -> int:
    return cost if verdict.proved else min(verdict.lower_bound, cost)


def _better(best: _Outcome, other: _Outcome) -> _Outcome:
    """Takes the other's values if they are cheaper. Its bound may be for a narrower network."""
    return _Outcome(other.values, other.cost, best.bound) if other.cost < best.cost else best


def _sum(network: Network, names: dict[Variable, Variable], parts: list[_Outcome]) -> _Outcome:
    bound = sum(part.bound for part in parts)
    values = {v: candidates.values[0] for v, candidates in network.domains.items()}
    for part in parts:
        if part.values is None:
            return _Outcome(None, inf, bound)
        values.update(part.values)
    cost = sum(part.cost for part in parts)
    return _Outcome({v: values[name] for v, name in names.items()}, cost, bound)
