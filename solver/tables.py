"""Relations evaluated over domains, cached for the life of the process."""

from collections.abc import Hashable
from enum import Enum, auto
from functools import lru_cache
from itertools import compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .problem import CACHE_SIZE, Domain, Relation, domain

type Table = NDArray[np.float64]
"""Costs by candidate position, infinite where forbidden. Exact, since costs stay below 2**53."""


class Strength(Enum):
    """What a constraint still says once its unsupported candidates are gone."""

    NOTHING = auto()
    EQUALITY = auto()
    MORE = auto()


def _evaluate(relation: Relation, domains: tuple[Domain, ...], dtype: type) -> NDArray[Any]:
    function, arguments = relation.function, relation.arguments
    cells = [function(*values, *arguments) for values in product(*[d.values for d in domains])]
    return np.array(cells, dtype).reshape([len(d) for d in domains])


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


def paid(source: Hashable, target: Hashable, price: Relation) -> int:
    """A conversion's price as a cost. Impossible conversions are left to the constraints."""
    return 0 if source == target else price(source, target) or 0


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
