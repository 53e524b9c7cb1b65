"""Regions: the vectors whose shapes must change together, if any does."""

from collections import defaultdict
from dataclasses import dataclass, field

from ....solver.search.presolve import Classes
from ...ir.control import Edge, merges
from ...ir.graph import Graph, Op, Value
from ..attributes import annotations
from ..layouts import Strided
from ..refs import PLAIN, Kind, kind_of
from ..rules.elementwise import ELEMENTWISE, is_uniform_constant
from ..scratch import REDUCE, REDUCE_ALL
from ..targets import TMA_BOX_SIDE

IOTA, BROADCAST = "mosaic_gpu.broadcasted_iota", "mosaic_gpu.broadcast_in_dim"
RESHAPE, CONCAT = "vector.shape_cast", "mosaic_gpu.vector_concat"
SLICE, EXTRACT = "vector.extract_strided_slice", "vector.extract"
LOAD, STORE = "mosaic_gpu.vector_load", "mosaic_gpu.vector_store"
_KNOWN = ELEMENTWISE | {IOTA, BROADCAST, RESHAPE, CONCAT, SLICE, REDUCE, REDUCE_ALL, LOAD, STORE}
_CONTROL = ("scf.for", "scf.while", "scf.if", "scf.index_switch")
_COPIES = ("mosaic_gpu.async_load", "mosaic_gpu.async_store")
_INDIFFERENT = (LOAD, STORE, *_COPIES)


def is_vector(value: Value) -> bool:
    return value.type.kind == "vector"


def uniform_values(graph: Graph) -> set[Value]:
    """They can be made again in any shape, and so belong to no region."""
    found: set[Value] = set()
    for op in graph.ops:
        if len(op.results) != 1 or not is_vector(op.result):
            continue
        if op.name == "arith.constant":
            uniform = is_uniform_constant(op)
        else:
            uniform = op.name in ELEMENTWISE or op.name in (BROADCAST, RESHAPE, "vector.broadcast")
        if uniform and all(value in found for value in op.operands if is_vector(value)):
            found.add(op.result)
    return found


def buffer_of(view: Value) -> Value | str:
    while not view.is_argument and view.owner.operands and kind_of(view.owner.operands[0].type):
        view = view.owner.operands[0]
    return view.owner.attributes.get("alias_id", view)


def tiled_buffers(graph: Graph) -> set[Value | str]:
    """Those whose tiles their author, or an instruction, may dictate."""
    return {
        buffer_of(value)
        for value in graph.values
        if kind_of(value.type) is Kind.SMEM
        and not all(
            op.name in _INDIFFERENT or op.name.startswith("memref.") or annotations(op) == [PLAIN]
            for op, _ in value.uses
        )
    }


@dataclass
class Region:
    values: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    """Those that can work in other shapes, in their order."""
    edges: list[tuple[Edge, Value]] = field(default_factory=list)
    """What control flow hands on, and a value that it becomes."""
    carried: list[tuple[Value, ...]] = field(default_factory=list)
    pinned: list[Value] = field(default_factory=list)
    """Values that some other op takes or yields, in the shape that they have."""
    tiled: list[tuple[Op, Value]] = field(default_factory=list)
    """Transfers with tiles in shared memory, whose two last axes must stay, and their values."""
    long: list[Value] = field(default_factory=list)
    """Values whose rows TMA copies as several tiles, and which therefore cannot be cut."""

    @property
    def is_strided(self) -> bool:
        """Whether its author says so."""
        ops = [op for v in self.pinned for op in (v.owner, *(user for user, _ in v.uses))]
        return any(isinstance(layout, Strided) for op in ops for layout in annotations(op))


def _is_known(op: Op) -> bool:
    if op.name == EXTRACT:
        return len(op.operands) == 1 and is_vector(op.result)
    if op.name == "mosaic_gpu.optimization_barrier":
        return len(op.operands) == 1
    return op.name in _KNOWN


def regions(graph: Graph, uniform: set[Value]) -> list[Region]:
    vectors = {v.id: v for v in graph.values if is_vector(v) and v not in uniform}
    classes, tiled = Classes(vectors), tiled_buffers(graph)

    def joined(*values: Value) -> list[Value]:
        inside = [value for value in values if value.id in vectors]
        for other in inside[1:]:
            classes.join(inside[0].id, other.id)
        return inside

    known = {op: joined(*op.operands, *op.results) for op in graph.ops if _is_known(op)}
    known = {op: own for op, own in known.items() if own}
    flows = [merge for op in graph.ops if op.name in _CONTROL for merge in merges(op)]
    flows = [merge for merge in flows if joined(*merge.values, *(e.value for e in merge.edges))]
    copied = {buffer_of(v) for op in graph.ops if op.name in _COPIES for v in op.operands}
    roots, found = classes.roots(), defaultdict[int, Region](Region)
    handed = {edge for merge in flows for edge in merge.edges}
    for value in vectors.values():
        region = found[roots[value.id]]
        region.values.append(value)
        made = value.owner in known or value.owner.name in _CONTROL
        if not made or any(use[0] not in known and use not in handed for use in value.uses):
            region.pinned.append(value)
    for op, (first, *_) in known.items():
        found[roots[first.id]].ops.append(op)
        if op.name in (LOAD, STORE) and kind_of((ref := op.operands[-1]).type):
            if buffer_of(ref) in tiled:
                found[roots[first.id]].tiled.append((op, first))
            elif buffer_of(ref) in copied and ref.type.shape[-1] > TMA_BOX_SIDE:
                found[roots[first.id]].long.append(first)
    for values, edges in flows:
        region = found[roots[values[0].id]]
        region.carried.append(values)
        region.edges += [(edge, values[0]) for edge in edges]
    return list(found.values())
