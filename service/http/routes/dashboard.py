from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).parents[2] / "dashboard")
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    # With no policy to make trusted markup, the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@router.get("/dashboard/{path:path}")
async def file(http: Request, path: str) -> Response:
    response = await _FILES.get_response(path, http.scope)
    response.headers.update(_HEADERS)
    return response


@router.get("/")
async def page(http: Request) -> Response:
    return await file(http, "index.html")
