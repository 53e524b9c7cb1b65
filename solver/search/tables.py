"""Relations evaluated over domains, cached for the life of the process."""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from functools import lru_cache
from itertools import product, starmap
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..budget import QUICK_STEPS, checkpoint
from ..kinds import kinds_of, tabulated
from ..problem import CACHE_SIZE, Domain, Relation, convertible, domain

type Table = NDArray[np.float64]
"""Costs by candidate position, infinite where forbidden. Exact, since costs stay below 2**53."""

_FEW_CELLS = 24
"""These are evaluated sooner than they are sorted into kinds."""


def _check_time(cells: int) -> None:
    """Small tables do not count, however many there are: they are how a late search finds any
    answer at all."""
    if cells > QUICK_STEPS:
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
    paid: lambda prices: np.fmax(prices, 0),
    affordable: np.less_equal,
}
"""Conversions have most of a Problem's cells. All their tables follow from one of prices."""


@lru_cache(CACHE_SIZE)
def _prices(price: Relation, sources: Domain, targets: Domain) -> Table:
    """NaN where there is no conversion."""
    table = _by_kinds(price, (sources, targets), float)
    if table is None:
        _check_time(len(sources) * len(targets))
        function, arguments = price.function, price.arguments
        cells = [
            0 if source == target else function(source, target, *arguments)
            for source in sources.values
            for target in targets.values
        ]
        return np.array(cells, float).reshape(len(sources), len(targets))
    for same in sources.index.keys() & targets.index:
        table[sources.index[same], targets.index[same]] = 0
    return table


def _by_kinds(relation: Relation, domains: tuple[Domain, ...], dtype: type) -> NDArray[Any] | None:
    if len(domains) == 1 or prod([len(d.values) for d in domains]) <= _FEW_CELLS:
        return None
    kinds = kinds_of(relation, domains)
    return None if kinds is None else tabulated(relation, domains, kinds, dtype)


def _evaluate(relation: Relation, domains: tuple[Domain, ...], dtype: type) -> NDArray[Any]:
    function, arguments = relation.function, relation.arguments
    if derived := _FROM_PRICES.get(function):
        return derived(_prices(arguments[0], *domains), *arguments[1:])
    if (table := _by_kinds(relation, domains, dtype)) is not None:
        return table
    axes = [d.values for d in domains]
    shape = list(map(len, axes))
    _check_time(cells := prod(shape))
    calls = starmap(function, product(*axes, *zip(arguments)))
    return np.fromiter(calls, dtype, cells).reshape(shape)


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
    cells = amounts(amount, domains).ravel()
    return int(cells[cells.argmin()]), int(cells[cells.argmax()])


@lru_cache(CACHE_SIZE)
def intersection(left: Domain, right: Domain) -> Domain:
    return domain(tuple(value for value in left.values if value in right.index))


@lru_cache(CACHE_SIZE)
def supported(
    holds: Relation, domains: tuple[Domain, ...]
) -> tuple[tuple[Domain, ...], Strength] | None:
    """The candidates that take part in some allowed combination, or None if there is none."""
    # Most tables have a few dozen cells, for which each call into numpy costs more than its work.
    positions = [axis.tolist() for axis in allowed(holds, domains).nonzero()]
    if not positions[0]:
        return None
    kept = [sorted(set(axis)) for axis in positions]
    narrowed = tuple(
        [
            old if len(keep) == len(old.values) else domain(tuple([old.values[i] for i in keep]))
            for old, keep in zip(domains, kept, strict=True)
        ]
    )
    if len(positions[0]) == prod(map(len, kept)):
        return narrowed, Strength.NOTHING
    if len(domains) == 2 and all(
        domains[0].values[i] == domains[1].values[j] for i, j in zip(*positions, strict=True)
    ):
        return narrowed, Strength.EQUALITY
    return narrowed, Strength.MORE
