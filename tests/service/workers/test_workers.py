import asyncio
import os
import signal

import pytest

from tilesat.encoders.errors import InputError
from tilesat.service.settings import Settings
from tilesat.service.workers import pool as workers_module
from tilesat.service.workers.pool import Workers
from tilesat.service.workers.scheduling import Turns


@pytest.fixture(scope="module")
def workers():
    settings = Settings(workers=1, max_queue=1, queue_timeout_s=0.05, worker_memory_bytes=1 << 30)
    workers = Workers(settings)
    yield workers
    workers.close()


def call(workers, task, *arguments, timeout_s=60):
    return workers.submit(task, *arguments, timeout_s=timeout_s).result()


@pytest.mark.parametrize(
    ("task", "argument", "timeout_s", "code"),
    [
        ("ctypes:string_at", 0, 60, "worker_crashed"),
        ("builtins:bytearray", 2 << 30, 60, "out_of_memory"),
        ("builtins:sum", range(1 << 60), 0.1, "timeout"),
    ],
)
def test_a_crash_a_flood_or_a_native_hang_costs_one_task(
    workers, monkeypatch, task, argument, timeout_s, code
):
    monkeypatch.setattr(workers_module, "GRACE_S", 0)
    with pytest.raises(InputError) as caught:
        call(workers, task, argument, timeout_s=timeout_s)
    assert caught.value.code == code
    assert call(workers, "builtins:abs", -3) == 3


def test_a_worker_killed_while_idle_is_replaced(workers):
    os.kill(first := call(workers, "os:getpid"), signal.SIGKILL)
    assert call(workers, "os:getpid") != first


def test_each_owners_queue_is_bounded_in_length_and_in_time(workers):
    async def scenario():
        def ask(owner, task="os:getpid", *arguments):
            return asyncio.create_task(workers.run(task, *arguments, timeout_s=60, owner=owner))

        running, *waiting = ask("a", "time:sleep", 60), ask("a"), ask("a"), ask("b")
        refusals = await asyncio.gather(*waiting, return_exceptions=True)
        running.cancel()
        await asyncio.wait([running])
        return [refusal.detail for refusal in refusals], await ask("a", "builtins:abs", -3)

    (late, refused, other), answer = asyncio.run(scenario())
    assert "no worker came free" in late and "no worker came free" in other
    assert ("limit of 1 requests" in refused, answer) == (True, 3)


def test_requests_go_before_jobs_and_owners_take_turns():
    turns, served = Turns(Settings(workers=1)), []

    async def ask(name):
        async with turns.worker(name[0], job=name.endswith("job")):
            served.append(name)
            await asyncio.sleep(0)

    async def scenario():
        await asyncio.gather(*map(ask, ["a1", "a job", "a2", "a3", "a4", "b1", "b2"]))

    asyncio.run(scenario())
    assert served == ["a1", "a2", "b1", "a3", "b2", "a4", "a job"]
