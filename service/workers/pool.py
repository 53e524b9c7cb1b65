"""Worker processes. A crash, a hang or a flood of memory in one costs only the task that it ran."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...encoders.errors import InputError
from ..calls import Call
from ..errors import LimitReached, Unavailable, timed_out
from ..settings import Settings
from .process import Ended, Process
from .scheduling import Turns

GRACE_S = 2.0
"""Past its own deadline the engine still has to print its best answer."""
TASKS_PER_PROCESS = 2000
"""Native libraries leak."""

_log = logging.getLogger("tilesat")


def crashed(how: str) -> InputError:
    detail = f"the module crashed its worker twice ({how}); it is corrupt, or needs too much memory"
    return InputError("worker_crashed", detail)


class _CannotStart(Exception):
    pass


@dataclass
class _Task:
    name: str
    arguments: tuple[Any, ...]
    timeout_s: float
    on_retry: Callable[[], None]
    stopped: bool = False
    _process: Process | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run_in(self, process: Process) -> Any:
        with self._lock:
            if self.stopped:
                raise CancelledError
            self._process = process
        try:
            return process.call(self.name, self.arguments, self.timeout_s + GRACE_S)
        finally:
            with self._lock:
                self._process = None
                if self.stopped:
                    process.close()
                    raise CancelledError

    def stop(self) -> None:
        """Ends its process, if it has one by now."""
        with self._lock:
            self.stopped = True
            if self._process:
                self._process.kill()


class _Slot:
    """A place for one process, which is replaced when it has ended or is worn."""

    def __init__(self, settings: Settings, logs: bool) -> None:
        self._arguments = settings, logs
        self._process: Process | None = None
        self._closed, self._lock = False, threading.Lock()

    def start(self) -> Process:
        """Does not wait for it."""
        with self._lock:
            if self._closed:
                raise Unavailable("unavailable", "the workers are shutting down")
            if process := self._process:
                if process.is_alive and process.tasks < TASKS_PER_PROCESS:
                    return process
                process.close()
            self._process = Process(*self._arguments)
            return self._process

    def call(self, task: _Task) -> Any:
        try:
            (process := self.start()).await_start()
        except (OSError, Ended) as error:
            raise _CannotStart(str(error)) from None
        try:
            return task.run_in(process)
        finally:
            with suppress(OSError, Unavailable):  # The next task will say so.
                self.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.close()


class Workers:
    """Processes start when they are first needed. One more than may run stands by, for when a task
    is stopped: a new process takes a second to start."""

    def __init__(
        self, settings: Settings, *, logs: bool = False, on_retry: Callable[[], None] = lambda: None
    ) -> None:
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
        with suppress(OSError):  # The first task will say so.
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
                except Ended as error:
                    failure = crashed(str(error))
                    _log.info("a worker died with %s", error)
                except _CannotStart as error:
                    self._broken = True
                    failure = Unavailable("unavailable", f"a worker process cannot start: {error}")
            raise failure
        finally:
            self._idle.insert(max(len(self._idle) - task.stopped, 0), slot)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.close()
