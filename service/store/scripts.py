"""Redis, which many machines share. Each change is one script: atomic, and on Redis's clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .interface import StoreError

NAMESPACE = "tilesat:1:"
"""The number is the version of the schema: a new one starts beside the old."""

_PRELUDE = """
local at, clock = KEYS[1], redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function score(time) return string.format('%.6f', time) end
"""


def connect(url: str) -> redis.Redis:
    # One retry replaces a connection that a restart of Redis has left stale.
    return redis.Redis.from_url(
        url, socket_timeout=5, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
    )


@contextmanager
def as_store_error() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(f"Redis: {error}") from error


class Scripts:
    def __init__(self, client: redis.Redis, name: str, shared: str, bodies: dict[str, str]) -> None:
        self._prefix = f"{NAMESPACE}{name}:"
        self._scripts = {
            action: client.register_script(_PRELUDE + shared + body)
            for action, body in bodies.items()
        }

    def __call__(self, action: str, *arguments: str | bytes | float) -> Any:
        with as_store_error():
            return self._scripts[action]([self._prefix], arguments)
