"""Rows of uneven width that registers cannot hold, such as a vocabulary's, are read again.

Each reduction gets loads and arithmetic of its own, a chunk at a time. Rows that are stored too are
left to spill: the lowering unrolls every pass, and theirs would outgrow the instruction cache.
"""

from itertools import pairwise
from math import prod

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op, Type, Value
from ...ir.script import vector_type
from ..layouts import THREADS
from ..refs import kind_of
from ..rules.elementwise import ELEMENTWISE
from ..rules.reductions import kind_of_reduction
from ..scratch import REDUCE, REDUCE_ALL, reduced_axes
from ..script import Script
from .emitting import Emitter, combiner
from .padding import UNOPTIMIZED, free_regions
from .pieces import may_need_padding
from .regions import BROADCAST, IOTA, LOAD, Region, is_vector

_MOST_ELEMENTS, _CHUNK_ELEMENTS = 224 * THREADS, 128 * THREADS
"""A thread has 255 registers."""
_MOST_ROWS = 16
"""Each chunk of each row takes its own shuffles."""
_MAKERS = ELEMENTWISE | {LOAD, IOTA, BROADCAST}
_WITHOUT_EFFECTS = (*_MAKERS, "arith.", "vector.", "memref.subview", "memref.load")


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
        return inside and all(op.name.startswith(_WITHOUT_EFFECTS) for op in span)

    def chunks(self) -> list[range]:
        """The last takes the uneven rest too."""
        *leading, width = self.largest.shape
        step = _CHUNK_ELEMENTS >> (prod(leading) - 1).bit_length()
        edges = [*range(0, width - step + 1, step), width]
        return [range(*edge) for edge in pairwise(edges)]


def _operand_again(emit: Emitter, rows: _Rows, at: Op, columns: range) -> int:
    """Some columns of a reduction's operand."""
    needed, made = {at.operands[0]}, dict[Value, int]()
    for op in reversed(rows.makers):
        needed.update(op.operands if op.result in needed else ())
    for op in (op for op in rows.makers if op.result in needed):
        (*leading, _), element = op.result.type.shape, op.result.type.element
        shape = (*leading, len(columns))
        type = vector_type(shape, element)
        if op.name == LOAD:
            view = emit.window(at, op.operands[0], (*[0] * len(leading), columns.start), shape)
            made[op.result] = emit.script.add(at, LOAD, [view], type, **UNOPTIMIZED)
        elif op.name == IOTA:
            axis = op.integer("dimension")
            start = columns.start * (axis == len(leading))
            made[op.result] = emit.count(at, shape, element, axis, start).id
        else:
            alike = op.name != BROADCAST
            operands = [
                made.get(v) or (emit.uniform(v, shape).id if alike and is_vector(v) else v.id)
                for v in op.operands
            ]
            made[op.result] = emit.script.add(at, op.name, operands, type, **op.attributes)
    return made[at.operands[0]]


def _reduce_in_chunks(emit: Emitter, rows: _Rows, op: Op) -> None:
    script, type = emit.script, op.result.type
    total = [value.id for value in op.operands[1:]]
    for columns in rows.chunks():
        part = _operand_again(emit, rows, op, columns)
        if op.name == REDUCE or not total:
            total = [script.copy(op, [part, *total], type.text)]
        else:
            step = combiner(kind_of_reduction(op), type.element)
            total = [script.add(op, step, [*total, script.copy(op, [part], type.text)], type.text)]
    script.replace(op.result, total[0])


def stream_rows(graph: Graph) -> list[Edit]:
    if not any(op.name == LOAD and _is_too_large(op.result.type) for op in graph.ops):
        return []
    found = [rows for rows in map(_Rows, free_regions(graph)) if _is_too_large(rows.largest)]
    found = [rows for rows in found if rows.are_only_reduced() and rows.stay_in_memory()]
    emit, ends = Emitter(Script(graph)), {op: rows for rows in found for op in rows.ends}
    for op in filter(ends.__contains__, graph.ops):  # One may need the result of another.
        _reduce_in_chunks(emit, ends[op], op)
    erased = {*ends, *(op for rows in found for op in rows.makers)}
    return [*emit.script.edits, *(Erase(op.index) for op in reversed(graph.ops) if op in erased)]
