"""The store that many machines share. Each change is one script: atomic, and on Redis's clock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .interface import ENTRY_OVERHEAD, Claim, NewJob, StoredJob, StoreError, seal, unseal

NAMESPACE = "tilesat:1:"
"""The number is the version of the schema: a new one starts beside the old."""

_PRELUDE = """
local at, clock = KEYS[1], redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function score(time) return string.format('%.6f', time) end
"""

_SHELF = """
local max_age, key = tonumber(ARGV[1]), ARGV[2]
local function entry(key) return at .. 'entry:' .. key end
local function drop(key)
  local size, owner = unpack(redis.call('HMGET', entry(key), 'size', 'owner'))
  if owner then redis.call('ZREM', at .. 'owner:' .. owner, key) end
  redis.call('DEL', entry(key))
  local dropped = redis.call('ZREM', at .. 'used', key)
  if size then redis.call('DECRBY', at .. 'bytes', size) end
  return dropped
end
local function trim(room)
  while true do
    local total = tonumber(redis.call('GET', at .. 'bytes') or 0)
    local oldest = redis.call('ZRANGE', at .. 'used', 0, 0, 'WITHSCORES')
    if not oldest[1] then redis.call('DEL', at .. 'bytes') return 0 end
    if total <= room and tonumber(oldest[2]) > now - max_age then return total end
    drop(oldest[1])
  end
end
local function touch()
  if redis.call('EXISTS', entry(key)) == 0 then return 0 end
  local owner = redis.call('HGET', entry(key), 'owner')
  if owner then redis.call('ZADD', at .. 'owner:' .. owner, score(now), key) end
  redis.call('ZADD', at .. 'used', score(now), key)
  return 1
