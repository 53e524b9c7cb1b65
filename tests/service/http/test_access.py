import pytest
from starlette.datastructures import Headers

from testkit.harness.farm import Server
from testkit.harness.servers import run_tilesat
from testkit.inputs.small_modules import squares
from tilesat.clients import Client, InputError
from tilesat.service.calls import rules_version
from tilesat.service.http.access import AccessPolicy
from tilesat.service.settings import Settings

ANN, BOB = {"authorization": "Bearer ann-token"}, {"authorization": "Bearer bob-token"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    (folder / "tokens").write_bytes(b"\xef\xbb\xbfann-token\r\n\r\n# for Bob\r\n bob-token \r\n")
    with Server(folder, "--token-file", folder / "tokens", "--allow-host", "Farm.test") as server:
        yield server


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic ann-token", "Bearer #"])
@pytest.mark.parametrize("path", ["/v1/solves", "/v1/jobs/a-0", "/metrics"])
def test_data_needs_a_valid_token(server, path, header):
    response = server.http.get(path, headers={"authorization": header})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json"])
def test_probes_and_the_schema_need_none(server, path):
    assert server.http.get(path).status_code == 200


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("/healthz", "192.0.2.7:8471", 200),
        ("/readyz", "[2001:db8::7]:8471", 200),
        ("/readyz", "tilesat.default.svc", 200),
        ("/metrics", "192.0.2.7:8471", 200),
        ("/metrics", "other.test", 403),
        ("/v1/solves", "192.0.2.7:8471", 403),
    ],
)
def test_a_probe_may_name_the_server_by_its_address(server, path, host, status):
    assert server.http.get(path, headers=ANN | {"host": host}).status_code == status


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/v1/limits", "/v1/solves/none"])
def test_head_is_get_without_the_body(server, path):
    head, get = (server.http.request(method, path, headers=ANN) for method in ("HEAD", "GET"))
    assert (head.status_code, head.content) == (get.status_code, b"")
    assert int(head.headers["content-length"]) == len(get.content)


def test_a_server_says_which_rules_it_has_and_how_large_a_module_may_be(server):
    about = server.http.get("/v1/limits", headers=ANN).json()
    assert (about["rules"], about["max_module_bytes"]) == (rules_version(), 32 << 20)


def test_one_tokens_solves_cache_and_jobs_are_invisible_to_another(server):
    solved = server.solve(squares(), headers=ANN)
    job = server.post(squares(), "/v1/jobs", ANN).json()["id"]
    solve = f"/v1/solves/{solved['id']}"
    paths = [solve, f"{solve}/smt2", f"/v1/jobs/{job}", f"/v1/batches/{job[:-2]}"]
    assert [server.http.get(path, headers=BOB).status_code for path in paths] == [404] * 4
    assert server.http.delete(solve, headers=BOB).status_code == 404
    assert server.http.delete(f"/v1/jobs/{job}", headers=BOB).status_code == 404
    assert server.http.put(f"{solve}/sources", headers=BOB, json={}).status_code == 404
    assert server.http.get("/v1/solves", headers=BOB).json()["solves"] == []
    assert [server.http.get(path, headers=ANN).status_code for path in paths] == [200] * 4
    assert not server.solve(squares(), headers=BOB)["cached"]
    assert server.solve(squares(), headers=ANN)["cached"]
    assert "-token" not in server.log.read_text()


def test_the_client_sends_the_token_from_the_environment(server, monkeypatch):
    with pytest.raises(InputError, match="TILESAT_TOKEN"):
        Client(server.url).solve(squares("by_client"))
    monkeypatch.setenv("TILESAT_TOKEN", "ann-token")
    assert Client(server.url).solve(squares("by_client")).status == "optimal"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:8471", 200),
        ("farm.test", 200),
        ("other.test", 403),
        ("127.0.0.1.other.test", 403),
        ("[", 403),
    ],
)
def test_on_loopback_a_foreign_host_is_refused(server, host, status):
    assert server.http.get("/v1/solves", headers=ANN | {"host": host}).status_code == status


@pytest.mark.parametrize(
    "header",
    [
        {"origin": "https://other.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_post_from_another_site_is_refused(server, header):
    assert server.post(squares(), headers=ANN | header).json()["code"] == "cross_site"


def test_a_post_from_the_servers_own_page_is_not(server):
    own = {"origin": server.url, "sec-fetch-site": "same-origin"}
    assert server.post(squares("own"), headers=ANN | own).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "farm.test"])
def test_listening_beyond_loopback_needs_tokens_or_the_flag(host):
    with pytest.raises(InputError, match=r"--token-file.*--allow-anonymous"):
        AccessPolicy(Settings(), host)
    access = AccessPolicy(Settings(allow_anonymous=True), host)
    assert access.admit("GET", "/v1/solves", Headers({"host": "any.test"})) == ""


@pytest.mark.parametrize("content", [b"", b"# none\n\n", b"two words", "token".encode("utf-16")])
def test_a_token_file_that_cannot_be_meant_is_refused(tmp_path, content):
    (tmp_path / "tokens").write_bytes(content)
    with pytest.raises(InputError, match="tokens"):
        AccessPolicy(Settings(token_file=tmp_path / "tokens"), "127.0.0.1")


def test_a_port_in_use_is_a_usage_error(server):
    run = run_tilesat("serve", "--port", server.url.rpartition(":")[2], timeout=120)
    assert run.returncode == 2 and "cannot listen" in run.stderr
