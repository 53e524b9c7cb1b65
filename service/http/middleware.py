"""What every HTTP request passes through: an id, access, body limits, errors, a log line."""

import asyncio
import logging
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...encoders.errors import InputError
from ..calls import Verb
from ..errors import MEDIA_TYPE, InternalError, Problem, Unavailable
from ..logs import request_id
from ..metrics import Metrics
from ..settings import Settings
from ..store.interface import StoreError
from .access import PROBES, AccessPolicy
from .bodies import read_body
from .module_routes import forbids_storing

_log = logging.getLogger("tilesat")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_VERBS: dict[str, Verb] = {"solve": "solve", "check": "check", "jobs": "solve", "batches": "solve"}


def problem_response(error: InputError) -> Response:
    problem = Problem.of(error)
    response = Response(problem.model_dump_json(exclude_none=True), problem.status, {}, MEDIA_TYPE)
    if isinstance(error, Unavailable):
        response.headers["retry-after"] = "1"
    if error.code == "unauthorized":
        response.headers["www-authenticate"] = "Bearer"
    return response


def _as_input_error(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, StoreError):
        _log.warning("the store is unavailable: %s", error)
        cause = str(error).partition(": ")[2]
        return Unavailable("unavailable", f"the server's store is unavailable: {cause}")
    _log.error("a request failed", exc_info=error)
    return InternalError(
        "internal_error", f"tilesat failed; its log has request {request_id.get()}"
    )


async def _record_refusal(scope: Scope, path: str, error: InputError) -> None:
    """Of a known owner's module that never reached the dispatcher, which records the others."""
    state, verb = scope["state"], _VERBS.get(path.removeprefix("/v1/"))
    if verb and scope["method"] == "POST" and "owner" in state and "solve" not in state:
        query = QueryParams(scope["query_string"])
        if state.get("unstored", forbids_storing(query)):
            return
        name = state.get("name") or query.get("name", "<module>")
        history = scope["app"].state.dispatcher.history
        with suppress(StoreError):
            await asyncio.to_thread(history.record_refusal, state["owner"], verb, name, error)


@dataclass
class RequestGuard:
    """Routes find the token's owner in `request.state.owner`, and a body within the limits."""

    app: ASGIApp
    settings: Settings
    access: AccessPolicy
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, headers = time.perf_counter(), Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id.set(
            identifier := given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
        )
        state, method, status, code = scope.setdefault("state", {}), scope["method"], 0, None
        state["head"] = method == "HEAD"
        if state["head"]:
            # A copy: uvicorn leaves the body out by what its own says.
            scope = {**scope, "method": "GET"}

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", identifier.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            await self.access.check_account(path, state["peer"])
            state["owner"] = self.access.admit(method, path, headers)
            if method in ("POST", "PUT", "PATCH"):
                # Nothing outside /v1 takes a body, and nothing there asks for a token.
                if not path.startswith("/v1/"):
                    raise InputError("method_not_allowed", "only routes under /v1 take a body")
                receive = _replay(await read_body(path, headers, receive, self.settings), receive)
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            if status:
                raise
            code = (refusal := _as_input_error(error)).code
            await _record_refusal(scope, path, refusal)
            await problem_response(refusal)(scope, receive, send_with_id)
        seconds, route = time.perf_counter() - start, getattr(scope.get("route"), "path", "other")
        self.metrics.requests.labels(route, status).inc()
        self.metrics.seconds.labels(route).observe(seconds)
        if route not in PROBES or status != 200:
            fields = {
                "method": method,
                "path": scope["path"][:200],
                "status": status,
                "ms": round(1000 * seconds, 1),
                "code": code,
                "owner": state.get("owner", "")[:8] or None,
                "solve": state.get("solve"),
            }
            _log.info("request", extra={"fields": fields})


def _replay(body: bytes, receive: Receive) -> Receive:
    messages: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay
