"""Stored solves. Each belongs to one owner, and the same request again is the same entry."""

import hashlib
import json

from pydantic import BaseModel, Field, TypeAdapter

from ...encoders.errors import InputError
from ..calls import Call, Verb
from ..errors import Problem, Unavailable
from ..names import Identity, written_name
from ..schemas import Request, Result
from ..store.interface import Shelf
from .runs import Runs
from .search import Page, Search, labels
from .summaries import FAILED, Summary, solve_key


class StoredSolve(BaseModel):
    summary: Summary
    request: Request | None = Field(description="Null if it was refused unread, or turned away.")
    result: Result | None = Field(description="Null if the summary has an `error`.")
    sources: dict[str, str] = Field({}, description="By path, if the client chose to send them.")


_SOURCES = TypeAdapter(dict[str, str])


def _missing(solve_id: str) -> InputError:
    return InputError("not_found", f"no solve {solve_id[:64]!r} is stored; it may have expired")


def _summary(call: Call, ended: Result | Problem, solve_id: str, seconds: float) -> Summary:
    request = call.request
    text = request.module if request.encoding == "text" else ""
    fields = {"id": solve_id, "verb": call.verb, "seconds": round(seconds, 4)}
    return Summary.of(text, ended, request.name, dialect=request.dialect, **fields)


class History:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self.runs = shelf, Runs(shelf)

    def touch(self, call: Call) -> bool:
        return self._shelf.touch(solve_key(call.owner, call.id))

    def record(self, call: Call, result: str, seconds: float) -> None:
        summary = _summary(call, Result.model_validate_json(result), call.id, seconds)
        self._put(call.owner, summary, call.request, result)

    def record_failure(self, call: Call, error: InputError, seconds: float) -> None:
        """Beside any answer that the same request once had. A busy server keeps no module."""
        summary = _summary(call, Problem.of(error), call.id + FAILED, seconds)
        self._put(call.owner, summary, None if isinstance(error, Unavailable) else call.request)

    def record_refusal(self, owner: str, verb: Verb, name: str, error: InputError) -> None:
        """Of a request that never became a Call, and whose text may not even be Unicode."""
        name, detail = (
            text[:4096].encode(errors="replace").decode() for text in (name, str(error))
        )
        digest = hashlib.sha256(repr((verb, name, detail)).encode()).hexdigest()[:16]
        problem = Problem.of(InputError(error.code, detail))
        self._put(owner, Summary.of("", problem, name, id=digest + FAILED, verb=verb, seconds=0))

    def _put(
        self, owner: str, summary: Summary, request: Request | None = None, result: str = "null"
    ) -> None:
        label, asked = summary.model_dump_json(), request.model_dump_json() if request else "null"
        entry = f'{{"summary":{label},"request":{asked},"result":{result}}}'.encode()
        self._shelf.put(solve_key(owner, summary.id), entry, owner, label)

    def get(self, owner: str, solve_id: str) -> StoredSolve:
        if (entry := self._shelf.get(solve_key(owner, solve_id), touch=False)) is None:
            raise _missing(solve_id)
        stored = StoredSolve.model_validate_json(entry)
        if sources := self._shelf.get(f"{owner}:sources:{solve_id}", touch=True):
            stored.sources = _SOURCES.validate_json(sources)
        return stored

    def attach(self, owner: str, solve_id: str, sources: dict[str, str]) -> None:
        if (summary := Summary.read(self._shelf, owner, [solve_id])[0]) is None:
            raise _missing(solve_id)
        self._shelf.put(f"{owner}:sources:{solve_id}", json.dumps(sources).encode())
        kernel = written_name(Identity(summary.kernel, summary.line, summary.files), sources)
        if kernel != summary.kernel:
            stored, summary.kernel = self.get(owner, solve_id), kernel
            result = stored.result.model_dump_json() if stored.result else "null"
            self._put(owner, summary, stored.request, result)

    def delete(self, owner: str, solve_id: str) -> None:
        """With the times that the same request failed, which hold the same module."""
        self.runs.forget_solve(owner, solve_id)
        found = False
        for each in (solve_id + FAILED, solve_id):
            self._shelf.delete(f"{owner}:sources:{each}")
            found |= self._shelf.delete(solve_key(owner, each))
        if not found:
            raise _missing(solve_id)

    def page(self, owner: str, search: Search) -> Page:
        return search.page(labels(self._shelf, owner, search.before))
