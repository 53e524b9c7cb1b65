"""Whose turn it is. Requests go before jobs, and among each of those the owners take turns.

A task's turn is one past its owner's last or, if the owner has been away, one past the turn that
is being served. The lowest goes first. The queues in `store/` count in the same way.
"""

import asyncio
import heapq
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from typing import Protocol

from ...encoders.errors import InputError
from ..calls import Call
from ..errors import Busy
from ..settings import Settings


class Pool(Protocol):
    """This machine's workers, or a cluster's."""

    async def perform(self, call: Call, *, job: bool) -> str:
        """The result as JSON. Every failure is an InputError. Cancelling it stops the work."""

    async def capacity(self) -> int:
        """How many calls can run at once. 0 if none can."""


def waited_too_long(settings: Settings) -> InputError:
    return Busy("busy", f"no worker came free within {settings.queue_timeout_s:g} s")


class Admission:
    """Bounds each owner's unanswered requests. Jobs have their bound where they are stored."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._open = settings, Counter[str]()

    @contextmanager
    def of(self, owner: str, job: bool) -> Iterator[None]:
        limit, counted = self._settings.max_queue, int(not job)
        if counted and self._open[owner] >= self._settings.workers + limit:
            raise Busy("busy", f"your queue is at its limit of {limit} requests")
        self._open[owner] += counted
        try:
            yield
        finally:
            self._open[owner] -= counted


class Turns:
    """This machine's workers, handed out in turn."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admission = Admission(settings)
        self._free = settings.workers
        self._waiting: list[tuple[bool, int, int, asyncio.Future[None]]] = []
        self._serving, self._last = Counter[bool](), Counter[tuple[bool, str]]()
        self._arrivals = count()

    def _hand_out(self) -> None:
        while self._free and self._waiting:
            job, turn, _, granted = heapq.heappop(self._waiting)
            if not granted.cancelled():
                self._serving[job], self._free = turn, self._free - 1
                granted.set_result(None)

    @asynccontextmanager
    async def worker(self, owner: str, job: bool) -> AsyncIterator[None]:
        """A job waits for as long as it takes."""
        with self._admission.of(owner, job):
            granted = asyncio.get_running_loop().create_future()
            self._last[job, owner] = turn = max(self._last[job, owner], self._serving[job]) + 1
            heapq.heappush(self._waiting, (job, turn, next(self._arrivals), granted))
            self._hand_out()
            try:
                await asyncio.wait(
                    [granted], timeout=None if job else self._settings.queue_timeout_s
                )
                if not granted.done():
                    raise waited_too_long(self._settings)
                yield
            finally:
                if granted.cancel():
                    self._last[job, owner] -= 1
                else:
                    self._free += 1
                    self._hand_out()
