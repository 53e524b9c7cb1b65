import asyncio
import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from ....encoders.errors import InputError
from ...calls import Call
from ...errors import LimitReached
from ...history.search import Page, Search
from ...history.solves import History, StoredSolve
from ..module_routes import call_of

router = APIRouter(prefix="/v1/solves")


def _history(http: Request) -> History:
    history: History = http.app.state.dispatcher.history
    return history


async def call_again(http: Request, solve_id: str, **options: Any) -> Call:
    """A stored request, with some of its options changed."""
    stored = await asyncio.to_thread(_history(http).get, http.state.owner, solve_id)
    if (request := stored.request) is None:
        raise InputError("not_found", "that request was refused, and its module was not kept")
    request = request.model_copy(update={"options": request.options.model_copy(update=options)})
    return call_of(stored.summary.verb, request, http)


@router.get("")
def list_solves(http: Request, search: Annotated[Search, Query()]) -> Page:
    """This token's solves, checks and failed requests. Unless sorted, the latest are first."""
    return _history(http).page(http.state.owner, search)


@router.get("/{solve_id}")
def get_solve(http: Request, solve_id: str) -> StoredSolve:
    """The request, the result and any source files."""
    return _history(http).get(http.state.owner, solve_id)


@router.delete("/{solve_id}", status_code=204)
def delete_solve(http: Request, solve_id: str) -> None:
    """Forgets the solve and its source files: in the history, the cache, the jobs and the runs."""
    http.app.state.jobs.forget_solve(http.state.owner, solve_id)
    http.app.state.dispatcher.forget(http.state.owner, solve_id)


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
    call = await call_again(http, solve_id, smt2=True)
    smt2 = json.loads(await http.app.state.dispatcher.answer(call, record=False))["smt2"]
    if smt2 is None:
        raise LimitReached("timeout", "the problem could not be stated within the time limit")
    return PlainTextResponse(smt2)
