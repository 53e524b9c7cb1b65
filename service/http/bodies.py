"""A request's body, refused as soon as it passes a limit, before or after gzip."""

import asyncio
import re
import zlib

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.types import Receive

from ...encoders.errors import InputError
from ..errors import LimitReached
from ..settings import Settings

_JSON_FIELDS_BYTES = 1 << 16
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def is_json(headers: Headers) -> bool:
    return headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


class _Gunzip:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)

    def feed(self, chunk: bytes, room: int) -> bytes:
        """Stops one byte past `room`."""
        try:
            data = self._stream.decompress(chunk, room + 1)
        except zlib.error as error:
            raise InputError("bad_gzip", f"the body is not gzip: {error}") from None
        if self._stream.unused_data:
            raise InputError("bad_gzip", "the body goes on after the end of its gzip stream")
        return data

    def finish(self) -> None:
        if not self._stream.eof:
            raise InputError("bad_gzip", "the body's gzip stream is cut short")


def _check_escapes(body: bytearray) -> None:
    """Python's own JSON parser lets half a surrogate pair through, which nothing can then store."""
    try:
        if _SURROGATE.search(body):
            from_json(body)
    except ValueError as error:
        raise InputError("bad_request", f"the body is not valid JSON: {error}") from None


async def read_body(path: str, headers: Headers, receive: Receive, settings: Settings) -> bytes:
    is_batch = path == "/v1/batches"
    limit, what = (
        (settings.max_batch_bytes, "batch") if is_batch else (settings.max_module_bytes, "module")
    )
    too_large = InputError("too_large", f"the body is over the limit of {limit} bytes a {what}")
    if is_json(headers) and not is_batch:
        # Room for base64 or escapes. The module itself is measured once it is decoded.
        limit += limit // 2 + _JSON_FIELDS_BYTES
    encoding = headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise InputError("unsupported_encoding", "the only Content-Encoding is gzip")
    if int(headers.get("content-length", 0)) > limit:
        raise too_large
    gunzip = _Gunzip() if encoding == "gzip" else None
    body, received, more = bytearray(), 0, True
    try:
        async with asyncio.timeout(settings.upload_timeout_s):
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise InputError("bad_request", "the client left before its body was complete")
                chunk, more = message.get("body", b""), message.get("more_body", False)
                received += len(chunk)
                if gunzip:
                    chunk = await asyncio.to_thread(gunzip.feed, chunk, limit - len(body))
                if max(received, len(body) + len(chunk)) > limit:
                    raise too_large
                body += chunk
    except TimeoutError:
        detail = f"the body did not arrive within the limit of {settings.upload_timeout_s:g} s"
        raise LimitReached("upload_timeout", detail) from None
    if gunzip:
        gunzip.finish()
    if is_json(headers):
        _check_escapes(body)
    return bytes(body)
