"""The HTTP application. It never parses or prints MLIR: workers do."""

import asyncio
import logging
import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from pydantic import ValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from ...encoders.errors import InputError
from .. import schemas
from ..calls import rules_version
from ..errors import MEDIA_TYPE, Problem, invalid
from ..metrics import Metrics
from ..settings import Settings
from ..store import Store, open_store
from ..store.interface import StoreError
from ..workers.dispatch import Dispatcher
from ..workers.jobs import Jobs
from ..workers.pool import Workers
from ..workers.scheduling import Pool
from . import routes
from .access import AccessPolicy
from .middleware import RequestGuard, problem_response

_TRIM_EVERY_S = 15
_CODE_OF_STATUS = {404: "not_found", 405: "method_not_allowed"}

_log = logging.getLogger("tilesat")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError | ValidationError):
        raise invalid(error.errors())
    assert isinstance(error, HTTPException)
    code = _CODE_OF_STATUS.get(error.status_code, "bad_request")
    response = problem_response(InputError(code, error.detail))
    response.headers.update(error.headers or {})
    return response


def _openapi(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    models = (Problem, schemas.Request)
    _, named = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    components = document["components"]
    components["schemas"] = named["$defs"] | components["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"bearer": []}, {}]
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path in document["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = {"description": "Refused.", "content": content}
            operation["responses"]["5XX"] = {"description": "Unavailable.", "content": content}
    return document


async def _keep_within_bounds(store: Store, metrics: Metrics) -> None:
    trims = (store.cache.trim, store.history.trim, store.tunings.shelf.trim, store.jobs.trim)
    gauges = (*map(metrics.stored.labels, ("cache", "history", "tunings")), metrics.jobs)
    while True:
        for trim, gauge in zip(trims, gauges, strict=True):
            try:
                gauge.set(await asyncio.to_thread(trim))
            except StoreError as error:
                _log.warning("the store cannot be trimmed: %s", error)
        await asyncio.sleep(_TRIM_EVERY_S)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state = app.state
    settings, metrics, store = state.settings, state.metrics, state.store
    state.workers = workers = Workers(settings, logs=True, on_retry=metrics.retries.inc)
    pool: Pool = workers
    if settings.broker:
        from ..workers.cluster import Cluster

        pool = Cluster(settings, on_retry=metrics.retries.inc)
    else:
        await workers.warm()
    state.dispatcher = Dispatcher(pool, store, metrics, on_disk=not settings.broker)
    state.jobs = jobs = Jobs(store.jobs, state.dispatcher, settings)
    trimming = asyncio.create_task(_keep_within_bounds(store, metrics))
    working = asyncio.create_task(jobs.work())
    try:
        yield
    finally:
        trimming.cancel()
        jobs.drain()
        with suppress(TimeoutError):
            await asyncio.wait_for(working, settings.drain_s)
        jobs.abandon()
        await asyncio.to_thread(workers.close)


def create_app(settings: Settings | None = None, host: str = "127.0.0.1") -> FastAPI:
    """`host` is the address that it will listen on, which decides who is let in."""
    app = FastAPI(
        title="tilesat",
        description="Solves, checks and explains the layouts of GPU and TPU kernels.",
        version="1",
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.settings = settings = settings or Settings()
    app.state.metrics, app.state.store = Metrics(), open_store(settings)
    app.add_middleware(RequestGuard, settings, AccessPolicy(settings, host), app.state.metrics)
    # Now, while the files are the ones that were imported.
    rules_version()
    for kind in (HTTPException, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _refuse)
    # Routes are tried in order, and nearly every request is a solve.
    for file in sorted(pkgutil.iter_modules(routes.__path__), key=lambda f: f.name != "verbs"):
        app.include_router(import_module(f"{routes.__name__}.{file.name}").router)
    app.openapi = cache(partial(_openapi, app))  # type: ignore[method-assign]
    return app
