"""Other answers that are worth a compile.

A schedule is as long as its busiest unit needs, while the cost model adds all units up. So the
best rivals of the optimum are the optima of other mixes of prices, and its nearest neighbours.
"""

from collections.abc import Hashable, Iterator
from itertools import islice, product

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
_MIXES = [
    *product((_CROSS_LANE, _ARITHMETIC, _SHUFFLES), (4, 0.25)),
    (("retile", "memory_wait"), 4),
]
_NEIGHBOURS_A_VARIABLE = 2
_NEAR_TIE = 1.005


def _none_of(layout: Hashable, others: tuple[Hashable, ...]) -> bool:
    return layout not in others


def _solved(problem: Problem, incumbent: Assignment | None = None) -> Assignment | None:
    return optimize.solve(problem, Budget(rlimit=RLIMIT), incumbent=incumbent).assignment


def _mixes(model: Model) -> Iterator[Problem]:
    prices = PRICES[model.space.flow.chip.name]
    for kinds, factor in _MIXES:
        scaled = {kind: round(getattr(prices, kind) * factor) for kind in kinds}
        yield repriced(model.problem, Work(**prices._asdict() | scaled))


def _neighbours(problem: Problem, centre: Assignment) -> Iterator[Assignment]:
    """The ends of the dearest relayouts are where another layout changes most."""
    paid = sorted((c for c in charges(problem, centre) if c.conversion), key=lambda c: -c.amount)
    for variable in dict.fromkeys(v for charge in paid for v in reversed(charge.scope)):
        tried = [centre[variable]]
        while len(tried) < min(len(problem.domains[variable]), 1 + _NEIGHBOURS_A_VARIABLE):
            varied = problem.with_constraints(list(problem.constraints))
            origin = Origin("alternative", "another layout than the best", 0)
            varied.require((variable,), relation(_none_of, tuple(tried)), origin)
            if (other := _solved(varied)) is None:
                break
            tried.append(other[variable])
            yield other


def alternatives(model: Model, best: Assignment, count: int) -> list[Assignment]:
    """`best`, then rivals in order of cost. They differ in their pins or their scratch tilings."""
    if count <= 1:
        return [best][:count]

    def cost(answer: Assignment) -> int:
        return total_cost(model.problem, answer)

    optima = [(model.problem, best), *[(mix, _solved(mix, best) or best) for mix in _mixes(model)]]
    # Among near ties, the answer with the fewest pins leans least on the cost model.
    ties = [optimum for optimum in optima if cost(optimum[1]) <= _NEAR_TIE * cost(best)]
    centre = min(ties, key=lambda tie: len(place_pins(model, tie[1]).pins))
    rivals = [*[answer for _, answer in optima], *islice(_neighbours(*centre), 3 * count)]
    ceiling = _TOLERANCE * cost(model.baseline or best)
    found: dict[Hashable, Assignment] = {}
    for answer in [best, *sorted(dict.fromkeys(map(tuple, rivals)), key=cost)]:
        if len(found) < count and cost(answer) <= ceiling:
            pins = frozenset(place_pins(model, answer).pins.items())
            found.setdefault((pins, tuple(model.tilings(answer).values())), list(answer))
    return list(found.values())
