"""The engine on this machine, behind the same cache on disk that a server would keep."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...service.calls import Call, Verb
from ...service.errors import NO_ANSWER
from ...service.schemas import Request, Result
from ...service.settings import Settings
from ...service.store import open_store
from ...service.store.interface import StoreError
from ...service.workers.pool import Workers
from ..errors import InputError, NoAnswer


@contextmanager
def _client_errors() -> Iterator[None]:
    try:
        yield
    except NO_ANSWER as error:
        raise NoAnswer(error.detail) from error


class InProcess:
    def __init__(self) -> None:
        self._settings = Settings(broker=None)
        self._cache = open_store(self._settings).cache

    def ask(self, verb: Verb, request: Request) -> Result:
        from ...service.cache.results import answer
        from ...service.workers.tasks import named_failures

        with _client_errors(), named_failures():
            call = Call.of(verb, request, self._settings)
            try:
                return answer(call, self._cache)
            except InputError as error:
                return Result.model_validate_json(call.unknown(error))

    def close(self) -> None:
        pass


class InWorkers:
    """As in a server, a crash costs one request and the time limit is kept by force."""

    def __init__(self, count: int) -> None:
        self._settings = Settings(broker=None, workers=count)
        self._cache = open_store(self._settings).cache
        self._by_process: dict[int, Workers] = {}

    @property
    def _workers(self) -> Workers:
        """A fork has neither the threads nor the children of its parent."""
        if (pid := os.getpid()) not in self._by_process:
            self._by_process.setdefault(pid, Workers(self._settings))
        return self._by_process[pid]

    def ask(self, verb: Verb, request: Request) -> Result:
        with _client_errors():
            call = Call.of(verb, request, self._settings)
            # A hit needs no worker, and the first worker takes half a second to start.
            with suppress(StoreError):
                if request.options.cache and (hit := self._cache.get(call.exact_key, touch=True)):
                    return Result.model_validate_json(hit)
            task = self._workers.submit(".workers.tasks:perform", call, timeout_s=call.timeout_s)
            try:
                result = task.result()
            except InputError as error:
                result = call.unknown(error)
        return Result.model_validate_json(result)

    def close(self) -> None:
        if workers := self._by_process.pop(os.getpid(), None):
            workers.close()
