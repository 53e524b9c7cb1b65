"""The Client: HTTP when given a URL, and otherwise the engine on this machine."""

import json
import os
import threading
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from ..encoders.dialects import Dialect
from ..service.schemas import Request, Result
from ..service.wire import request_of
from .errors import InputError, LayoutConflict, NoAnswer

if TYPE_CHECKING:
    from ..service.calls import Verb
    from .local import InProcess, InWorkers
    from .remote import Remote

PATIENCE_S = 15.0
"""How much longer than a solve's time limit the Client waits for a server."""


def _switch(given: bool | None, variable: str) -> bool:
    if given is not None:
        return given
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


class Client:
    """Safe to share between threads. What is not given is read from `TILESAT_<NAME>`.

    `fallback` solves on this machine when the server cannot be reached. `send_sources` lets the
    server keep the Python files that a module names, for its dashboard. `workers` is a number of
    processes to solve in on this machine, so that corrupt bytecode cannot crash the caller's.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        fallback: bool | None = None,
        send_sources: bool | None = None,
        workers: int = 0,
    ) -> None:
        self.url = url or os.environ.get("TILESAT_URL") or None
        self._fallback = _switch(fallback, "TILESAT_FALLBACK")
        self._send_sources = _switch(send_sources, "TILESAT_SEND_SOURCES")
        self._workers, self._lock = workers, threading.Lock()
        self._local: InProcess | InWorkers | None = None
        self._remote: Remote | None = None
        self._not_on_server: set[str] = set()
        if self.url is not None:
            from . import remote

            self._remote = remote.Remote(self.url, token or os.environ.get("TILESAT_TOKEN"))

    def solve(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: Dialect | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Raises LayoutConflict on `unsat`, InputError on bad input, NoAnswer without a result."""
        return self._ask("solve", module, options, target=target, dialect=dialect, name=name)

    def check(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: Dialect | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Verifies and prices the layouts that a module has. `invalid` is a result like any."""
        return self._ask("check", module, options, target=target, dialect=dialect, name=name)

    def why(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: Dialect | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Why `value=` (an id, or FILE:LINE) has its layout, and what `layout=` would cost."""
        return self._ask("why", module, options, target=target, dialect=dialect, name=name)

    def link(self, result: Result) -> str | None:
        """The result's page in the server's dashboard, if it has one."""
        if self._remote is None or result.why or result.view or result.id in self._not_on_server:
            return None
        return f"{self._remote.url}/#/solves/{result.id}"

    def close(self) -> None:
        for place in (self._remote, self._local):
            if place is not None:
                place.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(
        self, verb: "Verb", module: str | bytes, options: dict[str, Any], **fields: Any
    ) -> Result:
        request = request_of(module, options=options, **fields)
        if self._remote is None:
            result = self._ask_here(verb, request)
        else:
            result = self._ask_server(self._remote, verb, request)
        if result.status == "unsat":
            raise LayoutConflict(result, self.link(result), {request.name: module})
        return result

    def _ask_here(self, verb: "Verb", request: Request) -> Result:
        with self._lock:
            if self._local is None:
                from . import local

                self._local = local.InWorkers(self._workers) if self._workers else local.InProcess()
        return self._local.ask(verb, request)

    def _ask_server(self, server: "Remote", verb: "Verb", request: Request) -> Result:
        from .remote import Unreachable

        patience_s = (request.options.timeout_s or 30) + PATIENCE_S
        body = request.model_dump_json(exclude_defaults=True).encode()
        try:
            reply = server.send("POST", f"/v1/{verb}", body, patience_s)
        except Unreachable as error:
            if not self._fallback:
                raise
            warnings.warn(f"tilesat: {error}; solving on this machine", stacklevel=4)
            result = self._ask_here(verb, request)
            self._not_on_server.add(result.id)
            return result
        try:
            result = Result.model_validate_json(reply)
        except ValidationError:
            raise NoAnswer(f"{server.url} did not answer as a tilesat server does") from None
        self._not_on_server.discard(result.id)
        if self._send_sources:
            from .uploads import read_sources

            # They are only for the dashboard, and never worth a failed compile.
            with suppress(InputError, NoAnswer, OSError):
                if sources := read_sources(request.content):
                    path = f"/v1/solves/{result.id}/sources"
                    server.send("PUT", path, json.dumps(sources).encode(), PATIENCE_S)
        return result
