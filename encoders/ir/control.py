"""Structured control flow: which values it merges, and how often an op runs."""

import re
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from .graph import Op, Value

LOOPS = ("scf.for", "scf.while")

type Constants = Callable[[Value], int | None]
"""The value of a scalar, where a compiler would know it."""


class Edge(NamedTuple):
    """An operand that a loop, or a terminator, hands on."""

    op: Op
    position: int

    @property
    def value(self) -> Value:
        return self.op.operands[self.position]


class Merge(NamedTuple):
    """Block arguments, then results, that are one value, and the edges that lead to it."""

    values: tuple[Value, ...]
    edges: tuple[Edge, ...]


def merges(op: Op) -> Iterator[Merge]:
    """Any op but a loop is taken to yield its results from each of its blocks, as `scf.if` does."""
    blocks = [block for region in op.regions for block in region]
    ends = [block.ops[-1] for block in blocks if block.ops]
    if op.name == "scf.for":
        groups = [([blocks[0].arguments[1:], op.results], [(op, 3), (ends[-1], 0)])]
    elif op.name == "scf.while":
        groups = [
            ([blocks[0].arguments], [(op, 0), (ends[-1], 0)]),
            ([blocks[-1].arguments, op.results], [(ends[0], 1)]),
        ]
    else:
        groups = [([op.results], [(end, 0) for end in ends])]
    for receivers, senders in groups:
        for n, values in enumerate(zip(*receivers, strict=True)):
            yield Merge(values, tuple([Edge(sender, first + n) for sender, first in senders]))


def handed_on(op: Op) -> Iterator[tuple[int, Value]]:
    """The position of each operand that a loop or a terminator hands on, and what it becomes."""
    for values, edges in merges(op if op.regions or op.parent is None else op.parent):
        yield from ((edge.position, values[-1]) for edge in edges if edge.op is op)


def sources(value: Value) -> list[Value] | None:
    """What may flow into a loop's argument, or the result of a loop or an `scf.if`. For a `for`
    loop's counter, its start and its step. None for any other value."""
    op = value.owner
    if op.name not in (*LOOPS, "scf.if"):
        return None
    edges = next((merge.edges for merge in merges(op) if value in merge.values), None)
    return [edge.value for edge in edges or (Edge(op, 0), Edge(op, 2))]


def innermost_loop(op: Op) -> Op | None:
    return next((outer for outer in op.ancestors() if outer.name in LOOPS), None)


def hoisted(user: Op, value: Value) -> Op:
    """The op before which to convert `value` for `user`: outside loops that do not define it."""
    home = value.owner if value.is_argument else value.owner.parent
    while (loop := user.parent) is not None and loop is not home and loop.name in LOOPS:
        user = loop
    return user


def literal(value: Value) -> int | None:
    if value.owner.name != "arith.constant":
        return None
    number = re.match(r"-?\d+(?= :)", value.owner.attributes["value"])
    return int(number[0]) if number else None


def known_trips(loop: Op, constants: Constants = literal) -> int | None:
    if loop.name != "scf.for":
        return None
    start, end, step = map(constants, loop.operands[:3])
    return None if start is None or end is None or not step else max(-((start - end) // step), 0)


class LoopWeights:
    """How many times each op is taken to run, up to `heaviest`. A loop weighs `unknown` unless
    `constants` knows its bounds."""

    def __init__(self, unknown: int, heaviest: int, constants: Constants | None = None) -> None:
        self._unknown, self._heaviest, self._constants = unknown, heaviest, constants
        self._inside: dict[Op | None, int] = {}

    def __call__(self, op: Op) -> int:
        weight = self._inside.get(op.parent)
        if weight is None:
            trips = [self._trips(outer) for outer in op.ancestors() if outer.name in LOOPS]
            weight = self._inside[op.parent] = min(prod(trips), self._heaviest)
        return weight

    def _trips(self, loop: Op) -> int:
        known = known_trips(loop, self._constants) if self._constants else None
        return self._unknown if known is None else max(known, 1)
