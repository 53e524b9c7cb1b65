"""Exact reductions: merging equal variables, arc consistency, and splitting into components."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..problem import EQUAL, Domain, Problem, Relation, Scope, Variable, convertible, relation
from .tables import Strength, affordable, amount_range, intersection, paid, supported

type Term = tuple[Scope, Relation]


@dataclass
class Network:
    """A Problem without its origins, in which repeated terms are one term."""

    domains: dict[Variable, Domain] = field(default_factory=dict)
    constraints: list[Term] = field(default_factory=list)
    costs: dict[Term, int] = field(default_factory=dict)
    conversions: list[tuple[Variable, Relation, dict[Variable, int]]] = field(default_factory=list)
    """A source, its price, and the weight of each use."""

    @classmethod
    def of(cls, problem: Problem) -> "Network":
        network = cls(dict(enumerate(problem.domains)), [c[:2] for c in problem.constraints])
        for scope, amount, weight, _ in problem.costs:
            network.costs[scope, amount] = network.costs.get((scope, amount), 0) + weight
        for source, price, uses in problem.conversions.values():
            network.conversions.append((source, price, _heaviest(use[:2] for use in uses)))
        return network

    def over(self, scope: Scope) -> tuple[Domain, ...]:
        domains = self.domains
        return tuple([domains[v] for v in scope])

    def floor(self) -> int:
        """A lower bound on the cost, with every conversion left out."""
        return sum(w * amount_range(f, self.over(s))[0] for (s, f), w in self.costs.items())

    def cost(self, values: dict[Variable, Any]) -> int:
        total: int = sum(w * f(*[values[v] for v in s]) for (s, f), w in self.costs.items())
        for source, price, uses in self.conversions:
            targets = _heaviest((values[use], weight) for use, weight in uses.items())
            total += sum(w * paid(values[source], t, price) for t, w in targets.items())
        return total

    def with_conversions_up_to(self, budget: int) -> "Network":
        """Forbids each conversion that alone costs more than `budget`."""
        bounds: list[Term] = []
        for source, price, uses in self.conversions:
            for use, weight in uses.items():
                bounds.append(((source, use), relation(affordable, price, budget // weight)))
        return Network(self.domains, bounds + self.constraints, self.costs, self.conversions)


def _heaviest[T](weighted: Iterable[tuple[T, int]]) -> dict[T, int]:
    weights: dict[T, int] = {}
    for key, weight in weighted:
        if weight > weights.get(key, 0):
            weights[key] = weight
    return weights


class Classes:
    """Union-find over variables. The least variable of a class stands for it."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.parent = {v: v for v in variables}

    def find(self, variable: Variable) -> Variable:
        parent = self.parent
        while (above := parent[variable]) != variable:
            parent[variable] = variable = parent[above]
        return variable

    def join(self, left: Variable, right: Variable) -> None:
        left, right = self.find(left), self.find(right)
        if left < right:
            self.parent[right] = left
        else:
            self.parent[left] = right

    def roots(self) -> dict[Variable, Variable]:
        find = self.find
        return {v: find(v) for v in self.parent}


def _spread(*values: Any) -> Any:
    *distinct, inner, positions = values
    return inner(*[distinct[position] for position in positions])


def _renamed(scope: Scope, function: Relation, names: dict[Variable, Variable]) -> Term:
    """The term over the merged variables, with each of them named once."""
    if len(scope) == 1:
        return (names[scope[0]],), function
    merged = tuple([names[v] for v in scope])
    if len(set(merged)) == len(merged):
        return merged, function
    distinct = tuple(dict.fromkeys(merged))
    return distinct, relation(_spread, function, tuple(map(distinct.index, merged)))


