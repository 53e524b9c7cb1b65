"""Rows of uneven width that registers cannot hold, such as a vocabulary's, are read again.

Reductions that need none of each other's results share a pass, which goes a chunk at a time. Rows
that are stored too are left to spill: the lowering unrolls every pass, and theirs would outgrow the
instruction cache.
"""

from itertools import pairwise
from math import prod

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op, Type, Value
from ...ir.script import vector_type
from ..layouts import THREADS, Shape
from ..refs import kind_of
from ..rules.elementwise import ELEMENTWISE
from ..rules.reductions import kind_of_reduction
from ..scratch import REDUCE, REDUCE_ALL, reduced_axes
from ..script import Script
from .emitting import Emitter, combiner, uniform_number
from .padding import UNOPTIMIZED, free_regions
from .pieces import may_need_padding
from .regions import BROADCAST, IOTA, LOAD, RESHAPE, Region, is_vector

_MOST_ELEMENTS, _CHUNK_ELEMENTS = 224 * THREADS, 128 * THREADS
"""A thread has 255 registers."""
_MOST_ROWS = 16
"""Each chunk of each row takes its own shuffles."""
_MOST_OPS = 48
"""More, on so many elements, would outgrow the instruction cache anyway."""
_MAKERS = ELEMENTWISE | {LOAD, IOTA, BROADCAST}
_CHEAP = (*ELEMENTWISE, BROADCAST, "arith.", "vector.broadcast", "memref.subview", "memref.load")
_WITHOUT_EFFECTS = (*_MAKERS, *_CHEAP, "vector.")


def _is_too_large(type: Type) -> bool:
    has_few_rows = prod(type.shape[:-1]) <= _MOST_ROWS
    return type.size > _MOST_ELEMENTS and has_few_rows and may_need_padding(type)


class _Rows:
    """The values of a region that have its long axis, and the ops on them."""

    def __init__(self, region: Region) -> None:
        self.largest = max((value.type for value in region.values), key=lambda type: type.size)
        self.values = {v for v in region.values if self.largest.shape[-1] in v.type.shape}
        ops = [op for op in region.ops if self.values & {*op.operands, *op.results}]
        self.makers = [op for op in ops if op.name in _MAKERS]
        self.ends = [op for op in ops if op.name not in _MAKERS]

    def are_only_reduced(self) -> bool:
        width, made = self.largest.shape[-1], {op.result for op in self.makers}
        return (
            made == self.values
            and not any(width in value.type.shape[:-1] for value in made)
            and all(op.name in (REDUCE, REDUCE_ALL) and -1 in reduced_axes(op) for op in self.ends)
        )

    def stay_in_memory(self) -> bool:
        """Whether nothing writes, or waits for a writer, between their first load and last use."""
        refs = [op.operands[0].type for op in self.makers if op.name == LOAD]
        if not self.ends or any(map(kind_of, refs)):
            return False
        first, last = self.makers[0], self.ends[-1]
        span = {op for op in first.siblings if first.index <= op.index <= last.index}
        inside = span.issuperset(self.ends)
        is_brief = len(self.makers) <= _MOST_OPS and len(span) <= 4 * _MOST_OPS
        return inside and is_brief and all(op.name.startswith(_WITHOUT_EFFECTS) for op in span)

    def chunks(self) -> list[range]:
        """The last takes the uneven rest too."""
        *leading, width = self.largest.shape
        step = _CHUNK_ELEMENTS >> (prod(leading) - 1).bit_length()
        edges = [*range(0, width - step + 1, step), width]
        return [range(*edge) for edge in pairwise(edges)]

    def _can_join(self, end: Op, at: Op, done: set[Op]) -> bool:
        """Whether all that it needs is known at `at`, or can be computed there."""
        needed = {value.owner for value in end.operands}
        for op in reversed([op for op in at.siblings if at.index <= op.index < end.index]):
            if op in needed and op not in done:
                is_small = op.name == LOAD and not _is_too_large(op.result.type)
                is_cheap = len(op.results) == 1 and op.name.startswith(_CHEAP)
                if not (op in self.makers or is_small or is_cheap):
                    return False
                needed.update(value.owner for value in op.operands)
        return True

    def passes(self) -> list[list[Op]]:
        """Each takes the place of its first reduction."""
        found: list[list[Op]] = []
        for end in self.ends:
            done = set[Op]()
            for members in found:
                if self._can_join(end, members[0], done):
                    members.append(end)
                    break
                done.update(members)
            else:
                found.append([end])
        return found


