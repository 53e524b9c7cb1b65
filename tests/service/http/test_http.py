import base64
import gzip
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testkit.harness.farm import Server, solving, until
from testkit.inputs.small_modules import bytecode, conflict, slow, squares
from tilesat.clients import Client, LayoutConflict


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("http"), max_queue=1, max_jobs=5) as server:
        server.solve(squares("warm"))
        yield server


def test_every_form_of_body_gives_the_answer_that_this_process_gives(server):
    text = squares("forms")
    here = Client().solve(text, "sm_90a", presolve=False)
    fields = {"target": "sm_90a", "options": {"presolve": False}}
    query = {"target": "sm_90a", "presolve": "false"}
    encoded = {"module": base64.b64encode(text.encode()).decode(), "encoding": "base64"}
    responses = [
        server.http.post("/v1/solve", json={"module": text} | fields),
        server.http.post("/v1/solve", json=encoded | fields),
        server.http.post("/v1/solve", json={"module": text}, params=query),
        server.post(text, **query),
        server.post(gzip.compress(text.encode()), headers={"content-encoding": "gzip"}, **query),
    ]
    assert {(r.json()["id"], r.json()["module"]) for r in responses} == {(here.id, here.module)}
    assert [response.json()["cached"] for response in responses] == [False] + [True] * 4
    assert server.solve(bytecode(text), **query)["cached"]


def test_a_gzip_body_may_have_several_members_cut_anywhere(server):
    text = squares("members").encode()
    body = b"".join(gzip.compress(text[at : at + 200]) for at in range(0, len(text), 200))
    padded, headers = body + bytes(512), {"content-encoding": "gzip"}
    for content in (body, (padded[at : at + 7] for at in range(0, len(padded), 7))):
        assert server.solve(content, headers=headers)["id"] == server.solve(text)["id"]


def test_a_list_in_a_query_may_be_given_in_parts(server):
    def stored(**query):
        server.post(conflict("parts"), **query)
        (row,) = server.http.get("/v1/solves?limit=1").json()["solves"]
        return server.http.get(f"/v1/solves/{row['id']}").json()["request"]["options"]

    options = stored(force=["1=A;2=B", "3=C"], set_aside=["4", "5,6"], alternatives=[1, 2])
    assert [force["value"] for force in options["force"]] == [1, 2, 3]
    assert (options["set_aside"], options["alternatives"]) == ([4, 5, 6], 2)


def test_a_solve_without_the_cache_has_no_link_and_sends_no_sources(server, tmp_path):
    (source := tmp_path / "model.py").write_text("x = 1")
    stored = server.solve(module := squares("unlinked", file=str(source)))
    client = Client(server.url, send_sources=True)
    assert client.link(client.solve(module, cache=False)) is None
    assert server.http.get(f"/v1/solves/{stored['id']}").json()["sources"] == {}


def test_a_conflict_is_a_result_and_the_client_links_to_it(server):
    assert server.solve(conflict())["status"] == "unsat"
    with pytest.raises(LayoutConflict) as caught:
        Client(server.url).solve(conflict(file="other.py"))
    result = caught.value.result
    assert result.cached and "other.py:11" in str(caught.value)
    assert f"{server.url}/#/solves/{result.id}" in str(caught.value)
    assert server.http.get(f"/v1/solves/{result.id}").json()["summary"]["status"] == "unsat"


def test_identical_requests_in_flight_are_solved_once(server):
    solved, module = 'tilesat_results_total{outcome="optimal",verb="solve"}', slow("together")
    before = server.metric(solved)
    with ThreadPoolExecutor(8) as threads:
        modules = {result["module"] for result in threads.map(server.solve, [module] * 8)}
    assert len(modules) == 1 and server.metric(solved) == before + 1


def test_a_full_queue_answers_429_but_still_serves_hits_and_a_patient_client(server):
    busy = solving(server)
    with ThreadPoolExecutor(3) as threads:
        running = threads.submit(server.solve, slow("running"))
        os.kill(worker := busy()[1], signal.SIGSTOP)
        try:
            queued = threads.submit(server.solve, squares("queued"))
            until(lambda: server.metric("tilesat_solves_in_flight") == 2)
            refused = server.post(squares("refused"))
            assert server.solve(squares("warm"))["cached"]
            patient = threads.submit(Client(server.url).solve, squares("patient"))
            until(lambda: server.metric('tilesat_results_total{outcome="busy",verb="solve"}') >= 2)
        finally:
            os.kill(worker, signal.SIGCONT)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert running.result()["status"] == queued.result()["status"] == patient.result().status


