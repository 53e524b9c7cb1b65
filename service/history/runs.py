"""Stored runs. A client sends its report whole; a batch's is filled in from its solves."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from typing import Self

from pydantic import BaseModel

from ...encoders.errors import InputError
from ..calls import Call
from ..reports import KernelReport, Outcome, RunReport
from ..store.interface import FAR_FUTURE, Shelf
from .search import labels
from .summaries import FAILED, Summary

type JobStates = Callable[[str], dict[str, str]]
"""Given a batch's id, the state of each of its jobs that has not expired."""

_LONGEST_COMMAND = 500
_BATCH = "batch:"


def _key(owner: str, run_id: str) -> str:
    return f"{owner}:run:1:{run_id}"


def _names(kernels: list[KernelReport]) -> list[str]:
    """What stands for a batch's kernels in its command."""
    return [*(kernel.name for kernel in kernels[:1]), *["…"] * (len(kernels) > 1)]


class ListedRun(BaseModel):
    id: str
    command: str
    started: datetime
    exit_status: int | None
    counts: dict[Outcome, int]
    predicted_gain: float | None
    measured_gain: float | None

    @classmethod
    def of(cls, run: RunReport) -> Self:
        fields = {name: getattr(run, name) for name in cls.model_fields}
        return cls.model_validate(fields | {"command": " ".join(run.command)[:_LONGEST_COMMAND]})


class Runs:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def put(self, owner: str, run: RunReport) -> None:
        entry, label = run.model_dump_json().encode(), ListedRun.of(run).model_dump_json()
        self._shelf.put(_key(owner, run.id), entry, f"{owner}:runs:1", label)

    def record_batch(self, batch_id: str, calls: Sequence[Call]) -> None:
        """Without the calls that are not to be stored."""
        kernels = [
            KernelReport(
                key=f"{batch_id}-{number}",
                name=call.request.name,
                compiler=call.request.dialect,
                outcome="pending",
                solve_id=call.id,
            )
            for number, call in enumerate(calls)
            if call.request.options.cache
        ]
        if kernels:
            command = [_BATCH, calls[0].verb, *_names(kernels)]
            self.put(calls[0].owner, RunReport(id=batch_id, command=command, kernels=kernels))

    def get(self, owner: str, run_id: str, job_states: JobStates) -> RunReport:
        if (entry := self._shelf.get(_key(owner, run_id), touch=False)) is None:
            raise _missing(run_id)
        run = RunReport.model_validate_json(entry)
        if pending := run.counts["pending"]:
            run.kernels = self._settled(owner, run.kernels, job_states(run_id))
            if run.counts["pending"] < pending:
                self.put(owner, run)
        return run

    def delete(self, owner: str, run_id: str, *, missing_ok: bool) -> None:
        if not self._shelf.delete(_key(owner, run_id)) and not missing_ok:
            raise _missing(run_id)

    def forget_solve(self, owner: str, solve_id: str) -> None:
        """Takes its kernel out of every run."""
        # A batch that nobody has looked at does not know yet which of its requests failed.
        pending_id = solve_id.removesuffix(FAILED)
        for _, label, _ in list(labels(self._shelf, f"{owner}:runs:1", FAR_FUTURE)):
            key = _key(owner, ListedRun.model_validate_json(label).id)
            if (entry := self._shelf.get(key, touch=False)) and pending_id.encode() in entry:
                run = RunReport.model_validate_json(entry)
                run.kernels = [
                    kernel
                    for kernel in run.kernels
                    if kernel.solve_id != (pending_id if kernel.outcome == "pending" else solve_id)
                ]
                if run.command[:1] == [_BATCH]:
                    run.command[2:] = _names(run.kernels)
                self.put(owner, run)

    def recent(self, owner: str, limit: int, job_states: JobStates) -> list[ListedRun]:
        rows = islice(labels(self._shelf, f"{owner}:runs:1", FAR_FUTURE), limit)
        runs = [ListedRun.model_validate_json(label) for _, label, _ in rows]
        for at, run in enumerate(runs):
            if run.counts["pending"]:
                runs[at] = ListedRun.of(self.get(owner, run.id, job_states))
        return sorted(runs, key=lambda run: -run.started.timestamp())

    def _settled(
        self, owner: str, kernels: list[KernelReport], states: dict[str, str]
    ) -> list[KernelReport]:
        ended = [
            kernel
            for kernel in kernels
            if kernel.outcome == "pending" and states.get(kernel.key) not in ("queued", "running")
        ]
        solves, failures = (
            Summary.read(self._shelf, owner, [f"{kernel.solve_id}{suffix}" for kernel in ended])
            for suffix in ("", FAILED)
        )
        settled = {}
        for kernel, solve, failure in zip(ended, solves, failures, strict=True):
            state = states.get(kernel.key, "expired")
            found = {"done": solve, "failed": failure, "expired": solve or failure}.get(state)
            reason = "cancelled" if state == "cancelled" else "its solve is not in the history"
            lost = {"outcome": "failed", "reason": reason, "solve_id": None}
            changes = dict(found.report(), key=kernel.key) if found else lost
            settled[kernel.key] = kernel.model_copy(update=changes)
        return [settled.get(kernel.key, kernel) for kernel in kernels]


def _missing(run_id: str) -> InputError:
    return InputError("not_found", f"no run {run_id[:64]!r} is stored; it may have expired")
