"""The history and the runs, through a real server."""

import pytest

from testkit.harness.farm import Server
from testkit.inputs.small_modules import bytecode, conflict, squares
from tilesat.service.reports import KernelReport, RunReport


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("history"), max_module_bytes=20_000) as server:
        yield server


def listed(server, **search):
    return server.http.get("/v1/solves", params=search).raise_for_status().json()["solves"]


def test_every_kind_of_failed_request_leaves_a_row(server):
    broken = squares().replace("mulf", "mulf (")
    server.post(broken, name="refused/broken.mlir")
    server.post(" " * 30_000, name="refused/large.mlir")
    server.post(squares(), "/v1/check", name="refused/patient.mlir", timeout_s=80_000)
    server.http.post("/v1/jobs", json={"module": "!", "encoding": "base64", "name": "refused/job"})
    rows = listed(server, q="refused/")
    codes = ["bad_encoding", "bad_request", "too_large", "parse_error"]
    assert [(row["status"], row["error"]["code"]) for row in rows] == [("error", c) for c in codes]
    stored = server.http.get(f"/v1/solves/{rows[-1]['id']}").json()
    assert (stored["request"]["module"], stored["result"]) == (broken, None)
    assert stored["summary"]["error"]["location"]["line"] == 8
    assert server.http.get(f"/v1/solves/{rows[0]['id']}/smt2").status_code == 404
    assert server.http.delete(f"/v1/solves/{rows[0]['id']}").status_code == 204
    assert len(listed(server, q="refused/", status="failed")) == 3


def test_a_solve_is_found_by_its_id_its_function_and_its_file(server):
    module = squares('"größe"', file="src/maße.py")
    for request in (module, bytecode(module)):
        solved = server.solve(request)
        for words in (solved["id"][:10], "GRÖSSE", "maße.py", "src/ größe"):
            (row, *_) = listed(server, q=words)
            assert (row["id"], row["kernel"], row["line"]) == (solved["id"], "größe", 10)


def test_an_anonymous_kernel_is_named_by_its_request_or_its_source(server):
    module = squares("anonymous", file="partial.py", line=2)
    server.solve(module, name="scaled")
    solved = server.solve(module)
    sources = {"partial.py": "def shifted(x, by):\n    x = load()\n"}
    server.http.put(f"/v1/solves/{solved['id']}/sources", json=sources)
    assert [row["kernel"] for row in listed(server, q="partial.py")] == ["shifted", "scaled"]
    assert server.http.get(f"/v1/solves/{solved['id']}").json()["result"] == solved


def test_a_batch_is_a_run(server):
    modules = {"good.mlir": squares("good"), "unsat.mlir": conflict(), "empty.mlir": ""}
    requests = [{"module": module, "name": f"dir/{name}"} for name, module in modules.items()]
    batch = server.http.post("/v1/batches", json={"requests": requests}).json()
    assert server.http.get(f"/v1/batches/{batch['id']}?wait_s=30").json()["finished"]
    (row,) = [r for r in server.http.get("/v1/runs").json()["runs"] if r["id"] == batch["id"]]
    assert {name: n for name, n in row["counts"].items() if n} == {"changed": 1, "failed": 2}
    good, unsat, empty = server.http.get(f"/v1/runs/{batch['id']}").json()["kernels"]
    assert [kernel["name"] for kernel in (good, unsat, empty)] == list(modules)
    assert (good["cost"], good["waste"]) == (server.solve(modules["good.mlir"])["cost"], 0)
    assert "no layout" in unsat["reason"] and empty["status"] == "error"
    stored = server.http.get(f"/v1/solves/{empty['solve_id']}").json()
    assert stored["summary"]["error"]["code"] == "empty_module"


def test_a_report_is_stored_replaced_and_deleted(server):
    kernel = KernelReport(name="größe", compiler="triton", outcome="fallen_back", reason="no time")
    for kernels in ([], [kernel]):
        run = RunReport(id="mine", kernels=kernels).model_dump(mode="json")
        assert server.http.put("/v1/runs/mine", json=run).status_code == 204
    assert server.http.get("/v1/runs/mine").json() == run
    assert server.http.put("/v1/runs/a:b", json=run).status_code == 422
    assert server.http.put("/v1/runs/mine", json=run | {"format": 2}).status_code == 422
    lone = b'{"command": ["\\ud800"]}'
    headers = {"content-type": "application/json"}
    assert server.http.put("/v1/runs/mine", content=lone, headers=headers).status_code == 422
    assert server.http.delete("/v1/runs/mine").status_code == 204
    assert server.http.get("/v1/runs/mine").json()["code"] == "not_found"
