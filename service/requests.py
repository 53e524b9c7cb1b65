"""A module as a Request."""

from typing import Any

from pydantic import ValidationError

from .errors import invalid
from .schemas import Request


def request_of(module: str | bytes, **fields: Any) -> Request:
    """Keeps text as text, which is smaller on the wire and can be read in the history."""
    try:
        if isinstance(module, bytes):
            module = module.decode()
        else:
            module.encode()
    except UnicodeError:
        module = module if isinstance(module, bytes) else module.encode(errors="surrogatepass")
    try:
        return Request.of(module, **fields)
    except ValidationError as error:
        raise invalid(error.errors()) from None
