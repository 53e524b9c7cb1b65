"""Cells of a table that are known to be alike, so that a relation is evaluated once for them all.

Two domains of 24 layouts have 576 pairs, and only a few dozen ways to convert between them. The
relation stays the one source of values, and the check never looks here.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .problem import CACHE_SIZE, Domain, Relation

type Kinds = NDArray[np.int64] | NDArray[np.bool_]
"""A number for each combination of candidates. Equal numbers promise equal values, in all of one
relation's tables."""
type Sorter = Callable[..., Kinds | None]

_SORTERS: dict[Callable[..., Any], Sorter] = {}


def sorts_cells_of(function: Callable[..., Any]) -> Callable[[Sorter], Sorter]:
    """Registers what takes `function`'s arguments, with domains in place of candidates."""
    return lambda sorter: _SORTERS.setdefault(function, sorter)


def kinds_of(relation: Relation, domains: tuple[Domain, ...]) -> Kinds | None:
    sorter = _SORTERS.get(relation.function)
    return sorter(*domains, *relation.arguments) if sorter else None


@lru_cache(CACHE_SIZE)
def _values_by_kind(_: Relation) -> dict[int, Any]:
    return {}


def tabulated(
    relation: Relation, domains: tuple[Domain, ...], kinds: Kinds, dtype: type
) -> NDArray[Any]:
    distinct, firsts = np.unique(kinds, return_index=True)
    known, values = _values_by_kind(relation), []
    for kind, cell in zip(distinct.tolist(), firsts.tolist(), strict=True):
        if kind not in known:
            sample = list[Any]()
            for domain in reversed(domains):
                cell, position = divmod(cell, len(domain.values))
                sample.insert(0, domain.values[position])
            known[kind] = relation(*sample)
        values.append(known[kind])
    return np.array(values, dtype)[distinct.searchsorted(kinds)]
