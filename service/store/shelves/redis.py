"""A shelf in Redis."""

from collections.abc import Sequence

import redis

from ..interface import ENTRY_OVERHEAD, seal, unseal
from ..scripts import Scripts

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
    "labels": """
        local labels = {}
        for i = 2, #ARGV do
          local used = tonumber(redis.call('ZSCORE', at .. 'used', ARGV[i]) or 0)
          labels[i - 1] = used > now - max_age and redis.call('HGET', entry(ARGV[i]), 'label')
        end
        return labels""",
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


class RedisShelf:
    def __init__(self, client: redis.Redis, name: str, max_bytes: int, max_age_s: float) -> None:
        self._run = Scripts(client, name, _SHELF, _SHELF_SCRIPTS)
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

    def labels(self, keys: Sequence[str]) -> list[str | None]:
        return [label and label.decode() for label in self._run("labels", self._max_age_s, *keys)]

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        rows = self._run("recent", self._max_age_s, owner, before, limit)
        return [(float(used), label.decode(), int(hits)) for used, label, hits in rows if label]

    def trim(self) -> int:
        return int(self._run("trim", self._max_age_s, "", self._max_bytes))
