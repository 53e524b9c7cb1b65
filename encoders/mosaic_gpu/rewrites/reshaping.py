"""Writes regions again in the shapes that `axes` finds, with one axis to each reduction.

Reshapes so move into the views that loads and stores take.
"""

from contextlib import suppress
from functools import partial, reduce
from math import prod

from ...ir.edits import Edit, Erase, SetType
from ...ir.graph import Graph, Op, Value
from ...ir.script import Vector, vector_type
from ..launch import Runners, find_launch
from ..layouts import THREADS, WARP, Shape
from ..refs import contiguous_strides
from ..rules.reductions import kind_of_reduction
from ..scratch import REDUCE, REDUCE_ALL
from ..script import Script
from .axes import Axes, Inexpressible, window
from .emitting import Emitter
from .regions import (
    BROADCAST,
    CONCAT,
    EXTRACT,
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
from .slices import MOST_PIECES

_LONGEST_EXCHANGE = 4


def _can_exchange(value: Value, size: int) -> bool:
    """Along an axis of this size. The lowering has no arithmetic on narrower elements."""
    return size <= _LONGEST_EXCHANGE and value.type.bits >= 16


def is_awkward(op: Op) -> bool:
    """Whether no tiled layout can take it as it is."""
    if op.name == REDUCE and len(op.integers("reduction_dims")) > 1:
        return True
    return op.name == RESHAPE or any(is_vector(v) and 1 in v.type.shape for v in op.results)


def _mixes_ranks(region: Region) -> bool:
    """Only an axis outside the tile can be indexed, but a broadcast to it needs it tiled."""
    indexed = {len(op.operands[0].type.shape) for op in region.ops if op.name == EXTRACT}
    spread = {len(op.result.type.shape) for op in region.ops if op.name == BROADCAST}
    return not (region.pinned or indexed.isdisjoint(spread))


def _needs_tiles(op: Op) -> bool:
    if op.name == BROADCAST:
        before, after = op.operands[0].type.shape, op.result.type.shape
        first = op.integers("broadcast_dimensions")[0]
        return after[first:] != before
    if op.name == CONCAT:
        return op.integer("dimension") > 0
    return op.name in (REDUCE, SLICE, EXTRACT)


def _is_impossible(op: Op) -> bool:
    """In any tiled layout. A strided one reshapes for free."""
    if op.name == BROADCAST:
        before, after = op.operands[0].type.shape, op.result.type.shape
        kept = tuple(after[axis] for axis in op.integers("broadcast_dimensions"))
        return kept != before
    return op.name == REDUCE and len(op.integers("reduction_dims")) > 1


def can_be_strided(region: Region) -> bool:
    shares = not any(value.type.size % THREADS for value in region.values)
    return shares and not (region.pinned or region.tiled or any(map(_needs_tiles, region.ops)))


def _exchanges_everything(region: Region, runners: Runners | None) -> bool:
    """Warpgroups cannot share the scratch of a reduction to a scalar, and would pass all of its
    operand through shared memory. With the inner axes reduced first, little is left of that."""
    wholes = (op for op in region.ops if op.name == REDUCE_ALL)
    return runners is not None and any(len(runners.of(op)) > 1 for op in wholes)


def _exchanged_steps(region: Region, axes: Axes) -> set[int]:
    """The steps, in elements, of the short axes that are masked instead of being cut.

    Registers are cut only between tiles, so the many cuts of a butterfly would leave each thread
    whole rows. Along these axes, which a warp's access spans, lanes exchange elements instead.
    Where an instruction or a hint has a say in the layouts, the cuts stay.
    """
    if region.pinned:
        return set()
    sizes: dict[int, int] = {}
    for op in region.ops:
        if op.name == CONCAT and (places := axes.places(op.result, op.integer("dimension"))):
            size, *minor = axes.shape(op.result)[places[0] :]
            if size == len(op.operands) and _can_exchange(op.result, size):
                sizes[prod(minor)] = size
    if prod(sizes.values()) <= MOST_PIECES:
        return set()
    return {step for step in sizes if step < 2 * WARP}


class _Writer:
    """With `reshaping`, a value that must keep its shape is reshaped on its way in or out."""

    def __init__(self, region: Region, axes: Axes, script: Script, reshaping: bool) -> None:
        self._region, self._axes, self._script = region, axes, script
        self._emit = Emitter(script)
        self._new = {v: Vector(v.id, axes.shape(v), v.type.element) for v in region.values}
        self._replaced: dict[Op, None] = {}
        self._exchanged = _exchanged_steps(region, axes)
        self._fixed = {v for v in region.pinned if axes.shape(v) != v.type.shape}
        tiled = {op: v for op, v in region.tiled if axes.shape(v)[-2:] != v.type.shape[-2:]}
        self._fixed |= set(tiled.values())
        self._ops = dict.fromkeys(op for op in region.ops if op not in tiled)
        # A single element is uniform, and so takes any shape for nothing.
        if not reshaping and any(value.type.size > 1 for value in self._fixed):
            raise Inexpressible

    def _enter(self, value: Value) -> None:
        """Of the result of an op that keeps its shape."""
        op = value.owner
        if value.is_argument or op.parent is None:
            raise Inexpressible
        given = Vector(value.id, value.type.shape, value.type.element)
        self._new[value] = self._emit.add(op.following, RESHAPE, [given], self._new[value].shape)

    def _leave(self, user: Op, position: int) -> None:
        value = user.operands[position]
        if (new := self._new[value]).shape != value.type.shape:
            new = self._emit.add(user, RESHAPE, [new], value.type.shape)
        self._feed(user, position, new.id)

    def _get(self, value: Value, shape: Shape) -> Vector:
        return self._new.get(value) or self._emit.uniform(value, shape)

    def _feed(self, op: Op, position: int, new: int) -> None:
        if new != op.operands[position].id:
            self._script.set_operand(op, position, new)

    def write(self) -> None:
        rewrites = {
            LOAD: self._load,
            STORE: self._store,
            IOTA: self._iota,
            BROADCAST: self._broadcast,
            RESHAPE: self._reshape,
            REDUCE: self._reduce,
            REDUCE_ALL: self._reduce_all,
            SLICE: self._slice,
            EXTRACT: self._slice,
            CONCAT: self._concatenate,
        }
        region, ops, mixes_ranks = self._region, self._ops, _mixes_ranks(self._region)
        carried = {value for values in region.carried for value in values}
        fixed = [v for v in region.values if v in self._fixed and v not in carried]
        entering = [v for v in fixed if v.owner not in ops]
        for value in entering:
            self._enter(value)
        for op in ops:
            own = [value for value in (*op.operands, *op.results) if value in self._new]
            stays = not is_awkward(op) and all(self._new[v].shape == v.type.shape for v in own)
            stays &= not (op.name == EXTRACT and mixes_ranks)
            if made := rewrites.get("" if stays else op.name, self._keep)(op):
                if made.shape != self._new[op.result].shape:
                    raise Inexpressible
                self._new[op.result], self._replaced[op] = made, None
        for edge, target in region.edges:
            self._feed(*edge, self._get(edge.value, self._new[target].shape).id)
        handed = {edge for edge, _ in region.edges}
        for value, new in self._new.items():
            for use in value.uses:
                if use[0] not in ops and use not in handed:
                    self._leave(*use)
            if new.id == value.id and new.shape != value.type.shape:
                self._script.edits.append(SetType(value.id, vector_type(new.shape, new.element)))
        self._script.edits += [Erase(op.index) for op in reversed(self._replaced)]

    def _keep(self, op: Op) -> Vector | None:
        """An op that works in any shape, or whose shapes stay."""
        result = next((value for value in op.results if value in self._new), None)
        for position, value in enumerate(op.operands):
            if is_vector(value):
                alike = result is not None and result.type.shape == value.type.shape
                shape = self._new[result].shape if result and alike else value.type.shape
                self._feed(op, position, self._get(value, shape).id)
        return None

    def _view(self, op: Op, value: Value) -> None:
        pieces = [self._axes.pieces(value, axis) for axis in range(len(value.type.shape))]
        self._feed(op, len(op.operands) - 1, self._emit.view(op, op.operands[-1], pieces))

    def _load(self, op: Op) -> Vector | None:
        if op.result.type.size == 1:
            return self._emit.load_one(op, op.operands[0])
        self._view(op, op.result)
        return None

    def _store(self, op: Op) -> Vector | None:
        self._view(op, op.operands[0])
        return self._keep(op)

    def _iota(self, op: Op) -> Vector:
        (_, shape, element), axis = self._new[op.result], op.integer("dimension")
        pieces, terms = self._axes.pieces(op.result, axis), []
        counted = element if len(pieces) == 1 or element.startswith("i") else "i32"
        for place, step in zip(
            self._axes.places(op.result, axis), contiguous_strides(pieces), strict=True
        ):
            term = self._emit.iota(op, shape, counted, place)
            if step > 1:
                term = self._emit.combine(
                    op, "muli", term, self._emit.constant(op, step, shape, counted)
                )
            terms.append(term)
        terms = terms or [self._emit.constant(op, 0, shape, counted)]
        total = reduce(partial(self._emit.combine, op, "add"), terms)
        return self._emit.numbered(op, total, element)

    def _broadcast(self, op: Op) -> Vector:
        source, result = op.operands[0], op.result
        targets = zip(source.type.shape, op.integers("broadcast_dimensions"), strict=True)
        places = [p for size, axis in targets if size > 1 for p in self._axes.places(result, axis)]
        return self._emit.broadcast(op, self._new[source], self._new[result].shape, places)

    def _reshape(self, op: Op) -> Vector | None:
        source = self._new[op.operands[0]]
        return source if source.shape == self._new[op.result].shape else self._keep(op)

    def _reduce(self, op: Op) -> Vector:
        source, start = op.operands
        if source not in self._new:
            return self._reduce_uniform(op)
        axes = [
            p for axis in op.integers("reduction_dims") for p in self._axes.places(source, axis)
        ]
        initial = self._get(start, self._new[op.result].shape)
        # The leading axes go first: threads can hold them whole, while the last takes lanes.
        return self._emit.reduce(
            op, kind_of_reduction(op), self._new[source], sorted(axes), initial
        )

    def _reduce_uniform(self, op: Op) -> Vector:
        (source, start), shape = op.operands, self._new[op.result].shape
        count = source.type.size // op.result.type.size
        whole = self._emit.uniform(source, (count,) if shape == (1,) else (count, *shape))
        return self._emit.reduce(op, kind_of_reduction(op), whole, [0], self._get(start, shape))

    def _reduce_all(self, op: Op) -> None:
        source = self._new[op.operands[0]]
        inner = range(len(source.shape) - 1, 0, -1)
        self._feed(op, 0, self._emit.reduce(op, kind_of_reduction(op), source, inner).id)

    def _is_exchanged(self, value: Value, axis: int) -> bool:
        size, *minor = self._new[value].shape[axis:]
        return _can_exchange(value, size) and prod(minor) in self._exchanged

    def _slice(self, op: Op) -> Vector:
        source, offsets, sizes = op.operands[0], list[int](), list[int]()
        if source not in self._new:
            return self._emit.uniform(source, self._new[op.result].shape)
        for axis, (offset, size) in enumerate(zip(*window(op), strict=True)):
            pieces = self._axes.pieces(source, axis)
            for count, step in zip(pieces, contiguous_strides(pieces), strict=True):
                offsets.append(offset // step % count)
                sizes.append(min(max(size // step, 1), count))
                if offsets[-1] + sizes[-1] > count:
                    raise Inexpressible
        if prod(sizes) != op.result.type.size:
            raise Inexpressible
        part, shape = self._new[source], self._new[op.result].shape
        units = {axis: 0 for axis, size in enumerate(sizes) if size == 1}
        for axis in units:
            if self._is_exchanged(source, axis):
                units[axis], offsets[axis], sizes[axis] = offsets[axis], 0, part.shape[axis]
        if sizes and tuple(sizes) != part.shape:
            part = self._emit.slice(op, part, offsets, tuple(sizes))
        # An instruction's tiles span two axes, and a reduction needs tiles that span them all.
        if self._region.pinned and part.shape != shape == part.shape[-len(shape) :]:
            return self._emit.add(op, RESHAPE, [part], shape)
        return self._emit.pick(op, part, units) if units else part

    def _concatenate(self, op: Op) -> Vector:
        axis, shape, parts = op.integer("dimension"), self._new[op.result].shape, []
        if not (places := self._axes.places(op.result, axis)):
            raise Inexpressible
        major, step = places[0], prod(self._axes.pieces(op.result, axis)[1:])
        masks = self._is_exchanged(op.result, major) and len(op.operands) == shape[major]
        for value in op.operands:
            wanted = (*shape[:major], value.type.shape[axis] // step, *shape[major + 1 :])
            kept = [a for a, size in enumerate(wanted) if size > 1]
            squeezed = tuple(wanted[a] for a in kept) or (1,)
            part = self._get(value, squeezed if masks else wanted)
            if value.type.shape[axis] % step or part.shape not in (wanted, squeezed):
                raise Inexpressible
            parts.append(self._emit.broadcast(op, part, shape if masks else wanted, kept))
        if masks:
            return self._emit.choose(op, parts, major)
        return self._emit.add(op, CONCAT, parts, shape, dimension=f"{major} : i32")


def align_axes(graph: Graph) -> list[Edit]:
    """A region that can be written in no better shapes is left as it is."""
    on_vectors = (op for op in graph.ops if op.results and is_vector(op.results[0]))
    if not any(is_awkward(op) or op.name == EXTRACT for op in on_vectors):
        return []
    script, launch = Script(graph), find_launch(graph.ops)
    runners = launch and Runners(launch)
    for region in regions(graph, uniform_values(graph)):
        awkward = any(map(is_awkward, region.ops)) or _mixes_ranks(region)
        stays_strided = can_be_strided(region) and not _exchanges_everything(region, runners)
        if not awkward or stays_strided:
            continue
        ways = [(True, False)] * (not region.is_strided) + [(False, False)]
        for cutting, reshaping in ways + [(False, True)] * any(map(_is_impossible, region.ops)):
            known = len(script.edits)
            with suppress(Inexpressible):
                _Writer(region, Axes(region, cutting), script, reshaping).write()
                break
            del script.edits[known:]
    return script.edits
