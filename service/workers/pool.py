"""Worker processes. A crash, a hang or a flood of memory in one costs only the task that it ran."""

import asyncio
import logging
import math
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, cast

import pebble

from ...encoders.errors import InputError
from ..calls import Call
from ..errors import LimitReached, Unavailable
from ..logs import log_as_json
from ..settings import Settings
from .scheduling import Turns

GRACE_S = 2.0
"""Past its own deadline the engine still has to print its best answer."""
TASKS_PER_PROCESS = 2000
"""Native libraries leak."""
_LOST_S = 10.0

_log = logging.getLogger("tilesat")


def timed_out(timeout_s: float) -> InputError:
    return LimitReached("timeout", f"no answer within the limit of {timeout_s:g} s")


def crashed(how: str) -> InputError:
    detail = f"the module crashed its worker twice ({how}); it is corrupt, or needs too much memory"
    return InputError("worker_crashed", detail)


def _function(name: str) -> Callable[..., Any]:
    """`module:function`. A module that starts with a dot is the service's."""
    module, _, function = name.partition(":")
    service = __name__.removesuffix(".workers.pool")
    return cast(Callable[..., Any], getattr(import_module(module, service), function))


def _start(settings: Settings, logs: bool) -> None:
    # pebble's own handler is Python, which cannot run while MLIR does.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if logs:
        log_as_json()
    else:
        _log.addHandler(logging.NullHandler())
    _function(".workers.tasks:start")(settings)


def _call(name: str, timeout_s: float, *arguments: Any) -> Any:
    # Ends a stuck worker whose server is no longer there to do so.
    signal.alarm(math.ceil(timeout_s + _LOST_S))
    try:
        return _function(name)(*arguments)
    finally:
        signal.alarm(0)


@dataclass
class _Task:
    name: str
    arguments: tuple[Any, ...]
    timeout_s: float
    on_retry: Callable[[], None]
    stopped: bool = False
    running: Future[Any] | None = None

    def stop(self) -> None:
        """Ends its process, if it has one by now."""
        self.stopped = True
        if running := self.running:
            running.cancel()


class _Slot:
    """A pool of one process.

    In a larger pool the workers share a lock, and one that is killed while it holds the lock, or
    while all are idle, takes the others' tasks with it. Processes are spawned: a fork server would
    need a socket in a temporary folder, whose path can be too long, and which can be cleaned.
    """

    def __init__(self, settings: Settings, logs: bool) -> None:
        self._arguments = [settings, logs]
        self._pool: pebble.ProcessPool | None = None
        self._aborted = False
        self._task: _Task | None = None

    def start(self) -> pebble.ProcessPool:
        if self._aborted:
            raise Unavailable("unavailable", "the workers are shutting down")
        if self._pool is None or not self._pool.active:
            self.close()
            context = multiprocessing.get_context("spawn")
            self._pool = pebble.ProcessPool(1, TASKS_PER_PROCESS, _start, self._arguments, context)
            if not self._pool.active:  # Asking starts its process.
                raise BrokenProcessPool("it ended at once")
        return self._pool

    def call(self, task: _Task) -> Any:
        self._task, timeout_s = task, task.timeout_s + GRACE_S
        arguments = [task.name, timeout_s, *task.arguments]
        try:
            task.running = running = self.start().schedule(_call, arguments, timeout=timeout_s)
        except OSError as error:
            raise BrokenProcessPool(str(error)) from error
        if task.stopped:
            running.cancel()
        try:
            # pebble's own time limit starts only once a process has taken the task.
            return running.result(timeout_s + 6 * _LOST_S)
        finally:
            if not running.done():
                self.close()

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.stop()
            pool.join()

    def abort(self) -> None:
        self._aborted = True
        if task := self._task:
            task.stop()
        if (pool := self._pool) is not None:
            pool.stop()


class Workers:
    """Processes start when they are first needed. One more than may run stands by, for when a task
    is stopped: a new process takes a second to start."""

    def __init__(
        self, settings: Settings, *, logs: bool = False, on_retry: Callable[[], None] = lambda: None
    ) -> None:
        # numpy's thread pool would only reserve memory: nothing here multiplies matrices.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._settings, self._on_retry, self._turns = settings, on_retry, Turns(settings)
        self._slots = [_Slot(settings, logs) for _ in range(settings.workers + 1)]
        self._idle = deque(self._slots)
        """The last has run last, and has the warmest tables."""
        self._threads = ThreadPoolExecutor(settings.workers, "tilesat-worker")
        self._closed = self._broken = False

    def submit(self, task: str, *arguments: Any, timeout_s: float) -> Future[Any]:
        """Calls a function named as `.engine:solve`, which only the worker has to import."""
        return self._threads.submit(
            self._attempt, _Task(task, arguments, timeout_s, self._on_retry)
        )

    async def run(
        self,
        name: str,
        *arguments: Any,
        timeout_s: float,
        owner: str = "",
        job: bool = False,
        on_retry: Callable[[], None] | None = None,
    ) -> Any:
        """`submit`, in its owner's turn. Cancelling it stops the work."""
        async with self._turns.worker(owner, job):
            task = _Task(name, arguments, timeout_s, on_retry or self._on_retry)
            try:
                return await asyncio.wrap_future(self._threads.submit(self._attempt, task))
            finally:
                task.stop()

    async def perform(
        self, call: Call, *, job: bool, on_retry: Callable[[], None] | None = None
    ) -> str:
        turn: dict[str, Any] = {"owner": call.owner, "job": job, "on_retry": on_retry}
        return str(await self.run(".workers.tasks:perform", call, timeout_s=call.timeout_s, **turn))

    async def capacity(self) -> int:
        if self._broken and not self._closed:
            with suppress(InputError):
                await self.run("os:getpid", timeout_s=self._settings.timeout_s)
        return 0 if self._closed or self._broken else self._settings.workers

    async def warm(self) -> None:
        with suppress(OSError, BrokenProcessPool):  # The first task will say so.
            self._idle[-2].start()
        await self.run("os:getpid", timeout_s=self._settings.timeout_s)

    def _attempt(self, task: _Task) -> Any:
        slot = self._idle.pop()
        try:
            # The first crash may be the doing of an earlier module, or of the OOM killer.
            for attempt in range(2):
                if attempt:
                    task.on_retry()
                try:
                    self._broken = False
                    return slot.call(task)
                except TimeoutError:
                    raise timed_out(task.timeout_s) from None
                except MemoryError:
                    detail = "the request needs more memory than a worker may use"
                    raise LimitReached("out_of_memory", detail) from None
                except pebble.ProcessExpired as error:
                    failure = crashed(f"exit status {error.exitcode}")
                    _log.info("a worker died with exit status %s", error.exitcode)
                except BrokenProcessPool as error:
                    self._broken = True
                    failure = Unavailable("unavailable", f"a worker process cannot start: {error}")
            raise failure
        finally:
            ended = task.running is not None and task.running.cancelled()
            self._idle.insert(max(len(self._idle) - ended, 0), slot)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.abort()
        for slot in self._slots:
            slot.close()
