"""Other answers that are worth a compile.

A schedule is as long as its busiest unit needs, while the cost model adds all units up. So the
best rivals of the optimum are the optima of other mixes of prices, and its nearest neighbours.
"""

from collections.abc import Hashable, Iterator

from ...solver import optimize
from ...solver.budget import Budget
from ...solver.problem import Assignment, Origin, Problem, relation
from ...solver.verify import charges, total_cost
from .costs import repriced
from .model import Model
from .placement import place_pins
from .targets import PRICES, Work

RLIMIT = 200_000
_TOLERANCE = 1.1
"""An answer that the model prices this much above stock is not worth a compile."""

_CROSS_LANE = ("lane_shift", "lane_gather", "lane_reduce")
_ARITHMETIC = ("compute", "transcendental", "load", "store")
_SHUFFLES = ("select", "sublane_shift")
_RETILING = ("retile", "memory_wait")
_MIXES = [
    (kinds, factor)
    for kinds in (_CROSS_LANE, _ARITHMETIC, _SHUFFLES, _RETILING)
    for factor in (4, 0.25)
]


def _differs(layout: Hashable, other: Hashable) -> bool:
    return layout != other


def _variations(model: Model, best: Assignment) -> Iterator[Problem]:
    problem, prices = model.problem, PRICES[model.space.flow.chip.name]
    for kinds, factor in _MIXES:
        scaled = {kind: round(getattr(prices, kind) * factor) for kind in kinds}
        yield repriced(problem, Work(**prices._asdict() | scaled))
    paid = sorted(
        charges(problem, best), key=lambda charge: (not charge.conversion, -charge.amount)
    )
    ends = [variable for charge in paid if charge.conversion for variable in charge.scope[::-1]]
    for variable in dict.fromkeys(ends):
        if len(problem.domains[variable]) > 1:
            other = Origin("alternative", "another layout than the best", 0)
            varied = problem.with_constraints(list(problem.constraints))
            varied.require((variable,), relation(_differs, best[variable]), other)
            yield varied


def _effect(model: Model, assignment: Assignment) -> Hashable:
    placed = place_pins(model, assignment)
    return frozenset(placed.pins.items()), tuple(model.tilings(assignment).values())


def alternatives(model: Model, best: Assignment, count: int) -> list[Assignment]:
    """`best`, then rivals in order of cost. They differ in their pins or their scratch tilings."""
    found = {_effect(model, best): best}
    ceiling = _TOLERANCE * total_cost(model.problem, model.baseline or best)
    for _, problem in zip(range(4 * (count - 1)), _variations(model, best), strict=False):
        other = optimize.solve(problem, Budget(rlimit=RLIMIT), incumbent=best).assignment
        if other is not None and total_cost(model.problem, other) <= ceiling:
            found.setdefault(_effect(model, other), other)
    rivals = sorted(list(found.values())[1:], key=lambda a: total_cost(model.problem, a))
    return [best, *rivals][:count]
