"""Relations evaluated over domains, cached for the life of the process."""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from functools import lru_cache
from itertools import compress, product, starmap
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..budget import QUICK_STEPS, checkpoint
from ..problem import CACHE_SIZE, Domain, Relation, convertible, domain

type Table = NDArray[np.float64]
"""Costs by candidate position, infinite where forbidden. Exact, since costs stay below 2**53."""


def _check_time(*domains: Domain) -> None:
    """Small tables do not count, however many there are: they are how a late search finds any
    answer at all."""
    if (cells := prod(map(len, domains))) > QUICK_STEPS:
        checkpoint(cells)


class Strength(Enum):
    """What a constraint still says once its unsupported candidates are gone."""

    NOTHING = auto()
    EQUALITY = auto()
    MORE = auto()


def paid(source: Hashable, target: Hashable, price: Relation) -> int:
    """A conversion's price as a cost. Impossible conversions are left to the constraints."""
    return 0 if source == target else price(source, target) or 0


def affordable(source: Hashable, target: Hashable, price: Relation, most: int) -> bool:
    return convertible(source, target, price) and paid(source, target, price) <= most


_FROM_PRICES: dict[Callable[..., Any], Callable[..., NDArray[Any]]] = {
    convertible: np.isfinite,
    paid: np.nan_to_num,
    affordable: np.less_equal,
}
"""Conversions have most of a Problem's cells. All their tables follow from one of prices."""


@lru_cache(CACHE_SIZE)
def _prices(price: Relation, sources: Domain, targets: Domain) -> Table:
    """NaN where there is no conversion."""
    _check_time(sources, targets)
    function, arguments = price.function, price.arguments
    cells = [
        0 if source == target else function(source, target, *arguments)
        for source in sources.values
        for target in targets.values
    ]
    return np.array(cells, float).reshape(len(sources), len(targets))


def _evaluate(relation: Relation, domains: tuple[Domain, ...], dtype: type) -> NDArray[Any]:
    function, arguments = relation.function, relation.arguments
    if derived := _FROM_PRICES.get(function):
        return derived(_prices(arguments[0], *domains), *arguments[1:])
    _check_time(*domains)
    calls = product(*[d.values for d in domains], *[[argument] for argument in arguments])
    return np.array(list(starmap(function, calls)), dtype).reshape([len(d) for d in domains])


@lru_cache(CACHE_SIZE)
def allowed(holds: Relation, domains: tuple[Domain, ...]) -> NDArray[np.bool_]:
    return _evaluate(holds, domains, bool)


@lru_cache(CACHE_SIZE)
def penalties(holds: Relation, domains: tuple[Domain, ...]) -> Table:
    return np.where(allowed(holds, domains), 0.0, np.inf)


@lru_cache(CACHE_SIZE)
def amounts(amount: Relation, domains: tuple[Domain, ...]) -> Table:
    return _evaluate(amount, domains, float)


@lru_cache(CACHE_SIZE)
def amount_range(amount: Relation, domains: tuple[Domain, ...]) -> tuple[int, int]:
    table = amounts(amount, domains)
    return int(table.min()), int(table.max())


@lru_cache(CACHE_SIZE)
def intersection(left: Domain, right: Domain) -> Domain:
    return domain(tuple(value for value in left.values if value in right.index))


@lru_cache(CACHE_SIZE)
def supported(
    holds: Relation, domains: tuple[Domain, ...]
) -> tuple[tuple[Domain, ...], Strength] | None:
    """The candidates that take part in some allowed combination, or None if there is none."""
    table = allowed(holds, domains)
    if not table.any():
        return None
    axes = range(table.ndim)
    kept = [table.any(tuple(other for other in axes if other != axis)) for axis in axes]
    narrowed = tuple(
        old if keep.all() else domain(tuple(compress(old.values, keep)))
        for old, keep in zip(domains, kept, strict=True)
    )
    if table[np.ix_(*kept)].all():
        return narrowed, Strength.NOTHING
    if table.ndim == 2 and all(
        domains[0].values[i] == domains[1].values[j] for i, j in np.argwhere(table).tolist()
    ):
        return narrowed, Strength.EQUALITY
    return narrowed, Strength.MORE
