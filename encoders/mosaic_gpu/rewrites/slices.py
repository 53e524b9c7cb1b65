"""Slices that cut finer than a useful tile, such as `x[:, 1:]` and `x[:, 7]`.

Registers can be cut only between tiles, so such a slice would give each thread whole rows.
"""

from contextlib import suppress
from math import gcd, prod
from typing import NamedTuple

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op, Value
from ...ir.script import array, vector_type
from ..attributes import CASTS
from ..layouts import WARP, Shape
from ..refs import kind_of
from ..rules.elementwise import ELEMENTWISE
from ..script import Script
from ..targets import TMA_BOX_SIDE
from .axes import Inexpressible, window
from .emitting import Emitter, has_scalars
from .regions import (
    BROADCAST,
    CONCAT,
    EXTRACT,
    LOAD,
    RESHAPE,
    SLICE,
    buffer_of,
    is_vector,
    tiled_buffers,
    uniform_values,
)

_SHORTEST_RUN, MOST_PIECES = 8, 16
"""The tensor cores' tiles have rows of 8. Up to 16 pieces fit in a thread's registers."""
_MOST_OPS = 32


def _is_box(op: Op) -> bool:
    if op.name == SLICE:
        return set(op.integers("strides")) == {1}
    return op.name == EXTRACT and len(op.operands) == 1


def _is_fine(op: Op) -> bool:
    if not _is_box(op):
        return False
    whole = op.operands[0].type
    grains = list(map(gcd, *window(op), whole.shape))
    cut = [axis for axis, grain in enumerate(grains) if grain < whole.shape[axis]]
    if not cut or op.result.type.size == 1:
        return bool(cut)
    small = prod(grains[cut[-1] :]) < _SHORTEST_RUN or (len(grains) > 1 and prod(grains) < WARP)
    return small and whole.size > MOST_PIECES * prod(grains)


def fine_slices(graph: Graph) -> list[Op]:
    found = list(filter(_is_fine, graph.ops))
    uniform = uniform_values(graph) if found else set()
    return [op for op in found if op.operands[0] not in uniform]


def _is_shift(op: Op) -> bool:
    """Most of a value, concatenated to more. That cuts it as finely, wherever it comes from."""
    most = 2 * op.result.type.size > op.operands[0].type.size
    return most and any(user.name == CONCAT for user, _ in op.result.uses)


def _as_result(script: Script, op: Op, part: int) -> int:
    """`part` has the elements of the op's result. An extract has dropped axes, or all of them."""
    if op.name == SLICE:
        return part
    if is_vector(op.result):
        return script.add(op, RESHAPE, [part], op.result.type.text)
    origin = array([0] * len(op.operands[0].type.shape))
    return script.add(op, EXTRACT, [part], op.result.type.text, static_position=origin)


def _long(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


class _Part(NamedTuple):
    value: Value
    offsets: Shape
    sizes: Shape


def _boxed(value: Value, box: list[tuple[int, int]]) -> _Part:
    return _Part(value, tuple(offset for offset, _ in box), tuple(size for _, size in box))


class _Windows:
    """Computes parts of values again, from loads of windows. Each copy stands beside its op."""

    def __init__(self, graph: Graph, script: Script) -> None:
        self._script, self._emit = script, Emitter(script)
        self._uniform, self._tiled = uniform_values(graph), tiled_buffers(graph)
        self._hinted = any(op.name in CASTS for op in graph.ops)
        self._made: dict[_Part, int] = {}

    def _has_window(self, ref: Value, sizes: Shape) -> bool:
        """In shared memory a window rules out tiles, which an instruction, a hinted load or the
        copy of a long row may need."""
        if ref.type.bits < 8 or (prod(sizes) == 1 and not has_scalars(ref.type)):
            return False
        tiled = self._hinted or buffer_of(ref) in self._tiled or max(ref.type.shape) > TMA_BOX_SIDE
        return not (kind_of(ref.type) and tiled)

    def _sources(self, part: _Part) -> list[_Part]:
        value, offsets, sizes = part
        op = value.owner
        if not self.is_copied(part):
            return []
        if op.name == LOAD and self._has_window(op.operands[0], sizes):
            return []
        if op.name in ELEMENTWISE:
            return [part._replace(value=v) for v in op.operands if is_vector(v)]
        if op.name == SLICE and _is_box(op):
            starts = tuple(a + b for a, b in zip(offsets, window(op)[0], strict=True))
            return [_Part(op.operands[0], starts, sizes)]
        if op.name == BROADCAST:
            source = op.operands[0]
            axes = zip(source.type.shape, op.integers("broadcast_dimensions"), strict=True)
            box = [(offsets[axis], sizes[axis]) if size > 1 else (0, 1) for size, axis in axes]
            return [_boxed(source, box)]
        if op.name == RESHAPE and _long(op.operands[0].type.shape) == _long(value.type.shape):
            kept = iter([(offsets[a], sizes[a]) for a, n in enumerate(value.type.shape) if n > 1])
            box = [next(kept) if size > 1 else (0, 1) for size in op.operands[0].type.shape]
            return [_boxed(op.operands[0], box)]
        raise Inexpressible

    def behind(self, part: _Part) -> list[_Part]:
        """It, and all the parts that it is computed from."""
        parts = [part]
        for known in parts:
            parts += [source for source in self._sources(known) if source not in parts]
            if len(parts) > _MOST_OPS:
                raise Inexpressible
        return parts

    def is_copied(self, part: _Part) -> bool:
        return part.value not in self._uniform and part.sizes != part.value.type.shape

    def of(self, part: _Part) -> int:
        if part not in self._made:
            self._made[part] = self._make(part)
        return self._made[part]

    def _make(self, part: _Part) -> int:
        value, offsets, sizes = part
        op, type = value.owner, vector_type(sizes, value.type.element)
        if value in self._uniform:
            return self._emit.uniform(value, sizes).id
        if sizes == value.type.shape:
            return value.id
        if op.name == LOAD:
            view = self._emit.window(op, op.operands[0], offsets, sizes)
            return self._script.add(op, LOAD, [view], type, optimized="false")
        sources = map(self.of, self._sources(part))
        operands = [next(sources) if is_vector(v) else v.id for v in op.operands]
        return operands[0] if op.name == SLICE else self._script.copy(op, operands, type)


def load_windows(graph: Graph) -> list[Edit]:
    """A fine slice of what is loaded, or of arithmetic on that, becomes a load of its own."""
    fine = {op for op in fine_slices(graph) if not _is_shift(op)}
    if not fine:
        return []
    script = Script(graph)
    windows, moved = _Windows(graph, script), dict[Op, _Part]()
    erased, copied, needed = dict[Op, None](), set[Op](), set[Op]()
    for op in reversed(graph.ops):
        spare = op in copied and op not in needed
        if spare and all(user in erased for user, _ in op.result.uses):
            erased[op] = None
        elif op in fine:
            with suppress(Inexpressible):
                parts = windows.behind(_Part(op.operands[0], *window(op)))
                moved[op], erased[op] = parts[0], None
                for part in parts:
                    (copied if windows.is_copied(part) else needed).add(part.value.owner)
    for op, part in reversed(moved.items()):
        script.replace(op.result, _as_result(script, op, windows.of(part)))
    return [*script.edits, *(Erase(op.index) for op in erased)]
