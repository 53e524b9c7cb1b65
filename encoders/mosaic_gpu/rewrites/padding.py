"""Writes regions of uneven width again, padded with the repeats that `pieces` finds.

A repeat is computed from the same inputs as its element, so it can raise no NaN and divide by no
zero that the kernel would not. It is stored to its element's address, and changes no maximum or
minimum. Only sums mask it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product

from ...ir.edits import Edit, Erase, SetAttributes, SetType
from ...ir.graph import Graph, Op, Type
from ...ir.script import Vector, vector_type
from ..refs import Ref, ref_of
from ..rules.reductions import KINDS, kind_of_reduction
from ..scratch import REDUCE, REDUCE_ALL, reduced_axes
from ..script import Script
from .axes import window
from .emitting import Emitter, identity, slice_attributes
from .pieces import Piece, Pieces, may_need_padding
from .regions import (
    CONCAT,
    IOTA,
    LOAD,
    RESHAPE,
    SLICE,
    STORE,
    Region,
    is_vector,
    regions,
    uniform_values,
)
from .reshaping import can_be_strided, is_awkward

UNOPTIMIZED = {"optimized": "false"}
"""Rows of uneven width start at any bank, so conflicts are priced instead of forbidden."""


class _Writer:
    def __init__(self, region: Region, pieces: Pieces, script: Script) -> None:
        self._region, self._pieces, self._script = region, pieces, script
        self._emit = Emitter(script)
        self._new = {v: Vector(v.id, pieces.shape(v), v.type.element) for v in region.values}
        self._replaced: list[Op] = []

    def write(self) -> None:
        rewrites = {
            LOAD: self._load,
            STORE: self._store,
            IOTA: self._iota,
            SLICE: self._slice,
            REDUCE: self._reduce,
            REDUCE_ALL: self._reduce,
        }
        for op in self._region.ops:
            own = [value for value in (*op.operands, *op.results) if value in self._new]
            uniform = any(is_vector(v) and v not in self._new for v in op.operands)
            if uniform or any(self._new[value].shape != value.type.shape for value in own):
                rewrites.get(op.name, self._keep)(op)
        for edge, _ in self._region.edges:
            self._feed(*edge, self._operand(*edge))
        for value, new in self._new.items():
            if new.id == value.id and new.shape != value.type.shape:
                self._script.edits.append(SetType(value.id, vector_type(new.shape, new.element)))
        self._script.edits += [Erase(op.index) for op in reversed(self._replaced)]

    def _operand(self, op: Op, position: int) -> Vector:
        value, holder = op.operands[position], self._pieces.operand(op, position)
        return self._new.get(value) or self._emit.uniform(value, self._pieces.shape(holder))

    def _feed(self, op: Op, position: int, new: Vector) -> None:
        if new.id != op.operands[position].id:
            self._script.set_operand(op, position, new.id)

    def _keep(self, op: Op) -> None:
        for position, value in enumerate(op.operands):
            if is_vector(value):
                self._feed(op, position, self._operand(op, position))

    def _assemble(self, op: Op, make: Callable[[Sequence[Piece]], Vector]) -> None:
        """The op's result, from a part for each choice of one piece of every axis."""
        axes = self._pieces.of(op.result)

        def joined(box: list[Piece]) -> Vector:
            if len(box) == len(axes):
                return make(box)
            return self._emit.concatenate(op, [joined([*box, p]) for p in axes[len(box)]], len(box))

        self._new[op.result] = joined([])
        self._replaced.append(op)

    def _window(self, op: Op, box: Sequence[Piece]) -> int:
        starts, sizes, _ = zip(*box, strict=True)
        return self._emit.window(op, op.operands[-1], starts, sizes)

    def _load(self, op: Op) -> None:
        def load(box: Sequence[Piece]) -> Vector:
            shape, element = tuple(piece.size for piece in box), op.result.type.element
            view, type = self._window(op, box), vector_type(shape, element)
            return Vector(self._script.add(op, LOAD, [view], type, **UNOPTIMIZED), shape, element)

        self._assemble(op, load)

    def _store(self, op: Op) -> None:
        # A kernel may turn JAX's own barriers off, and a repeat may belong to another warp.
        barrier = self._script.barrier_of(op, self._script.warpgroup(op))
        self._script.synchronise(op, barrier)
        whole, axes = self._operand(op, 0), self._pieces.of(op.operands[0])
        placed = [zip(pieces, _places(pieces), strict=False) for pieces in axes]
        for choice in product(*placed):
            box, places = zip(*choice, strict=True)
            part = self._emit.slice(op, whole, places, tuple(piece.size for piece in box))
            operands = [part.id, self._window(op, box)]
            self._script.add(op, STORE, operands, None, **{**op.attributes, **UNOPTIMIZED})
        self._script.synchronise(op, barrier)
        self._replaced.append(op)

    def _iota(self, op: Op) -> None:
        axis, element = op.integer("dimension"), op.result.type.element

        def count(box: Sequence[Piece]) -> Vector:
            shape = tuple(piece.size for piece in box)
            return self._emit.count(op, shape, element, axis, box[axis].start)

        self._assemble(op, count)

    def _slice(self, op: Op) -> None:
        source, (offsets, _) = self._pieces.operand(op, 0), window(op)
        places = [self._pieces.place(source, axis, cut) for axis, cut in enumerate(offsets)]
        box = slice_attributes(places, self._new[op.result].shape)
        self._script.edits.append(SetAttributes(op.index, {**box}))
        self._keep(op)

    def _reduce(self, op: Op) -> None:
        self._keep(op)
        if kind_of_reduction(op) == "add":
            source, axes = self._operand(op, 0), self._pieces.of(self._pieces.operand(op, 0))
            for axis in reduced_axes(op):
                source = self._without_repeats(op, source, axes[axis], axis + len(axes))
            self._feed(op, 0, source)

    def _without_repeats(self, op: Op, whole: Vector, pieces: list[Piece], axis: int) -> Vector:
        if not any(piece.repeats for piece in pieces):
            return whole
        emit, parts = self._emit, []
        for piece, place in zip(pieces, _places(pieces), strict=False):
            shape = (*whole.shape[:axis], piece.size, *whole.shape[axis + 1 :])
            part = emit.slice(op, whole, [place * (a == axis) for a in range(len(shape))], shape)
            if piece.repeats:
                zeros = emit.constant(op, identity("add", whole.element), shape, whole.element)
                part = emit.split_at(op, zeros, part, axis, piece.repeats)
            parts.append(part)
        return emit.concatenate(op, parts, axis)


