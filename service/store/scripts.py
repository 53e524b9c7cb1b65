"""Redis, which many machines share. Each change is one script: atomic, and on Redis's clock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ...encoders.errors import InputError
from .interface import StoreError

NAMESPACE = "tilesat:1:"
"""The number is the version of the schema: a new one starts beside the old."""

_PRELUDE = """
local at, clock = KEYS[1], redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function score(time) return string.format('%.6f', time) end
"""
_BAD_URL = (
    "the broker's URL cannot be read, and is not shown since it may hold a password. Write "
    "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB][?OPTION=VALUE], and percent-encode any "
    "/ ? # [ ] or % in the password"
)


def connect(url: str) -> redis.Redis:
    """Opens no connection yet. `rediss://` checks the certificate, and the host's name in it."""
    # Whatever a parser raises here may quote the URL.
    with suppress(Exception):
        parts = urlsplit(url)
        parse_qsl(parts.query, strict_parsing=True)
        # Otherwise the start of such a password passes for the host and the port.
        if "@" not in parts.path and "#" not in url:
            # One retry replaces a connection that a restart of Redis has left stale.
            client = redis.Redis.from_url(
                url, socket_timeout=5, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
            )
            pool = client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # Refuses an unknown option.
            return client
    raise InputError("bad_url", _BAD_URL)


@contextmanager
def as_store_error(client: redis.Redis) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        if isinstance(error, redis.ResponseError):
            # After a failover they lead to a replica, while the name leads to the new primary.
            client.connection_pool.disconnect(inuse_connections=False)
        # Redis quotes a command that it does not know, even the one that signs in.
        cause = str(error).partition(", with args beginning with")[0]
        raise StoreError(f"Redis: {cause}") from None


class Scripts:
    def __init__(self, client: redis.Redis, name: str, shared: str, bodies: dict[str, str]) -> None:
        self._client, self._prefix = client, f"{NAMESPACE}{name}:"
        self._scripts = {
            action: client.register_script(_PRELUDE + shared + body)
            for action, body in bodies.items()
        }

    def __call__(self, action: str, *arguments: str | bytes | float) -> Any:
        with as_store_error(self._client):
            return self._scripts[action]([self._prefix], arguments)
