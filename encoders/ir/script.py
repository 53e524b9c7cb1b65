"""A list of edits that adds ops."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from .edits import Edit, Insert, SetOperand
from .graph import Graph, Op, Value


class Vector(NamedTuple):
    """A value of the module, or one that a script adds."""

    id: int
    shape: tuple[int, ...]
    element: str


def vector_type(shape: Iterable[int], element: str) -> str:
    return f"vector<{'x'.join(map(str, (*shape, element)))}>"


def array(numbers: Iterable[int]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>"


class Script:
    def __init__(self, graph: Graph) -> None:
        self.edits: list[Edit] = []
        self._ids = count(len(graph.values))
        self._replaced: dict[int, int] = {}
        self._like: Op | None = None

    def add(
        self, before: Op, name: str, operands: list[int], type: str | None, /, **attributes: str
    ) -> int:
        """Returns the id of the new op's result, if `type` gives it one."""
        result, operands = next(self._ids), [self._replaced.get(old, old) for old in operands]
        results = {} if type is None else {result: type}
        like = (self._like or before).index
        self.edits.append(Insert(before.index, like, name, operands, results, attributes))
        return result

    @contextmanager
    def standing_for(self, op: Op) -> Iterator[None]:
        """The ops that are added meanwhile have its location, wherever they go."""
        outer, self._like = self._like, op
        yield
        self._like = outer

    def index(self, before: Op, number: int) -> int:
        return self.add(before, "arith.constant", [], "index", value=f"{number} : index")

    def loop(
        self,
        before: Op,
        steps: range,
        starts: list[int],
        types: Sequence[str],
        body: Callable[[int, list[int]], list[int]],
    ) -> list[int]:
        """`body` adds its ops before the same op. It takes the index and the carried values, and
        returns those of the next trip."""
        bounds = [self.index(before, n) for n in (steps.start, steps.stop, steps.step)]
        defined = {next(self._ids): type for type in (*types, "index", *types)}
        here, ids, count = before.index, list(defined), len(types)
        self.edits.append(Insert(here, here, "scf.for", [*bounds, *starts], defined, kind="loop"))
        self.add(before, "scf.yield", body(ids[count], ids[count + 1 :]), None)
        return ids[:count]

    def copy(self, op: Op, operands: list[int], type: str) -> int:
        return self.add(op, op.name, operands, type, **op.attributes)

    def set_operand(self, op: Op, position: int, value: int) -> None:
        self.edits.append(SetOperand(op.index, position, value))

    def replace(self, value: Value, new: int) -> None:
        """In the ops that use it, and in those that are added from now on."""
        self._replaced[value.id] = new = self._replaced.get(new, new)
        for use in value.uses:
            self.set_operand(*use, new)
