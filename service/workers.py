"""Worker processes. A crash, a hang or a flood of memory in one costs only the task that it ran."""

import asyncio
import logging
import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from queue import LifoQueue
from typing import Any, cast

import pebble

from ..encoders.errors import InputError
from .calls import Call
from .logs import log_as_json
from .settings import Settings

GRACE_S = 2.0
"""Past its own deadline the engine still has to print its best answer."""
TASKS_PER_PROCESS = 2000
"""Native libraries leak."""
_LOST_S = 10.0

_log = logging.getLogger("tilesat")


def timed_out(timeout_s: float) -> InputError:
    return InputError("timeout", f"no answer within the limit of {timeout_s:g} s")


def crashed(how: str) -> InputError:
    detail = f"the module crashed its worker twice ({how}); it is corrupt, or needs too much memory"
    return InputError("worker_crashed", detail)


def busy(settings: Settings) -> InputError:
    return InputError("busy", f"the queue is at its limit of {settings.max_queue} requests")


def waited_too_long(settings: Settings) -> InputError:
    return InputError("busy", f"no worker came free within {settings.queue_timeout_s:g} s")


def _function(name: str) -> Callable[..., Any]:
    module, _, function = name.partition(":")
    return cast(Callable[..., Any], getattr(import_module(module, __package__), function))


def _start(settings: Settings, logs: bool) -> None:
    # pebble's own handler is Python, which cannot run while MLIR does.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if logs:
        log_as_json()
    else:
        _log.addHandler(logging.NullHandler())
    _function(".tasks:start")(settings)


def _call(name: str, timeout_s: float, *arguments: Any) -> Any:
    # Ends a stuck worker whose server is no longer there to do so.
    signal.alarm(math.ceil(timeout_s + _LOST_S))
    try:
        return _function(name)(*arguments)
    finally:
        signal.alarm(0)


class _Slot:
    """A pool of one process.

    In a larger pool the workers share a lock, and one that is killed while it holds the lock, or
    while all are idle, takes the others' tasks with it.
    """

    def __init__(self, settings: Settings, logs: bool) -> None:
        self._arguments = [settings, logs]
        self._pool: pebble.ProcessPool | None = None
        self._aborted = False
        self._task: Future[Any] = Future()

    def call(self, task: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        if self._aborted:
            raise InputError("unavailable", "the workers are shutting down")
        if self._pool is None or not self._pool.active:
            self.close()
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload([f"{__package__}.preload", __name__])
            self._pool = pebble.ProcessPool(1, TASKS_PER_PROCESS, _start, self._arguments, context)
        self._task = self._pool.schedule(_call, [task, timeout_s, *arguments], timeout=timeout_s)
        try:
            # pebble's own time limit starts only once a process has taken the task.
            return self._task.result(timeout_s + 6 * _LOST_S)
        finally:
            if not self._task.done():
                self.close()

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.stop()
            pool.join()

    def abort(self) -> None:
        self._aborted = True
        self._task.cancel()
        if (pool := self._pool) is not None:
            pool.stop()


class Workers:
    """Processes start when they are first needed."""

    def __init__(
        self, settings: Settings, *, logs: bool = False, on_retry: Callable[[], None] = lambda: None
    ) -> None:
        # numpy's thread pool would only reserve memory: nothing here multiplies matrices.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._settings, self._on_retry = settings, on_retry
        self._slots = [_Slot(settings, logs) for _ in range(settings.workers)]
        # The worker that ran last has the warmest tables.
        self._idle: LifoQueue[_Slot] = LifoQueue()
        for slot in self._slots:
            self._idle.put(slot)
        self._threads = ThreadPoolExecutor(settings.workers, "tilesat-worker")
        self._places = threading.Semaphore(settings.workers + settings.max_queue)
        self._closed = False

    def submit(self, task: str, *arguments: Any, timeout_s: float) -> Future[Any]:
        """Calls a function named as `.engine:solve`, which only the worker has to import."""
        if not self._places.acquire(blocking=False):
            raise busy(self._settings)
        future = self._threads.submit(self._attempt, task, arguments, timeout_s)
        future.add_done_callback(lambda _: self._places.release())
        return future

    async def run(self, task: str, *arguments: Any, timeout_s: float) -> Any:
        """`submit`, awaited, and with a limit on the time in the queue."""
        future = self.submit(task, *arguments, timeout_s=timeout_s)
        outcome = asyncio.wrap_future(future)
        await asyncio.wait([outcome], timeout=self._settings.queue_timeout_s)
        if future.cancel():
            raise waited_too_long(self._settings)
        return await outcome

    async def perform(self, call: Call) -> str:
        return cast(str, await self.run(".tasks:perform", call, timeout_s=call.timeout_s))

    async def ready(self) -> bool:
        return not self._closed

    async def warm(self) -> None:
        await self.run("os:getpid", timeout_s=self._settings.timeout_s)

    def _attempt(self, task: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        slot = self._idle.get()
        try:
            # The first crash may be the doing of an earlier module, or of the OOM killer.
            for attempt in range(2):
                if attempt:
                    self._on_retry()
                try:
                    return slot.call(task, arguments, timeout_s + GRACE_S)
                except TimeoutError:
                    raise timed_out(timeout_s) from None
                except MemoryError:
                    detail = "the request needs more memory than a worker may use"
                    raise InputError("out_of_memory", detail) from None
                except pebble.ProcessExpired as error:
                    failure = crashed(f"exit status {error.exitcode}")
                    _log.info("a worker died with exit status %s", error.exitcode)
                except BrokenProcessPool:
                    failure = InputError("unavailable", "a worker process cannot be started")
            raise failure
        finally:
            self._idle.put(slot)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.abort()
        for slot in self._slots:
            slot.close()
