from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from ....encoders.errors import InputError
from ...history.runs import ListedRun, Runs
from ...reports import RunReport

router = APIRouter(prefix="/v1/runs")


class RunList(BaseModel):
    runs: list[ListedRun]


def _runs(http: Request) -> Runs:
    runs: Runs = http.app.state.dispatcher.history.runs
    return runs


def _job_states(http: Request, batch_id: str) -> dict[str, str]:
    try:
        return {
            job.id: job.state for job in http.app.state.jobs.batch(http.state.owner, batch_id).jobs
        }
    except InputError:
        return {}


@router.get("")
def list_runs(http: Request, limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> RunList:
    """This token's latest runs and batches."""
    return RunList(runs=_runs(http).recent(http.state.owner, limit, partial(_job_states, http)))


@router.get("/{run_id}")
def get_run(http: Request, run_id: str) -> RunReport:
    """What became of each kernel of a `tilesat run` or, given a batch's id, of the batch."""
    return _runs(http).get(http.state.owner, run_id, partial(_job_states, http))


@router.put("/{run_id}", status_code=204)
def put_run(http: Request, run_id: str, run: RunReport) -> None:
    """Stores a run's report under this id, in place of any earlier one."""
    try:
        _runs(http).put(http.state.owner, RunReport.model_validate(dict(run, id=run_id)))
    except PydanticSerializationError:
        raise InputError("bad_encoding", "the report is not valid Unicode") from None


@router.delete("/{run_id}", status_code=204)
def delete_run(http: Request, run_id: str) -> None:
    """Forgets the run and, of a batch, its jobs. Its solves stay: other runs may share them."""
    had_jobs = http.app.state.jobs.forget_batch(http.state.owner, run_id)
    _runs(http).delete(http.state.owner, run_id, missing_ok=had_jobs)
