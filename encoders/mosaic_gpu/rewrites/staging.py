"""Short rows of uneven width go to global memory by way of shared memory, as one long run.

Stored row by row, most sectors would be written in parts. On an H100 that takes a quarter longer.
"""

from functools import lru_cache

from ....solver.problem import CACHE_SIZE
from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op, Type
from ...ir.script import vector_type
from ..launch import find_launch
from ..layouts import THREADS
from ..refs import kind_of
from ..relayouts import buffer_bytes
from ..rows import has_ragged_rows
from ..scratch import aligned
from ..script import SMEM, Script
from .emitting import Emitter
from .padding import UNOPTIMIZED, free_regions, plain_ref
from .regions import LOAD, STORE

_LONGEST_ROW_BYTES = 384
_MOST_SHARED_BYTES = 48 << 10
"""Every chip has this much for a block, and Hopper still runs four such blocks at once."""
_KERNELS_OWN_BYTES = 4 << 10


@lru_cache(CACHE_SIZE)
def _has_short_rows(type: Type) -> bool:
    ref = plain_ref(type)
    if ref is None or kind_of(type) or not (ref.is_dense and has_ragged_rows(ref)):
        return False
    return ref.shape[-1] * ref.bits <= 8 * _LONGEST_ROW_BYTES and type.size > THREADS


def is_too_large_to_stage(op: Op) -> bool:
    """A store that needs the buffer, and would leave little for the scratch of reductions."""
    if op.name != STORE or not _has_short_rows(type := op.operands[1].type):
        return False
    return buffer_bytes(type.shape, type.bits) > _MOST_SHARED_BYTES - _KERNELS_OWN_BYTES


def _stage(script: Script, op: Op, offset: int) -> None:
    """With barriers of its own, since a kernel may turn JAX's off."""
    (value, ref), emit = op.operands, Emitter(script)
    sizes, element = "x".join(map(str, value.type.shape)), value.type.element
    buffer = f"memref<{sizes}x{element}, {SMEM}>"
    near = script.add(op, "mosaic_gpu.slice_smem", [], buffer, offset=f"{offset} : i32")
    barrier = script.barrier_of(op, script.warpgroup(op))
    script.synchronise(op, barrier)
    script.add(op, STORE, [value.id, near], None, **UNOPTIMIZED)
    script.synchronise(op, barrier)
    flat = vector_type([value.type.size], element)
    run = script.add(op, LOAD, [emit.flatten(op, near, buffer)], flat, **UNOPTIMIZED)
    script.add(op, STORE, [run, emit.flatten(op, ref.id, ref.type.text)], None, **UNOPTIMIZED)
    script.synchronise(op, barrier)


def stage_stores(graph: Graph) -> list[Edit]:
    """All share one buffer, past the kernel's own memory, so there must be one warpgroup."""
    stores = [op for op in graph.ops if op.name == STORE and _has_short_rows(op.operands[1].type)]
    if not stores or not (launch := find_launch(graph.ops)) or launch.warpgroups > 1:
        return []
    free, start = {op for r in free_regions(graph) for op in r.ops}, aligned(launch.smem_bytes)
    types = {op: op.operands[0].type for op in stores if op in free}
    ends = {op: start + buffer_bytes(type.shape, type.bits) for op, type in types.items()}
    if not (ends := {op: end for op, end in ends.items() if end <= _MOST_SHARED_BYTES}):
        return []
    script = Script(graph)
    launch.resize(script, max(ends.values()))
    for op in ends:
        _stage(script, op, start)
    return [*script.edits, *(Erase(op.index) for op in ends)]
