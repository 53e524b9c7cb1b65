"""A fine slice of one index becomes a sum in which all the other indices are masked."""

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph
from ..attributes import annotations
from ..layouts import SPLAT
from ..repair import Launch, aligned, find_launch
from ..script import Script, array
from ..targets import find_target
from .axes import Inexpressible, window
from .emitting import Emitter, Vector
from .regions import EXTRACT, RESHAPE, is_vector
from .slices import fine_slices

_SCRATCH_BYTES = 2048
"""Pallas's default for a reduction."""


def _launch_with_room(graph: Graph) -> Launch | None:
    """A sum down to one element needs scratch memory, which goes past the end of the kernel's own.
    Several warpgroups would share it. Where the author speaks of splats, no sum may be needed."""
    launch = find_launch(list(graph.ops))
    if not launch or launch.warpgroups > 1 or any(SPLAT in annotations(op) for op in graph.ops):
        return None
    limit = find_target(None, graph.ops[0]).shared_bytes
    return launch if aligned(launch.smem_bytes) + _SCRATCH_BYTES <= limit else None


def _scratch(launch: Launch, script: Script) -> dict[str, str]:
    start = aligned(launch.smem_bytes)
    launch.resize(script, start + _SCRATCH_BYTES)
    return {"offset": f"{start} : i32", "scratch_size": f"{_SCRATCH_BYTES} : i32"}


def mask_picks(graph: Graph) -> list[Edit]:
    script, erased, slices = Script(graph), list[Edit](), fine_slices(graph)
    emit, singles = Emitter(script), {op for op in slices if op.result.type.size == 1}
    launch = _launch_with_room(graph) if singles else None
    scratch = _scratch(launch, script) if launch else None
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
