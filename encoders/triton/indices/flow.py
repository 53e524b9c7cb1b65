"""The frame of an analysis: each value's facts follow from those of the values behind it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from ....solver.budget import checkpoint
from ...ir.control import Edge, merges
from ...ir.graph import Graph, Op, Value
from .values import FORWARDING, SHAPING, constant_integer, hints, is_integral

_MOVING = FORWARDING | SHAPING | {"arith.select", "tt.load", "tt.bitcast"}
"""The ops through which a float is followed, for the runs in which it repeats."""


class Origin(NamedTuple):
    inputs: tuple[Value, ...]
    merged: bool
    """Whether it is one of its inputs. If not, its op computes it from them."""
    hints: dict[str, str]
    constant: int | None = None


def is_counter(value: Value) -> bool:
    return value.is_argument and value.owner.name == "scf.for" and not value.position


def _jumps(op: Op) -> list[tuple[Value, ...]]:
    return op.segments()[1:] if op.name == "cf.cond_br" else [op.operands]


class Origins(dict[Value, Origin]):
    """Where each value comes from. A loop's counter merges its start and its step."""

    def __init__(self, graph: Graph) -> None:
        self._merged: defaultdict[Value, list[Value]] = defaultdict(list)
        self._functions = {
            op.attributes["sym_name"][1:-1]: op for op in graph.ops if _is_function(op)
        }
        for op in graph.ops:
            if op.name in ("scf.for", "scf.while", "scf.if"):
                for values, edges in merges(op):
                    self._merged.update({v: [e.value for e in _live(op, edges)] for v in values})
                if op.name == "scf.for":
                    self._merged[op.regions[0][0].arguments[0]] = list(op.operands[0:3:2])
            elif op.name == "tt.call":
                if callee := self.callee(op):
                    self._pass(op.operands, callee.regions[0][0].arguments)
            elif op.name == "ttg.warp_specialize.partitions" and op.parent:
                for region in op.regions:
                    self._pass(op.operands or op.parent.operands, region[0].arguments)
            elif op.name in ("cf.br", "cf.cond_br") and op.parent:
                # The Graph has no jumps: one may lead to any block that takes its operands.
                for block in (block for region in op.parent.regions for block in region[1:]):
                    for operands in _jumps(op):
                        self._pass(operands, block.arguments)

    def callee(self, call: Op) -> Op | None:
        return self._functions.get(call.attributes["callee"][1:].strip('"'))

    def _pass(self, operands: tuple[Value, ...], arguments: tuple[Value, ...]) -> None:
        if [v.type for v in operands] == [v.type for v in arguments]:
            for operand, argument in zip(operands, arguments, strict=True):
                self._merged[argument].append(operand)

    def __missing__(self, value: Value) -> Origin:
        op = value.owner
        if merged := self._merged.get(value):
            origin = Origin(tuple(merged), True, {})
        elif op.name == "arith.constant":
            origin = Origin((), False, hints(value), constant_integer(op))
        else:
            followed = is_integral(value) or op.name in _MOVING
            computed = followed and not value.is_argument and len(op.results) == 1
            origin = Origin(op.operands if computed else (), False, hints(value))
        self[value] = origin
        return origin

    def behind(self, *values: Value, known: Container[Value] = ()) -> list[Value]:
        """They and all that they come from, short of what is `known`, in the module's order."""
        found, pending = set[Value](), list(values)
        while pending:
            if (value := pending.pop()) not in found and value not in known:
                found.add(value)
                pending += self[value].inputs
        return sorted(found, key=lambda value: value.id)


def _live(op: Op, edges: tuple[Edge, ...]) -> tuple[Edge, ...]:
    """Gluon's passes may leave a branch that is never taken."""
    condition = op.operands[0].owner if op.name == "scf.if" else op
    if condition.name != "arith.constant":
        return edges
    return edges[:1] if constant_integer(condition) else edges[1:]


def _is_function(op: Op) -> bool:
    return op.name == "tt.func" and bool(op.regions and op.regions[0])


class Flow[F](ABC):
    """Answers for one value at a time, and remembers what it learned on the way."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self._known: dict[Value, F] = {}

    @abstractmethod
    def unknown(self, value: Value) -> F: ...

    @abstractmethod
    def computed(self, value: Value, operands: list[F]) -> F: ...

    @abstractmethod
    def joined(self, value: Value, earlier: F | None, sources: list[F]) -> F:
        """No stronger than any source, nor than what was taken to hold on `earlier` trips."""

    def of(self, wanted: Value) -> F:
        known = self._known
        if (facts := known.get(wanted)) is not None:
            return facts
        inputs, merged, _, _ = self.origins[wanted]
        is_next = not merged and all(map(known.__contains__, inputs))
        values = [wanted] if is_next else self.origins.behind(wanted, known=known)
        for value in values:
            inputs, merged, _, _ = self.origins[value]
            given = [known[source] for source in inputs if source in known]
            if merged or len(given) < len(inputs):
                self._settle([value for value in values if value not in known])
                break
            known[value] = self.computed(value, given)
        return known[wanted]

    def _settle(self, values: list[Value]) -> None:
        """Starts from what enters each loop, and weakens it until it holds on every trip."""
        known = self._known
        seen: dict[Value, list[F | None]] = {}
        changed = True
        while changed:
            changed = False
            checkpoint(len(values))
            for value in values:
                inputs, merged, _, _ = self.origins[value]
                given = [known.get(source) for source in inputs]
                if given == seen.get(value):
                    continue
                seen[value], present = given, [facts for facts in given if facts is not None]
                if merged and present:
                    known[value], changed = self.joined(value, known.get(value), present), True
                elif len(present) == len(given):
                    known[value], changed = self.computed(value, present), True
        known.update({value: self.unknown(value) for value in values if value not in known})
