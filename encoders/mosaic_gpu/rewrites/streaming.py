"""A block that registers cannot hold goes through them in a loop, a chunk at a time.

Where it is reduced along the axis that is cut, later passes read and compute it again.
"""

from collections.abc import Sequence
from math import prod

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op, Value
from ...ir.script import Vector, vector_type
from ..layouts import Shape
from ..rules.reductions import kind_of_reduction
from ..scratch import REDUCE
from ..script import Script
from .axes import window
from .emitting import Emitter, combiner, slice_attributes, uniform_number
from .padding import UNOPTIMIZED
from .passes import Cut, best_cuts, may_be_streamed
from .regions import BROADCAST, IOTA, LOAD, RESHAPE, SLICE, STORE, is_vector


class _Chunk:
    """Computes some indices of the cut axis before `at`, and what they need from after it. They
    are moved by a loop's `index`, if there is one."""

    def __init__(
        self, emit: Emitter, cut: Cut, at: Op, indices: range, index: int | None = None
    ) -> None:
        self._emit, self._cut, self._at, self._indices, self._index = emit, cut, at, indices, index
        self._script, self._made = emit.script, dict[tuple[Value, Shape], int]()

    def _of(self, value: Value, shape: Shape) -> int:
        """A uniform value takes any `shape`."""
        is_known = value.owner.index < self._at.index or value.owner in self._cut.ends
        if is_known and value not in self._cut.axes and shape == value.type.shape:
            return value.id
        if (value, shape) not in self._made:
            with self._script.standing_for(value.owner):
                self._made[value, shape] = self._make(value, shape)
        return self._made[value, shape]

    def _operand(self, op: Op, position: int) -> int:
        shape = self._cut.shape(self._cut.operand(op, position), len(self._indices))
        return self._of(op.operands[position], shape)

    def _window(self, ref: Value, axis: int, shape: Shape) -> int:
        source = self._of(ref, ref.type.shape)
        if self._index is not None:
            return self._emit.moving_window(self._at, ref, axis, self._index, shape, source)
        starts = tuple(self._indices.start * (number == axis) for number in range(len(shape)))
        return self._emit.window(self._at, ref, starts, shape, source)

    def _iota(self, op: Op, shape: Shape) -> int:
        at, axis, element = self._at, op.integer("dimension"), op.result.type.element
        start: int | Vector = self._indices.start * (axis == self._cut.axes[op.result])
        if self._index is not None and axis == self._cut.axes[op.result]:
            number = self._script.add(at, "arith.index_cast", [self._index], "i32")
            spread = self._script.add(at, "vector.broadcast", [number], vector_type(shape, "i32"))
            start = Vector(spread, shape, "i32")
        return self._emit.count(at, shape, element, axis, start).id

    def _make(self, value: Value, shape: Shape) -> int:
        at, op, element = self._at, value.owner, value.type.element
        type = vector_type(shape, element) if is_vector(value) else value.type.text
        axis, attributes = self._cut.axes.get(value), dict(op.attributes)
        if axis is None and shape != value.type.shape:
            if op.name == "arith.constant":
                return self._emit.constant(at, uniform_number(op), shape, element).id
            if op.name in (BROADCAST, RESHAPE):
                return self._of(op.operands[0], shape)
            operands = [self._of(v, shape if is_vector(v) else v.type.shape) for v in op.operands]
        elif axis is not None and op.name == LOAD:
            view = self._window(op.operands[0], axis, shape)
            return self._script.add(at, LOAD, [view], type, **UNOPTIMIZED)
        elif op.name == IOTA:
            return self._iota(op, shape)
        else:
            operands = [self._operand(op, position) for position in range(len(op.operands))]
        if op.name == SLICE:
            attributes = slice_attributes(window(op)[0], shape)
        return self._script.add(at, op.name, operands, type, **attributes)

    def _store(self, op: Op, part: int) -> None:
        value, ref = op.operands
        view = self._window(ref, self._cut.axes[value], self._cut.shape(value, len(self._indices)))
        self._script.add(self._at, STORE, [part, view], None, **{**op.attributes, **UNOPTIMIZED})

    def _reduce(self, op: Op, part: Vector, total: list[int]) -> int:
        at, add, type = self._at, self._script.add, op.result.type
        if op.operands[0].owner in self._cut.flattenings:
            part = self._emit.add(at, RESHAPE, [part], (prod(part.shape),))
        total = total or [self._operand(op, position) for position in range(1, len(op.operands))]
        if op.name == REDUCE or not total:
            return add(at, op.name, [part.id, *total], type.text, **op.attributes)
        own = add(at, op.name, [part.id], type.text, **op.attributes)
        return add(at, combiner(kind_of_reduction(op), type.element), [*total, own], type.text)

    def part(self, end: Op) -> Vector:
        """What it stores or reduces of this chunk, before any flattening."""
        op = end.operands[0].owner if end.operands[0].owner in self._cut.flattenings else end
        shape = self._cut.shape(self._cut.operand(op, 0), len(self._indices))
        return Vector(self._operand(op, 0), shape, op.operands[0].type.element)

    def write(self, ends: list[Op], totals: list[int], parts: Sequence[Vector] = ()) -> list[int]:
        """Returns the reductions' new totals. All is loaded before anything is stored."""
        parts, results = parts or list(map(self.part, ends)), []
        for number, (op, part) in enumerate(zip(ends, parts, strict=True)):
            with self._script.standing_for(op):
                if op.name == STORE:
                    self._store(op, part.id)
                else:
                    results.append(self._reduce(op, part, totals[number : number + 1]))
        return results


