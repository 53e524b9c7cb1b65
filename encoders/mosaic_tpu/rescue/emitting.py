"""New ops that stand for one old op, at its place and with its source line.

Mosaic moves 32-bit vectors of two or more dimensions far more freely than any others. So a
rewrite turns its operands into such `words`, moves those, and turns the result back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ...builder import Registry
from ...ir.edits import Insert
from ...ir.graph import Op, Value, element_bits
from ...ir.script import Script, Vector, array, vector_type
from ..layouts import Shape
from ..targets import LANES, SUBLANES

MARK = "tilesat.rescued"
"""On the last op of each rewrite, with the name of the limit that it gets round."""

MOST_PIECES = 2048
"""A rewrite into more parts than this would take too long to compile."""

WORD = "i32"
UNEQUAL, LESS = "1 : i64", "2 : i64"


class Inexpressible(Exception):
    """There is no equivalent, or none that is sure to be safe."""


def vector_of(value: Value) -> Vector:
    if value.type.kind != "vector":
        raise Inexpressible
    return Vector(value.id, value.type.shape, value.type.element)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With `sizes` in place of one axis. Here and below, axes count from the end: -1 is lanes."""
    return (*shape[:axis], *sizes, *shape[len(shape) + axis + 1 :])


def tile_along(axis: int) -> int:
    return {-1: LANES, -2: SUBLANES}.get(axis, 1)


class Emitter:
    def __init__(self, script: Script, at: Op, limit: str) -> None:
        self.script, self.at, self._limit = script, at, limit
        self.before = at
        self.last_steps: list[Callable[[], None]] = []
        """To be taken once every other rewrite has been."""

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        edits = self.script.edits
        start = len(edits)
        try:
            yield
        except Inexpressible:
            del edits[start:]
            raise
        added = [edit for edit in edits[start:] if isinstance(edit, Insert)]
        for edit in added:
            edit.like = self.at.index
        for edit in added[-1:]:
            edit.attributes[MARK] = f'"{self._limit}"'

    def add(
        self,
        name: str,
        operands: Sequence[Vector | int],
        shape: Shape | None = None,
        element: str = "",
        /,
        **attributes: str,
    ) -> Vector:
        """The result is like the first operand, but for what is given. An int is a value's id."""
        like = next((x for x in operands if isinstance(x, Vector)), Vector(0, (), WORD))
        shape, element = like.shape if shape is None else shape, element or like.element
        ids = [x.id if isinstance(x, Vector) else x for x in operands]
        new = self.script.add(self.before, name, ids, vector_type(shape, element), **attributes)
        return Vector(new, shape, element)

    def scalar(self, name: str, *operands: int, kind: str = WORD, **attributes: str) -> int:
        return self.script.add(self.before, name, list(operands), kind, **attributes)

    def number(self, value: int, kind: str = WORD) -> int:
        return self.scalar("arith.constant", kind=kind, value=f"{value} : {kind}")

    def full(self, literal: object, shape: Shape, element: str = WORD) -> Vector:
        value = f"dense<{literal}> : {vector_type(shape, element)}"
        return self.add("arith.constant", [], shape, element, value=value)

    def finish(self, result: Vector) -> None:
        """`result` takes the old op's place, once it has its shape and its elements."""
        kind = self.at.result.type
        result = self.view(result, kind.shape)
        if result.element != kind.element:
            result = self.from_words(result, kind.element)
        self.script.replace(self.at.result, result.id)

    def view(self, x: Vector, shape: Shape) -> Vector:
        """A reshape that Mosaic does by itself: of the leading axes, or by axes of size 1."""
        return x if x.shape == shape else self.add("vector.shape_cast", [x], shape)

    def lifted(self, x: Vector) -> Vector:
        return self.view(x, (1,) * (2 - len(x.shape)) + x.shape)

    def words(self, x: Vector) -> Vector:
        """Every bit is kept, and `from_words` undoes it."""
        integer = f"i{element_bits(x.element)}"
        if x.element == "index":
            raise Inexpressible
        if x.element != integer:
            x = self.add("arith.bitcast", [x], None, integer)
        if integer != WORD:
            x = self.add("arith.extui" if integer == "i1" else "arith.extsi", [x], None, WORD)
        return self.lifted(x)

    def from_words(self, x: Vector, element: str) -> Vector:
        integer = f"i{element_bits(element)}"
        if integer == "i1":
            return self.compare(UNEQUAL, x, 0)
        if integer != WORD:
            x = self.add("arith.trunci", [x], None, integer)
        return x if element == integer else self.add("arith.bitcast", [x], None, element)

    def compare(self, predicate: str, x: Vector, number: int) -> Vector:
        pair = [x, self.full(number, x.shape)]
        return self.add("arith.cmpi", pair, None, "i1", predicate=predicate)

    def select(self, mask: Vector, yes: Vector, no: Vector) -> Vector:
        return self.add("arith.select", [mask, yes, no], yes.shape, yes.element)

    def cut(self, x: Vector, axis: int, start: int, size: int) -> Vector:
        if size == x.shape[axis]:
            return x
        rank, shape = len(x.shape), resized(x.shape, axis, size)
        return self.add(
            "vector.extract_strided_slice",
            [x],
            shape,
            offsets=str(list(resized((0,) * rank, axis, start))),
            sizes=str(list(shape)),
            strides=str([1] * rank),
        )

    def join(self, parts: Sequence[Vector], axis: int) -> Vector:
        first = parts[0]
        if len(parts) == 1:
            return first
        shape = resized(first.shape, axis, sum(part.shape[axis] for part in parts))
        return self.add("tpu.concatenate", parts, shape, dimension=f"{len(shape) + axis} : i32")

    def padded(self, x: Vector, axis: int, size: int) -> Vector:
        spare = size - x.shape[axis]
        return self.join([x, self.full(0, resized(x.shape, axis, spare))], axis) if spare else x

    def turned(self, x: Vector) -> Vector:
        """Rows become columns."""
        *leading, rows, columns = x.shape
        order = [*range(len(leading)), len(leading) + 1, len(leading)]
        return self.add("tpu.transpose", [x], (*leading, columns, rows), permutation=array(order))


REWRITERS = Registry[Callable[[Op, Emitter], None]]()
rewriter = REWRITERS.rule
