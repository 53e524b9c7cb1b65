"""A core in reading order. Each run of constraints that only pass a layout along is one link."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from ..budget import Budget
from ..problem import Constraint, Domain, Problem, Variable, domain
from ..search.tables import intersection
from .conflict import carries, is_conversion, narrowed, satisfy


@dataclass(eq=False)
class Link:
    constraints: list[Constraint]

    @property
    def is_run(self) -> bool:
        return carries(self.constraints[0])

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(v for c in self.constraints for v in c.scope))

    @property
    def ops(self) -> list[int]:
        return sorted({c.origin.op for c in self.constraints})

    def flows(self, source: Variable, target: Variable) -> bool:
        """Whether this run leads from one to the other with every conversion taken forwards."""
        onward = defaultdict(list)
        for constraint in self.constraints:
            left, right = constraint.scope
            onward[left].append(right)
            if not is_conversion(constraint):
                onward[right].append(left)
        reached, stack = {source}, [source]
        while stack:
            fresh = set(onward[stack.pop()]) - reached
            reached |= fresh
            stack += fresh
        return target in reached


@dataclass
class Chain:
    links: list[Link]
    clash: Link | None
    """Where the story breaks: the last run that could have converted, or else the last joint."""
    ends: list[Variable]
    """Where the clash meets the other links, and then where it meets nothing."""
    loose: list[Variable]
    """The ends that meet nothing: only their candidates confine them."""
    left: list[Domain]
    """For each variable, the candidates that the links other than the clash leave."""
    example: bool = False
    """Around a cycle each layout alone is possible, so `left` is one choice that comes close."""


def _links(core: Sequence[Constraint]) -> list[Link]:
    """One for each run, and one for whatever else has the same origin."""
    touching = defaultdict(list)
    stated = defaultdict(list)
    for number, constraint in enumerate(core):
        if carries(constraint):
            for variable in constraint.scope:
                touching[variable].append(number)
        else:
            stated[constraint.origin].append(constraint)
    links = [Link(constraints) for constraints in stated.values()]
    while touching:
        members, stack = set(), [next(iter(touching))]
        while stack:
            for number in touching.pop(stack.pop(), ()):
                members.add(number)
                stack += core[number].scope
        links.append(Link([core[number] for number in sorted(members)]))
    return links


def _walk(links: list[Link]) -> list[Link]:
    """Depth first, from what the author wrote or else from the earliest demand."""

    def rank(link: Link) -> tuple[bool, bool, bool, int]:
        first = link.constraints[0]
        return not first.origin.annotation, link.is_run, len(first.scope) > 1, first.origin.op

    at = defaultdict(list)
    for link in links:
        for variable in link.variables:
            at[variable].append(link)
    seen: dict[Link, None] = {}
    stack = sorted(links, key=rank, reverse=True)
    while stack:
        if (link := stack.pop()) not in seen:
            seen[link] = None
            beside = [other for v in link.variables for other in at.pop(v, ())]
            stack += sorted(beside, key=rank, reverse=True)
    return list(seen)


def chain(problem: Problem, core: Sequence[Constraint], budget: Budget) -> Chain:
    links = _walk(_links(core))
    joints = [link for link in links if len(link.variables) > 1]
    converting = [k for k in joints if k.is_run and any(map(is_conversion, k.constraints))]
    rules = [link for link in joints if not link.is_run]
    clash = next(reversed(converting or rules or joints), None)
    rest = [c for link in links if link is not clash for c in link.constraints]
    told = Chain(links, clash, [], [], narrowed(problem, rest))
    if clash is None:
        return told
    touched = dict.fromkeys(v for c in rest for v in c.scope)
    mentions = Counter(v for c in clash.constraints for v in c.scope)
    told.loose = [v for v, count in mentions.items() if count == 1 and v not in touched]
    told.ends = [*(v for v in touched if v in mentions), *told.loose]
    shared = reduce(intersection, [told.left[v] for v in told.ends or mentions])
    if (clash.is_run and shared.values) or all(d.values for d in narrowed(problem, core)):
        for variable, candidate in satisfy(problem, rest, budget)[1].items():
            told.left[variable], told.example = domain((candidate,)), True
    return told
