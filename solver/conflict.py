"""Minimal unsatisfiable cores."""

from collections import defaultdict, deque
from typing import NamedTuple

from .budget import Budget
from .problem import Constraint, Problem, Variable
from .smt import Formula
from .tables import supported


class Core(NamedTuple):
    constraints: list[Constraint]
    minimal: bool
    """False if the budget ran out while shrinking. The constraints conflict either way."""


def _behind_wipe_out(problem: Problem) -> list[Constraint]:
    """The constraints by which arc consistency empties a domain, or all if it empties none."""
    constraints, domains = problem.constraints, list(problem.domains)
    watchers: defaultdict[Variable, list[int]] = defaultdict(list)
    for number, constraint in enumerate(constraints):
        for variable in constraint.scope:
            watchers[variable].append(number)
    # Annotations go first, so that the chain of reasons starts from what the author wrote.
    queue = deque(
        sorted(range(len(constraints)), key=lambda n: not constraints[n].origin.annotation)
    )
    queued = set(queue)
    trail: list[tuple[int, Variable]] = []
    while queue:
        number = queue.popleft()
        queued.remove(number)
        scope, holds, _ = constraints[number]
        outcome = supported(holds, tuple(domains[v] for v in scope))
        if outcome is None:
            guilty, suspects = {number}, set(scope)
            for reason, variable in reversed(trail):
                if variable in suspects:
                    guilty.add(reason)
                    suspects.update(constraints[reason].scope)
            return [constraints[n] for n in sorted(guilty)]
        for variable, narrowed in zip(scope, outcome[0], strict=True):
            if len(narrowed) < len(domains[variable]):
                domains[variable] = narrowed
                trail.append((number, variable))
                queue.extend(n for n in watchers[variable] if n not in queued)
                queued.update(watchers[variable])
    return constraints


def minimal_core(problem: Problem, budget: Budget) -> Core:
    """Of a Problem known to be unsat: constraints that conflict, none of which can be spared."""
    import z3

    suspects = _behind_wipe_out(problem)
    formula = Formula({v: problem.domains[v] for c in suspects for v in c.scope})
    for number, constraint in enumerate(suspects):
        formula.require(constraint.scope, constraint.holds, formula.indicator(f"k{number}"))
    context = z3.Context()
    solver = z3.SolverFor("QF_FD", ctx=context)
    solver.from_string(str(formula))
    switches = [z3.Bool(f"k{number}", context) for number in range(len(suspects))]
    kept, minimal = set(range(len(suspects))), True
    for number in sorted(kept, key=lambda n: suspects[n].origin.annotation):
        if number not in kept:
            continue
        answer = budget.check(solver, *[switches[n] for n in sorted(kept - {number})])
        if answer == z3.unknown:
            minimal = False
            break
        if answer == z3.unsat:
            kept = {int(str(switch)[1:]) for switch in solver.unsat_core()}
    return Core([suspects[n] for n in sorted(kept)], minimal)
