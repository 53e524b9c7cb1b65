"""The HTTP application. It never parses or prints MLIR: workers do."""

import pkgutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib import import_module

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from ..encoders.errors import InputError
from . import routes
from .settings import Settings
from .workers import Workers


def _problem(status: int, error: InputError) -> JSONResponse:
    body = {"status": status, "code": error.code, "detail": error.detail}
    located = {"location": asdict(error.location)} if error.location else {}
    return JSONResponse(body | located, status, media_type="application/problem+json")


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    match error:
        case InputError():
            return _problem(413 if error.code == "too_large" else 422, error)
        case HTTPException():
            return _problem(error.status_code, InputError("bad_request", error.detail))
        case RequestValidationError() | ValidationError():
            causes = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            return _problem(422, InputError("bad_request", "; ".join(causes)))
    return _problem(500, InputError("internal_error", "tilesat failed; see the server's log"))


def create_app(settings: Settings | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.workers = Workers(app.state.settings)
        yield
        app.state.workers.close()

    app = FastAPI(title="tilesat", version="1", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.settings = settings or Settings()
    for kind in (InputError, HTTPException, RequestValidationError, ValidationError, Exception):
        app.add_exception_handler(kind, _refuse)
    for file in pkgutil.iter_modules(routes.__path__):
        app.include_router(import_module(f"{routes.__name__}.{file.name}").router)
    return app
