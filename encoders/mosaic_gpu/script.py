"""A list of edits that adds ops."""

from itertools import count

from ..edits import Edit, Insert, SetOperand
from ..graph import Graph, Op


class Script:
    def __init__(self, graph: Graph) -> None:
        self.edits: list[Edit] = []
        self._ids = count(len(graph.values))

    def add(
        self, before: Op, name: str, operands: list[int], type: str | None, /, **attributes: str
    ) -> int:
        """Returns the id of the new op's result, if `type` gives it one."""
        result = next(self._ids)
        results = {} if type is None else {result: type}
        self.edits.append(Insert(before.index, before.index, name, operands, results, attributes))
        return result

    def set_operand(self, op: Op, position: int, value: int) -> None:
        self.edits.append(SetOperand(op.index, position, value))
