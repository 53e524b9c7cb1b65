"""Searches that wait for other processes, while the program goes on to its next kernels.

Each advances only in the program's own thread, so nothing is ever timed beside the program's work.
"""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any

type Steps[T] = Generator[Sequence[Future[Any]], None, T]
"""Yields what it would rather wait for. Resumed too early, it does that work itself."""

PATIENCE_SECONDS = 60.0
"""Workers that finish nothing for this long are not waited for again."""


@contextmanager
def progress(message: str) -> Iterator[None]:
    shown = sys.stderr is not None and sys.stderr.isatty()
    if shown:
        print(f"\r\x1b[K{message[:79]}", end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@dataclass(eq=False)
class Job[T]:
    title: str
    steps: Steps[T]
    done: Callable[[T, float], object]
    """Given the outcome, and the seconds that the program lost to it."""
    held_bytes: int = 0
    awaited: Sequence[Future[Any]] = ()
    seconds: float = 0.0


class Backlog:
    def __init__(self, guard: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self.jobs: list[Job[Any]] = []
        self._guard, self._stalled = guard, False

    def _unfinished(self, job: Job[Any]) -> list[Future[Any]]:
        return [] if self._stalled else [future for future in job.awaited if not future.done()]

    def _advance(self, job: Job[Any]) -> None:
        start, place = perf_counter(), self.jobs.index(job)
        del self.jobs[place]
        with self._guard(), progress(job.title):
            try:
                while not self._unfinished(job):
                    job.awaited = next(job.steps)
            except StopIteration as end:
                job.done(end.value, job.seconds + perf_counter() - start)
            else:
                job.seconds += perf_counter() - start
                self.jobs.insert(place, job)

    def _wait(self) -> None:
        start, oldest = perf_counter(), self.jobs[0]
        unfinished = list(map(self._unfinished, self.jobs))
        if all(unfinished):
            with progress(oldest.title):
                futures = [future for each in unfinished for future in each]
                self._stalled = not wait(futures, PATIENCE_SECONDS, FIRST_COMPLETED).done
        oldest.seconds += perf_counter() - start

    def work(self, can_hold: Callable[[int], bool] = lambda _: False) -> None:
        """Advances what is ready, and waits until those that are left hold few enough bytes."""
        while True:
            for job in [job for job in self.jobs if not self._unfinished(job)]:
                self._advance(job)
            if not self.jobs or can_hold(sum(job.held_bytes for job in self.jobs)):
                return
            self._wait()
