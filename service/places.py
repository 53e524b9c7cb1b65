"""Where ops were written, and what variables stand for. Opens no file: it has only the module."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..encoders.encoding import Encoding, Subject
from ..encoders.errors import Location
from ..encoders.graph import Op, Value
from ..solver.problem import Variable
from .run import Run

_GENERIC_OP = re.compile(r'\s*(?:%[^"]* = )?"[\w.$]+"\(')
_MOST_HOPS = 4
_BUFFERS = ("memref", "!ttg.memdesc")


def op_lines(text: str, ops: int) -> list[int] | None:
    """The line on which each op starts, if the text is in generic form."""
    lines = [n for n, line in enumerate(text.split("\n"), 1) if _GENERIC_OP.match(line)]
    return lines if len(lines) == ops else None


def short_name(op: Op) -> str:
    return op.name.rpartition(".")[2]


def short_location(location: Location) -> str:
    return f"{re.split(r'[/\\]', location.file)[-1]}:{location.line}"


class Locations:
    def __init__(self, run: Run) -> None:
        self.ops, self._name = run.graph.ops, run.request.name
        self._text = run.source if isinstance(run.source, str) else ""

    @cached_property
    def _own(self) -> list[Location]:
        lines, starts = self._text.split("\n"), op_lines(self._text, len(self.ops)) or ()
        return [Location(self._name, n, lines[n - 1].index('"') + 1) for n in starts]

    def _first_use(self, op: Op) -> Location | None:
        for _ in range(_MOST_HOPS):
            users = [user for result in op.results for user, _ in result.uses]
            location = next(filter(None, (user.location for user in users)), None)
            if location or not users:
                return location
            op = users[0]
        return None

    def location(self, index: int) -> Location | None:
        """An op at `loc(unknown)` is placed where it is first used, or else in the module."""
        op = self.ops[index]
        return op.location or self._first_use(op) or (self._own[index] if self._own else None)

    def fields(self, index: int) -> dict[str, Any]:
        """Those of `schemas.Place`."""
        op, location = self.ops[index], self.location(index)
        callers = [frame for frame in dict.fromkeys(op.user_frames) if frame != location]
        return {"op": op.name, "op_index": index, "location": location, "callers": callers}


class Places(Locations):
    def __init__(self, run: Run, encoding: Encoding) -> None:
        super().__init__(run)
        self.encoding = encoding

    @cached_property
    def subjects(self) -> defaultdict[Variable, list[Subject]]:
        subjects = defaultdict(list)
        for variable, subject in self.encoding.variables():
            subjects[variable].append(subject)
        return subjects

    def mention(self, index: int) -> str:
        """`the layout_cast at kernels.py:12`."""
        return f"the {short_name(self.ops[index])} {self._where(index)}"

    def _where(self, index: int) -> str:
        op, location = self.ops[index], self.location(index)
        if location is None:
            return f"(op {index})"
        borrowed = op.location is None and self._first_use(op) is not None
        return f"{'used at' if borrowed else 'at'} {short_location(location)}"

    def mention_value(self, value: Value) -> str:
        if value.type.kind in _BUFFERS:
            return f"the {value.type} buffer {self._where(value.owner.index)}"
        role = "argument" if value.is_argument else "result"
        return f"the {value.type} {role} of {self.mention(value.owner.index)}"

    def subject(self, variable: Variable, index: int) -> Subject | None:
        """Of the subjects that share a variable, one that this op touches."""
        op, subjects = self.ops[index], self.subjects[variable]
        near = (s for s in subjects if s.value.owner is op or s.value in op.operands)
        return next(near, subjects[0] if subjects else None)

    def values(self, scope: Iterable[Variable], index: int) -> list[int]:
        subjects = filter(None, (self.subject(variable, index) for variable in scope))
        return list(dict.fromkeys(subject.value.id for subject in subjects))
