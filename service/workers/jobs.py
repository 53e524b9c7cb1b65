"""Jobs: calls that are stored before they are accepted, and run by whichever server is up."""

import asyncio
import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from ...encoders.errors import InputError
from ..calls import Call, Verb
from ..errors import Busy, Problem, Unavailable
from ..history.summaries import FAILED, solve_key
from ..logs import request_id
from ..schemas import Result
from ..settings import Settings
from ..store.interface import StoreError
from ..store.jobs import Claim, JobQueue, NewJob, StoredJob
from .dispatch import Dispatcher

MAX_ATTEMPTS = 5
"""A job that outlives this many servers may be what ends them."""
_POLL_S = 0.25

_log = logging.getLogger("tilesat")


class Job(BaseModel):
    id: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    verb: Verb
    name: str
    created: datetime
    attempts: int
    result: Result | None = Field(None, description="Once done. A batch leaves it out.")
    error: Problem | None = Field(None, description="Once failed. A batch leaves it out.")

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")


class Batch(BaseModel):
    id: str
    finished: bool
    jobs: list[Job] = Field(description="In the order of the requests.")


class _Label(BaseModel):
    owner: str
    verb: Verb
    name: str
    created: datetime
    batch_size: int
    once: bool = False
    """Of `cache=false`: the outcome is kept only until it is fetched."""
    erased: bool = False


def _missing() -> InputError:
    detail = "there is no such job or batch; it may have expired, or been fetched or deleted"
    return InputError("not_found", detail)


def _damaged(what: str) -> InputError:
    return InputError("job_damaged", f"the job's stored {what} is damaged: submit it again")


def _call_of(claim: Claim) -> Call:
    if claim.attempts > MAX_ATTEMPTS:
        raise InputError("job_abandoned", f"{MAX_ATTEMPTS} servers stopped while running it")
    try:
        return Call.model_validate_json(claim.payload or b"")
    except ValidationError:
        raise _damaged("request") from None


def _job(job_id: str, stored: StoredJob, outcomes: bool) -> Job:
    label = _Label.model_validate_json(stored.label)
    fields = dict(label, id=job_id, state=stored.state, attempts=stored.attempts)
    if outcomes and stored.state in ("done", "failed"):
        if stored.outcome is None:
            fields |= {"state": "failed", "error": Problem.of(_damaged("outcome"))}
        elif stored.state == "done":
            fields["result"] = Result.model_validate_json(stored.outcome)
        else:
            fields["error"] = Problem.model_validate_json(stored.outcome)
    return Job.model_validate(fields)


