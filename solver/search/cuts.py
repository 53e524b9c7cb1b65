"""Exact answers by a minimum cut, where each variable has two candidates and agreement pays.

A layout and its transpose are such a pair. When many live values meet, elimination needs tables
that double with each of them, but a cut takes about linear time.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from math import inf
from typing import Any

from ..problem import Variable, relation
from .eliminate import Factors
from .flow import FlowGraph
from .presolve import Network
from .tables import amounts, paid

type _Node = int
"""A variable with two candidates or, if negative, a switch that stands for a conversion."""
type _Term = tuple[tuple[_Node, ...], list[float]]
"""Over one node or two, with the costs of 0 and 1, or of 00, 01, 10 and 11."""

_NEVER = 1 << 80
"""Dearer than any answer, and exact in sums as infinity is not."""


def _terms(factors: Factors) -> Iterator[_Term]:
    """A conversion has a switch for each target and weight. A use turns on the switch of its own
    weight, that one the next lighter, and each pays for what its weight adds."""
    yield from ((scope, table.ravel().tolist()) for scope, table in factors.tables.items())
    domains, switches = factors.domains, count(-1, -1)
    for source, price, uses in factors.wide:
        askers = defaultdict(list)
        for use, weight in uses.items():
            table = amounts(relation(paid, price), (domains[source], domains[use]))
            for position, prices in enumerate(table.T.tolist()):
                if any(prices):
                    askers[domains[use].values[position]].append((weight, use, position, prices))
        for asking in askers.values():
            level = switch = 0
            for weight, use, position, prices in sorted(asking):
                if weight > level:
                    lighter, switch = switch, next(switches)
                    payer = (switch, source) if source in factors.sizes else (switch,)
                    yield payer, [0] * len(prices) + [(weight - level) * p for p in prices]
                    if level:
                        yield (lighter, switch), [0, inf, 0, 0]
                    level = weight
                if use in factors.sizes:
                    yield (switch, use), [0, inf, 0, 0] if position else [inf, 0, 0, 0]
                else:
                    yield (switch,), [inf, 0]


def _flips(pairs: list[tuple[_Node, _Node, list[int]]]) -> dict[_Node, bool] | None:
    """The nodes whose candidates to swap, so that no pair gains by differing. None if none do."""
    around = defaultdict(list)
    for left, right, (neither, second, first, both) in pairs:
        if gain := neither + both - second - first:
            around[left].append((right, gain > 0))
            around[right].append((left, gain > 0))
    flips: dict[_Node, bool] = {}
    for start in around:
        pending = [] if start in flips else [(start, False)]
        for node, flip in pending:
            if node not in flips:
                flips[node] = flip
                pending += [(other, flip != differs) for other, differs in around[node]]
            elif flips[node] != flip:
                return None
    return flips


def by_cut(network: Network) -> tuple[float, dict[Variable, Any]] | None:
    """The least cost, infinite if nothing is legal, and its values. None if no cut gives them."""
    if any(len(candidates) > 2 for candidates in network.domains.values()):
        return None
    factors = Factors(network, largest_conversion=0)
    if any(len(scope) > 2 for scope in factors.tables):
        return None
    terms = [(scope, [int(min(c, _NEVER)) for c in costs]) for scope, costs in _terms(factors)]
    flips = _flips([(scope[0], scope[1], costs) for scope, costs in terms if len(scope) == 2])
    if flips is None:
        return None
    graph, least = FlowGraph(), int(min(factors.constant, _NEVER))
    slopes: defaultdict[_Node, int] = defaultdict(int)
    for scope, costs in terms:
        swap = sum(flips.get(node, False) << bit for bit, node in enumerate(reversed(scope)))
        costs = [costs[cell ^ swap] for cell in range(len(costs))]
        least += costs[0]
        slopes[scope[0]] += costs[-1] - costs[0]
        if len(scope) == 2:
            # What each way of differing adds. If one is negative, the two nodes share it out.
            second, first = costs[1] - costs[0], costs[2] - costs[3]
            shift = min(second, 0) - min(first, 0)
            slopes[scope[0]] -= shift
            slopes[scope[1]] += shift
            graph.connect(scope[0], scope[1], first + shift, second - shift)
    flow, ones = graph.cut({node: -slope for node, slope in slopes.items()})
    least += flow + sum(slope for slope in slopes.values() if slope < 0)
    positions = {v: int((v in ones) != flips.get(v, False)) for v in factors.sizes}
    return (inf if least >= _NEVER else least), factors.complete(positions)