def _propagate(
    domains: dict[Variable, Domain], terms: list[Term]
) -> tuple[list[Term], list[Scope]] | None:
    """Narrows `domains` to arc consistency. Returns what still binds, and the equalities found."""
    watchers: defaultdict[Variable, list[int]] = defaultdict(list)
    # Unary terms go first, then conversions: the dearer tables are built over what they leave.
    queue: deque[int] = deque()
    dearer: list[int] = []
    for number, (scope, holds) in enumerate(terms):
        if len(scope) == 1:
            queue.appendleft(number)
            continue
        (queue if holds.function is convertible else dearer).append(number)
        for variable in scope:
            watchers[variable].append(number)
    dearer.reverse()
    strengths: list[Strength | None] = [None] * len(terms)
    while queue or dearer:
        number = queue.popleft() if queue else dearer.pop()
        scope, holds = terms[number]
        before = tuple([domains[v] for v in scope])
        outcome = supported(holds, before)
        if outcome is None:
            return None
        if outcome[0] != before:
            for variable, old, new in zip(scope, before, outcome[0], strict=True):
                if new is not old:
                    domains[variable] = new
                    for other in watchers[variable]:
                        if strengths[other] not in (None, Strength.NOTHING):
                            strengths[other] = None
                            queue.append(other)
        strengths[number] = outcome[1]
    pairs = list(zip(terms, strengths, strict=True))
    return (
        [term for term, strength in pairs if strength is Strength.MORE],
        [term[0] for term, strength in pairs if strength is Strength.EQUALITY],
    )


def simplify(network: Network) -> tuple[Network, dict[Variable, Variable]] | None:
    """An equivalent, smaller network, and the variable that stands for each old one in it.

    None means that the network has no solution.
    """
    classes = Classes(network.domains)
    domains = network.domains
    equalities = [scope for scope, holds in network.constraints if holds is EQUAL]
    terms = [term for term in network.constraints if term[1] is not EQUAL]
    while True:
        for left, right in equalities:
            classes.join(left, right)
        names = classes.roots()
        merged: dict[Variable, Domain] = {}
        for variable, candidates in domains.items():
            known = merged.setdefault(names[variable], candidates)
            if known is not candidates:
                merged[names[variable]] = intersection(known, candidates)
        domains = merged
        if not all(d.values for d in domains.values()):
            return None
        outcome = _propagate(domains, list(dict.fromkeys([_renamed(*t, names) for t in terms])))
        if outcome is None:
            return None
        terms, equalities = outcome
        if not equalities:
            break
    smaller = Network(domains, terms)
    for (scope, amount), weight in network.costs.items():
        term = _renamed(scope, amount, names)
        smaller.costs[term] = smaller.costs.get(term, 0) + weight
    for old_source, price, old_uses in network.conversions:
        source, amount = names[old_source], relation(paid, price)
        uses = _heaviest(
            (use, weight)
            for old_use, weight in old_uses.items()
            if (use := names[old_use]) != source
            and amount_range(amount, (domains[source], domains[use]))[1]
        )
        if uses:
            smaller.conversions.append((source, price, uses))
    return smaller, names


def components(network: Network) -> Iterator[Network]:
    """Splits into parts that share only decided variables. All wholly decided terms are one part.

    A variable that no term mentions is in no part.
    """
    domains = network.domains
    undecided = {v for v, candidates in domains.items() if len(candidates.values) > 1}
    classes = Classes(undecided)

    def link(scope: Iterable[Variable]) -> Variable | None:
        first = None
        for variable in scope:
            if variable in undecided:
                if first is None:
                    first = variable
                else:
                    classes.join(first, variable)
        return first

    constraints = [(link(term[0]), term) for term in network.constraints]
    costs = [(link(term[0]), term) for term in network.costs]
    conversions = [(link((c[0], *c[2])), c) for c in network.conversions]
    roots = classes.roots()
    parts: defaultdict[Variable | None, Network] = defaultdict(Network)

    def part_of(anchor: Variable | None, scope: Iterable[Variable]) -> Network:
        part = parts[None if anchor is None else roots[anchor]]
        for variable in scope:
            part.domains[variable] = domains[variable]
        return part

    for anchor, term in constraints:
        part_of(anchor, term[0]).constraints.append(term)
    for anchor, term in costs:
        part_of(anchor, term[0]).costs[term] = network.costs[term]
    for anchor, conversion in conversions:
        part_of(anchor, (conversion[0], *conversion[2])).conversions.append(conversion)
    return iter(parts.values())
