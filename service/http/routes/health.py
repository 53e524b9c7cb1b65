import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ...calls import rules_version
from ...errors import Unavailable
from ...schemas import About

router = APIRouter()


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(http: Request) -> dict[str, str]:
    """The store answers and there are workers: otherwise 503."""
    await asyncio.to_thread(http.app.state.store.jobs.get, ["none"], outcomes=False)
    if not await http.app.state.dispatcher.pool.capacity():
        raise Unavailable("unavailable", "no worker is running")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(http: Request) -> Response:
    """This process's figures, for Prometheus."""
    report = generate_latest(http.app.state.metrics.registry)
    return Response(report, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/limits")
async def limits(http: Request) -> About:
    """How long and how large a request may be here, and the version of the rules."""
    settings = http.app.state.settings
    return About(
        timeout_s=settings.timeout_s,
        queue_timeout_s=settings.queue_timeout_s,
        rules=rules_version(),
        max_module_bytes=settings.max_module_bytes,
    )
