"""Everything that is not a result, as `application/problem+json` (RFC 9457)."""

from http import HTTPStatus
from typing import Any, Self

from pydantic import BaseModel, Field

from ..encoders.errors import InputError, Location

MEDIA_TYPE = "application/problem+json"

_STATUS_OF_CODE = {
    "bad_gzip": 400,
    "unauthorized": 401,
    "foreign_host": 403,
    "cross_site": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "upload_timeout": 408,
    "too_large": 413,
    "unsupported_encoding": 415,
    "busy": 429,
    "internal_error": 500,
    "failed_check": 500,
    "unavailable": 503,
}
TRANSIENT = frozenset({"busy", "unavailable"})
"""The same request may well succeed in a moment."""
NO_ANSWER = TRANSIENT | {
    "timeout",
    "out_of_memory",
    "solver_failed",
    "failed_check",
    "internal_error",
    "upload_timeout",
}
"""The request may be sound, and yet there is no result."""


class Problem(BaseModel):
    status: int
    title: str
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause, for people.")
    location: Location | None = None

    @classmethod
    def of(cls, error: InputError) -> Self:
        status = HTTPStatus(_STATUS_OF_CODE.get(error.code, 422))
        return cls(
            status=status.value,
            title=status.phrase,
            code=error.code,
            detail=error.detail,
            location=error.location,
        )

    def error(self) -> InputError:
        return InputError(self.code, self.detail, self.location)


def invalid(errors: Any) -> InputError:
    """From the `errors()` of a failed validation."""
    causes = [
        f"{'.'.join(map(str, e['loc']))}: {e['msg']}" if e["loc"] else e["msg"] for e in errors[:10]
    ]
    return InputError("bad_request", "; ".join(causes)[:2000])
