"""`tilesat worker`: takes a call from the cluster's queue whenever one of its workers is free."""

import asyncio
import logging
import secrets
import signal
import socket
from contextlib import closing, suppress

from pydantic import ValidationError

from ...encoders.errors import InputError
from ..errors import Problem, invalid
from ..logs import log_as_json, request_id
from ..settings import Settings
from ..store.interface import StoreError
from ..store.scripts import connect
from ..store.tasks import Tasks
from .cluster import Order, Reply
from .pool import Workers

_BEAT_S = 0.25

_log = logging.getLogger("tilesat")


class _Node:
    def __init__(self, settings: Settings, workers: Workers) -> None:
        self._settings, self._workers = settings, workers
        self._tasks = Tasks(connect(settings.broker or ""), settings.lease_s)
        # A node that is started again is another node: what the last one held is lost.
        self._name = f"tilesat-{secrets.token_hex(4)}@{socket.gethostname()}"
        self._running: dict[asyncio.Task[None], str] = {}
        self._free, self._draining = asyncio.Semaphore(settings.workers), False

    async def _perform(self, task: str, payload: bytes) -> None:
        reply = Reply()

        def count_retry() -> None:
            reply.retries += 1

        try:
            order = Order.model_validate_json(payload)
            request_id.set(order.request_id)
            reply.result = await self._workers.perform(order.call, job=True, on_retry=count_retry)
        except ValidationError as error:
            reply.problem = Problem.of(invalid(error.errors()))
        except InputError as error:
            reply.problem = Problem.of(error)
        finally:
            self._free.release()  # The next task need not wait for this one's reply to be stored.
        while True:
            with suppress(StoreError):
                text = reply.model_dump_json()
                return await asyncio.to_thread(self._tasks.finish, task, self._name, text)
            await asyncio.sleep(_BEAT_S)

    async def _beat(self) -> None:
        """Stops what nobody waits for any more."""
        held = dict(self._running)
        capacity = 0 if self._draining else await self._workers.capacity()
        unwanted = await asyncio.to_thread(self._tasks.hold, self._name, capacity, [*held.values()])
        for running, task in held.items():
            if task in unwanted:
                running.cancel()

    async def _keep_beating(self) -> None:
        announced = False
        while True:
            try:
                await self._beat()
                if not announced:
                    _log.info("%s is ready", self._name)
                announced = True
            except StoreError as error:
                _log.warning("the broker is unavailable: %s", error)
            await asyncio.sleep(min(_BEAT_S, self._settings.lease_s / 5))

    async def _take(self) -> tuple[str, bytes] | None:
        try:
            return await asyncio.to_thread(self._tasks.take, self._name, _BEAT_S)
        except StoreError:
            await asyncio.sleep(_BEAT_S)
            return None

    def _drain(self) -> None:
        self._draining = True

    async def work(self) -> None:
        await self._workers.warm()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._drain)
        # A node whose heart has failed ends with the error, for its supervisor to start it again.
        async with asyncio.TaskGroup() as group:
            heart = group.create_task(self._keep_beating())
            await self._take_until_drained()
            heart.cancel()

    async def _take_until_drained(self) -> None:
        while await self._free.acquire() and not self._draining:
            if taken := await self._take():
                running = asyncio.create_task(self._perform(*taken))
                self._running[running] = taken[0]
                running.add_done_callback(self._running.pop)
            else:
                self._free.release()
        await asyncio.gather(*self._running, return_exceptions=True)


def work(settings: Settings) -> None:
    """Until SIGTERM, after which it finishes the tasks that it has begun."""
    log_as_json()
    with closing(Workers(settings, logs=True)) as workers:
        asyncio.run(_Node(settings, workers).work())
