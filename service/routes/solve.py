from typing import cast

from fastapi import APIRouter
from fastapi import Request as HttpRequest

from ..schemas import Options, Request, Result

router = APIRouter()


async def read_request(http: HttpRequest) -> Request:
    """JSON, or the module itself with the other fields in the query string."""
    body = await http.body()
    if http.headers.get("content-type", "").startswith("application/json"):
        return Request.model_validate_json(body)
    query = dict(http.query_params)
    fields = {name: query.pop(name) for name in ("target", "dialect", "name") if name in query}
    return Request.of(body, options=Options.model_validate(query), **fields)


@router.post("/v1/solve")
async def solve(http: HttpRequest) -> Result:
    """Annotates a module with the cheapest legal layouts, or says why there are none."""
    request, state = await read_request(http), http.app.state
    timeout_s = request.options.timeout_s or state.settings.timeout_s
    options = request.options.model_copy(update={"timeout_s": timeout_s})
    request = request.model_copy(update={"options": options})
    answer = state.workers.run(".engine:solve", request, state.settings.limits, timeout_s=timeout_s)
    return cast(Result, await answer)
