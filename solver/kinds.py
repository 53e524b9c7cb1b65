"""Cells of a table that are known to be alike, so that a relation is evaluated once for them all.

Two domains of 24 layouts have 576 pairs, and only a few dozen ways to convert between them. The
relation stays the one source of values, and the check never looks here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .problem import Domain, Relation

type Kinds = NDArray[np.int64] | NDArray[np.bool_]
"""A number for each combination of candidates. Equal numbers promise equal values."""
type Sorter = Callable[..., Kinds | None]

_SORTERS: dict[Callable[..., Any], Sorter] = {}


def sorts_cells_of(function: Callable[..., Any]) -> Callable[[Sorter], Sorter]:
    """Registers what takes `function`'s arguments, with domains in place of candidates."""
    return lambda sorter: _SORTERS.setdefault(function, sorter)


def kinds_of(relation: Relation, domains: tuple[Domain, ...]) -> Kinds | None:
    sorter = _SORTERS.get(relation.function)
    return sorter(*domains, *relation.arguments) if sorter else None


def tabulated(
    function: Callable[..., Any], domains: tuple[Domain, ...], kinds: Kinds, dtype: type
) -> NDArray[Any]:
    """`function` of each combination of candidates."""
    _, first, numbers = np.unique(kinds.ravel(), return_index=True, return_inverse=True)
    positions = zip(domains, np.unravel_index(first, kinds.shape), strict=True)
    samples = [map(domain.values.__getitem__, along.tolist()) for domain, along in positions]
    return np.array(list(map(function, *samples)), dtype)[numbers].reshape(kinds.shape)
