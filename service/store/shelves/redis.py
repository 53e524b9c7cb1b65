"""A shelf in Redis."""

from collections.abc import Sequence

import redis

from ..interface import ENTRY_OVERHEAD, seal, unseal
from ..scripts import Scripts

# `shares` and `share:*` repeat what `used` and the entries say. They are made again whenever they
# do not add up to `bytes`, as in a Redis that was filled without them.
_SHELF = """
local max_age, key = tonumber(ARGV[1]), ARGV[2]
local function entry(key) return at .. 'entry:' .. key end
local function share_of(key) return string.match(key, '^[^:]*:') or '' end
local function total() return tonumber(redis.call('GET', at .. 'bytes') or 0) end
local function count(key, used, size)
  redis.call('ZADD', at .. 'share:' .. share_of(key), used, key)
  redis.call('ZINCRBY', at .. 'shares', size, share_of(key))
  redis.call('INCRBY', at .. 'bytes', size)
end
local function drop(key)
  local size, owner = unpack(redis.call('HMGET', entry(key), 'size', 'owner'))
  if owner then redis.call('ZREM', at .. 'owner:' .. owner, key) end
  redis.call('DEL', entry(key))
  if redis.call('ZREM', at .. 'share:' .. share_of(key), key) == 1 and size then
    redis.call('ZINCRBY', at .. 'shares', -size, share_of(key))
  end
  if size then redis.call('DECRBY', at .. 'bytes', size) end
  return redis.call('ZREM', at .. 'used', key)
end
local function shares()
  local sizes, sum, found = {}, 0, redis.call('ZRANGE', at .. 'shares', 0, -1, 'WITHSCORES')
  for i = 1, #found, 2 do sizes[found[i]], sum = tonumber(found[i + 1]), sum + found[i + 1] end
  return sizes, sum
end
local function recount()
  for share in pairs((shares())) do redis.call('DEL', at .. 'share:' .. share) end
  redis.call('DEL', at .. 'shares', at .. 'bytes')
  local used = redis.call('ZRANGE', at .. 'used', 0, -1, 'WITHSCORES')
  for i = 1, #used, 2 do
    count(used[i], used[i + 1], redis.call('HGET', entry(used[i]), 'size') or 0)
  end
end
local function tidy()
  for _, old in ipairs(redis.call('ZRANGEBYSCORE', at .. 'used', 0, score(now - max_age))) do
    drop(old)
  end
  if select(2, shares()) ~= total() then recount() end
end
local function trim(room, growing, growth)
  while total() > room do
    local largest, most = '', 0
    for share, size in pairs((shares())) do
      local grown = size + (share == growing and growth or 0)
      if size > 0 and grown > most then largest, most = share, grown end
    end
    local oldest = redis.call('ZRANGE', at .. 'share:' .. largest, 0, 0)[1]
    if not oldest then recount() break end
    drop(oldest)
  end
  return total()
end
local function touch()
  if redis.call('EXISTS', entry(key)) == 0 then return 0 end
  local owner = redis.call('HGET', entry(key), 'owner')
  if owner then redis.call('ZADD', at .. 'owner:' .. owner, score(now), key) end
  redis.call('ZADD', at .. 'share:' .. share_of(key), 'XX', score(now), key)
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
        tidy()
        local size, room, untouchable = tonumber(ARGV[4]), ARGV[3] - ARGV[4], 0
        for share, held in pairs((shares())) do
          if share ~= share_of(key) then untouchable = untouchable + math.min(held, size) end
        end
        if untouchable > room then return end
        drop(key)
        trim(room, share_of(key), size)
        redis.call('HSET', entry(key), 'size', ARGV[4], 'value', ARGV[5])
        if ARGV[7] then redis.call('HSET', entry(key), 'owner', ARGV[6], 'label', ARGV[7]) end
        count(key, score(now), ARGV[4])
        touch()""",
    "touch": "return touch() == 1 and redis.call('HINCRBY', entry(key), 'hits', 1)",
    "delete": "return drop(key)",
    "delete_unlisted": """
        while true do
          local oldest = redis.call('ZRANGE', at .. 'used', 0, 0)[1]
          if not oldest or redis.call('HEXISTS', entry(oldest), 'label') == 1 then return end
          drop(oldest)
        end""",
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
    "trim": "tidy() return trim(tonumber(ARGV[3]))",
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

    def delete_unlisted(self) -> None:
        self._run("delete_unlisted", self._max_age_s)

    def labels(self, keys: Sequence[str]) -> list[str | None]:
        return [label and label.decode() for label in self._run("labels", self._max_age_s, *keys)]

    def recent(self, owner: str, before: float, limit: int) -> list[tuple[float, str, int]]:
        rows = self._run("recent", self._max_age_s, owner, before, limit)
        return [(float(used), label.decode(), int(hits)) for used, label, hits in rows if label]

    def trim(self) -> int:
        return int(self._run("trim", self._max_age_s, "", self._max_bytes))
