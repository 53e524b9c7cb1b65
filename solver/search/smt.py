"""The Z3 encoding: one Boolean a candidate, written as SMT-LIB text.

Text is both the exchange format and the fast way in: Z3 parses it many times faster than its Python
API builds terms. z3 is imported on first use, since most problems end in presolve.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..budget import Budget
from ..problem import EQUAL, Domain, Problem, Relation, Scope, Variable, relation
from .tables import Table, allowed, amounts, paid


def _any_of(literals: list[str]) -> str:
    if len(literals) == 1:
        return literals[0]
    return f"(or {' '.join(literals)})" if literals else "false"


def _not_these(scope: Scope, positions: Iterable[int]) -> list[str]:
    return [f"(not x{v}_{i})" for v, i in zip(scope, positions, strict=True)]


class Formula:
    """Variable 7 takes its third candidate when `x7_2` is true."""

    def __init__(self, domains: Mapping[Variable, Domain]) -> None:
        self.domains = domains
        self.offset = 0
        """The cost that every assignment pays."""
        self._lines: list[str] = []
        self._levels = 0
        for variable, candidates in domains.items():
            names = [f"x{variable}_{i}" for i in range(len(candidates))]
            self._lines += [f"(declare-const {name} Bool)" for name in names]
            self._clause(names)
            if len(names) > 1:
                self._lines.append(f"(assert ((_ at-most 1) {' '.join(names)}))")

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def _clause(self, literals: list[str]) -> None:
        self._lines.append(f"(assert {_any_of(literals)})")

    def comment(self, text: str) -> None:
        self._lines.append("; " + " ".join(text.split()))

    def require(self, scope: Scope, holds: Relation) -> None:
        domains = tuple(self.domains[v] for v in scope)
        if holds is not EQUAL:
            self.allow(scope, allowed(holds, domains))
            return
        for one, other in (scope, scope[::-1]):
            for i, value in enumerate(self.domains[one].values):
                j = self.domains[other].index.get(value)
                same = [] if j is None else [f"x{other}_{j}"]
                self._clause([f"(not x{one}_{i})", *same])

    def allow(self, scope: Scope, table: NDArray[np.bool_]) -> None:
        """Support clauses. A pair gets them both ways, so that unit propagation sees as much."""
        if table.ndim == 1:
            for i in np.flatnonzero(~table).tolist():
                self._clause([f"(not x{scope[0]}_{i})"])
            return
        views = [(scope, table), (scope[::-1], table.T)] if table.ndim == 2 else [(scope, table)]
        for order, view in views:
            for prefix in np.argwhere(~view.all(-1)).tolist():
                supports = [f"x{order[-1]}_{i}" for i in np.flatnonzero(view[*prefix]).tolist()]
                self._clause([*_not_these(order[:-1], prefix), *supports])

    def charge(self, scope: Scope, table: Table) -> None:
        legal = np.isfinite(table)
        if not legal.all():
            self.allow(scope, legal)
        if legal.any():
            least = int(table[legal].min())
            self.offset += least
            self._charge_greatest(_triggers(scope, np.where(legal, table - least, 0)))

    def convert(self, source: Variable, price: Relation, uses: Mapping[Variable, int]) -> None:
        by_target: defaultdict[Any, list[tuple[int, list[str]]]] = defaultdict(list)
        for use, weight in uses.items():
            table = amounts(relation(paid, price), (self.domains[source], self.domains[use]))
            for i, j in np.argwhere(table).tolist():
                trigger = weight * int(table[i, j]), _not_these((source, use), (i, j))
                by_target[self.domains[use].values[j]].append(trigger)
        for triggers in by_target.values():
            self._charge_greatest(triggers)

    def _charge_greatest(self, triggers: Iterable[tuple[int, list[str]]]) -> None:
        """Charges the greatest amount whose clause fails, as a ladder of soft steps."""
        by_amount: defaultdict[int, list[list[str]]] = defaultdict(list)
        for amount, clause in triggers:
            by_amount[amount].append(clause)
        below = 0
        for amount in sorted(by_amount):
            self._levels += 1
            level = f"c{self._levels}"
            self._lines.append(f"(declare-const {level} Bool)")
            self._lines.append(f"(assert-soft (not {level}) :weight {amount - below} :id cost)")
            if below:
                self._clause([f"(not {level})", f"c{self._levels - 1}"])
            for clause in by_amount[amount]:
                self._clause([*clause, level])
            below = amount


def _triggers(scope: Scope, table: Table) -> Iterator[tuple[int, list[str]]]:
    for prefix in np.argwhere(table.any(-1)).tolist():
        row, negated = table[*prefix], _not_these(scope[:-1], prefix)
        if common := int(row.min()):
            yield common, negated
        for i in np.flatnonzero(row > common).tolist():
            yield int(row[i]), [*negated, f"(not x{scope[-1]}_{i})"]


def encode(problem: Problem) -> Formula:
    """The whole Problem, with nothing decided beforehand."""
    formula = Formula(dict(enumerate(problem.domains)))
    for scope, holds, origin in problem.constraints:
        formula.comment(f"{origin.rule} (op {origin.op}): {origin.message}")
        formula.require(scope, holds)
    for scope, amount, weight, origin in problem.costs:
        formula.comment(f"{origin.rule} (op {origin.op}): {origin.message}")
        formula.charge(scope, weight * amounts(amount, tuple(problem.domains[v] for v in scope)))
    for source, price, uses in problem.conversions.values():
        formula.comment(f"conversions of variable {source}")
        by_weight = sorted(uses, key=lambda use: use.weight)
        formula.convert(source, price, {use.variable: use.weight for use in by_weight})
    return formula


def export(problem: Problem) -> str:
    """A script for the `z3` program, which prints the optimum as `(objectives (cost N))`."""
    formula = encode(problem)
    # A soft constraint needs a positive weight, and the objective needs a soft constraint.
    offset = f"false :weight {formula.offset}" if formula.offset else "true"
    # With hill climbing, the program of Z3 4.15 prints too high an optimum for some scripts.
    return (
        "(set-option :opt.maxsat_engine rc2)\n(set-option :opt.maxres.hill_climb false)\n"
        f"{formula}\n(assert-soft {offset} :id cost)\n"
        "(check-sat)\n(get-objectives)\n"
    )


@dataclass
class Verdict:
    """`positions` without `proved` is an incumbent; `proved` without `positions` is unsat."""

    proved: bool
    positions: dict[Variable, int] | None = None
    lower_bound: int = 0
    statistics: dict[str, float] = field(default_factory=dict)


def minimise(formula: Formula, budget: Budget) -> Verdict:
    import z3

    if budget.exhausted:
        return Verdict(False, lower_bound=formula.offset)
    # A shared context makes the model depend on earlier requests.
    optimiser = z3.Optimize(ctx=z3.Context())
    optimiser.set(maxsat_engine="rc2")
    optimiser.from_string(str(formula))
    answer = budget.check(optimiser)
    verdict = Verdict(answer != z3.unknown, lower_bound=formula.offset)
    verdict.statistics = dict(list(optimiser.statistics()))
    if answer == z3.unsat:
        return verdict
    if len(optimiser.objectives()):
        bound = z3.OptimizeObjective(optimiser, 0, False).lower()
        verdict.lower_bound += bound.as_long() if z3.is_int_value(bound) else 0
    try:
        model = optimiser.model()
    except z3.Z3Exception:  # Stopped before the first model.
        return verdict
    true = {name.name() for name in model.decls() if z3.is_true(model[name])}
    verdict.positions = {
        v: next((i for i in range(len(candidates)) if f"x{v}_{i}" in true), 0)
        for v, candidates in formula.domains.items()
    }
    return verdict
