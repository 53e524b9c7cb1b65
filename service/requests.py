"""A module as a Request."""

from typing import Any

from pydantic import ValidationError

from .errors import invalid
from .schemas import Request


class RemoteRequest(Request):
    """Which dialects there are is for the server to say: it may be newer."""

    dialect: str | None = None  # type: ignore[assignment]


def request_of(module: str | bytes, kind: type[Request] = Request, /, **fields: Any) -> Request:
    """Keeps text as text, which is smaller on the wire and can be read in the history."""
    try:
        if isinstance(module, bytes):
            module = module.decode()
        else:
            module.encode()
    except UnicodeError:
        module = module if isinstance(module, bytes) else module.encode(errors="surrogatepass")
    try:
        return kind.of(module, **fields)
    except ValidationError as error:
        raise invalid(error.errors()) from None
