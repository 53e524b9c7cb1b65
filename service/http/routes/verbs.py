"""`POST /v1/<verb>`, for each thing that can be asked about a module."""

from fastapi import APIRouter, Request, Response

from ...calls import Verb
from ...schemas import Result
from ..module_routes import module_body, read_call
from ..waiting import while_connected

router = APIRouter()


def _route(verb: Verb, description: str) -> None:
    @router.post(
        f"/v1/{verb}",
        name=verb,
        description=description,
        response_model=Result,
        openapi_extra=module_body(),
    )
    async def respond(http: Request) -> Response:
        call = await read_call(verb, http)
        http.state.solve = call.id
        dispatcher = http.app.state.dispatcher
        result = await dispatcher.cached(call) or await while_connected(
            http, dispatcher.computed(call)
        )
        return Response(result, media_type="application/json")


_route("solve", "Annotates a module with the cheapest legal layouts, or says why there are none.")
_route("check", "Verifies and prices the layouts that a module already has.")
_route("why", "Says why a value has its layout, and what another would cost or break.")
_route("hints", "The edits of a Pallas kernel with which JAX alone gets our layouts.")
_route("rewrite", "A Triton kernel's TTIR, rewritten to load each address once.")
