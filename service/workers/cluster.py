"""A server's side of the cluster: it adds a call to the shared queue, and waits for a node."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel

from ..calls import Call
from ..errors import Problem, Unavailable
from ..logs import request_id
from ..settings import Settings
from ..store.interface import StoreError
from ..store.scripts import connect
from ..store.tasks import Tasks
from .scheduling import Admission, waited_too_long

MOST_LOSSES = 4
"""A call that outlives this many nodes may be what ends them."""

_log = logging.getLogger("tilesat")


class Order(BaseModel):
    call: Call
    request_id: str | None


class Reply(BaseModel):
    result: str = ""
    problem: Problem | None = None
    retries: int = 0


class Cluster:
    def __init__(self, settings: Settings, on_retry: Callable[[], None]) -> None:
        self._settings, self._on_retry, self._admission = settings, on_retry, Admission(settings)
        self._tasks = Tasks(connect(settings.broker or ""), settings.lease_s)

    async def capacity(self) -> int:
        return await asyncio.to_thread(self._tasks.workers)

    async def perform(self, call: Call, *, job: bool) -> str:
        waiter = secrets.token_hex(16)
        # Identical calls, on any server, wait for one task.
        task = call.exact_key if call.request.options.cache else waiter
        order = Order(call=call, request_id=request_id.get()).model_dump_json()
        with self._admission.of(call.owner, job):
            try:
                add = partial(self._tasks.add, task, waiter, call.owner, job, order)
                reply = await self._reply(task, add, job)
            finally:
                asyncio.get_running_loop().run_in_executor(None, self._leave, task, waiter)
        for _ in range(reply.retries):
            self._on_retry()
        if reply.problem:
            raise reply.problem.error()
        return reply.result

    async def _patiently[T](self, step: Callable[[], T]) -> T:
        """Sits out a restart of Redis."""
        deadline = time.monotonic() + 2 * self._settings.lease_s
        while True:
            try:
                return await asyncio.to_thread(step)
            except StoreError as error:
                if time.monotonic() > deadline:
                    raise Unavailable("unavailable", f"the broker is away: {error}") from None
            await asyncio.sleep(0.2)

    async def _reply(self, task: str, add: Callable[[], None], job: bool) -> Reply:
        """The node keeps the time limit."""
        settings, start, unstaffed, queued = self._settings, time.monotonic(), 0.0, 0.0
        await self._patiently(add)
        while True:
            pause = min(0.004 + (time.monotonic() - start) / 50, 0.25, settings.lease_s / 4)
            await asyncio.sleep(pause)
            if (progress := await self._patiently(partial(self._tasks.look, task))) is None:
                self._on_retry()
                await self._patiently(add)
            elif progress.reply is not None:
                reply = Reply.model_validate_json(progress.reply)
                return reply.model_copy(update={"retries": reply.retries + progress.losses})
            elif progress.losses >= MOST_LOSSES:
                raise Unavailable("unavailable", f"the cluster lost the task {MOST_LOSSES} times")
            elif not progress.running:
                unstaffed, queued = 0 if progress.workers else unstaffed + pause, queued + pause
                if unstaffed > settings.lease_s:
                    raise Unavailable("unavailable", "no worker is running: start `tilesat worker`")
                if not job and queued > settings.queue_timeout_s:
                    raise waited_too_long(settings)

    def _leave(self, task: str, waiter: str) -> None:
        try:
            self._tasks.leave(task, waiter)
        except StoreError as error:
            _log.info("task %s is left to expire: %s", task, error)
