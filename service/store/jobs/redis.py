"""Jobs in Redis."""

from collections.abc import Sequence

import redis

from ..interface import seal, unseal
from ..scripts import Scripts
from . import EARLIEST_TIME, Claim, NewJob, StoredJob

_JOBS = f"""
local due, EARLIEST_TIME = at .. 'due', {EARLIEST_TIME}
local function of(owner) return at .. 'owner:' .. owner end
local function job(id) return at .. 'job:' .. id end
local function holders(solve) return at .. 'solve:' .. solve end
local function retire(id)
  redis.call('ZREM', of(redis.call('HGET', job(id), 'owner') or ''), id)
  return redis.call('ZREM', due, id)
end
local function unlink(id)
  redis.call('SREM', holders(redis.call('HGET', job(id), 'solve') or ''), id)
  redis.call('HDEL', job(id), 'solve', 'outcome')
end
"""
_JOB_SCRIPTS = {
    "add": """
        local limit, owner = tonumber(ARGV[1]), ARGV[2]
        if redis.call('EXISTS', job(ARGV[3])) == 1 then return 1 end
        if redis.call('ZCARD', of(owner)) + (#ARGV - 2) / 3 > limit then return 0 end
        local serving = redis.call(
          'ZRANGEBYSCORE', due, 0, EARLIEST_TIME, 'WITHSCORES', 'LIMIT', 0, 1)[2]
        local last = redis.call('ZRANGE', of(owner), -1, -1, 'WITHSCORES')[2]
        local turn = serving and math.max(serving, last or 0) or 0
        for i = 3, #ARGV, 3 do
          redis.call('HSET', job(ARGV[i]), 'label', ARGV[i + 1], 'payload', ARGV[i + 2],
            'attempts', 0, 'state', 'queued', 'owner', owner)
          redis.call('ZADD', due, turn + i / 3, ARGV[i])
          redis.call('ZADD', of(owner), turn + i / 3, ARGV[i])
        end
        return 1""",
    "claim": """
        local id = redis.call('ZRANGEBYSCORE', due, EARLIEST_TIME, score(now), 'LIMIT', 0, 1)[1]
          or redis.call('ZRANGEBYSCORE', due, 0, EARLIEST_TIME, 'LIMIT', 0, 1)[1]
        if not id then return end
        redis.call('ZADD', due, score(now + ARGV[1]), id)
        redis.call('HSET', job(id), 'state', 'running')
        return {id, redis.call('HGET', job(id), 'label'),
          redis.call('HINCRBY', job(id), 'attempts', 1), redis.call('HGET', job(id), 'payload')}""",
    "renew": "for i = 2, #ARGV do redis.call('ZADD', due, 'XX', score(now + ARGV[1]), ARGV[i]) end",
    "finish": """
        if retire(ARGV[1]) == 0 then return end
        redis.call('HDEL', job(ARGV[1]), 'payload')
        redis.call('HSET', job(ARGV[1]), 'state', ARGV[2], 'outcome', ARGV[3])
        if ARGV[5] ~= '' then
          redis.call('HSET', job(ARGV[1]), 'solve', ARGV[5])
          redis.call('SADD', holders(ARGV[5]), ARGV[1])
          redis.call('PEXPIRE', holders(ARGV[5]), ARGV[4])
        end
        redis.call('PEXPIRE', job(ARGV[1]), ARGV[4])""",
    "holding": "return redis.call('SMEMBERS', holders(ARGV[1]))",
    "erase": """
        if redis.call('EXISTS', job(ARGV[1])) == 0 then return end
        unlink(ARGV[1])
        redis.call('HSET', job(ARGV[1]), 'label', ARGV[2])""",
    "delete": "for _, id in ipairs(ARGV) do retire(id) unlink(id) redis.call('DEL', job(id)) end",
    "get": """
        local rows = {}
        for i = 2, #ARGV do
          rows[i - 1] = redis.call('HMGET', job(ARGV[i]), 'label', 'attempts', 'state', ARGV[1])
        end
        return rows""",
    "trim": "return redis.call('ZCARD', due)",
}


class RedisJobs:
    def __init__(self, client: redis.Redis, max_age_s: float) -> None:
        self._run = Scripts(client, "jobs", _JOBS, _JOB_SCRIPTS)
        self._max_age_ms = int(1000 * max_age_s)

    def add(self, jobs: Sequence[NewJob], limit: int, owner: str = "") -> bool:
        fields: list[str | bytes] = []
        for job in jobs:
            fields += job.id, job.label, seal(job.id, job.payload)
        return bool(self._run("add", limit, owner, *fields))

    def claim(self, lease_s: float) -> Claim | None:
        if (row := self._run("claim", lease_s)) is None:
            return None
        job_id = row[0].decode()
        return Claim(job_id, (row[1] or b"").decode(), row[2], unseal(job_id, row[3]))

    def renew(self, ids: Sequence[str], lease_s: float) -> None:
        self._run("renew", lease_s, *ids)

    def finish(self, job_id: str, state: str, outcome: bytes, solve: str = "") -> None:
        self._run("finish", job_id, state, seal(job_id, outcome), self._max_age_ms, solve)

    def holding(self, solve: str) -> list[str]:
        return [job_id.decode() for job_id in self._run("holding", solve)]

    def erase(self, job_id: str, label: str) -> None:
        self._run("erase", job_id, label)

    def delete(self, ids: Sequence[str]) -> None:
        self._run("delete", *ids)

    def get(self, ids: Sequence[str], *, outcomes: bool) -> list[StoredJob | None]:
        rows = self._run("get", "outcome" if outcomes else "", *ids)
        return [
            label and StoredJob(label.decode(), int(attempts), state.decode(), unseal(key, outcome))
            for key, (label, attempts, state, outcome) in zip(ids, rows, strict=True)
        ]

    def trim(self) -> int:
        return int(self._run("trim"))
