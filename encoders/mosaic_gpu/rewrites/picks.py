"""A fine slice of one index becomes a sum in which all the other indices are masked."""

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph
from ...ir.script import Vector, array
from ..attributes import annotations
from ..launch import find_launch
from ..layouts import SPLAT
from ..script import Script
from .axes import Inexpressible, window
from .emitting import Emitter
from .regions import EXTRACT, RESHAPE, is_vector
from .slices import fine_slices

_SCRATCH = {"scratch_size": "2048 : i32"}
"""Pallas's default for a reduction. The encoder, which knows the chip, finds it a place."""


def _may_sum_to_one(graph: Graph) -> bool:
    """Only a launch has scratch memory. Where the author speaks of splats, no sum may be needed."""
    return bool(find_launch(graph.ops)) and not any(SPLAT in annotations(op) for op in graph.ops)


def mask_picks(graph: Graph) -> list[Edit]:
    script, erased, slices = Script(graph), list[Edit](), fine_slices(graph)
    emit, singles = Emitter(script), {op for op in slices if op.result.type.size == 1}
    scratch = _SCRATCH if singles and _may_sum_to_one(graph) else None
    for op in slices:
        source, (offsets, sizes) = op.operands[0], window(op)
        cut = {a: offsets[a] for a, size in enumerate(sizes) if size < source.type.shape[a]}
        if (op in singles and not scratch) or any(sizes[axis] > 1 for axis in cut):
            continue
        known, whole = len(script.edits), Vector(source.id, source.type.shape, source.type.element)
        try:
            part = emit.pick(op, whole, cut, scratch if op in singles else None)
        except Inexpressible:
            del script.edits[known:]
            continue
        if is_vector(op.result):
            new = emit.add(op, RESHAPE, [part], op.result.type.shape).id
        else:
            new = script.add(op, EXTRACT, [part.id], part.element, static_position=array([0]))
        script.replace(op.result, new)
        erased.append(Erase(op.index))
    return script.edits + erased if erased else []
