"""Costs that keep what they count apart from what it costs, so that either can be read later."""

from dataclasses import replace
from functools import lru_cache
from operator import mul
from typing import Any

from ..solver.kinds import Kinds, kinds_of, sorts_cells_of
from ..solver.problem import CACHE_SIZE, Problem, Relation

type Prices = tuple[float, ...]
"""Of one of each kind of work."""


class Priced(Relation):
    """`least`, plus the price of what `work` counts. None where `work` is None."""

    __slots__ = ("least", "prices", "work")

    def __init__(self, work: Relation, prices: Prices, least: int) -> None:
        super().__init__(_total, (self,))
        self.work, self.prices, self.least = work, prices, least


@lru_cache(CACHE_SIZE)
def price(work: tuple[float, ...], prices: Prices) -> int:
    return round(sum(map(mul, work, prices)))


@lru_cache(2 * CACHE_SIZE)
def _total(*arguments: Any) -> int | None:
    amount: Priced = arguments[-1]
    work = amount.work.function(*arguments[:-1], *amount.work.arguments)
    return None if work is None else amount.least + price(work, amount.prices)


@sorts_cells_of(_total)
def _alike_in_work(*arguments: Any) -> Kinds | None:
    return kinds_of(arguments[-1].work, arguments[:-1])


@lru_cache(CACHE_SIZE)
def priced(work: Relation, prices: Prices, least: int = 0) -> Priced:
    return Priced(work, prices, least)


def repriced(problem: Problem, prices: Prices) -> Problem:
    """The same choices under other prices."""

    def other(amount: Relation) -> Relation:
        return priced(amount.work, prices, amount.least) if isinstance(amount, Priced) else amount

    return replace(
        problem,
        constraints=list(problem.constraints),
        costs=[cost._replace(amount=other(cost.amount)) for cost in problem.costs],
        conversions={k: c._replace(price=other(c.price)) for k, c in problem.conversions.items()},
    )
