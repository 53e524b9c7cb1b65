"""Two servers, worker nodes and a real Redis, and the faults of each."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from testkit.harness.farm import Node, Redis, Server, solving, until
from testkit.inputs.small_modules import bytecode, conflict, doubling_aliases, slow, squares
from tilesat.clients import Client

LEASE_S = 1.5


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Redis(folder / "redis") as redis:
        servers = [Server(folder / n, "--broker", redis.url, lease_s=LEASE_S) for n in "ab"]
        nodes = [Node(folder / name, redis.url, lease_s=LEASE_S) for name in "cd"]
        try:
            a, b, *_ = (process.ready() for process in servers + nodes)
            yield SimpleNamespace(redis=redis, a=a, b=b, nodes=nodes)
        finally:
            for process in servers + nodes:
                process.kill()


def right(module):
    return Client().solve(module, cache=False).module


def interrupted(cluster, name, fault):
    """The answer to a request whose worker met `fault(node, pid)` in mid-solve."""
    until(lambda: cluster.a.post(squares(), cache=False).is_success)
    busy = solving(*cluster.nodes)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(cluster.a.solve, slow(name))
        fault(*busy())
    assert answer.result()["module"] == right(slow(name))


def test_servers_share_the_cache_the_history_and_the_jobs(cluster):
    solved = cluster.a.solve(squares("shared"))
    assert solved["module"] == right(squares("shared")) and not solved["cached"]
    assert cluster.b.http.get(f"/v1/solves/{solved['id']}").json()["result"] == solved
    assert cluster.b.solve(squares("shared"))["cached"]
    cluster.a.solve(conflict())
    moved = cluster.b.finished(cluster.a.submit(conflict(file="moved.py")))["result"]
    assert moved["cached"] and "moved.py" in json.dumps(moved["conflict"])
    assert cluster.b.http.get("/readyz").status_code == 200


def test_identical_requests_to_different_servers_are_solved_once(cluster):
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda s: s.solve(slow("once")), (cluster.a, cluster.b))
    assert first["stats"]["seconds"] == second["stats"]["seconds"]


def test_bad_input_is_refused_as_on_one_machine(cluster):
    problem = cluster.a.post("module {\n  }}").json()
    assert (problem["code"], problem["location"]["line"]) == ("parse_error", 2)
    assert cluster.a.post(bytecode(doubling_aliases(26))).json()["code"] == "too_complex"


def test_a_killed_worker_process_costs_a_retry(cluster):
    interrupted(cluster, "process", lambda _, pid: os.kill(pid, signal.SIGKILL))
    assert cluster.a.metric("tilesat_task_retries_total") >= 1


def test_a_killed_nodes_task_goes_to_another_node(cluster):
    interrupted(cluster, "node", lambda node, _: node.kill())
    assert sum(node.process.poll() is None for node in cluster.nodes) == 1


def test_a_restart_of_redis_loses_neither_a_request_nor_a_job(cluster):
    jobs = {}

    def restart(*_):
        jobs.update({cluster.b.submit(squares(f"kept{n}")): squares(f"kept{n}") for n in range(3)})
        cluster.redis.kill()
        assert cluster.b.post(squares(), "/v1/jobs").status_code == 503
        assert cluster.b.http.get("/readyz").status_code == 503
        cluster.redis.start().ready()

    interrupted(cluster, "restart", restart)
    for job, module in jobs.items():
        assert cluster.a.finished(job)["result"]["module"] == right(module)


def test_a_request_outlives_a_redis_that_has_lost_everything(cluster):
    def wipe(*_):
        cluster.redis.kill()
        shutil.rmtree(cluster.redis.folder / "appendonlydir")
        cluster.redis.start().ready()

    interrupted(cluster, "wiped", wipe)


def test_a_node_drains_and_with_none_left_requests_are_refused_and_jobs_wait(cluster):
    interrupted(cluster, "drained", lambda node, _: node.process.terminate())
    for node in cluster.nodes:
        node.process.wait(90)
    job = cluster.b.submit(squares("waiting"))
    refused = cluster.a.post(squares("nobody"))
    assert refused.status_code == 503 and "no worker" in refused.json()["detail"]
    assert cluster.a.http.get("/readyz").status_code == 503
    cluster.nodes[0].start()
    assert cluster.a.finished(job)["result"]["module"] == right(squares("waiting"))