def _accumulate(emit: Emitter, cut: Cut, at: Op, ends: list[Op], totals: list[int]) -> list[int]:
    """Threads combine the chunks element by element, and exchange partial results only once."""
    starts, _ = cut.chunks()
    first = _Chunk(emit, cut, at, range(starts.step))
    parts = list(map(first.part, ends))

    def body(index: int, carried: list[int]) -> list[int]:
        chunk, combined = _Chunk(emit, cut, at, range(starts.step), index), []
        for op, part, held in zip(ends, map(chunk.part, ends), carried, strict=True):
            with emit.script.standing_for(op):
                combined.append(
                    emit.combine(at, kind_of_reduction(op), part._replace(id=held), part)
                )
        return [part.id for part in combined]

    types = [vector_type(part.shape, part.element) for part in parts]
    ids = emit.script.loop(at, starts[1:], [part.id for part in parts], types, body)
    return first.write(ends, totals, [p._replace(id=id) for p, id in zip(parts, ids, strict=True)])


def _write_pass(emit: Emitter, cut: Cut, at: Op, ends: list[Op]) -> None:
    starts, rest = cut.chunks()
    results = [value for op in ends for value in op.results]
    totals = _Chunk(emit, cut, at, rest).write(ends, []) if rest else []

    def body(index: int, carried: list[int]) -> list[int]:
        return _Chunk(emit, cut, at, range(starts.step), index).write(ends, carried)

    if len(starts) > 1 and cut.can_hold(len(results)):
        totals = _accumulate(emit, cut, at, ends, totals)
    elif starts:
        totals = emit.script.loop(at, starts, totals, [value.type.text for value in results], body)
    for value, total in zip(results, totals, strict=True):
        emit.script.replace(value, total)


def stream_blocks(graph: Graph) -> list[Edit]:
    if not any(map(may_be_streamed, graph.ops)):
        return []
    cuts = best_cuts(graph)
    emit, passes = Emitter(Script(graph)), [(cut, *each) for cut in cuts for each in cut.passes()]
    for cut, at, ends in sorted(passes, key=lambda entry: entry[1].index):
        _write_pass(emit, cut, at, ends)
    erased = {op for cut in cuts for op in cut.ops}
    return [*emit.script.edits, *(Erase(op.index) for op in reversed(graph.ops) if op in erased)]