class _Chunk:
    """Computes some columns of the rows again before `at`, and what they need from after it."""

    def __init__(self, emit: Emitter, rows: _Rows, at: Op, columns: range) -> None:
        self._emit, self._rows, self._at, self._columns = emit, rows, at, columns
        self._made: dict[tuple[Value, Shape], int] = {}

    def of(self, value: Value, shape: Shape | None = None) -> int:
        """A uniform value takes any `shape`."""
        if value in self._rows.values:
            shape = (*value.type.shape[:-1], len(self._columns))
        elif shape in (None, value.type.shape) or not is_vector(value):
            shape = value.type.shape
            if value.owner.index < self._at.index or value.owner in self._rows.ends:
                return value.id
        assert shape is not None
        if (value, shape) not in self._made:
            self._made[value, shape] = self._make(value, shape)
        return self._made[value, shape]

    def _make(self, value: Value, shape: Shape) -> int:
        emit, at, op, element = self._emit, self._at, value.owner, value.type.element
        type = vector_type(shape, element) if is_vector(value) else value.type.text
        is_row, start = value in self._rows.values, self._columns.start
        if op.name == LOAD and is_row:
            ref, starts = op.operands[0], (*[0] * (len(shape) - 1), start)
            view = emit.window(at, ref, starts, shape, self.of(ref))
            return emit.script.add(at, LOAD, [view], type, **UNOPTIMIZED)
        if op.name == IOTA:
            axis = op.integer("dimension")
            return emit.count(at, shape, element, axis, start * (axis == len(shape) - 1)).id
        if op.name == "arith.constant" and shape != value.type.shape:
            return emit.constant(at, uniform_number(op), shape, element).id
        if op.name in (BROADCAST, RESHAPE) and shape != value.type.shape and not is_row:
            return self.of(op.operands[0], shape)
        operands = [self.of(v, None if op.name == BROADCAST else shape) for v in op.operands]
        return emit.script.add(at, op.name, operands, type, **op.attributes)


def _write_pass(emit: Emitter, rows: _Rows, members: list[Op]) -> None:
    script, at, totals = emit.script, members[0], dict[Op, list[int]]()
    for columns in rows.chunks():
        chunk = _Chunk(emit, rows, at, columns)
        for op in members:
            part, type = chunk.of(op.operands[0]), op.result.type
            total = totals.get(op) or [chunk.of(start) for start in op.operands[1:]]
            if op.name == REDUCE or not total:
                new = script.add(at, op.name, [part, *total], type.text, **op.attributes)
            else:
                own = script.add(at, op.name, [part], type.text, **op.attributes)
                step = combiner(kind_of_reduction(op), type.element)
                new = script.add(at, step, [*total, own], type.text)
            totals[op] = [new]
    for op, (result,) in totals.items():
        script.replace(op.result, result)


def stream_rows(graph: Graph) -> list[Edit]:
    if not any(op.name == LOAD and _is_too_large(op.result.type) for op in graph.ops):
        return []
    found = [rows for rows in map(_Rows, free_regions(graph)) if _is_too_large(rows.largest)]
    found = [rows for rows in found if rows.are_only_reduced() and rows.stay_in_memory()]
    emit, passes = Emitter(Script(graph)), [(rows, p) for rows in found for p in rows.passes()]
    for rows, members in sorted(passes, key=lambda entry: entry[1][0].index):
        _write_pass(emit, rows, members)
    erased = {op for rows in found for op in (*rows.makers, *rows.ends)}
    return [*emit.script.edits, *(Erase(op.index) for op in reversed(graph.ops) if op in erased)]
