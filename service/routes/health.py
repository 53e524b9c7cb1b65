import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ...encoders.errors import InputError

router = APIRouter()


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(http: Request) -> dict[str, str]:
    """The store answers and there are workers: otherwise 503."""
    await asyncio.to_thread(http.app.state.store.jobs.get, ["none"], outcomes=False)
    if not await http.app.state.dispatcher.pool.ready():
        raise InputError("unavailable", "no worker is running")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(http: Request) -> Response:
    """This process's figures, for Prometheus."""
    report = generate_latest(http.app.state.metrics.registry)
    return Response(report, media_type=CONTENT_TYPE_PLAIN_0_0_4)
