"""A result apart from where its kernel was written, and the same result for another copy of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Self

from pydantic import BaseModel

from ..encoders.edits import Edit
from ..encoders.errors import Location
from .places import Locations, short_location
from .run import Run
from .schemas import Place, Result


class Whereabouts(BaseModel):
    op: int
    location: Location | None
    located: bool
    """False if `location` only stands in for one that the op lacks."""


class Portable(BaseModel):
    result: Result
    """With edits in place of modules."""
    has_module: bool
    places: list[Whereabouts]
    """Of every op whose location the solve looked at."""

    @classmethod
    def of(cls, result: Result, places: list[Whereabouts]) -> Self:
        others = [other.model_copy(update={"module": ""}) for other in result.alternatives]
        bare = result.model_copy(update={"module": None, "alternatives": others})
        return cls(result=bare, has_module=result.module is not None, places=places)


def _whereabouts(run: Run, indexes: Iterable[int]) -> list[Whereabouts]:
    locations, ops = Locations(run), run.graph.ops
    return [
        Whereabouts(op=index, location=locations.location(index), located=bool(ops[index].frames))
        for index in indexes
    ]


def watch_locations(run: Run) -> Callable[[Result], list[Whereabouts]]:
    """Starts to note which ops' locations are read. The function returned may follow the edits."""
    read = run.graph.ops[0].read_frames
    seen: dict[int, tuple[Location, ...]] = {}
    watching = True

    def read_frames(index: int) -> tuple[Location, ...]:
        if watching and index not in seen:
            seen[index] = read(index)
        return seen.get(index, ())

    def stop(result: Result) -> list[Whereabouts]:
        nonlocal watching
        # Edits may have erased ops, and there are none in a conflict.
        watching = result.conflict is not None
        located = result.conflict or result.warnings or result.charges
        return _whereabouts(run, list(seen)) if located else []

    for op in run.graph.ops:
        op.read_frames = read_frames
    return stop


class _Ambiguous(Exception):
    """What was one place in the stored copy of the kernel is several in this one."""


def _spellings(location: Location) -> tuple[str, ...]:
    return str(location), f"{location.file}:{location.line}", short_location(location)


class _Move:
    def __init__(self, run: Run, pairs: Iterable[tuple[Location, Location]]) -> None:
        self._locations = Locations(run)
        self._moved: dict[Location, set[Location]] = defaultdict(set)
        self._respelled: dict[str, set[str]] = defaultdict(set)
        for old, new in pairs:
            self._moved[old].add(new)
            # Where the path is a bare file name, the short spelling is the one that messages use.
            for before, after in dict(zip(_spellings(old), _spellings(new), strict=True)).items():
                self._respelled[before].add(after)
        longest_first = sorted(self._respelled, key=len, reverse=True)
        self._mention = re.compile(rf"(?<![\w/])(?:{'|'.join(map(re.escape, longest_first))})\b")

    @staticmethod
    def _only[T](choices: set[T]) -> T:
        if len(choices) != 1:
            raise _Ambiguous
        return next(iter(choices))

    def __call__(self, part: Any) -> Any:
        match part:
            case str():
                return self._mention.sub(lambda found: self._only(self._respelled[found[0]]), part)
            case Location():
                return self._only(self._moved[part])
            case list():
                return [self(item) for item in part]
            case BaseModel():
                known = self._locations.fields(part.op_index) if isinstance(part, Place) else {}
                rest = {name: self(field) for name, field in part if name not in known}
                return part.model_copy(update=rest | known)
        return part


def _annotated(run: Run, edits: list[Edit] | None, *, fresh: bool) -> str:
    module = run.parse() if fresh else run.module
    module.apply(edits or ())
    return module.text()


def rebuild(portable: Portable, run: Run) -> Result | None:
    """None, with the run untouched, if this copy's locations cannot be told from the stored."""
    result = portable.result
    pairs = []
    here = _whereabouts(run, [stored.op for stored in portable.places])
    for old, new in zip(portable.places, here, strict=True):
        if old.located != new.located:
            return None
        if old.location and new.location:
            pairs.append((old.location, new.location))
        elif old.location or (new.location and result.conflict):
            return None
    if pairs:
        try:
            result = _Move(run, pairs)(result)
        except _Ambiguous:
            return None
    with run.phase("annotate"):
        for other in result.alternatives:
            other.module = _annotated(run, other.edits, fresh=True)
        if portable.has_module:
            result.module = _annotated(run, result.edits, fresh=False)
    result.cached = True
    return result