def _places(pieces: Sequence[Piece]) -> list[int]:
    """Where each starts in the padded axis."""
    return list(accumulate((piece.size for piece in pieces), initial=0))


def plain_ref(type: Type) -> Ref | None:
    """None unless its strides are constants, its rows are its minor axis, and any of its elements
    can start a window."""
    if type.bits < 8 or any("?" in text.partition("offset")[0] for text in type.parameters):
        return None
    return None if (ref := ref_of(type)).is_transposed else ref


def can_split(op: Op) -> bool:
    if op.name in (LOAD, STORE):
        once = "atomic_type" in op.attributes or op.flag("multimem")
        solved = "in_layouts" in op.attributes or "out_layouts" in op.attributes
        return bool(plain_ref(op.operands[-1].type)) and not once and not solved
    if op.name in (REDUCE, REDUCE_ALL) and kind_of_reduction(op) not in KINDS:
        return False
    return op.name != SLICE or set(op.integers("strides")) == {1}


def _can_repeat(op: Op) -> bool:
    if is_awkward(op) and (op.name in (RESHAPE, REDUCE) or op.result.type.shape != (1,)):
        return False
    return can_split(op)


def free_regions(graph: Graph) -> Iterator[Region]:
    """Those in whose layouts no hint or instruction has a say, and that must be tiled: a strided
    layout takes no notice of rows."""
    for region in regions(graph, uniform_values(graph)):
        is_settled = region.pinned or region.tiled or can_be_strided(region)
        # A slice may fall within one of the tiles in which TMA copies a long row.
        cuts_tiles = region.long and any(op.name in (SLICE, CONCAT) for op in region.ops)
        if not (is_settled or cuts_tiles) and all(map(_can_repeat, region.ops)):
            yield region


def pad_rows(graph: Graph) -> list[Edit]:
    sized = (op for op in graph.ops if op.name in (LOAD, STORE, SLICE, CONCAT))
    if not any(may_need_padding((*op.results, *op.operands)[0].type) for op in sized):
        return []
    script = Script(graph)
    for region in free_regions(graph):
        if pieces := Pieces(region):
            _Writer(region, pieces, script).write()
    return script.edits
