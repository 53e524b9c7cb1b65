import os
import time
from functools import partial

import pytest

from tilesat.clients.triton import cores
from tilesat.clients.triton.tiles import pool
from tilesat.service.workers.process import Ended


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Of three cores, which no other test claims."""
    first = 1000 * os.getpid()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(first, first + 3)))
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    return tmp_path


@pytest.fixture
def new_pool(host):
    made = []

    def new():
        made.append(pool.Pool(bool))
        made[-1].grow()
        return made[-1]

    yield new
    for each in made:
        each.close()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("quota", "variables", "share"),
    [
        ("max 100000", {}, 3),
        ("150000 100000", {}, 2),
        ("max 100000", {"LOCAL_WORLD_SIZE": "2"}, 1),
        ("max 100000", {"LOCAL_WORLD_SIZE": "8"}, 1),
        ("max 100000", {"SLURM_NTASKS_PER_NODE": "4(x2)"}, 3),
    ],
)
def test_a_process_keeps_to_its_share_of_the_jobs_cores(host, monkeypatch, quota, variables, share):
    (host / "cpu.max").write_text(quota + "\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert cores.share() == share


def test_pools_of_one_host_share_its_cores_and_get_them_back(new_pool):
    first, second = new_pool(), new_pool()
    assert (first.idle, second.idle) == (3, 1)
    first.close()
    eventually(lambda: second.grow() or second.idle == 3)


def test_its_processes_see_no_gpu_and_end_when_idle(new_pool, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.1)
    made = new_pool()
    assert made.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result() == ""
    worker = made.submit(os.getpid).result()
    eventually(lambda: not os.path.exists(f"/proc/{worker}"))
    assert made.submit(abs, -1).result() == 1


def test_a_crash_fails_its_own_task_alone(new_pool):
    made = new_pool()
    assert isinstance(made.submit(partial(os._exit, 3)).exception(), Ended)
    assert isinstance(made.submit(int, "x").exception(), ValueError)
    assert made.submit(abs, -1).result() == 1


def test_a_task_sees_the_knobs_as_they_are_when_it_is_given(new_pool, monkeypatch):
    made = new_pool()
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert made.submit(os.getenv, "TRITON_DISABLE_LINE_INFO").result() == "1"
    monkeypatch.delenv("TRITON_DISABLE_LINE_INFO")
    assert made.submit(os.getenv, "TRITON_DISABLE_LINE_INFO").result() is None
