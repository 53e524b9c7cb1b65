import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from ...encoders.dialects import Dialect
from ...encoders.errors import InputError
from ..calls import Call
from ..history import History, Page, StoredSolve

router = APIRouter(prefix="/v1/solves")
_FAR_FUTURE = 1e12


def _history(http: Request) -> History:
    history: History = http.app.state.dispatcher.history
    return history


@router.get("")
def list_solves(
    http: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[float, Query(ge=0, le=_FAR_FUTURE, description="A `next`.")] = _FAR_FUTURE,
    q: Annotated[str, Query(description="Part of the name or the kernel's name.")] = "",
    status: str | None = None,
    dialect: Dialect | None = None,
) -> Page:
    """This token's solves and checks, the most recently asked for first."""
    return _history(http).page(http.state.owner, before, limit, q, status=status, dialect=dialect)


@router.get("/{solve_id}")
def get_solve(http: Request, solve_id: str) -> StoredSolve:
    """The request, the result and any source files."""
    return _history(http).get(http.state.owner, solve_id)


@router.delete("/{solve_id}", status_code=204)
def delete_solve(http: Request, solve_id: str) -> None:
    """Forgets the stored solve and its source files. The cache keeps its own copy of the result."""
    _history(http).delete(http.state.owner, solve_id)


@router.put("/{solve_id}/sources", status_code=204)
def put_sources(http: Request, solve_id: str, sources: dict[str, str]) -> None:
    """Keeps source files, by the paths that the module's locations give, beside the solve."""
    try:
        json.dumps(sources, ensure_ascii=False).encode()
    except UnicodeError:
        raise InputError("bad_encoding", "a source file is not valid Unicode") from None
    _history(http).attach(http.state.owner, solve_id, sources)


@router.get("/{solve_id}/smt2", response_class=PlainTextResponse)
async def get_smt2(http: Request, solve_id: str) -> Response:
    """The whole problem as SMT-LIB, made on demand from the stored request."""
    state, owner = http.app.state, http.state.owner
    stored = await asyncio.to_thread(_history(http).get, owner, solve_id)
    if (smt2 := stored.result.smt2) is None:
        options = stored.request.options.model_copy(update={"smt2": True})
        request = stored.request.model_copy(update={"options": options})
        call = Call.of(stored.summary.verb, request, state.settings, owner)
        smt2 = json.loads(await state.dispatcher.answer(call, record=False))["smt2"]
    if smt2 is None:
        raise InputError("timeout", "the problem could not be stated within the time limit")
    return PlainTextResponse(smt2)
