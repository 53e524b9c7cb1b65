"""A result apart from where its kernel was written, and the same result for another copy of it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel

from ...encoders.errors import Location
from ...encoders.ir.locator import REFERENCE, spelled
from ..explain.locations import Locations
from ..schemas import Place, Result
from ..solving.run import Run


class Whereabouts(BaseModel):
    op: int
    location: Location | None
    frames: list[Location]
    """Empty if `location` only stands in for one that the op lacks."""


class Citation(BaseModel):
    locations: list[Location]
    """Those that had one spelling."""
    whole: bool


class Portable(BaseModel):
    result: Result
    """With edits in place of modules, and references in place of the locations in messages."""
    has_module: bool
    places: list[Whereabouts]
    """Of every op whose location the solve looked at."""
    citations: list[Citation]

    @classmethod
    def of(cls, result: Result, run: Run) -> Self:
        """Of a run that has kept its citations."""
        locator = run.graph.ops[0].locator
        if result.conflict is None:
            locator.stop_reading()
        located = result.conflict or result.warnings or result.charges
        others = [other.model_copy(update={"module": ""}) for other in result.alternatives]
        return cls(
            result=result.model_copy(update={"module": None, "alternatives": others}),
            has_module=result.module is not None,
            places=_whereabouts(run, list(locator.known)) if located else [],
            citations=[
                Citation(locations=list(locations), whole=whole)
                for (_, whole), locations in (locator.citations or {}).items()
            ],
        )


def keep_citations(run: Run) -> None:
    run.graph.ops[0].locator.citations = {}


def with_citations(result: Result, run: Run) -> Result:
    """As the run would have worded it, had it not kept them."""
    spellings = [spelling for spelling, _ in run.graph.ops[0].locator.citations or ()]
    filled: Result = _Filler(spellings)(result) if spellings else result
    return filled


def _whereabouts(run: Run, indexes: Iterable[int]) -> list[Whereabouts]:
    locations, ops = Locations(run), run.graph.ops
    return [
        Whereabouts(op=index, location=locations.location(index), frames=list(ops[index].frames))
        for index in indexes
    ]


class _Ambiguous(Exception):
    """What was one place in the stored copy of the kernel is several in this one, or none."""


def _only[T](choices: set[T]) -> T:
    if len(choices) != 1:
        raise _Ambiguous
    return next(iter(choices))


class _Filler:
    """Spells a result's references out."""

    def __init__(self, spellings: list[str]) -> None:
        self._spellings = dict(enumerate(spellings))

    def __call__(self, part: Any) -> Any:
        match part:
            case str():
                return REFERENCE.sub(lambda n: self._spellings.get(int(n[1]), n[0]), part)
            case list():
                return [self(item) for item in part]
            case BaseModel():
                known = self.known(part)
                rest = {name: self(field) for name, field in part if name not in known}
                return part.model_copy(update=rest | known)
        return part

    def known(self, part: BaseModel) -> dict[str, Any]:
        return {}


class _Move(_Filler):
    def __init__(
        self, run: Run, pairs: Iterable[tuple[Location, Location]], citations: list[Citation]
    ) -> None:
        self._locations = Locations(run)
        self._moved: dict[Location, set[Location]] = defaultdict(set)
        for old, new in pairs:
            self._moved[old].add(new)
        super().__init__(
            [
                _only({spelled(new, c.whole) for old in c.locations for new in self._moved[old]})
                for c in citations
            ]
        )

    def __call__(self, part: Any) -> Any:
        return _only(self._moved[part]) if isinstance(part, Location) else super().__call__(part)

    def known(self, part: BaseModel) -> dict[str, Any]:
        return self._locations.fields(part.op_index) if isinstance(part, Place) else {}


def rebuild(portable: Portable, run: Run) -> Result | None:
    """None, with the run untouched, if this copy's locations cannot be told from the stored."""
    result = portable.result
    pairs = []
    here = _whereabouts(run, [stored.op for stored in portable.places])
    for old, new in zip(portable.places, here, strict=True):
        if bool(old.frames) != bool(new.frames):
            return None
        if old.location and new.location:
            pairs.append((old.location, new.location))
        elif old.location or (new.location and result.conflict):
            return None
        if len(old.frames) == len(new.frames):
            pairs += zip(old.frames, new.frames, strict=True)
    if pairs or portable.citations:
        try:
            result = _Move(run, pairs, portable.citations)(result)
        except _Ambiguous:
            return None
    with run.phase("annotate"):
        for other in result.alternatives:
            other.module = run.annotated(other.edits or ())
        if portable.has_module:
            result.module = run.annotated(result.edits or (), last=True)
    result.cached = True
    return result
