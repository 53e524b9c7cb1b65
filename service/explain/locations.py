"""Where ops were written, and what variables stand for. Opens no file: it has only the module."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ...encoders.encoding import Encoding, Subject
from ...encoders.errors import Location
from ...encoders.ir.graph import Op, Value
from ...solver.problem import Variable
from ..solving.run import Run

_GENERIC_OP = re.compile(r'\s*(?:%[^"]* = )?"[\w.$]+"\(')
_MOST_HOPS = 4
_BUFFERS = ("memref", "!ttg.memdesc")


def op_lines(text: str, ops: int) -> list[int] | None:
    """The line on which each op starts, if the text is in generic form."""
    lines = [n for n, line in enumerate(text.split("\n"), 1) if _GENERIC_OP.match(line)]
    return lines if len(lines) == ops else None


def short_name(op: Op) -> str:
    return op.name.rpartition(".")[2]


class Locations:
    def __init__(self, run: Run) -> None:
        self.ops, self._run = run.graph.ops, run
        self._text = run.source if isinstance(run.source, str) else ""

    @cached_property
    def _own(self) -> list[Location]:
        run, lines = self._run, self._text.split("\n")
        given = op_lines(self._text, run.given_ops)
        starts = [given[origin] for origin in run.origins()] if given else []
        return [Location(run.request.name, n, lines[n - 1].index('"') + 1) for n in starts]

    def _buffer(self, op: Op) -> Location | None:
        """The copies of `emit_pipeline` have no line, but the buffers that it allocates do."""
        makers = [op]
        for _ in range(_MOST_HOPS):
            operands = (value for maker in dict.fromkeys(makers) for value in maker.operands)
            makers = [v.owner for v in operands if v.type.kind in _BUFFERS and not v.is_argument]
            if location := next(filter(None, (maker.location for maker in makers)), None):
                return location
        return None

    def location(self, index: int) -> Location | None:
        """An op at `loc(unknown)` is placed where it is first used, or where its buffer is made,
        or else in the module."""
        op = self.ops[index]
        found = op.nearest_location or self._buffer(op)
        return found or (self._own[index] if self._own else None)

    def fields(self, index: int) -> dict[str, Any]:
        """Those of `schemas.Place`."""
        op, location = self.ops[index], self.location(index)
        callers = [frame for frame in dict.fromkeys(op.user_frames) if frame != location]
        return {"op": op.name, "op_index": index, "location": location, "callers": callers}


class Mentions(Locations):
    def __init__(self, run: Run, encoding: Encoding) -> None:
        super().__init__(run)
        self.encoding = encoding

    @cached_property
    def subjects(self) -> defaultdict[Variable, list[Subject]]:
        subjects = defaultdict(list)
        for variable, subject in self.encoding.variables():
            subjects[variable].append(subject)
        return subjects

    @cached_property
    def _places(self) -> dict[tuple[Variable, Value], int]:
        """Where a value first comes among the subjects of a variable, which may have thousands."""
        places: dict[tuple[Variable, Value], int] = {}
        for variable, subjects in self.subjects.items():
            for place, subject in enumerate(subjects):
                places.setdefault((variable, subject.value), place)
        return places

    def mention(self, index: int) -> str:
        """`the layout_cast at kernels.py:12`."""
        op = self.ops[index]
        return f"the {self.encoding.written_as.get(op.name, short_name(op))} {self._where(index)}"

    def mention_caller(self, index: int, frame: Location) -> str:
        return f"{self.mention(index)} (called from {self.ops[index].locator.cite(frame)})"

    def _where(self, index: int) -> str:
        op, location = self.ops[index], self.location(index)
        if location is None:
            return f"(op {index})"
        place = op.locator.cite(location)
        if op.location is None and op.nearest_location:
            return f"used at {place}"
        if op.location is None and self._buffer(op):
            return f"of the buffer at {place}"
        return f"at {place}"

    def mention_value(self, value: Value) -> str:
        if value.type.kind in _BUFFERS:
            return f"the {value.type} buffer {self._where(value.owner.index)}"
        role = "argument" if value.is_argument else "result"
        return f"the {value.type} {role} of {self.mention(value.owner.index)}"

    def subject(self, variable: Variable, index: int) -> Subject | None:
        """Of the subjects that share a variable, one that this op touches."""
        op, subjects = self.ops[index], self.subjects[variable]
        arguments = [v for region in op.regions for block in region for v in block.arguments]
        near = (self._places.get((variable, v)) for v in (*op.operands, *op.results, *arguments))
        return subjects[min((n for n in near if n is not None), default=0)] if subjects else None

    def values(self, scope: Iterable[Variable], index: int) -> list[int]:
        subjects = filter(None, (self.subject(variable, index) for variable in scope))
        return list(dict.fromkeys(subject.value.id for subject in subjects))
