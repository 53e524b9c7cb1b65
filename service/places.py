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

    def location(self, index: int) -> Location | None:
        """An op at `loc(unknown)` is placed in the module, or else where its result is used."""
        op = self.ops[index]
        if location := op.location:
            return location
        if self._own:
            return self._own[index]
        users = (user.location for result in op.results for user, _ in result.uses)
        return next(filter(None, users), None)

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
        location = self.location(index)
        where = f"at {short_location(location)}" if location else f"(op {index})"
        return f"the {short_name(self.ops[index])} {where}"

    def mention_value(self, value: Value) -> str:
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
