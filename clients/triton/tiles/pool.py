"""Processes that compile. They see no GPU, and end when they have been idle for a while."""

import atexit
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from ....service.workers.process import Process
from .. import cores

IDLE_SECONDS = 20.0
_TASK_SECONDS = 900.0
_NO_GPU = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "")

type _Task = tuple[Future[Any], tuple[Any, ...]]


def _under(variables: dict[str, str], task: Callable[..., Any], *arguments: Any) -> Any:
    """Triton keeps its knobs in variables, which the program may have changed."""
    if variables != dict(os.environ):
        os.environ.clear()
        os.environ.update(variables)
    return task(*arguments)


class Pool:
    """Each process first calls `warm_up`. Tasks and their results must pickle."""

    def __init__(self, warm_up: Callable[[], None]) -> None:
        self._warm_up, self._lock = warm_up, threading.RLock()
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._processes: set[Process] = set()
        self._unfinished: set[Future[Any]] = set()
        self._owner, self._is_closed = os.getpid(), False
        atexit.register(self.close)

    @property
    def is_usable(self) -> bool:
        """Not in a fork, which has none of its threads."""
        return self._owner == os.getpid() and not self._is_closed

    @property
    def idle(self) -> int:
        with self._lock:
            return max(len(self._processes), 1) - len(self._unfinished)

    @property
    def unfinished(self) -> list[Future[Any]]:
        with self._lock:
            return list(self._unfinished)

    def grow(self) -> None:
        """To this process's share of the free cores. It always gets one process."""
        with self._lock:
            for claim in islice(cores.claims(), max(cores.share() - len(self._processes), 0)):
                self._start([claim.fileno()])
            if not self._processes:
                self._start([])

    def _start(self, claims: Sequence[int]) -> None:
        self._processes.add(process := Process(None, variables=_NO_GPU, held=claims))
        threading.Thread(target=self._serve, args=[process], daemon=True).start()

    def submit(self, *call: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            if self._is_closed:
                future.set_exception(RuntimeError("the pool is closed"))
                return future
            if not self._processes:
                self.grow()
            self._unfinished.add(future)
            self._tasks.put((future, (_under, os.environ | _NO_GPU, *call)))
        return future

    def _next(self, process: Process) -> _Task | None:
        while True:
            try:
                return self._tasks.get(timeout=IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._tasks.empty():
                        self._processes.discard(process)
                        return None

    def _finish(self, future: Future[Any], value: Any, error: Exception | None) -> None:
        with self._lock:  # Whoever the future wakes finds a process idle, and nobody sooner.
            future.set_exception(error) if error else future.set_result(value)
            self._unfinished.discard(future)

    def _serve(self, process: Process) -> None:
        failure: Exception | None = None
        try:
            process.await_start()
            process.call("operator:call", (self._warm_up,), _TASK_SECONDS)
        except Exception as error:
            failure = error
        while not failure and (task := self._next(process)):
            try:
                self._finish(task[0], process.call("operator:call", task[1], _TASK_SECONDS), None)
            except Exception as error:
                self._finish(task[0], None, error)
                failure = None if process.is_alive else error
        process.close()
        with self._lock:
            self._processes.discard(process)
            while not (self._processes or self._tasks.empty()):
                if task := self._tasks.get():
                    self._finish(task[0], None, failure or RuntimeError("the pool is closed"))

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() == self._owner:
            with self._lock:
                self._is_closed = True
                for process in self._processes:
                    process.kill()
                    self._tasks.put(None)
