"""A core in reading order. Each run of constraints that only pass a layout along is one link."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .conflict import narrowed
from .problem import EQUAL, Constraint, Domain, Problem, Variable, convertible


def is_conversion(constraint: Constraint) -> bool:
    return constraint.holds.function is convertible


def _carries(constraint: Constraint) -> bool:
    passes = constraint.holds is EQUAL or is_conversion(constraint)
    return passes and not constraint.origin.annotation


@dataclass(eq=False)
class Link:
    constraints: list[Constraint]

    @property
    def is_run(self) -> bool:
        return _carries(self.constraints[0])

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
    """The run at which the story breaks: the last that could have converted, if there is one."""
    ends: list[Variable]
    """Where the clash meets the other links."""
    left: list[Domain]
    """For each variable, the candidates that the links leave, if the one that breaks is spared."""


def _links(core: Sequence[Constraint]) -> list[Link]:
    """One for each run, and one for whatever else has the same origin."""
    touching = defaultdict(list)
    stated = defaultdict(list)
    for number, constraint in enumerate(core):
        if _carries(constraint):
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


def chain(problem: Problem, core: Sequence[Constraint]) -> Chain:
    links = _walk(_links(core))
    converting = [k for k in links if k.is_run and any(map(is_conversion, k.constraints))]
    clash = converting[-1] if converting else None
    joints = [link for link in links if len(link.variables) > 1]
    spared = clash or (joints[-1] if joints else None)
    rest = [c for link in links if link is not spared for c in link.constraints]
    touched = dict.fromkeys(v for c in rest for v in c.scope)
    inside = set(clash.variables if clash else ())
    ends = [v for v in touched if v in inside]
    if clash and len(ends) < 2:
        # The candidates alone confine the other end.
        scopes = [v for c in clash.constraints for v in c.scope]
        ends += [v for v in clash.variables if scopes.count(v) == 1 and v not in ends]
    return Chain(links, clash, ends, narrowed(problem, rest))