class Jobs:
    """The jobs of the batch `b` are `b-0`, `b-1` and so on. A lone job is a batch of one."""

    def __init__(self, queue: JobQueue, dispatcher: Dispatcher, settings: Settings) -> None:
        self._queue, self._dispatcher, self._settings = queue, dispatcher, settings
        self._running: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._draining = False

    async def submit(self, calls: Sequence[Call]) -> Batch:
        batch, now, limit = secrets.token_hex(8), datetime.now(UTC), self._settings.max_jobs
        jobs = []
        for number, call in enumerate(calls):
            label = _Label(
                owner=call.owner,
                verb=call.verb,
                name=call.request.name,
                created=now,
                batch_size=len(calls),
                once=not call.request.options.cache,
            ).model_dump_json()
            jobs.append(NewJob(f"{batch}-{number}", label, call.model_dump_json().encode()))
        if not await asyncio.to_thread(self._queue.add, jobs, limit, calls[0].owner):
            raise Busy("busy", f"that would pass your limit of {limit} unfinished jobs")
        self._changed.set()
        queued = [_job(job.id, StoredJob(job.label, 0, "queued", None), False) for job in jobs]
        return Batch(id=batch, finished=False, jobs=queued)

    def _own(self, owner: str, job_id: str, outcomes: bool = False) -> tuple[StoredJob, _Label]:
        (stored,) = self._queue.get([job_id], outcomes=outcomes)
        if stored is None or (label := _Label.model_validate_json(stored.label)).owner != owner:
            raise _missing()
        return stored, label

    def _ids(self, owner: str, batch: str) -> list[str]:
        size = self._own(owner, f"{batch}-0")[1].batch_size
        return [f"{batch}-{number}" for number in range(size)]

    def job(self, owner: str, job_id: str) -> Job:
        stored, label = self._own(owner, job_id, outcomes=True)
        if label.erased:
            raise _missing()
        return _job(job_id, stored, True)

    def batch(self, owner: str, batch: str) -> Batch:
        ids = self._ids(owner, batch)
        rows = zip(ids, self._queue.get(ids, outcomes=False), strict=True)
        jobs = [_job(job_id, stored, False) for job_id, stored in rows if stored]
        return Batch(id=batch, finished=all(job.finished for job in jobs), jobs=jobs)

    def cancel(self, owner: str, job_id: str) -> Job:
        self._own(owner, job_id)
        self._queue.finish(job_id, "cancelled", b"")
        return self.job(owner, job_id)

    def _erase(self, job_id: str, label: _Label) -> None:
        """Its batch goes on listing its state, in its place."""
        bare = label.model_copy(update={"name": "", "erased": True})
        self._queue.erase(job_id, bare.model_dump_json())

    def fetched(self, owner: str, job_id: str) -> None:
        """Its owner has been given a finished job. Should this fail, the job still expires."""
        with suppress(InputError, StoreError):
            if (label := self._own(owner, job_id)[1]).once:
                self._erase(job_id, label)

    def forget_solve(self, owner: str, solve_id: str) -> None:
        for job_id in self._queue.holding(solve_key(owner, solve_id)):
            with suppress(InputError):
                self._erase(job_id, self._own(owner, job_id)[1])

    def forget_batch(self, owner: str, batch: str) -> bool:
        """Its unfinished jobs stop. False if there is no such batch."""
        try:
            self._queue.delete(self._ids(owner, batch))
        except InputError:
            return False
        return True

    async def work(self) -> None:
        """Takes on jobs and keeps their leases, until `drain`."""
        lease_s, renewed = self._settings.lease_s, 0.0
        while self._running or not self._draining:
            self._changed.clear()
            try:
                if self._running and time.monotonic() > renewed + lease_s / 4:
                    await asyncio.to_thread(self._queue.renew, list(self._running), lease_s)
                    renewed = time.monotonic()
                await self._stop_cancelled()
                # One more than can run, so that no worker waits for the store.
                wanted = await self._dispatcher.pool.capacity() + 1
                while len(self._running) < wanted and not self._draining:
                    if (claim := await asyncio.to_thread(self._queue.claim, lease_s)) is None:
                        break
                    self._start(claim)
            except StoreError as error:
                _log.warning("the job queue is unavailable: %s", error)
                await asyncio.sleep(1)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), min(_POLL_S, lease_s / 4))

    async def _stop_cancelled(self) -> None:
        """Any server may have been told."""
        running = dict(self._running)
        if running:
            stored = await asyncio.to_thread(self._queue.get, list(running), outcomes=False)
            for task, job in zip(running.values(), stored, strict=True):
                if job is None or job.state == "cancelled":
                    task.cancel()

    def drain(self) -> None:
        self._draining = True
        self._changed.set()

    def abandon(self) -> None:
        """The leases of the jobs that are running lapse, and another server takes them."""
        for task in self._running.values():
            task.cancel()

    def _start(self, claim: Claim) -> None:
        def end(_: object) -> None:
            del self._running[claim.id]
            self._changed.set()

        # A lease can lapse while the store is away, and come back to the server that held it.
        if claim.id not in self._running:
            self._running[claim.id] = asyncio.create_task(self._run(claim))
            self._running[claim.id].add_done_callback(end)

    async def _run(self, claim: Claim) -> None:
        request_id.set(claim.id)
        call, solve = None, ""
        try:
            call = _call_of(claim)
            state, outcome = "done", await self._answer(call)
        except InputError as error:
            state, outcome = "failed", Problem.of(error).model_dump_json()
        if call and call.request.options.cache:
            solve = solve_key(call.owner, call.id + FAILED * (state == "failed"))
        while True:
            try:
                await asyncio.to_thread(
                    self._queue.finish, claim.id, state, outcome.encode(), solve
                )
            except StoreError as error:
                _log.warning("the job's outcome cannot be stored yet: %s", error)
                await asyncio.sleep(1)
            else:
                _log.info("job %s", state)
                return

    async def _answer(self, call: Call) -> str:
        deadline = time.monotonic() + self._settings.job_deadline_s
        while True:
            try:
                return await self._dispatcher.answer(call, job=True)
            except InputError as error:
                if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(1)
