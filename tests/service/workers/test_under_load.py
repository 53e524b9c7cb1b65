"""Tokens that share one worker, on one machine and in a cluster."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from testkit.harness.farm import Node, Redis, Server, solving, until
from testkit.inputs.small_modules import slow, squares

A, B = ({"authorization": f"Bearer {name * 24}"} for name in "ab")


@pytest.fixture(scope="module", params=["one machine", "cluster"])
def farm(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    (tokens := folder / "tokens").write_text(f"{'a' * 24}\n{'b' * 24}\n")
    settings = {"token_file": tokens, "max_queue": 2, "max_jobs": 40, "queue_timeout_s": 20}
    with ExitStack() as stack:
        if request.param == "cluster":
            redis = stack.enter_context(Redis(folder / "redis"))
            settings["broker"] = redis.url
            node = stack.enter_context(Node(folder / "node", redis.url))
        server = stack.enter_context(Server(folder / "server", **settings))
        yield SimpleNamespace(server=server, workers=node if "broker" in settings else server)


def submit(farm, modules, token=A):
    body = {"requests": [{"module": module} for module in modules]}
    return farm.server.http.post("/v1/batches", json=body, headers=token)


def states(farm, batch, token=A):
    found = farm.server.http.get(f"/v1/batches/{batch}", headers=token).json()
    return [job["state"] for job in found["jobs"]]


def freeze_when_solving(farm):
    """A stopped worker is a solve that never ends."""
    until(lambda: farm.server.post(squares(), headers=B, cache=False).is_success)
    busy = solving(farm.workers)

    def freeze():
        os.kill(worker := busy()[1], signal.SIGSTOP)
        return worker

    return freeze


def test_a_cancelled_job_frees_its_worker(farm):
    freeze = freeze_when_solving(farm)
    (job,) = submit(farm, [slow("cancelled")]).json()["jobs"]
    worker = freeze()
    assert farm.server.http.delete(f"/v1/jobs/{job['id']}", headers=A).is_success
    assert farm.server.post(squares("after_cancel"), headers=B).is_success
    until(lambda: worker not in farm.workers.family())


@pytest.mark.slow
def test_a_token_fills_only_its_own_queue_and_hanging_up_empties_it(farm):
    def give_up(name):
        with suppress(httpx.ReadTimeout):
            return farm.server.http.post("/v1/solve", content=slow(name), headers=A, timeout=4)

    freeze = freeze_when_solving(farm)
    with ThreadPoolExecutor(5) as threads:
        abandoned = threads.map(give_up, [f"left{number}" for number in range(4)])
        freeze()
        assert farm.server.post(squares("after_hang_up"), headers=B).is_success
    assert [reply.status_code for reply in abandoned if reply] == [429]
    assert "optimal" not in farm.server.http.get("/v1/solves", headers=A).text


@pytest.mark.slow
def test_a_request_and_another_tokens_job_pass_a_batch_whose_jobs_are_each_solved_once(farm):
    retries = farm.server.metric("tilesat_task_retries_total")
    batch = submit(farm, [squares(f"batch{number}", ops=1500) for number in range(40)]).json()["id"]
    assert submit(farm, [squares()] * 20).status_code == 429
    assert farm.server.post(squares("small"), headers=B).is_success
    other = submit(farm, [squares("other")], B).json()["id"]
    until(lambda: states(farm, other, B) == ["done"])
    assert states(farm, batch).count("queued") > 10
    until(lambda: set(states(farm, batch)) == {"done"})
    jobs = farm.server.http.get(f"/v1/batches/{batch}", headers=A).json()["jobs"]
    assert {job["attempts"] for job in jobs} == {1}
    assert farm.server.metric("tilesat_task_retries_total") == retries


@pytest.mark.slow
def test_jobs_outwait_the_limit_on_a_requests_time_in_the_queue(tmp_path):
    with (
        Redis(tmp_path / "redis") as redis,
        Node(tmp_path / "node", redis.url),
        Server(tmp_path / "server", broker=redis.url, queue_timeout_s=0.01) as server,
    ):
        jobs = [server.submit(slow(f"patient{number}")) for number in range(4)]
        assert [server.finished(job)["state"] for job in jobs] == ["done"] * 4
        assert server.metric("tilesat_task_retries_total") == 0
