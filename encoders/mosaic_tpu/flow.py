"""The vector ops of a module as libtpu's inference will see them.

JAX emits much that libtpu simplifies first. So dead ops are dropped here, repeated ones are one
step, chains of reshapes are one reshape, and pins are looked through. The module is not changed.
"""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ...solver.budget import checkpoint
from ...solver.problem import relation
from ..ir import control
from ..ir.graph import Graph, Op, Value
from .layouts import Form, Layout, native
from .pins import read_pin
from .rules import RULES
from .rules.elementwise import splat_of
from .rules.reshapes import RESHAPES
from .rules.transfer import Plan, Transfer, constant_of, fixed
from .rules.units import as_they_arrive
from .targets import HEAVIEST_LOOP_WEIGHT, UNKNOWN_TRIP_COUNT, Chip

_UNKNOWN = "unknown.stock"
_KEEP_A_SPLAT = (*RESHAPES, "vector.broadcast", "vector.extract_strided_slice")
_EDGE = Transfer(
    "control.edge",
    "a value that leaves a branch, or goes round a loop, has one layout on every path",
    relation(as_they_arrive),
    pointwise=True,
)


@dataclass(eq=False, slots=True)
class Step:
    op: Op
    transfer: Transfer
    operands: tuple[Value, ...]
    positions: tuple[int, ...]
    """Where the operands are among all of the op's."""
    result: Value | None
    pinned: dict[int, Layout] = field(default_factory=dict)
    """The pins that the module already has, by the operand's place in `operands`."""
    twins: list[Op] = field(default_factory=list)
    """Later ops that compute the same."""


@dataclass(eq=False, slots=True)
class Merge:
    """Block arguments and results that share a layout, and the edges that lead to them."""

    edges: list[Step]
    values: list[Value]


@dataclass(eq=False, slots=True)
class Loop:
    """Each carry's first edge enters the loop, and its second goes round."""

    carries: list[Merge]
    body: list["Item"]


type Item = Step | Merge | Loop


def flattened(items: Sequence[Item]) -> Iterator[Step | Merge]:
    """In the order of definition."""
    for item in items:
        if isinstance(item, Loop):
            yield from item.carries
            yield from flattened(item.body)
        else:
            yield item


def is_vector(value: Value) -> bool:
    return value.type.kind == "vector"


def is_sparsecore(op: Op) -> bool:
    return "<sc_" in op.attributes.get("tpu.core_type", "")


def unreshaped(value: Value) -> Value:
    while not value.is_argument and value.owner.name in RESHAPES:
        value = value.owner.operands[0]
    return value


