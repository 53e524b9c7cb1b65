"""A call's way through the server: the cache, an identical call in flight, or else a worker."""

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from ...encoders.errors import InputError
from ..cache import entries
from ..calls import Call
from ..history.solves import History
from ..history.summaries import Outcome
from ..metrics import Metrics
from ..store import Store
from ..store.interface import StoreError
from .scheduling import Pool

_SMALL_BYTES = 1 << 19
_LINGER_S = 0.4
"""A client that hangs up may be back at once, with more patience."""

_log = logging.getLogger("tilesat")


@dataclass
class _Flight:
    task: asyncio.Task[str]
    waiters: int = 0


def _is_recorded(call: Call) -> bool:
    """Questions about a solve would bury the solves themselves."""
    options = call.request.options
    return options.cache and call.verb in ("solve", "check") and not options.view


class Dispatcher:
    def __init__(self, pool: Pool, store: Store, metrics: Metrics, *, on_disk: bool) -> None:
        self.pool, self.history = pool, History(store.history)
        self._cache, self._metrics = store.cache, metrics
        self._flights: dict[str, _Flight] = {}
        # SQLite serves one thread at a time, and several would only trade the GIL at each step.
        self._small_look_ups = ThreadPoolExecutor(1) if on_disk else None

    async def answer(self, call: Call, *, record: bool = True, job: bool = False) -> str:
        """The result as JSON."""
        return await self.cached(call, record) or await self.computed(call, record, job)

    async def cached(self, call: Call, record: bool = True) -> str | None:
        if not call.request.options.cache or call.exact_key in self._flights:
            return None
        threads = self._small_look_ups if len(call.request.module) <= _SMALL_BYTES else None
        look_up = partial(self._hit, call, record and _is_recorded(call))
        if hit := await asyncio.get_running_loop().run_in_executor(
            threads, copy_context().run, look_up
        ):
            self._metrics.cache.labels("hit").inc()
        return hit

    async def computed(self, call: Call, record: bool = True, job: bool = False) -> str:
        """The work stops when the last who waits for it is cancelled."""
        record, key = record and _is_recorded(call), call.exact_key
        if not call.request.options.cache:
            self._metrics.cache.labels("bypass").inc()
            return await self._perform(call, record, job)
        if flight := self._flights.get(key):
            self._metrics.cache.labels("joined").inc()
        else:
            task = asyncio.create_task(self._perform(call, record, job))
            flight = self._flights[key] = _Flight(task)
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if flight.task.done():
                self._land(key, flight)
            else:
                asyncio.get_running_loop().call_later(_LINGER_S, self._land, key, flight)

    def _land(self, key: str, flight: _Flight) -> None:
        if not flight.waiters and self._flights.get(key) is flight:
            self._flights.pop(key).task.cancel()

    def forget(self, owner: str, solve_id: str) -> None:
        """The history goes last, so that a deletion which fails half-way can be asked for again."""
        with suppress(InputError):
            if request := self.history.get(owner, solve_id).request:
                entries.forget(self._cache, owner, request)
        self.history.delete(owner, solve_id)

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
                self.history.record(call, result, 0)
        return result

    async def _perform(self, call: Call, record: bool, job: bool) -> str:
        start = time.perf_counter()
        try:
            with self._metrics.in_flight.track_inprogress():
                result = await self.pool.perform(call, job=job)
        except InputError as error:
            try:
                result = await asyncio.to_thread(call.unknown, error)
            except InputError as failure:
                self._metrics.results.labels(call.verb, failure.code).inc()
                if record:
                    seconds = time.perf_counter() - start
                    with self._optional("history"):
                        await asyncio.to_thread(self.history.record_failure, call, failure, seconds)
                raise
        outcome = Outcome.model_validate_json(result)
        self._metrics.results.labels(call.verb, outcome.status).inc()
        if call.request.options.cache:
            self._metrics.cache.labels("moved_hit" if outcome.cached else "miss").inc()
        if record:
            seconds = time.perf_counter() - start
            with self._optional("history"):
                await asyncio.to_thread(self.history.record, call, result, seconds)
        return result