end
"""
_SHELF_SCRIPTS = {
    "get": """
        if tonumber(redis.call('ZSCORE', at .. 'used', key) or 0) <= now - max_age then return end
        if ARGV[3] == '1' then touch() end
        return redis.call('HGET', entry(key), 'value')""",
    "put": """
        drop(key)
        trim(ARGV[3] - ARGV[4])
        redis.call('HSET', entry(key), 'size', ARGV[4], 'value', ARGV[5])
        if ARGV[7] then redis.call('HSET', entry(key), 'owner', ARGV[6], 'label', ARGV[7]) end
        redis.call('INCRBY', at .. 'bytes', ARGV[4])
        touch()""",
    "touch": "return touch() == 1 and redis.call('HINCRBY', entry(key), 'hits', 1)",
    "delete": "return drop(key)",
    "recent": """
        local rows, found = {}, redis.call('ZREVRANGEBYSCORE', at .. 'owner:' .. key,
          '(' .. ARGV[3], '(' .. score(now - max_age), 'WITHSCORES', 'LIMIT', 0, ARGV[4])
        for i = 1, #found, 2 do
          local label, hits = unpack(redis.call('HMGET', entry(found[i]), 'label', 'hits'))
          rows[#rows + 1] = {found[i + 1], label, hits or 0}
        end
        return rows""",
    "trim": "return trim(tonumber(ARGV[3]))",
}

_JOBS = """
local due = at .. 'due'
local function job(id) return at .. 'job:' .. id end
"""
_JOB_SCRIPTS = {
    "add": """
        if redis.call('EXISTS', job(ARGV[2])) == 1 then return 1 end
        if redis.call('ZCARD', due) + (#ARGV - 1) / 3 > tonumber(ARGV[1]) then return 0 end
        for i = 2, #ARGV, 3 do
          redis.call('HSET', job(ARGV[i]), 'label', ARGV[i + 1], 'payload', ARGV[i + 2],
            'attempts', 0, 'state', 'queued')
          redis.call('ZADD', due, score(now), ARGV[i])
        end
        return 1""",
    "claim": """
        local id = redis.call('ZRANGEBYSCORE', due, '-inf', score(now), 'LIMIT', 0, 1)[1]
        if not id then return end
        redis.call('ZADD', due, score(now + ARGV[1]), id)
        redis.call('HSET', job(id), 'state', 'running')
        return {id, redis.call('HGET', job(id), 'label'),
          redis.call('HINCRBY', job(id), 'attempts', 1), redis.call('HGET', job(id), 'payload')}""",
    "renew": "for i = 2, #ARGV do redis.call('ZADD', due, 'XX', score(now + ARGV[1]), ARGV[i]) end",
    "finish": """
        if redis.call('ZREM', due, ARGV[1]) == 0 then return end
        redis.call('HDEL', job(ARGV[1]), 'payload')
        redis.call('HSET', job(ARGV[1]), 'state', ARGV[2], 'outcome', ARGV[3])
        redis.call('PEXPIRE', job(ARGV[1]), ARGV[4])""",
    "get": """
        local rows = {}
        for i = 2, #ARGV do
          rows[i - 1] = redis.call('HMGET', job(ARGV[i]), 'label', 'attempts', 'state', ARGV[1])
        end
        return rows""",
    "trim": "return redis.call('ZCARD', due)",
}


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


class _Scripts:
    def __init__(self, client: redis.Redis, name: str, shared: str, bodies: dict[str, str]) -> None:
        self._prefix = f"{NAMESPACE}{name}:"
        self._scripts = {
            action: client.register_script(_PRELUDE + shared + body)
            for action, body in bodies.items()
        }

    def __call__(self, action: str, *arguments: str | bytes | float) -> Any:
        with as_store_error():
            return self._scripts[action]([self._prefix], arguments)


class RedisShelf:
    def __init__(self, client: redis.Redis, name: str, max_bytes: int, max_age_s: float) -> None:
        self._run = _Scripts(client, name, _SHELF, _SHELF_SCRIPTS)
        self._max_bytes, self._max_age_s = max_bytes, max_age_s

    def get(self, key: str, *, touch: bool) -> bytes | None:
        return unseal(key, self._run("get", self._max_age_s, key, int(touch)))

    def put(self, key: str, value: bytes, owner: str = "", label: str | None = None) -> None:
        sealed = seal(key, value)
        size = len(sealed) + len(label or "") + ENTRY_OVERHEAD
        if size <= self._max_bytes:
            listing = () if label is None else (owner, label)
            self._run("put", self._max_age_s, key, self._max_bytes, size, sealed, *listing)

    def touch(self, key: str) -> bool:
        return bool(self._run("touch", self._max_age_s, key))

    def delete(self, key: str) -> bool:
        return bool(self._run("delete", self._max_age_s, key))

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        rows = self._run("recent", self._max_age_s, owner, before, limit)
        return [(float(used), label.decode(), int(hits)) for used, label, hits in rows if label]

    def trim(self) -> int:
        return int(self._run("trim", self._max_age_s, "", self._max_bytes))


class RedisJobs:
    def __init__(self, client: redis.Redis, max_age_s: float) -> None:
        self._run = _Scripts(client, "jobs", _JOBS, _JOB_SCRIPTS)
        self._max_age_ms = int(1000 * max_age_s)

    def add(self, jobs: Sequence[NewJob], limit: int) -> bool:
        fields: list[str | bytes] = []
        for job in jobs:
            fields += job.id, job.label, seal(job.id, job.payload)
        return bool(self._run("add", limit, *fields))

    def claim(self, lease_s: float) -> Claim | None:
        if (row := self._run("claim", lease_s)) is None:
            return None
        job_id = row[0].decode()
        return Claim(job_id, (row[1] or b"").decode(), row[2], unseal(job_id, row[3]))

    def renew(self, ids: Sequence[str], lease_s: float) -> None:
        self._run("renew", lease_s, *ids)

    def finish(self, job_id: str, state: str, outcome: bytes) -> None:
        self._run("finish", job_id, state, seal(job_id, outcome), self._max_age_ms)

    def get(self, ids: Sequence[str], *, outcomes: bool) -> list[StoredJob | None]:
        rows = self._run("get", "outcome" if outcomes else "", *ids)
        return [
            label and StoredJob(label.decode(), int(attempts), state.decode(), unseal(key, outcome))
            for key, (label, attempts, state, outcome) in zip(ids, rows, strict=True)
        ]

    def trim(self) -> int:
        return int(self._run("trim"))