def test_history_is_paged_filtered_and_has_the_request_and_the_result(server):
    ids = [server.solve(squares(f"listed{n}"), name=f"dir/{n}.mlir")["id"] for n in range(3)]
    server.solve(squares("listed0"), name="dir/0.mlir")
    first = server.http.get("/v1/solves", params={"q": "LISTED", "limit": 2}).json()
    rest = server.http.get("/v1/solves", params={"q": "listed", "before": first["next"]}).json()
    assert [solve["id"] for solve in first["solves"] + rest["solves"]] == [ids[0], ids[2], ids[1]]
    assert rest["next"] is None and [solve["hits"] for solve in first["solves"]] == [1, 0]
    assert not server.http.get("/v1/solves?q=listed&status=unsat").json()["solves"]
    stored = server.http.get(f"/v1/solves/{ids[1]}").json()
    assert (stored["request"]["module"], stored["sources"]) == (squares("listed1"), {})
    again = server.http.post("/v1/solve", json=stored["request"]).json()
    assert (again["id"], again["module"]) == (ids[1], stored["result"]["module"])
    assert server.http.delete(f"/v1/solves/{ids[1]}").status_code == 204
    assert server.http.get(f"/v1/solves/{ids[1]}").json()["code"] == "not_found"


def test_a_stored_solve_exports_a_problem_that_z3_solves(server):
    solved = server.solve(squares("exported"))
    smt2 = server.http.get(f"/v1/solves/{solved['id']}/smt2").text
    z3 = [Path(sys.executable).with_name("z3"), "-in"]
    assert subprocess.check_output(z3, input=smt2, text=True).startswith("sat")


def test_source_files_are_sent_only_by_choice_and_only_if_python(server, tmp_path):
    (source := tmp_path / "módel.py").write_text("x = 1\n")
    (secret := tmp_path / "key.pem").write_text("secret")
    module = squares(file=source).replace(f'{source}":10', f'{secret}":10')

    def stored(**choice):
        result = Client(server.url, **choice).solve(module)
        return server.http.get(f"/v1/solves/{result.id}").json()["sources"]

    assert stored() == {}
    assert stored(send_sources=True) == {str(source): "x = 1\n"}


def test_each_job_of_a_batch_ends_in_its_own_result_or_error(server):
    requests = [{"module": module} for module in (squares("job"), conflict("job"), "nonsense")]
    accepted = server.http.post("/v1/batches", json={"requests": requests})
    assert accepted.status_code == 202
    batch = server.http.get(accepted.headers["location"], params={"wait_s": 30}).json()
    assert batch["finished"]
    solved, unsat, failed = (server.finished(job["id"]) for job in batch["jobs"])
    assert solved["result"]["module"] == Client().solve(squares("job")).module
    assert (unsat["state"], unsat["result"]["status"]) == ("done", "unsat")
    assert (failed["state"], failed["error"]["code"]) == ("failed", "parse_error")


def test_jobs_past_the_limit_are_refused_and_a_waiting_job_can_be_cancelled(server):
    refused = server.http.post("/v1/batches", json={"requests": [{"module": "a"}] * 6})
    assert refused.status_code == 429 and "limit of 5" in refused.json()["detail"]
    first, second = server.submit(slow("ahead")), server.submit(squares("cancelled"))
    assert server.http.delete(f"/v1/jobs/{second}").json()["state"] == "cancelled"
    assert [server.finished(job)["state"] for job in (first, second)] == ["done", "cancelled"]
    assert server.http.delete(f"/v1/jobs/{first}").json()["state"] == "done"


def test_logs_are_json_with_the_requests_id_and_without_its_module(server):
    response = server.post(squares("private_name"), headers={"x-request-id": "build-7"})
    assert response.headers["x-request-id"] == "build-7"
    assert (
        server.http.get("/healthz", headers={"x-request-id": 'a"b'}).headers["x-request-id"]
        != 'a"b'
    )
    (line,) = until(lambda: [x for x in server.log_lines() if x.get("request_id") == "build-7"])
    assert (line["status"], line["solve"]) == (200, response.json()["id"])
    assert "private_name" not in server.log.read_text()


def test_metrics_count_by_route_and_not_by_path(server):
    sample = 'tilesat_http_requests_total{route="/v1/solves/{solve_id}",status="404"}'
    before = server.metric(sample)
    server.http.get("/v1/solves/none")
    assert server.metric(sample) == before + 1


def test_a_hook_with_a_url_imports_neither_z3_nor_fastapi(server):
    program = f"""
import sys
from tilesat.clients import mosaic_gpu
with mosaic_gpu.install({server.url!r}, on_error="raise") as hook:
    assert hook.solve(sys.stdin.read()).status == "optimal"
print(sorted({{"z3", "fastapi", "triton"}} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", program], input=squares(), text=True)
    assert output == "[]\n"
