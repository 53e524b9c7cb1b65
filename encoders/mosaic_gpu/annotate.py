"""An assignment as edits of the module, and a module's attributes as an assignment."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from ...solver.problem import CACHE_SIZE, Assignment, Variable
from ..errors import InputError
from ..ir.edits import Edit, Erase, SetAttributes
from ..ir.graph import Graph, Op, Type, Value
from .attributes import CASTS, SUFFIXES, Annotation, parse, spell, written
from .exchanges import Exchange
from .layouts import SPLAT, Layout, Tiled, to_attribute
from .model import Model
from .refs import kind_of
from .relayouts import buffer_bytes, in_registers
from .repair import RoundTrips
from .rules.memory import wish_of
from .scratch import REDUCE, crosses_warps, reduced_axes
from .script import Script
from .transfers import transfer


class Relayout(NamedTuple):
    """A value, and the uses that take it in one other layout."""

    value: Value
    source: Layout
    target: Layout
    uses: list[tuple[Op, int]]

    @property
    def smem_bytes(self) -> int:
        """What a warpgroup needs for it: nothing, unless it is a repair."""
        shape, bits = self.value.type.shape, self.value.type.bits
        direct = in_registers(self.source, self.target, shape, bits) is not None
        return 0 if direct else buffer_bytes(shape, bits)

    @property
    def place(self) -> Op:
        """The last op before which a conversion comes ahead of every use."""
        users = sorted((op for op, _ in self.uses), key=lambda op: op.index)
        first, last = users[0], users[-1]
        for outer, op in pairwise([*reversed(list(first.ancestors())), first]):
            ends = (block.ops[-1].end for region in outer.regions for block in region if block.ops)
            if last.index > next(end for end in ends if end >= op.index):
                return outer
        return first


def relayouts(m: Model, assignment: Assignment) -> list[Relayout]:
    found: defaultdict[tuple[Value, Layout], list[tuple[Op, int]]] = defaultdict(list)
    for (op, position), variable in m.uses.items():
        value = op.operands[position]
        if assignment[m.values[value]] not in (assignment[variable], SPLAT):
            found[value, assignment[variable]].append((op, position))
    return [
        Relayout(value, assignment[m.values[value]], target, uses)
        for (value, target), uses in found.items()
    ]


@lru_cache(CACHE_SIZE)
def _attributes(side: str, entries: tuple[tuple[Annotation, Type], ...]) -> dict[str, str]:
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for annotation, type in entries:
        kind = kind_of(type)
        assert kind is not None
        texts[f"{side}_{SUFFIXES[kind]}"].append(spell(annotation, type))
    return {name: f"[{', '.join(parts)}]" for name, parts in texts.items()}


def _must_say_unoptimized(op: Op, m: Model, assignment: Assignment) -> bool:
    """JAX refuses the flag on global memory, and since 0.12 reads its absence as `true`."""
    layout, buffer, site = m.transfers[op]
    if op.name == "mosaic_gpu.multimem_load_reduce" or not isinstance(assignment[layout], Tiled):
        return False
    if buffer is None:
        return wish_of(op) is not False
    found = transfer(assignment[layout], assignment[buffer], site, True)
    return wish_of(op) is None and not (found and found.conflict_free)


def exchanges(m: Model, assignment: Assignment) -> dict[Op, Exchange]:
    found = {op: needed(assignment[m.uses[op, 0]]) for op, needed in m.reductions.items()}
    return {op: exchange for op, exchange in found.items() if exchange}


def moved_scratch(m: Model, assignment: Assignment) -> list[Op]:
    """The reductions that go through scratch other than JAX's."""
    moved = filter(m.scratch.is_moved, m.reductions)
    return [op for op in moved if crosses_warps(assignment[m.uses[op, 0]], reduced_axes(op))]


def _round_trips(script: Script, m: Model, sizes: list[int]) -> RoundTrips | None:
    """Makes room for them, and for the scratch that has moved."""
    launch = m.scratch.enlarged
    trips = RoundTrips(script, launch, sizes) if launch and sizes else None
    if launch and (trips or launch != m.scratch.launch):
        launch.resize(script, trips.end if trips else launch.smem_bytes)
    return trips


