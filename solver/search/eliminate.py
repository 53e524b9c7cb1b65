"""Exact min-sum elimination: replaces a variable by a table of its best cost for its neighbours."""

import heapq
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problem import CACHE_SIZE, Domain, Relation, Scope, Variable, relation
from .presolve import Network
from .tables import Table, amounts, paid, penalties

LARGEST_TABLE = 1 << 18


@lru_cache(CACHE_SIZE)
def _differs(left: Domain, right: Domain) -> NDArray[np.bool_]:
    return np.array([[a != b for b in right.values] for a in left.values])


def _shared_conversion(price: Relation, domains: tuple[Domain, ...], weights: list[int]) -> Table:
    """The cost over a source and its uses, heaviest first: a use pays unless an earlier one has."""
    total = np.zeros([len(d) for d in domains])

    def spread(table: NDArray[Any], *axes: int) -> NDArray[Any]:
        return table.reshape([n if axis in axes else 1 for axis, n in enumerate(total.shape)])

    for use, weight in enumerate(weights, 1):
        cost = weight * spread(amounts(relation(paid, price), (domains[0], domains[use])), 0, use)
        for earlier in range(1, use):
            cost = cost * spread(_differs(domains[earlier], domains[use]), earlier, use)
        total += cost
    return total


class Factors:
    """A network as a sum of tables over its undecided variables, in ascending order."""

    def __init__(self, network: Network, largest_conversion: int = LARGEST_TABLE) -> None:
        self.domains = network.domains
        self.sizes = {v: len(d.values) for v, d in network.domains.items() if len(d.values) > 1}
        self.tables: dict[Scope, Table] = {}
        self.scopes: dict[Variable, set[Scope]] = {v: set() for v in self.sizes}
        self.constant = 0.0
        self.wide: list[tuple[Variable, Relation, dict[Variable, int]]] = []
        """Conversions with too many uses for a table. Their variables cannot be eliminated."""
        self._unbuilt: list[tuple[Scope, Relation, list[int]]] = []
        """Conversions whose tables are large, and wait until a plan has a use for them."""
        self._choices: list[tuple[Variable, Scope, NDArray[np.intp]]] = []
        for scope, holds in network.constraints:
            self._add_unordered(scope, penalties(holds, network.over(scope)))
        for (scope, amount), weight in network.costs.items():
            self._add_unordered(scope, weight * amounts(amount, network.over(scope)))
        for source, price, uses in network.conversions:
            scope = (source, *sorted(uses, key=lambda use: -uses[use]))
            domains = network.over(scope)
            if len(scope) == 2:
                weight = uses[scope[1]]
                self._add_unordered(scope, weight * amounts(relation(paid, price), domains))
            elif len(scope) <= 32 and prod(map(len, domains)) <= largest_conversion:
                self._unbuilt.append((scope, price, [uses[use] for use in scope[1:]]))
                self._add(tuple(sorted(v for v in scope if v in self.sizes)), np.zeros(()))
            else:
                self.wide.append((source, price, uses))

    def _add_unordered(self, scope: Scope, table: Table) -> None:
        undecided = [v for v in scope if v in self.sizes]
        if len(undecided) < len(scope):
            table = table.squeeze()
        ordered = sorted(undecided)
        if ordered != undecided:
            table = table.transpose([undecided.index(v) for v in ordered])
        self._add(tuple(ordered), table)

    def _add(self, scope: Scope, table: Table) -> None:
        if not scope:
            self.constant += float(table)
        elif scope in self.tables:
            self.tables[scope] = self.tables[scope] + table
        else:
            self.tables[scope] = table
            for variable in scope:
                self.scopes[variable].add(scope)

    def plan(self, largest: int, *kept: Variable) -> list[Variable]:
        """A greedy order of elimination, as far as it goes with tables of `largest` entries."""
        sizes = self.sizes
        pinned = {v for source, _, uses in self.wide for v in (source, *uses)}.union(kept)
        around = {v: {v}.union(*scopes) for v, scopes in self.scopes.items()}
        weights = {v: prod([sizes[n] for n in around[v]]) for v in sizes}
        heap = [(weight, -v) for v, weight in weights.items() if v not in pinned]
        heapq.heapify(heap)
        order = []
        while heap and heap[0][0] <= largest:
            weight, negated = heapq.heappop(heap)
            if weights.get(variable := -negated) != weight:
                continue
            order.append(variable)
            del weights[variable]
            neighbours = around.pop(variable)
            neighbours.remove(variable)
            for neighbour in neighbours:
                others = around[neighbour]
                others.remove(variable)
                added = prod([sizes[n] for n in neighbours - others])
                weights[neighbour] = weights[neighbour] // sizes[variable] * added
                others |= neighbours
                if neighbour not in pinned and weights[neighbour] <= largest:
                    heapq.heappush(heap, (weights[neighbour], -neighbour))
        return order

    def eliminate(self, order: Iterable[Variable]) -> None:
        sizes = self.sizes
        while self._unbuilt:
            scope, price, weights = self._unbuilt.pop()
            domains = tuple([self.domains[v] for v in scope])
            self._add_unordered(scope, _shared_conversion(price, domains, weights))
        for variable in order:
            scopes = self.scopes.pop(variable)
            joint = sorted({variable}.union(*scopes))
            total = None if scopes else np.zeros(sizes[variable])
            for scope in sorted(scopes, key=len):
                table = self.tables.pop(scope)
                for other in scope:
                    if other != variable:
                        self.scopes[other].remove(scope)
                if len(scope) < len(joint):
                    table = table.reshape([sizes[v] if v in scope else 1 for v in joint])
                total = table if total is None else total + table
            assert total is not None
            axis = joint.index(variable)
            rest = (*joint[:axis], *joint[axis + 1 :])
            self._choices.append((variable, rest, total.argmin(axis)))
            self._add(rest, np.minimum.reduce(total, axis))

    def complete(self, positions: dict[Variable, int]) -> dict[Variable, Any]:
        """Extends a choice of the remaining variables to the best choice of all."""
        for variable, rest, best in reversed(self._choices):
            positions[variable] = int(best[tuple([positions[v] for v in rest])])
        return {v: d.values[positions.get(v, 0)] for v, d in self.domains.items()}
