"""What a store of jobs must do."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ...settings import Settings
from ..shelves import DAY_S

EARLIEST_TIME = 10**9
"""What a job is due at is a time, or if it is less than this and it was never claimed, a turn."""


class NewJob(NamedTuple):
    id: str
    label: str
    payload: bytes


class Claim(NamedTuple):
    id: str
    label: str
    attempts: int
    payload: bytes | None
    """None if it is damaged."""


class StoredJob(NamedTuple):
    label: str
    attempts: int
    state: str
    outcome: bytes | None


class JobQueue(Protocol):
    """A job is leased, not taken: it falls due again unless the lease is renewed."""

    def add(self, jobs: Sequence[NewJob], limit: int, owner: str = "") -> bool:
        """Durably, and all or none: False if the owner would have over `limit` unfinished."""

    def claim(self, lease_s: float) -> Claim | None:
        """A job whose lease has lapsed, or else the one whose turn it is: owners take turns."""

    def renew(self, ids: Sequence[str], lease_s: float) -> None: ...

    def finish(self, job_id: str, state: str, outcome: bytes, solve: str = "") -> None:
        """The first outcome stands. `solve` is the key under which the history has it too."""

    def holding(self, solve: str) -> list[str]:
        """The jobs that finished with that solve."""

    def erase(self, job_id: str, label: str) -> None:
        """Of a finished job, leaves only its state and this new label."""

    def delete(self, ids: Sequence[str]) -> None: ...

    def get(self, ids: Sequence[str], *, outcomes: bool) -> list[StoredJob | None]: ...

    def trim(self) -> int:
        """Drops the finished jobs that are past their age, and counts the unfinished."""


def open_jobs(settings: Settings) -> JobQueue:
    if settings.broker:
        from ..scripts import connect
        from .redis import RedisJobs

        return RedisJobs(connect(settings.broker), settings.job_days * DAY_S)
    from .sqlite import SqliteJobs

    return SqliteJobs(settings.data_dir / "jobs.sqlite", settings.job_days * DAY_S)
