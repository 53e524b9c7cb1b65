"""One machine's faults: nothing that was accepted is lost, and no answer is wrong."""

import os
import resource
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from testkit.harness.farm import Server, solving, until
from testkit.inputs.small_modules import slow, squares
from tilesat.clients import Client


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("faults"), lease_s=1) as server:
        yield server


@pytest.fixture(autouse=True)
def running(server):
    if server.process.poll() is not None:
        server.start().ready()
    server.solve(squares("warm"), cache=False)


def right(module):
    return Client().solve(module, cache=False).module


def test_a_worker_killed_in_mid_solve_is_replaced_and_the_request_answered(server):
    busy = solving(server)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.solve, slow("killed"))
        os.kill(busy()[1], signal.SIGKILL)
    assert answer.result()["module"] == right(slow("killed"))
    assert server.metric("tilesat_task_retries_total") == 1


def test_a_stuck_worker_is_killed_and_its_request_is_unknown(server):
    busy = solving(server)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.solve, slow("stuck"), timeout_s=0.5)
        os.kill(worker := busy()[1], signal.SIGSTOP)
    assert (answer.result()["status"], answer.result()["module"]) == ("unknown", None)
    assert worker not in server.family()


def test_on_a_full_disk_solves_go_on_and_jobs_are_refused_or_kept(server):
    def limit_files(size):
        for pid in server.family():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    busy = solving(server)
    accepted = server.submit(slow("accepted"))
    busy()
    limit_files(0)
    try:
        assert server.solve(squares("no_room"))["module"] == right(squares("no_room"))
        assert server.metric('tilesat_store_errors_total{store="history"}') >= 1
        refused = server.post(squares("refused"), "/v1/jobs")
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
    finally:
        limit_files(resource.RLIM_INFINITY)
    assert server.finished(accepted)["result"]["module"] == right(slow("accepted"))
    assert [server.solve(squares("no_room"))["cached"] for _ in range(2)] == [False, True]


def test_jobs_history_and_cache_survive_sigkill_in_the_midst_of_writing(server):
    solved, accepted = server.solve(squares("before")), {}

    def submit_until_it_dies(thread):
        with suppress(httpx.TransportError):
            for number in range(200):
                module = squares(f"job_{thread}_{number}")
                accepted[server.submit(module)] = module

    accepted[server.submit(slow("interrupted"))] = slow("interrupted")
    with ThreadPoolExecutor(3) as threads:
        writers = [threads.submit(submit_until_it_dies, thread) for thread in range(3)]
        until(lambda: len(accepted) > 25)
        server.process.kill()
    assert not any(writer.exception() for writer in writers)
    server.process.wait()
    # Its workers are not left behind.
    until(lambda: not server.family())
    server.start().ready()
    for job, module in accepted.items():
        assert server.finished(job)["result"]["module"] == right(module)
    assert server.http.get(f"/v1/solves/{solved['id']}").json()["result"] == solved
    assert server.solve(squares("before"))["cached"]
    for name in ("cache", "history", "jobs"):
        with closing(sqlite3.connect(server.folder / "data" / f"{name}.sqlite")) as file:
            assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_sigterm_finishes_what_was_begun_and_exits_cleanly(server):
    busy = solving(server)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(server.solve, slow("draining"))
        busy()
        job = server.submit(squares("draining_job"))
        until(lambda: server.http.get(f"/v1/jobs/{job}").json()["state"] != "queued")
        server.process.terminate()
    assert answer.result()["status"] == "optimal"
    assert server.process.wait(90) == 0
    until(lambda: not server.family())
    with closing(sqlite3.connect(server.folder / "data" / "jobs.sqlite")) as file:
        assert file.execute("SELECT state FROM jobs WHERE id = ?", [job]).fetchall() == [("done",)]
