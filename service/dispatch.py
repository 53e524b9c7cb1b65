"""A call's way through the server: the cache, an identical call in flight, or else a worker."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ..encoders.errors import InputError
from .calls import Call
from .history import History, Outcome
from .metrics import Metrics
from .store.interface import Store, StoreError

_INLINE_BYTES = 1 << 19

_log = logging.getLogger("tilesat")


class Pool(Protocol):
    """This machine's workers, or a cluster's."""

    async def perform(self, call: Call) -> str:
        """The result as JSON. Every failure is an InputError."""

    async def ready(self) -> bool: ...


class Dispatcher:
    def __init__(self, pool: Pool, store: Store, metrics: Metrics, *, on_disk: bool) -> None:
        self._on_disk = on_disk
        self.pool, self.history = pool, History(store.history)
        self._cache, self._metrics = store.cache, metrics
        self._flights: dict[str, asyncio.Task[str]] = {}

    async def answer(self, call: Call, *, record: bool = True) -> str:
        """The result as JSON."""
        # These are questions about a solve, which would bury the solves themselves.
        record = record and call.verb != "why" and not call.request.options.view
        if not call.request.options.cache:
            self._metrics.cache.labels("bypass").inc()
            return await self._perform(call, record)
        key = call.exact_key
        if key not in self._flights and (hit := await self._look_up(call, record)):
            self._metrics.cache.labels("hit").inc()
            return hit
        if key in self._flights:
            self._metrics.cache.labels("joined").inc()
        else:
            self._flights[key] = asyncio.create_task(self._perform(call, record))
            self._flights[key].add_done_callback(lambda _: self._flights.pop(key))
        return await asyncio.shield(self._flights[key])

    async def _look_up(self, call: Call, record: bool) -> str | None:
        # Threads that trade the GIL at each of SQLite's steps cost more than the look-up itself.
        if self._on_disk and len(call.request.module) <= _INLINE_BYTES:
            return self._hit(call, record)
        return await asyncio.to_thread(self._hit, call, record)

    @contextmanager
    def _optional(self, store: str) -> Iterator[None]:
        """A solve is worth more than its record."""
        try:
            yield
        except StoreError as error:
            self._metrics.store_errors.labels(store).inc()
            _log.warning("the %s is unavailable: %s", store, error)

    def _hit(self, call: Call, record: bool) -> str | None:
        result = None
        with self._optional("cache"):
            stored = self._cache.get(call.exact_key, touch=True)
            result = stored.decode() if stored else None
        with self._optional("history"):
            if result and record and not self.history.touch(call):
                self.history.record(call, Outcome.model_validate_json(result), result, 0)
        return result

    async def _perform(self, call: Call, record: bool) -> str:
        start = time.perf_counter()
        try:
            with self._metrics.in_flight.track_inprogress():
                result = await self.pool.perform(call)
        except InputError as error:
            if error.code != "timeout":
                self._metrics.results.labels(call.verb, error.code).inc()
                raise
            result = await asyncio.to_thread(call.unknown, error)
        outcome = Outcome.model_validate_json(result)
        self._metrics.results.labels(call.verb, outcome.status).inc()
        if call.request.options.cache:
            self._metrics.cache.labels("moved_hit" if outcome.cached else "miss").inc()
        if record:
            seconds = time.perf_counter() - start
            with self._optional("history"):
                await asyncio.to_thread(self.history.record, call, outcome, result, seconds)
        return result
