"""A cluster's tasks in Redis: servers add them and wait, and nodes take them in turn.

A task lives only while some server goes on asking after it, and is a node's only while that node
goes on holding it. Nothing here has to outlive a restart: a server adds again what is missing.
"""

from typing import NamedTuple

import redis

from .scripts import NAMESPACE, Scripts, as_store_error

_NAME = "scheduler"
_SHARED = """
local queue, nodes, turns = at .. 'queue', at .. 'nodes', at .. 'turns'
local JOBS = 1e15
local function task(id) return at .. 'task:' .. id end
local function number(key, field) return tonumber(redis.call('HGET', key, field) or 0) end
local function enqueue(id, rank)
  redis.call('ZADD', queue, string.format('%.0f', rank), id)
  redis.call('LPUSH', at .. 'bell', 1)
  redis.call('LTRIM', at .. 'bell', 0, 255)
end
local function workers()
  redis.call('ZREMRANGEBYSCORE', nodes, '-inf', score(now))
  local total = 0
  for _, node in ipairs(redis.call('ZRANGE', nodes, 0, -1)) do
    total = total + tonumber(string.match(node, '^%d+'))
  end
  return total
end
"""
_SCRIPTS = {
    "add": """
        local id, waiter, life, job, owner, payload = unpack(ARGV)
        if redis.call('HSETNX', task(id), 'payload', payload) == 1 then
          local turn = math.max(number(turns, job .. ':' .. owner), number(turns, job)) + 1
          redis.call('HSET', turns, job .. ':' .. owner, turn)
          enqueue(id, job * JOBS + turn)
        end
        redis.call('HSET', task(id), 'waiter:' .. waiter, 1)
        redis.call('PEXPIRE', task(id), life)""",
    "look": """
        local id, life = unpack(ARGV)
        if redis.call('PEXPIRE', task(id), life) == 0 then return end
        local node, reply = unpack(redis.call('HMGET', task(id), 'node', 'reply'))
        if node and not reply and number(task(id), 'held') < now then
          redis.call('HDEL', task(id), 'node')
          redis.call('HINCRBY', task(id), 'losses', 1)
          enqueue(id, 0)
          node = false
        end
        return {reply, node and 1 or 0, number(task(id), 'losses'), workers()}""",
    "leave": """
        local id, waiter = unpack(ARGV)
        redis.call('HDEL', task(id), 'waiter:' .. waiter)
        for _, field in ipairs(redis.call('HKEYS', task(id))) do
          if string.find(field, '^waiter:') then return end
        end
        redis.call('DEL', task(id))
        redis.call('ZREM', queue, id)""",
    "take": """
        local node, lease = unpack(ARGV)
        while true do
          local id, rank = unpack(redis.call('ZPOPMIN', queue))
          if not id then return end
          local payload = redis.call('HGET', task(id), 'payload')
          if payload then
            rank = tonumber(rank)
            if rank > 0 then redis.call('HSET', turns, math.floor(rank / JOBS), rank % JOBS) end
            redis.call('HSET', task(id), 'node', node, 'held', score(now + lease))
            return {id, payload}
          end
        end""",
    "hold": """
        local node, lease, capacity, unwanted = ARGV[1], ARGV[2], ARGV[3], {}
        redis.call('ZADD', nodes, score(now + lease), capacity .. ':' .. node)
        for i = 4, #ARGV do
          if redis.call('HGET', task(ARGV[i]), 'node') == node then
            redis.call('HSET', task(ARGV[i]), 'held', score(now + lease))
          else
            table.insert(unwanted, ARGV[i])
          end
        end
        return unwanted""",
    "finish": """
        local id, node, reply = unpack(ARGV)
        if redis.call('HGET', task(id), 'node') == node then
          redis.call('HSET', task(id), 'reply', reply)
        end""",
    "workers": "return workers()",
}


class Progress(NamedTuple):
    reply: bytes | None
    running: bool
    losses: int
    """How many nodes fell silent while they held it."""
    workers: int
    """Of the whole cluster."""


class Tasks:
    def __init__(self, client: redis.Redis, lease_s: float) -> None:
        self._client, self._run = client, Scripts(client, _NAME, _SHARED, _SCRIPTS)
        self._lease_s, self._life_ms = lease_s, int(2000 * lease_s)

    def add(self, task: str, waiter: str, owner: str, job: bool, payload: str) -> None:
        """If the task is there already, the waiter joins it."""
        self._run("add", task, waiter, self._life_ms, int(job), owner, payload)

    def look(self, task: str) -> Progress | None:
        """Keeps it alive, and queues it again if its node is gone. None if Redis has lost it."""
        found = self._run("look", task, self._life_ms)
        return found and Progress(found[0], bool(found[1]), *found[2:])

    def leave(self, task: str, waiter: str) -> None:
        self._run("leave", task, waiter)

    def workers(self) -> int:
        return int(self._run("workers"))

    def take(self, node: str, wait_s: float) -> tuple[str, bytes] | None:
        """The task whose turn it is, and its payload. With none, waits for word of one."""
        if found := self._run("take", node, self._lease_s):
            return found[0].decode(), found[1]
        with as_store_error(self._client):
            self._client.blpop([f"{NAMESPACE}{_NAME}:bell"], wait_s)
        return None

    def hold(self, node: str, workers: int, tasks: list[str]) -> list[str]:
        """Says that the node is alive. Returns those of its tasks that are no longer its own."""
        return [task.decode() for task in self._run("hold", node, self._lease_s, workers, *tasks)]

    def finish(self, task: str, node: str, reply: str) -> None:
        self._run("finish", task, node, reply)
