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
_GZIP, _PIECE_BYTES = 16 + zlib.MAX_WBITS, 1 << 14
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def is_json(headers: Headers) -> bool:
    return headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


class _Gunzip:
    """Of any number of members, as `cat a.gz b.gz` and bgzip write them."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(_GZIP)

    def feed(self, chunk: bytes, room: int) -> bytes:
        """Stops one byte past `room`."""
        data = bytearray()
        # What follows a member is copied, so a chunk of many small ones is taken in pieces.
        for start in range(0, len(chunk), _PIECE_BYTES):
            piece = chunk[start : start + _PIECE_BYTES]
            while piece and len(data) <= room:
                piece = self._inflate(piece, data, room + 1 - len(data))
        return bytes(data)

    def _inflate(self, piece: bytes, data: bytearray, most: int) -> bytes:
        """Adds to `data`, and returns what lies past the end of the member."""
        if self._stream.eof:
            # gzip lets zeros pad a member out to a block.
            if not (piece := piece.lstrip(b"\0")):
                return b""
            self._stream = zlib.decompressobj(_GZIP)
        try:
            data += self._stream.decompress(piece, most)
        except zlib.error as error:
            raise InputError("bad_gzip", f"the body is not gzip: {error}") from None
        return self._stream.unused_data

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
