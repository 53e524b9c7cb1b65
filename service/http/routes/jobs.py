import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi import Request as HttpRequest
from pydantic import BaseModel, ConfigDict, Field

from ....encoders.errors import InputError
from ...schemas import Request
from ...store.interface import StoreError
from ...workers.jobs import Batch, Job, Jobs
from ..module_routes import call_of, module_body, read_call

router = APIRouter(prefix="/v1")

Wait = Annotated[float, Query(ge=0, le=30, description="Wait this long for it to finish.")]


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verb: Literal["solve", "check"] = "solve"
    requests: list[Request] = Field(min_length=1, max_length=1000)


def _jobs(http: HttpRequest) -> Jobs:
    jobs: Jobs = http.app.state.jobs
    return jobs


async def _awaited[T: (Job, Batch)](read: Callable[[], T], wait_s: float) -> T:
    deadline, pause = time.monotonic() + wait_s, 0.02
    while not (found := await asyncio.to_thread(read)).finished and time.monotonic() < deadline:
        await asyncio.sleep(pause := min(1.5 * pause, 0.5))
    return found


async def _handed_over(http: HttpRequest, job: Job) -> Job:
    if job.finished and not http.state.head and not await http.is_disconnected():
        await asyncio.to_thread(_jobs(http).fetched, http.state.owner, job.id)
    return job


@router.post("/jobs", status_code=202, openapi_extra=module_body())
async def submit_job(http: HttpRequest, response: Response) -> Job:
    """Takes what `/v1/solve` takes, and answers as soon as it is safely stored."""
    (job,) = (await _jobs(http).submit([await read_call("solve", http)])).jobs
    response.headers["location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/jobs/{job_id}")
async def get_job(http: HttpRequest, job_id: str, wait_s: Wait = 0) -> Job:
    """The job's state and, once it is finished, its result or its error.

    With `cache=false` those are given once, and are then gone.
    """
    job = await _awaited(lambda: _jobs(http).job(http.state.owner, job_id), wait_s)
    return await _handed_over(http, job)


@router.delete("/jobs/{job_id}")
async def cancel_job(http: HttpRequest, job_id: str) -> Job:
    """Cancels the job unless it is finished."""
    job = await asyncio.to_thread(_jobs(http).cancel, http.state.owner, job_id)
    return await _handed_over(http, job)


@router.post("/batches", status_code=202)
async def submit_batch(http: HttpRequest, batch: BatchRequest, response: Response) -> Batch:
    """Accepts a job for every request, or for none."""
    http.state.unstored = not all(request.options.cache for request in batch.requests)
    calls = []
    for number, request in enumerate(batch.requests):
        try:
            calls.append(call_of(batch.verb, request, http))
        except InputError as error:
            raise InputError(error.code, f"requests.{number}: {error.detail}") from None
    accepted = await _jobs(http).submit(calls)
    runs = http.app.state.dispatcher.history.runs
    with suppress(StoreError):  # The jobs are accepted, with or without their page.
        await asyncio.to_thread(runs.record_batch, accepted.id, calls)
    response.headers["location"] = f"/v1/batches/{accepted.id}"
    return accepted


@router.get("/batches/{batch_id}")
async def get_batch(http: HttpRequest, batch_id: str, wait_s: Wait = 0) -> Batch:
    """The state of each job. Results are at the jobs' own addresses."""
    return await _awaited(lambda: _jobs(http).batch(http.state.owner, batch_id), wait_s)
