"""A server's side of the cluster. It sends a task, watches over it, and sends it again if lost.

Celery would hand a dead node's task to another only after its visibility time-out, and knows
nothing of tasks that a restart of Redis has erased.
"""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kombu.exceptions import KombuError

from ..encoders.errors import InputError
from .broker import ANY_NODE, QUEUE, TASK, create_celery, node_key, result_key
from .calls import Call
from .logs import request_id
from .problems import Problem
from .settings import Settings
from .store.interface import StoreError
from .store.redis import NAMESPACE, as_store_error, connect
from .workers import GRACE_S, busy, crashed, timed_out, waited_too_long

MAX_SENDS = 4

_log = logging.getLogger("tilesat")

# Of the servers that find a task lost, one sends another and the rest follow that one.
_JOIN = """
local current = redis.call('GET', KEYS[1])
if current and current ~= ARGV[1] then return current end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
return ARGV[2]"""
_LEAVE = """
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
redis.call('EXPIRE', KEYS[2], 30)"""


class _Lost(Exception):
    """The task will never be answered."""


class _Crashed(_Lost):
    """Its process died, on a node that lives."""


@dataclass
class _Flight:
    key: str
    """Names the task that identical calls, on any server, wait for."""
    task: str = ""
    deadline: float = 0.0
    node: str | None = None
    doubts: dict[str, float] = field(default_factory=dict)

    def lasts(self, doubt: str, holds: bool, seconds: float) -> bool:
        """Whether something has been so, at every look, for that long."""
        if not holds:
            self.doubts.pop(doubt, None)
            return False
        return time.monotonic() - self.doubts.setdefault(doubt, time.monotonic()) >= seconds


class Cluster:
    def __init__(self, settings: Settings, on_retry: Callable[[], None]) -> None:
        self._settings, self._on_retry = settings, on_retry
        self._redis = connect(settings.broker or "")
        self._join, self._leave = map(self._redis.register_script, (_JOIN, _LEAVE))
        self._celery = create_celery(settings, results=False)
        self._waiting = 0

    async def ready(self) -> bool:
        with as_store_error():
            return bool(await asyncio.to_thread(self._redis.exists, ANY_NODE))

    async def perform(self, call: Call) -> str:
        if self._waiting >= max(self._settings.max_queue, 1):
            raise busy(self._settings)
        self._waiting += 1
        name = call.exact_key if call.request.options.cache else secrets.token_hex(16)
        flight, crashes = _Flight(f"{NAMESPACE}flight:{name}"), 0
        try:
            for sends in range(MAX_SENDS):
                if sends:
                    self._on_retry()
                try:
                    await self._patiently(flight, self._send, call)
                    return await self._watch(flight, call)
                except _Lost as loss:
                    _log.warning("task %s is lost: %s", flight.task, loss)
                    if (crashes := crashes + isinstance(loss, _Crashed)) == 2:
                        raise crashed(str(loss)) from None
            raise InputError("unavailable", f"the cluster lost the task {MAX_SENDS} times")
        finally:
            self._waiting -= 1
            asyncio.get_running_loop().run_in_executor(None, self._end, flight)

    async def _patiently[T](
        self, flight: _Flight, step: Callable[[_Flight, Call], T], call: Call
    ) -> T:
        """Sits out a restart of Redis."""
        deadline = time.monotonic() + 2 * self._settings.lease_s
        while True:
            try:
                return await asyncio.to_thread(step, flight, call)
            except StoreError as error:
                flight.doubts.clear()
                if time.monotonic() > deadline:
                    raise InputError("unavailable", f"the broker is away: {error}") from None
            await asyncio.sleep(0.2)

    def _send(self, flight: _Flight, call: Call) -> None:
        mine, queue_s = secrets.token_hex(16), self._settings.queue_timeout_s
        life_s = int(queue_s + call.timeout_s + GRACE_S + 4 * self._settings.lease_s) + 1
        with as_store_error():
            flight.task = self._join([flight.key], [flight.task, mine, life_s]).decode()
            flight.node, flight.doubts, flight.deadline = None, {}, time.monotonic() + queue_s
            if flight.task != mine:
                return
            try:
                self._celery.send_task(
                    TASK,
                    (call.model_dump_json(), request_id.get()),
                    task_id=mine,
                    expires=queue_s + 60,
                    time_limit=call.timeout_s + GRACE_S,
                    argsrepr=call.id,
                )
            except (KombuError, OSError) as error:
                raise StoreError(f"Redis: {error}") from error

    async def _watch(self, flight: _Flight, call: Call) -> str:
        start = time.monotonic()
        while (result := await self._patiently(flight, self._look, call)) is None:
            await asyncio.sleep(min(0.004 + (time.monotonic() - start) / 25, 0.25))
        return result

    def _look(self, flight: _Flight, call: Call) -> str | None:
        """The result, or None if it is still worth waiting for."""
        with as_store_error(), self._redis.pipeline() as look:
            look.mget(result_key(flight.task), flight.key)
            look.llen(QUEUE)
            look.exists(ANY_NODE)
            look.exists(node_key(flight.node or ""))
            (stored, current), queued, any_node, its_node = look.execute()
        report, lease_s = json.loads(stored or "{}"), self._settings.lease_s
        if report.get("status") in ("SUCCESS", "FAILURE", "REVOKED"):
            return _result(report, call)
        if current != flight.task.encode():
            raise _Lost("Redis has forgotten it")
        if flight.node is None and report.get("status") == "STARTED":
            flight.node = report["result"]["hostname"]
            flight.deadline = time.monotonic() + call.timeout_s + GRACE_S + 2 * lease_s
        elif flight.node is not None:
            if flight.lasts("silent", not its_node, lease_s / 2):
                raise _Lost(f"its node {flight.node} is gone")
            if time.monotonic() > flight.deadline:
                raise timed_out(call.timeout_s)
        elif flight.lasts("no nodes", not any_node, lease_s):
            raise InputError("unavailable", "no worker is running: start `tilesat worker`")
        elif flight.lasts("vanished", not queued, lease_s):
            raise _Lost("it left the queue, and no node began it")
        elif time.monotonic() > flight.deadline:
            raise waited_too_long(self._settings)
        return None

    def _end(self, flight: _Flight) -> None:
        try:
            with as_store_error():
                self._leave([flight.key, result_key(flight.task)], [flight.task])
        except StoreError as error:
            _log.info("task %s is left to expire: %s", flight.task, error)


def _result(report: dict[str, Any], call: Call) -> str:
    reply = report["result"]
    if report["status"] == "SUCCESS":
        if "problem" in reply:
            raise Problem.model_validate(reply["problem"]).error()
        return str(reply["result"])
    kind, message = reply.get("exc_type"), str(reply.get("exc_message"))
    if kind == "TimeLimitExceeded":
        raise timed_out(call.timeout_s)
    if kind != "WorkerLostError":
        raise _Lost(f"its node reports {kind}")
    raise _Crashed(message.strip("[]'")[:200])
