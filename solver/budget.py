"""How much work Z3 may do for one request, and how long anything may take."""

import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf
from typing import Any

RLIMIT_PER_SECOND = 1_500_000
"""About half of Z3's speed on an idle core, so that the reproducible limit is met first."""
QUICK_STEPS = 1 << 12
"""Work of no more steps than this is finished whatever the time, so that the answers for ordinary
modules do not depend on the clock."""


class Budget:
    """Z3's `rlimit` units, shared by every call made for a request, and a deadline behind them."""

    def __init__(self, seconds: float = 30.0, rlimit: int | None = None) -> None:
        self.deadline = time.monotonic() + seconds
        self.rlimit = int(seconds * RLIMIT_PER_SECOND) if rlimit is None else rlimit

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def exhausted(self) -> bool:
        return self.rlimit <= 0 or self.expired

    def with_rlimit(self, rlimit: int) -> "Budget":
        """Units of its own, within the same deadline."""
        return Budget(self.deadline - time.monotonic(), rlimit)

    def check(self, solver: Any, *assumptions: Any) -> Any:
        """Runs a `z3.Solver` or `z3.Optimize` on what is left, and deducts what it used."""
        before = _spent(solver)
        milliseconds = int(1000 * (self.deadline - time.monotonic()))
        # Zero would mean no limit, and both are 32-bit.
        solver.set(rlimit=min(max(self.rlimit, 1), 2**31), timeout=min(max(milliseconds, 1), 2**31))
        answer = _interruptibly(solver, assumptions)
        self.rlimit -= _spent(solver) - before
        return answer


class OutOfTimeError(Exception):
    pass


@dataclass(slots=True)
class _Work:
    budget: Budget
    steps: int


_work: ContextVar[_Work | None] = ContextVar("work", default=None)


@contextmanager
def within(budget: Budget, steps: int = 0) -> Iterator[None]:
    """A piece of work, which a `checkpoint` in it ends once the deadline has passed. It is known
    to take at least `steps`."""
    token = _work.set(_Work(budget, steps))
    try:
        yield
    finally:
        _work.reset(token)


def seconds_left() -> float:
    """For a part of the work that has no checkpoints, such as another program."""
    return work.budget.deadline - time.monotonic() if (work := _work.get()) else inf


def checkpoint(steps: int = 1) -> None:
    """Counts steps, such as ops that are walked or constraints that are stated, and raises
    OutOfTimeError if the work is both long and late."""
    if work := _work.get():
        work.steps += steps
        if work.steps > QUICK_STEPS and work.budget.expired:
            raise OutOfTimeError


def _interruptibly(solver: Any, assumptions: tuple[Any, ...]) -> Any:
    """Z3 would take Ctrl-C for itself, and answer as if its time had run out. Python handles a
    signal only in the main thread, and only while that is not inside Z3."""
    solver.set(ctrl_c=False)
    if threading.current_thread() is not threading.main_thread():
        return solver.check(*assumptions)
    with ThreadPoolExecutor(1) as thread:
        checking = thread.submit(solver.check, *assumptions)
        try:
            return checking.result()
        finally:
            while not checking.done():
                solver.ctx.interrupt()
                wait([checking], 0.05)


def _spent(solver: Any) -> int:
    count = re.search(r":rlimit-count\s+(\d+)", str(solver.statistics()))
    return int(count[1]) if count else 0
