"""Where ops were written, and what variables stand for. Opens no file: it has only the module."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from itertools import dropwhile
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


@lru_cache(1)
def _own_locations(text: str, name: str, ops: int) -> list[Location]:
    lines = text.split("\n")
    return [Location(name, n, lines[n - 1].index('"') + 1) for n in op_lines(text, ops) or ()]


def locate(run: Run, index: int) -> Location | None:
    """An op at `loc(unknown)` is placed in the module, or else where its result is used."""
    op, text = run.graph.ops[index], run.source if isinstance(run.source, str) else ""
    if location := op.location:
        return location
    if own := _own_locations(text, run.request.name, len(run.graph.ops)):
        return own[index]
    users = (user.location for result in op.results for user, _ in result.uses)
    return next(filter(None, users), None)


def place(run: Run, index: int) -> dict[str, Any]:
    """The fields of `schemas.Place`."""
    op, location = run.graph.ops[index], locate(run, index)
    callers = list(dropwhile(lambda frame: frame != location, dict.fromkeys(op.frames)))[1:]
    return {"op": op.name, "op_index": index, "location": location, "callers": callers}


class Places:
    def __init__(self, run: Run, encoding: Encoding) -> None:
        self.encoding, self.ops = encoding, encoding.graph.ops
        self.location, self.fields = partial(locate, run), partial(place, run)

    @cached_property
    def subjects(self) -> defaultdict[Variable, list[Subject]]:
        subjects = defaultdict(list)
        for variable, subject in self.encoding.subjects.items():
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