def _convert(
    script: Script, m: Model, trips: RoundTrips | None, needed: list[Relayout]
) -> dict[tuple[Op, int], int]:
    """The lowering converts at every use. A conversion that is shared, or a repair, becomes ops."""
    done = {}
    for relayout in needed:
        value, source, target, uses = relayout
        if trips and relayout.smem_bytes:
            converted = trips.convert(relayout.place, value.id, value.type, source, target)
        elif len(uses) > 1 and value not in m.accumulators:
            before, after = (to_attribute(side, value.type.shape) for side in (source, target))
            sides = {"in_layouts": f"[{before}]", "out_layouts": f"[{after}]", "new_layout": after}
            name = "mosaic_gpu.layout_cast"
            converted = script.add(relayout.place, name, [value.id], value.type.text, **sides)
        else:
            continue
        for op, position in uses:
            script.set_operand(op, position, converted)
        done.update(dict.fromkeys(uses, converted))
    return done


def edits(graph: Graph, ops: list[Op], m: Model, assignment: Assignment) -> list[Edit]:
    script, values, uses = Script(graph), m.values, m.uses
    needed, exchanged = relayouts(m, assignment), exchanges(m, assignment)
    sizes = [relayout.smem_bytes for relayout in needed if relayout.smem_bytes]
    sizes += [buffer_bytes(op.operands[0].type.shape, op.result.type.bits) for op in exchanged]
    trips = _round_trips(script, m, sizes)
    converted, erased = _convert(script, m, trips, needed), list[Edit]()
    for op in m.reductions:
        m.scratch.place(script, op)
        if op not in exchanged and crosses_warps(assignment[uses[op, 0]], reduced_axes(op)):
            m.scratch.guard(script, op)
    for op, exchange in exchanged.items():
        assert trips is not None
        operand, layout = converted.get((op, 0), op.operands[0].id), assignment[uses[op, 0]]
        if op.name == REDUCE:
            gathered = trips.convert(op, operand, op.operands[0].type, layout, exchange.layout)
            script.set_operand(op, 0, gathered)
        else:
            script.replace(op.result, trips.reduce_all(op, operand, layout, exchange))
            erased.append(Erase(op.index))
    for op in ops:
        inputs = [
            (assignment[uses.get((op, position), values[value])], value.type)
            for position, value in enumerate(op.operands)
            if value in values
        ]
        if op in exchanged:
            inputs[0] = exchanged[op].layout, op.operands[0].type
        outputs = [(assignment[values[v]], v.type) for v in op.results if v in values]
        attributes: dict[str, str | None] = {}
        if op.name in CASTS:
            attributes[CASTS[op.name]] = spell(*outputs[0])
            source = assignment[values[op.operands[0]]]
            if source is not SPLAT and (op, 0) not in converted:  # The cast itself converts.
                inputs = [(source, op.result.type)]
        attributes |= _attributes("in", tuple(inputs)) | _attributes("out", tuple(outputs))
        if op in m.transfers and _must_say_unoptimized(op, m, assignment):
            attributes["optimized"] = "false"
        script.edits.append(SetAttributes(op.index, attributes))
    return script.edits + erased


class Stated(NamedTuple):
    op: Op
    side: str
    position: int
    annotation: Annotation | ValueError

    @property
    def value(self) -> Value:
        return (self.op.operands if self.side == "in" else self.op.results)[self.position]

    def variable(self, m: Model) -> Variable:
        use = m.uses.get((self.op, self.position)) if self.side == "in" else None
        return m.values[self.value] if use is None else use


def read_stated(ops: list[Op]) -> Iterator[Stated]:
    for op in ops:
        for side, values in (("in", op.operands), ("out", op.results)):
            for position, text in written(op, side, values):
                if text is None:
                    detail = (
                        f"{op.name} lacks the layouts of its {side}puts; solve the module first"
                    )
                    raise InputError("not_annotated", detail, op.location)
                try:
                    yield Stated(op, side, position, parse(text, values[position].type))
                except ValueError as error:
                    yield Stated(op, side, position, error)


def earlier_answer(ops: list[Op]) -> list[Stated]:
    """The layouts of a module that has been through inference, and none for any other."""
    try:
        return list(read_stated(ops))
    except InputError:
        return []


def stated_assignment(m: Model, stated: list[Stated]) -> list[Any]:
    """A layout that cannot even be a candidate is a violation, with a candidate in its place."""
    domains = m.problem.domains
    assignment = [candidates.values[0] for candidates in domains]
    for entry in stated:
        variable, annotation = entry.variable(m), entry.annotation
        if not isinstance(annotation, ValueError) and annotation in domains[variable].index:
            assignment[variable] = annotation
        elif m.mode.checking:
            misfit = f"{annotation} does not fit {entry.value.type}"
            message = str(annotation) if isinstance(annotation, ValueError) else misfit
            m.one_of(entry.op, variable, (), "shape.fits", message)
    for argument, variable in m.arguments.items():
        assignment[argument] = assignment[variable]
    return assignment
