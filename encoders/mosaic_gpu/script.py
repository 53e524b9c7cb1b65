"""A list of edits that adds ops."""

from collections.abc import Iterable, Sequence
from itertools import count

from ..ir.edits import Edit, Insert, SetOperand
from ..ir.graph import Graph, Op, Value
from .layouts import Shape
from .offsets import DYNAMIC_OFFSET


def array(numbers: Iterable[int]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>"


class Script:
    def __init__(self, graph: Graph) -> None:
        self.edits: list[Edit] = []
        self._ids = count(len(graph.values))
        self._replaced: dict[int, int] = {}

    def add(
        self, before: Op, name: str, operands: list[int], type: str | None, /, **attributes: str
    ) -> int:
        """Returns the id of the new op's result, if `type` gives it one."""
        result, operands = next(self._ids), [self._replaced.get(old, old) for old in operands]
        results = {} if type is None else {result: type}
        self.edits.append(Insert(before.index, before.index, name, operands, results, attributes))
        return result

    def copy(self, op: Op, operands: list[int], type: str) -> int:
        return self.add(op, op.name, operands, type, **op.attributes)

    def subview(
        self,
        before: Op,
        ref: int,
        type: str,
        sizes: Sequence[int],
        start: int | Shape = (),
        **attributes: str,
    ) -> int:
        """`start` is a value that indexes the first axis, or static offsets. Others are 0."""
        starts, given = ([start], (DYNAMIC_OFFSET,)) if isinstance(start, int) else ([], start)
        offsets = [*given, *[0] * (len(sizes) - len(given))]
        return self.add(
            before,
            "memref.subview",
            [ref, *starts],
            type,
            operandSegmentSizes=f"array<i32: 1, {len(starts)}, 0, 0>",
            static_offsets=array(offsets),
            static_sizes=array(sizes),
            static_strides=array([1] * len(sizes)),
            **attributes,
        )

    def set_operand(self, op: Op, position: int, value: int) -> None:
        self.edits.append(SetOperand(op.index, position, value))

    def replace(self, value: Value, new: int) -> None:
        """In the ops that use it, and in those that are added from now on."""
        self._replaced[value.id] = new = self._replaced.get(new, new)
        for use in value.uses:
            self.set_operand(*use, new)
