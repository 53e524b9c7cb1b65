"""What `set_auto_layout` binds: its operand, and each open tensor whose layout follows from that.

Gluon passes the layout on to users and to producers alike, so a kernel may rely on it anywhere in
that region. Where Gluon would find a conflict, only what is computed from the operand is bound.
Where that is a conflict too, nothing is, and an index is computed again for each use.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, pairwise
from typing import NamedTuple

from ..ir.control import LOOPS, merges
from ..ir.graph import Graph, Op, Value
from .attributes import Layout, is_tensor, layout_of
from .releases import Release
from .steps import Linear, Reversed, Step, step_of

SET_LAYOUT = "gluon.set_auto_layout"

_SAME = Step((), ())
_STEPS = frozenset(
    "tt.expand_dims tt.broadcast tt.reduce tt.reshape tt.trans tt.split tt.join".split()  # noqa: SIM905
) | {"ttg.fp4_to_fp"}
_APART = frozenset(["ttg.convert_layout", "tt.dot", "tt.dot_scaled", "scf.yield", "scf.condition"])
"""Their tensors' layouts say nothing of each other."""


class Pin(NamedTuple):
    layout: Layout
    op: Op
    """The `set_auto_layout` that it follows from."""


class _Edge(NamedTuple):
    source: Value
    result: Value
    step: Step = _SAME

    @property
    def respells(self) -> bool:
        """Whether the other side may be spelled in any way that has the right linear form."""
        return isinstance(self.step.inner if isinstance(self.step, Reversed) else self.step, Linear)


def _is_open(value: Value) -> bool:
    return is_tensor(value) and layout_of(value).is_auto


def _edges(op: Op, release: Release, counts: Callable[[Value], bool]) -> Iterator[_Edge]:
    if op.name in (*LOOPS, "scf.if"):
        groups = [[*values, *(edge.value for edge in edges)] for values, edges in merges(op)]
    elif op.name in _STEPS or op.name == "tt.histogram":
        groups = [[*op.operands], [*op.results]]
    else:
        groups = [] if op.name in _APART else [[*op.operands, *op.results]]
    for group in groups:
        yield from (_Edge(*pair) for pair in pairwise(filter(counts, group)))
    if op.name in _STEPS and counts(op.operands[0]) and counts(op.results[0]):
        yield _Edge(op.operands[0], op.results[0], step_of(op, release))


class _Regions:
    def __init__(self, graph: Graph, release: Release, leaving_out: Collection[Value]) -> None:
        self._around: dict[Value, list[_Edge]] = defaultdict(list)
        for op in graph.ops:
            for edge in _edges(op, release, lambda v: _is_open(v) and v not in leaving_out):
                self._around[edge.source].append(edge)
                self._around[edge.result].append(edge)

    def _members(self, start: Value) -> set[Value]:
        found, pending = {start}, [start]
        while pending:
            near = {end for edge in self._around[pending.pop()] for end in edge[:2]} - found
            found |= near
            pending += near
        return found

    def _spread(self, seeds: list[Op]) -> dict[Value, Pin]:
        """A spelling that is forced comes first. Then the highest rank, whose slices follow."""
        found: dict[Value, Pin] = {}
        order = count()
        pending = [
            (0, 0, next(order), op.operands[0], Pin(layout_of(op.result), op)) for op in seeds
        ]
        while pending:
            *_, value, pin = heappop(pending)
            if found.setdefault(value, pin) is not pin:
                continue
            for edge in self._around[value]:
                forward = value is edge.source
                if (other := edge.result if forward else edge.source) in found:
                    continue
                if layout := (edge.step.forward if forward else edge.step.backward)(pin.layout):
                    rank = len(other.type.shape)
                    heappush(
                        pending, (edge.respells, -rank, next(order), other, Pin(layout, pin.op))
                    )
        return found

    def _holds(self, found: dict[Value, Pin], seeds: list[Op]) -> bool:
        edges = (edge for value in found for edge in self._around[value])
        return all(found[op.operands[0]].layout is layout_of(op.result) for op in seeds) and all(
            step.holds(found[source].layout, found[result].layout) for source, result, step in edges
        )

    def resolved(self, left: list[Op]) -> dict[Value, Pin]:
        """Of the regions around these ops, those in which every tensor gets one layout."""
        pins: dict[Value, Pin] = {}
        while left:
            members = self._members(left[0].operands[0])
            seeds = [op for op in left if op.operands[0] in members]
            left = [op for op in left if op.operands[0] not in members]
            found = self._spread(seeds)
            if len(found) == len(members) and self._holds(found, seeds):
                pins |= found
        return pins


def self_contained(values: Iterable[Value]) -> dict[Value, None]:
    """Of values in the order of their ops, those that are computed from no other tensor."""
    found: dict[Value, None] = {}
    for value in values:
        if all(operand in found for operand in filter(is_tensor, value.owner.operands)):
            found[value] = None
    return found


def pinned(graph: Graph, release: Release, indices: Iterable[Value]) -> dict[Value, Pin]:
    """`indices` are the open values that could be computed again, in the order of their ops."""
    seeds = [op for op in graph.ops if op.name == SET_LAYOUT and _is_open(op.operands[0])]
    seeds = [op for op in seeds if not _is_open(op.result)]
    if not seeds:
        return {}
    pins = _Regions(graph, release, ()).resolved(seeds)
    seeds = [op for op in seeds if op.operands[0] not in pins]
    operands = {op.operands[0] for op in seeds}
    free = self_contained(value for value in indices if value not in operands)
    return pins | _Regions(graph, release, free).resolved(seeds)
