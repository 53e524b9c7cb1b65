"""The Client: HTTP when given a URL, and otherwise the engine on this machine."""

import json
import os
import threading
import warnings
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import ValidationError

from ..encoders.dialects import Dialect
from ..service.reports import RunReport, Tuning
from ..service.requests import RemoteRequest, request_of
from ..service.schemas import About, Request, Result
from .errors import InputError, LayoutConflict, NoAnswer

if TYPE_CHECKING:
    from ..service.calls import Verb
    from ..service.store.tunings import Tunings
    from .transport.local import InProcess, InWorkers
    from .transport.remote import Remote

PATIENCE_S = 15.0
"""How much longer than a server's own limits the Client waits for it."""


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
            from .transport import remote

            self._remote = remote.Remote(self.url, token or os.environ.get("TILESAT_TOKEN"))

    def solve(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: str | None = None,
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
        dialect: str | None = None,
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
        dialect: str | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Why `value=` (an id, or FILE:LINE) has its layout, and what `layout=` would cost."""
        return self._ask("why", module, options, target=target, dialect=dialect, name=name)

    def hints(
        self,
        module: str | bytes,
        target: str | None = None,
        *,
        dialect: str | None = None,
        name: str = "<module>",
        **options: Any,
    ) -> Result:
        """Its `hints` give JAX alone our layouts. Raises LayoutConflict if none can."""
        return self._ask("hints", module, options, target=target, dialect=dialect, name=name)

    def rewrite(
        self, module: str | bytes, target: str, *, name: str = "<module>", **options: Any
    ) -> Result:
        """Its `module` is this TTIR, loading each address once, or None if nothing repeats."""
        return self._ask("rewrite", module, options, target=target, name=name)

    def link(self, result: Result) -> str | None:
        """The result's page in the server's dashboard, if it has one."""
        if self._remote is None or result.why or result.view or result.id in self._not_on_server:
            return None
        return f"{self._remote.url}/#/solves/{result.id}"

    @property
    def server(self) -> str | None:
        """`url` in one spelling, and without its password."""
        return self._remote.url if self._remote else None

    def about_server(self) -> About | None:
        """Asks once, briefly. None with no server, or one that does not say."""
        return self._remote.about() if self._remote else None

    def send_run(self, run: RunReport) -> str:
        """Stores a run's report on the server, and returns its page in the dashboard."""
        if self._remote is None:
            raise InputError("bad_url", "only a server keeps runs")
        run.server = self._remote.url
        self._remote.send("PUT", f"/v1/runs/{run.id}", run.model_dump_json().encode(), PATIENCE_S)
        return f"{self._remote.url}/#/runs/{run.id}"

    def tuning(self, key: str) -> Tuning | None:
        """What `remember_tuning` was given: on any machine, if there is a server."""
        with suppress(InputError, OSError, ValidationError):
            if self._remote is None:
                return self._tunings.get("", key)
            reply = self._remote.send("GET", f"/v1/tunings/{key}", b"", PATIENCE_S)
            return Tuning.model_validate_json(reply)
        return None

    def remember_tuning(self, key: str, tuning: Tuning) -> None:
        if self._remote is None:
            with suppress(OSError):
                self._tunings.put("", key, tuning)
        else:
            body = tuning.model_dump_json().encode()
            self._remote.send("PUT", f"/v1/tunings/{key}", body, PATIENCE_S)

    @cached_property
    def _tunings(self) -> "Tunings":
        from ..service.settings import Settings
        from ..service.store import open_store

        return open_store(Settings(broker=None)).tunings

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
        kind = RemoteRequest if self._remote else Request
        request = request_of(module, kind, options=options, **fields)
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
                from .transport import local

                self._local = local.InWorkers(self._workers) if self._workers else local.InProcess()
        return self._local.ask(verb, request)

    def _ask_server(self, server: "Remote", verb: "Verb", request: Request) -> Result:
        from .transport.remote import Unreachable

        try:
            result = server.ask(verb, request, PATIENCE_S)
        except Unreachable as error:
            if not self._fallback or request.dialect not in (None, *get_args(Dialect.__value__)):
                raise
            warnings.warn(f"tilesat: {error}; solving on this machine", stacklevel=4)
            result = self._ask_here(verb, request)
            self._not_on_server.add(result.id)
            return result
        if not request.options.cache or verb not in ("solve", "check"):
            # The server's history has nothing of it, and gets no sources.
            self._not_on_server.add(result.id)
            return result
        self._not_on_server.discard(result.id)
        if self._send_sources:
            from .transport.uploads import read_sources

            # They are only for the dashboard, and never worth a failed compile.
            with suppress(InputError, NoAnswer, OSError):
                if sources := read_sources(request.content):
                    path = f"/v1/solves/{result.id}/sources"
                    server.send("PUT", path, json.dumps(sources).encode(), PATIENCE_S)
        return result