class Flow:
    def __init__(self, graph: Graph, chip: Chip) -> None:
        self.chip = chip
        self.weight = control.LoopWeights(UNKNOWN_TRIP_COUNT, HEAVIEST_LOOP_WEIGHT, constant_of)
        self.sparsecore: list[Op] = []
        self._aliases: dict[Value, Value] = {}
        self._splats: set[Value] = set()
        self._known: ChainMap[Hashable, Step] = ChainMap()
        self.items = _live(self._regions(graph.ops[0]), set())
        self.nodes = list(flattened(self.items))
        self.steps: list[Step] = []
        for node in self.nodes:
            self.steps += node.edges if isinstance(node, Merge) else [node]

    def _regions(self, op: Op) -> list[Item]:
        """Of an op whose control flow is not modelled."""
        items: list[Item] = []
        for block in (block for region in op.regions for block in region):
            items += [self._guess(v) for v in block.arguments if is_vector(v)]
            items += self._block(block.ops)
        return items

    def _block(self, ops: Sequence[Op]) -> list[Item]:
        items: list[Item] = []
        self._known = self._known.new_child()
        for op in ops:
            if op.regions:
                items += self._control(op)
            elif any(map(is_vector, op.results)) or any(map(is_vector, op.operands)):
                items += self._steps(op)
        self._known = self._known.parents
        return items

    def _step(self, op: Op, transfer: Transfer, positions: Sequence[int]) -> Step:
        step = Step(op, transfer, (), tuple(positions), None)
        for number, position in enumerate(positions):
            value = op.operands[position]
            value = unreshaped(value) if op.name in RESHAPES else value
            while pin := read_pin(value := self._aliases.get(value, value)):
                value = pin[0]
                step.pinned.setdefault(number, pin[1])
            step.operands += (value,)
        return step

    def _guess(self, value: Value) -> Step:
        message = "tilesat has no rule for this op, and takes its result to be tile-aligned"
        transfer = fixed(_UNKNOWN, message, Plan((), native(Form.of(value.type))))
        return Step(value.owner, transfer._replace(kind="unknown"), (), (), value)

    def _unknown(self, op: Op) -> list[Item]:
        message = "tilesat has no rule for this op, so its operands keep the layouts libtpu gives"
        transfer = Transfer(_UNKNOWN, message, relation(as_they_arrive), kind="unknown")
        positions = [n for n, value in enumerate(op.operands) if is_vector(value)]
        taken = [self._step(op, transfer, [position]) for position in positions]
        return [*taken, *[self._guess(v) for v in op.results if is_vector(v)]]

    def _steps(self, op: Op) -> list[Item]:
        checkpoint()
        if op.name not in RULES or len(op.results) > 1:
            return self._unknown(op)
        positions = [n for n, value in enumerate(op.operands) if is_vector(value)]
        result = op.results[0] if op.results and is_vector(op.results[0]) else None
        step = self._step(op, _EDGE, positions)
        step.result = result
        if result and op.name in _KEEP_A_SPLAT and step.operands:
            source = step.operands[0]
            if source.type == result.type:
                same = unreshaped(result) if op.name in RESHAPES else op.operands[0]
                self._aliases[result] = self._aliases.get(same, same)
                return []
            if source in self._splats and not step.pinned:
                self._splats.add(result)
                return [Step(op, splat_of(Form.of(result.type)), (), (), result)]
        transfer = RULES[op.name](op, tuple(Form.of(v.type) for v in step.operands), self.chip)
        if transfer is None:
            return self._unknown(op)
        step.transfer = transfer
        if result and transfer.kind == "splat":
            self._splats.add(result)
        elif result and len(positions) == len(op.operands) > 0:
            pins, attributes = tuple(step.pinned.items()), tuple(op.attributes.items())
            key = (op.name, step.operands, pins, attributes, result.type)
            if first := self._known.get(key):
                assert first.result
                first.twins.append(op)
                self._aliases[result] = first.result
                return []
            self._known[key] = step
        return [step]

    def _merges(self, op: Op, entered: bool) -> list[Merge]:
        """Those that `op` itself gives a first value, as a loop does its carries, or the others."""
        return [
            Merge([self._step(edge.op, _EDGE, [edge.position]) for edge in edges], list(values))
            for values, edges in control.merges(op)
            if is_vector(values[0]) and (edges[0].op is op) == entered
        ]

    def _control(self, op: Op) -> list[Item]:
        blocks = [block.ops[:-1] for region in op.regions for block in region]
        if is_sparsecore(op):
            self.sparsecore.append(op)
            return []
        if op.name in ("scf.if", "tpu.region", "tpu.trace"):
            bodies = [item for block in blocks for item in self._block(block)]
            return [*bodies, *self._merges(op, entered=False)]
        if op.name not in control.LOOPS:
            return [*self._unknown(op), *self._regions(op)]
        body = [*self._block(blocks[0]), *self._merges(op, entered=False)]
        body += [item for block in blocks[1:] for item in self._block(block)]
        return [Loop(self._merges(op, entered=True), body)]


def _live(items: list[Item], used: set[Value]) -> list[Item]:
    """Drops the steps whose results nothing needs. Adds to `used` what the rest take."""
    kept: list[Item] = []
    for item in reversed(items):
        if isinstance(item, Step):
            if item.result is not None and item.result not in used:
                continue
            used.update(item.operands)
        else:
            for merge in item.carries if isinstance(item, Loop) else [item]:
                used.update(edge.operands[0] for edge in merge.edges)
            if isinstance(item, Loop):
                item.body = _live(item.body, used)
        kept.append(item)
    return kept[::-1]
