import asyncio
import os
import signal

import pytest
from farm import until

from tilesat.encoders.errors import InputError
from tilesat.service import workers as workers_module
from tilesat.service.settings import Settings
from tilesat.service.workers import Workers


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


def test_the_queue_is_bounded_in_length_and_in_time(workers, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    blocked = workers.submit("os:open", pipe, os.O_RDONLY, timeout_s=60)
    until(blocked.running)
    with pytest.raises(InputError, match="no worker came free"):
        asyncio.run(workers.run("os:getpid", timeout_s=60))
    queued = workers.submit("builtins:abs", -3, timeout_s=60)
    with pytest.raises(InputError, match="limit of 1 requests"):
        workers.submit("os:getpid", timeout_s=60)
    pipe.write_text("")
    assert queued.result() == 3
