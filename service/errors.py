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
    "other_account": 403,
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


# Each is an InputError, which was once the only kind, so that its handlers still catch them all.
class Unavailable(InputError):
    """The request is sound, and may well succeed in a moment."""


class Busy(Unavailable):
    """The token's queue is full, or no worker came free in time."""


class Unauthorized(InputError):
    """The token, the account, the Host or the page that asks is not let in."""


class LimitReached(InputError):
    """The request may be sound, but time or memory ran out."""


class InternalError(InputError):
    """A fault of tilesat's own."""


_KIND_OF_CODE: dict[str, type[InputError]] = {
    "unavailable": Unavailable,
    "busy": Busy,
    **dict.fromkeys(("unauthorized", "foreign_host", "cross_site", "other_account"), Unauthorized),
    **dict.fromkeys(("timeout", "upload_timeout", "out_of_memory"), LimitReached),
    **dict.fromkeys(("solver_failed", "failed_check", "internal_error"), InternalError),
}
NO_ANSWER = Unavailable, LimitReached, InternalError
"""The kinds that say nothing against the request."""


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
        return _KIND_OF_CODE.get(self.code, InputError)(self.code, self.detail, self.location)


def timed_out(timeout_s: float) -> InputError:
    return LimitReached("timeout", f"no answer within the limit of {timeout_s:g} s")


def invalid(errors: Any) -> InputError:
    """From the `errors()` of a failed validation."""
    causes = [
        f"{'.'.join(map(str, e['loc']))}: {e['msg']}" if e["loc"] else e["msg"] for e in errors[:10]
    ]
    return InputError("bad_request", "; ".join(causes)[:2000])
