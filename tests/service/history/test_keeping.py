"""What is deleted, or is not to be stored, is nowhere: not even in the bytes of a file."""

import re
import zlib
from contextlib import ExitStack, suppress

import pytest

from testkit.harness.farm import Node, Redis, Server, until
from testkit.inputs.small_modules import squares
from tilesat.clients import Client
from tilesat.service.settings import Settings
from tilesat.service.store import open_store


def _with_what_unzips(data):
    yield data
    for start in re.finditer(b"\x78\x01", data):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(data[start.start() : start.start() + 700])


def _everything_in(redis):
    with redis.client() as client:
        for key in client.scan_iter():
            yield key
            match client.type(key):
                case b"hash":
                    yield from client.hvals(key)
                case b"set":
                    yield from client.smembers(key)
                case b"zset":
                    yield from client.zrange(key, 0, -1)


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keeping")
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(folder / "r")) if request.param == "redis" else None
        server = Server(folder, *(["--broker", redis.url] if redis else []))
        stack.callback(server.kill)
        if redis:
            stack.enter_context(Node(folder / "node", redis.url))

        def holds(word):
            files = (file.read_bytes() for file in folder.glob("data/*"))
            stored = _everything_in(redis) if redis else files
            return any(word.encode() in part for data in stored for part in _with_what_unzips(data))

        server.holds = holds
        store = open_store(Settings(broker=redis and redis.url, data_dir=folder / "data"))
        store.cache.put("as an earlier version kept it", b"regret")
        yield server.ready()


def batch(server, *requests):
    accepted = server.http.post("/v1/batches", json={"requests": requests}).json()["id"]
    assert server.http.get(f"/v1/batches/{accepted}?wait_s=30").json()["finished"]
    return accepted


def test_a_request_without_the_cache_leaves_nothing(server):
    module, unstored = squares("hush"), {"name": "hush.mlir", "cache": False}
    solved = server.solve(module, **unstored)
    assert server.post(module + "}", **unstored).json()["code"] == "parse_error"
    assert server.post(module, timeout_s=-1, **unstored).json()["code"] == "bad_request"
    patient = {"module": module, "name": "hush", "options": {"cache": False, "timeout_s": 80_000}}
    assert server.http.post("/v1/solve", json=patient).json()["code"] == "bad_request"
    sources = {"hush.py": "hush"}
    assert server.http.put(f"/v1/solves/{solved['id']}/sources", json=sources).status_code == 404
    until(lambda: not server.holds("hush"), 10)


def test_a_job_without_the_cache_is_kept_until_it_is_fetched(server):
    quiet = {"module": squares("quiet"), "name": "quiet", "options": {"cache": False}}
    accepted = batch(server, quiet, {"module": squares("loud")})
    job = f"/v1/jobs/{accepted}-0"
    assert server.http.head(job).status_code == 200 and server.holds("quiet")
    assert server.http.get(job).json()["result"]["status"] == "optimal"
    assert server.http.get(job).status_code == 404
    until(lambda: not server.holds("quiet"), 10)
    listed = server.http.get(f"/v1/batches/{accepted}").json()["jobs"]
    assert [job["state"] for job in listed] == ["done", "done"]
    assert all(server.http.get(f"/v1/jobs/{accepted}-1").json()["result"] for _ in range(2))


def test_a_deleted_solve_is_gone_with_all_that_came_of_it(server):
    other, module = squares("bystander"), squares("regret")
    server.solve(other)
    solved = server.solve(module, name="regret.mlir")
    path = f"/v1/solves/{solved['id']}"
    server.http.put(f"{path}/sources", json={"model.py": "regret"}).raise_for_status()
    server.http.get(f"{path}/smt2").raise_for_status()
    server.solve(module, view=True)
    accepted = batch(server, {"module": module, "name": "regret.mlir"}, {"module": other})
    assert server.holds("regret")
    assert server.http.delete(path).status_code == 204
    until(lambda: not server.holds("regret") and not server.holds(solved["id"]), 10)
    assert server.http.get(f"/v1/jobs/{accepted}-0").status_code == 404
    assert len(server.http.get(f"/v1/runs/{accepted}").json()["kernels"]) == 1
    assert server.solve(other)["cached"] and not server.solve(module)["cached"]


def test_a_deleted_copy_of_a_kernel_is_not_rebuilt_from_the_first(server):
    server.solve(squares("copied"))
    moved = squares("copied", file="elsewhere.py")
    solved = server.solve(moved)
    assert solved["cached"]
    server.http.delete(f"/v1/solves/{solved['id']}").raise_for_status()
    assert not server.solve(moved)["cached"]


def test_a_deleted_run_is_gone_with_its_jobs(server):
    report = {"command": ["python", "unsaid.py"] * 3000}
    server.http.put("/v1/runs/mine", json=report).raise_for_status()
    accepted = batch(server, {"module": squares("batched")})
    assert server.holds("unsaid") and server.holds(accepted)
    for run in ("mine", accepted):
        assert server.http.delete(f"/v1/runs/{run}").status_code == 204
    assert not server.holds("unsaid") and not server.holds(accepted)


@pytest.mark.parametrize("setting", [("CACHE_BYTES", "0"), ("CACHE_DAYS", "1e-9")])
def test_a_cache_that_is_off_or_past_its_age_serves_nothing(tmp_path, monkeypatch, setting):
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path))
    assert [Client().solve(squares()).cached for _ in range(2)] == [False, True]
    monkeypatch.setenv(f"TILESAT_{setting[0]}", setting[1])
    assert not Client().solve(squares()).cached
