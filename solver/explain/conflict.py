"""Minimal unsatisfiable cores: sliced by propagation, shrunk by deletion, and confirmed by Z3."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..budget import Budget
from ..problem import EQUAL, Constraint, Domain, Problem, Variable, convertible, domain
from ..search import optimize
from ..search.tables import allowed, intersection, supported
from ..verify import WrongAnswerError

type Values = dict[Variable, Any]

_NOTHING = domain(())


class Core(NamedTuple):
    constraints: list[Constraint]
    minimal: bool
    """False if the budget ran out while shrinking. The constraints conflict either way."""


class _Pruning(NamedTuple):
    """Constraint `number` saw its variables as `seen`, and took one from `before` to `after`."""

    number: int
    seen: tuple[Domain, ...]
    position: int
    before: Domain
    after: Domain


def is_conversion(constraint: Constraint) -> bool:
    return constraint.holds.function is convertible


def carries(constraint: Constraint) -> bool:
    """Whether it only passes a layout along, as it is or converted."""
    passes = constraint.holds is EQUAL or is_conversion(constraint)
    return passes and not constraint.origin.annotation


def _watchers(constraints: Sequence[Constraint]) -> defaultdict[Variable, list[int]]:
    watchers = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for variable in dict.fromkeys(constraint.scope):
            watchers[variable].append(number)
    return watchers


def _propagate(
    start: Sequence[Domain], constraints: Sequence[Constraint]
) -> tuple[list[Domain], list[_Pruning]]:
    """Arc consistency, until a domain is empty.

    It goes in rounds, each of which sees only what the last one left, and passes layouts along as
    far as they go before it asks any other rule. The first domain to empty then has the shortest
    story. Annotations go first, and so get the credit.
    """
    domains, trail, watchers = list(start), [], _watchers(constraints)
    numbers = sorted(range(len(constraints)), key=lambda n: not constraints[n].origin.annotation)
    current = [n for n in numbers if len(constraints[n].scope) == 1]
    waiting: tuple[set[int], set[int]] = set(), set()
    tiers = [waiting[not carries(constraint)] for constraint in constraints]
    for number in set(numbers).difference(current):
        tiers[number].add(number)
    # Of the rules in a round, those nearest to where the narrowing began go first.
    depth, rounds = [0] * len(domains), 0
    while current or any(waiting):
        for number, seen in [(n, tuple(domains[v] for v in constraints[n].scope)) for n in current]:
            scope, holds, _ = constraints[number]
            outcome = supported(holds, seen)
            for position, narrowed in enumerate(outcome[0] if outcome else [_NOTHING]):
                variable = scope[position]
                before = domains[variable]
                if narrowed is seen[position]:
                    continue
                if len(after := intersection(before, narrowed)) < len(before):
                    domains[variable], depth[variable] = after, rounds
                    trail.append(_Pruning(number, seen, position, before, after))
                    if not after.values:
                        return domains, trail
                    for other in watchers[variable]:
                        tiers[other].add(other)
        tier = waiting[0] or waiting[1]
        current = sorted(tier, key=lambda n: (max([depth[v] for v in constraints[n].scope]), n))
        rounds += 1
        tier.clear()
    return domains, trail


def narrowed(problem: Problem, constraints: Sequence[Constraint]) -> list[Domain]:
    """The candidates that propagating these constraints leaves for each variable."""
    return _propagate(problem.domains, constraints)[0]


def _behind_wipe_out(problem: Problem) -> list[Constraint] | None:
    """The constraints by which propagation empties a domain, if it empties one."""
    constraints, trail = problem.constraints, _propagate(problem.domains, problem.constraints)[1]
    if not trail or trail[-1].after.values:
        return None
    emptied = constraints[trail[-1].number].scope[trail[-1].position]
    missed = defaultdict[Variable, set[Any]](set, {emptied: set(problem.domains[emptied].values)})
    guilty = set()
    for number, seen, position, before, after in reversed(trail):
        scope, holds, _ = constraints[number]
        wanted = missed[scope[position]]
        lost = tuple(c for c in before.values if c in wanted and c not in after.index)
        if not lost:
            continue
        guilty.add(number)
        # Those were lost for want of partners, whose own loss now needs a reason.
        full = [problem.domains[v] for v in scope]
        full[position] = domain(lost)
        table = allowed(holds, tuple(full))
        for axis, variable in enumerate(scope):
            if axis != position:
                partners = table.any(tuple(a for a in range(len(scope)) if a != axis))
                candidates = (full[axis].values[i] for i in np.flatnonzero(partners))
                missed[variable].update(c for c in candidates if c not in seen[axis].index)
    return [constraints[n] for n in sorted(guilty)]


def satisfy(
    problem: Problem, constraints: Sequence[Constraint], budget: Budget, presolve: bool = True
) -> tuple[optimize.Status, Values]:
    """Solves these constraints alone, over only the variables that they name."""
    if budget.exhausted:
        return "unknown", {}
    names = {v: n for n, v in enumerate(dict.fromkeys(v for c in constraints for v in c.scope))}
    part = Problem([problem.domains[v] for v in names])
    for scope, holds, origin in constraints:
        part.require(tuple(names[v] for v in scope), holds, origin)
    solution = optimize.solve(part, budget, presolve=presolve)
    return solution.status, dict(zip(names, solution.assignment or (), strict=False))


def _rotate(problem: Problem, kept: list[Constraint], broken: int, witness: Values) -> set[int]:
    """Constraints that cannot be spared, given values that break only the one numbered `broken`.

    Changing one value so that just one other constraint breaks shows the same of that one. This
    settles a whole chain of equalities with a single solve.
    """
    watchers = _watchers(kept)
    for variable in kept[broken].scope:
        witness.setdefault(variable, problem.domains[variable].values[0])
    needed = {broken}

    def turns(number: int) -> Iterator[int]:
        """Each new constraint that breaks alone. Until it goes on, the witness breaks that one."""
        for variable in kept[number].scope:
            if needed.issuperset(watchers[variable]):
                continue
            original = witness[variable]
            for candidate in problem.domains[variable].values:
                witness[variable] = candidate
                failing = [
                    n
                    for n in watchers[variable]
                    if not kept[n].holds(*[witness[v] for v in kept[n].scope])
                ]
                if len(failing) == 1 and failing[0] not in needed:
                    yield failing[0]
            witness[variable] = original

    stack = [turns(broken)]
    while stack:
        if (number := next(stack[-1], None)) is None:
            stack.pop()
        else:
            needed.add(number)
            stack.append(turns(number))
    return needed


def _shrunk(problem: Problem, kept: list[Constraint], chunk: int, budget: Budget) -> Core:
    """Drops `chunk` constraints at a time, then half as many, down to one. Annotations go last."""
    needed: set[int] = set()
    order = sorted(range(len(kept)), key=lambda n: (kept[n].origin.annotation, -n))
    while chunk:
        for batch in [set(order[i : i + chunk]) for i in range(0, len(order), chunk)]:
            if batch <= needed:
                continue
            rest = [n for n in order if n not in batch]
            status, witness = satisfy(problem, [kept[n] for n in rest], budget)
            if status == "unknown":
                return Core([kept[n] for n in sorted(order)], False)
            if status == "unsat":
                order = rest
            elif len(batch) == 1:
                found = _rotate(problem, [kept[n] for n in order], order.index(*batch), witness)
                needed.update(order[position] for position in found)
        chunk = max(min(chunk, len(order)) // 2, int(chunk > 1))
    return Core([kept[n] for n in sorted(order)], True)


def minimal_core(problem: Problem, budget: Budget, *, confirm: bool = True) -> Core:
    """Of a Problem known to be unsat: constraints that conflict, none of which can be spared.

    With `confirm`, Z3 proves the core on its own, with no presolve, or else it is not `minimal`.
    """
    if not all(d.values for d in problem.domains):
        return Core([], True)
    if suspects := _behind_wipe_out(problem):
        core = _shrunk(problem, suspects, 1, budget)
    else:
        core = _shrunk(problem, problem.constraints, (len(problem.constraints) + 1) // 2, budget)
    if not confirm or not core.minimal:
        return core
    status, witness = satisfy(problem, core.constraints, budget, presolve=False)
    if witness:
        raise WrongAnswerError("Z3 satisfied a core that presolve found to conflict")
    return core._replace(minimal=status == "unsat")
