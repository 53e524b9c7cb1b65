"""Stored solves. Each belongs to one owner, and the same request again is the same entry."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from ..encoders.dialects import Dialect
from ..encoders.errors import InputError
from .calls import Call, Verb
from .schemas import Request, Result
from .store.interface import Shelf

_SYMBOL = re.compile(r'@([\w$.]{1,200})|sym_name = "([^"\n]{1,200})"')
_PAGE = 500


class Outcome(BaseModel):
    """The few fields of a result that are worth reading out of its JSON."""

    status: str
    dialect: Dialect
    target: str
    cost: int | None = None
    lower_bound: int | None = None
    baseline_cost: int | None = None
    cached: bool = False


class Summary(Outcome):
    id: str
    verb: Verb
    name: str = Field(description="The request's name: usually a path.")
    kernel: str | None = Field(description="The first symbol in the module, if it is text.")
    seconds: float = Field(description="How long the request took when it was stored.")
    at: datetime = Field(description="When it was stored or, in a listing, last asked for.")


class Listed(Summary):
    hits: int = Field(0, description="How often the cache has answered it since it was stored.")


class Page(BaseModel):
    solves: list[Listed]
    next: float | None = Field(description="Pass this as `before` for the next page.")


class StoredSolve(BaseModel):
    summary: Summary
    request: Request
    result: Result
    sources: dict[str, str] = Field({}, description="By path, if the client chose to send them.")


_SOURCES = TypeAdapter(dict[str, str])


def _missing(solve_id: str) -> InputError:
    return InputError("not_found", f"no solve {solve_id[:64]!r} is stored; it may have expired")


class History:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def touch(self, call: Call) -> bool:
        return self._shelf.touch(f"{call.owner}:solve:{call.id}")

    def record(self, call: Call, outcome: Outcome, result: str, seconds: float) -> None:
        request = call.request
        symbol = _SYMBOL.search(request.module) if request.encoding == "text" else None
        summary = Summary(
            **dict(outcome),
            id=call.id,
            verb=call.verb,
            name=request.name,
            kernel=symbol and (symbol[1] or symbol[2]),
            seconds=round(seconds, 4),
            at=datetime.now(UTC),
        ).model_dump_json()
        entry = f'{{"summary":{summary},"request":{request.model_dump_json()},"result":{result}}}'
        self._shelf.put(f"{call.owner}:solve:{call.id}", entry.encode(), call.owner, summary)

    def get(self, owner: str, solve_id: str) -> StoredSolve:
        if (entry := self._shelf.get(f"{owner}:solve:{solve_id}", touch=False)) is None:
            raise _missing(solve_id)
        stored = StoredSolve.model_validate_json(entry)
        if sources := self._shelf.get(f"{owner}:sources:{solve_id}", touch=True):
            stored.sources = _SOURCES.validate_json(sources)
        return stored

    def attach(self, owner: str, solve_id: str, sources: dict[str, str]) -> None:
        if not self._shelf.get(f"{owner}:solve:{solve_id}", touch=False):
            raise _missing(solve_id)
        self._shelf.put(f"{owner}:sources:{solve_id}", json.dumps(sources).encode())

    def delete(self, owner: str, solve_id: str) -> None:
        self._shelf.delete(f"{owner}:sources:{solve_id}")
        if not self._shelf.delete(f"{owner}:solve:{solve_id}"):
            raise _missing(solve_id)

    def page(self, owner: str, before: float, limit: int, words: str, **equal: Any) -> Page:
        """A page may be short, even empty, and yet not the last: a search reads only so far."""
        found: list[Listed] = []
        for _ in range(20):
            rows = self._shelf.recent(owner, before, _PAGE)
            for used, label, hits in rows:
                if len(found) == limit:
                    return Page(solves=found, next=before)
                before, summary = used, Listed.model_validate_json(label)
                summary.at, summary.hits = datetime.fromtimestamp(used, UTC), hits
                named = words.casefold() in f"{summary.name} {summary.kernel or ''}".casefold()
                if named and all(want in (None, getattr(summary, k)) for k, want in equal.items()):
                    found.append(summary)
            if len(rows) < _PAGE:
                return Page(solves=found, next=None)
        return Page(solves=found, next=before)
