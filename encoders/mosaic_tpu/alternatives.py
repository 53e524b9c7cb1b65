"""Other answers that are worth a compile.

A schedule is as long as its busiest unit needs, while the cost model adds all units up. So the
best rivals of the optimum are the optima of other mixes of prices, and its nearest neighbours.
"""

from collections.abc import Hashable, Iterator
from itertools import islice, product, takewhile

from ...solver.alternatives import Neighbourhood, distinct
from ...solver.budget import Budget
from ...solver.problem import Assignment, Problem
from ...solver.search import optimize
from ...solver.verify import charges, total_cost
from ..prices import repriced
from .model import Model
from .placement import place_pins
from .targets import PRICES, Work

RLIMIT = 200_000
_TOLERANCE = 1.1
"""An answer that the model prices this much above stock is not worth a compile."""

_CROSS_LANE = ("lane_shift", "lane_gather", "lane_reduce")
_ARITHMETIC = ("compute", "transcendental", "load", "store")
_SHUFFLES = ("select", "sublane_shift")
_MIXES = [
    *product((_CROSS_LANE, _ARITHMETIC, _SHUFFLES), (4, 0.25)),
    (("retile", "memory_wait"), 4),
]
_NEIGHBOURS_A_VARIABLE = 2
_NEAR_TIE = 1.005


def _mixes(model: Model) -> Iterator[Problem]:
    prices = PRICES[model.space.flow.chip.name]
    for kinds, factor in _MIXES:
        scaled = {kind: round(getattr(prices, kind) * factor) for kind in kinds}
        yield repriced(model.problem, Work(**prices._asdict() | scaled))


def _neighbours(problem: Problem, centre: Assignment, budget: Budget) -> Iterator[Assignment]:
    """The ends of the dearest relayouts are where another layout changes most."""
    paid = sorted((c for c in charges(problem, centre) if c.conversion), key=lambda c: -c.amount)
    around = Neighbourhood(problem, budget.with_rlimit(RLIMIT))
    for variable in dict.fromkeys(v for charge in paid for v in reversed(charge.scope)):
        yield from islice(around.runners_up(variable, centre), _NEIGHBOURS_A_VARIABLE)


def alternatives(model: Model, best: Assignment, count: int, budget: Budget) -> list[Assignment]:
    """`best`, then rivals in order of cost. They differ in their pins or their scratch tilings."""
    if count <= 1:
        return [best][:count]

    def cost(answer: Assignment) -> int:
        return total_cost(model.problem, answer)

    optima = [(model.problem, best)]
    for mix in takewhile(lambda _: not budget.expired, _mixes(model)):
        solution = optimize.solve(mix, budget.with_rlimit(RLIMIT), incumbent=best)
        optima.append((mix, solution.assignment or best))
    # Among near ties, the answer with the fewest pins leans least on the cost model.
    ties = [optimum for optimum in optima if cost(optimum[1]) <= _NEAR_TIE * cost(best)]
    centre = min(ties, key=lambda tie: len(place_pins(model, tie[1]).pins))
    rivals = [*[answer for _, answer in optima], *islice(_neighbours(*centre, budget), 3 * count)]
    ceiling = _TOLERANCE * cost(model.baseline or best)

    def meaning(answer: Assignment) -> Hashable:
        pins = frozenset(place_pins(model, answer).pins.items())
        return pins, tuple(model.tilings(answer).values())

    ranked = [best, *map(list, sorted(dict.fromkeys(map(tuple, rivals)), key=cost))]
    return distinct((answer for answer in ranked if cost(answer) <= ceiling), meaning, count)
