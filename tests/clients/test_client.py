"""The Client against servers that misbehave."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from testkit.harness.farm import free_port
from testkit.harness.lifetimes import leaving_no_frames
from testkit.inputs.small_modules import conflict, squares
from tilesat.clients import Client, InputError, LayoutConflict, NoAnswer
from tilesat.clients import client as client_module
from tilesat.clients.hook import Hook, TilesatWarning
from tilesat.clients.transport import remote

RESULT = (200, {}, {"id": "a", "status": "optimal", "dialect": "triton", "target": "sm_90"})
HANG, DROP = "hang", "drop"


def problem(status, code, **headers):
    return status, headers, {"status": status, "title": "", "code": code, "detail": f"it is {code}"}


@contextlib.contextmanager
def scripted(*replies):
    """Yields the URL of a server that gives these replies in turn, and the bodies it was sent."""
    bodies, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            reply = replies[min(len(bodies), len(replies)) - 1]
            if reply == HANG:
                over.wait()
            elif reply != DROP:
                self.send_response(reply[0])
                for name, value in reply[1].items():
                    self.send_header(name.replace("_", "-"), value)
                self.end_headers()
                self.wfile.write(json.dumps(reply[2]).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            over.set()
            server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(remote, "sleep", (pauses := []).append)
    return pauses


def test_it_backs_off_and_honours_retry_after(pauses):
    replies = DROP, (502, {}, "a proxy"), problem(429, "busy", retry_after="7"), RESULT
    with scripted(*replies) as (url, _):
        assert Client(url).solve("module").status == "optimal"
    assert pauses[0] <= pauses[1] < 7 < pauses[2]


def test_a_server_that_is_down_holds_up_only_the_first_request():
    with scripted(*[problem(503, "unavailable")] * 5, RESULT) as (url, bodies):
        client = Client(url)
        for tries in (4, 5):
            with pytest.raises(NoAnswer, match="it is unavailable"):
                client.solve("module")
            assert len(bodies) == tries
        assert client.solve("module").status == "optimal"


def test_a_server_that_hangs_is_given_up_on_and_then_left_alone(monkeypatch):
    monkeypatch.setattr(client_module, "PATIENCE_S", 0.1)
    with scripted(HANG) as (url, bodies):
        client = Client(url)
        for _ in range(3):
            with pytest.raises(NoAnswer, match="timed out"):
                client.solve("module", timeout_s=0.1)
    assert len(bodies) <= 1


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (problem(422, "parse_error"), InputError),
        (problem(422, "out_of_memory"), NoAnswer),
        (problem(500, "failed_check"), NoAnswer),
        ((404, {}, "someone else's server"), NoAnswer),
        ((200, {}, "someone else's server"), NoAnswer),
    ],
)
def test_what_would_fail_again_is_not_retried(reply, error):
    with scripted(reply) as (url, bodies), pytest.raises(error):
        Client(url).solve("module")
    assert len(bodies) == 1


@pytest.mark.parametrize(
    "reply", [HANG, DROP, problem(422, "parse_error"), problem(500, "failed_check"), (200, {}, "")]
)
def test_a_failed_request_keeps_none_of_the_programs_tensors(reply, monkeypatch):
    def ask():
        with contextlib.suppress(InputError, NoAnswer):
            return Client(url).solve("module", timeout_s=0.1)

    monkeypatch.setattr(client_module, "PATIENCE_S", 0.1)
    with scripted(reply) as (url, _):
        assert leaving_no_frames(ask) is None


def test_an_error_that_the_program_is_handling_keeps_its_traceback():
    with scripted(DROP) as (url, _), pytest.warns(TilesatWarning, match="no answer from"):
        try:
            raise MemoryError
        except MemoryError as error:
            assert Hook("mosaic_gpu", url, "stock").solve(squares()) is None
            assert error.__traceback__ is not None


def test_with_no_server_a_client_can_solve_here_and_a_hook_leaves_it_to_the_compiler():
    url = f"http://127.0.0.1:{free_port()}"
    client = Client(url, fallback=True)
    with pytest.warns(UserWarning, match="solving on this machine"):
        result = client.solve(squares())
    assert result.status == "optimal" and client.link(result) is None
    with pytest.warns(TilesatWarning, match="no answer from"):
        assert leaving_no_frames(lambda: Hook("mosaic_gpu", url, "stock").solve(squares())) is None
    with pytest.raises(NoAnswer):
        Hook("mosaic_gpu", url, "raise").solve(squares())


def test_a_large_module_is_compressed_for_another_machine():
    with scripted(RESULT) as (url, bodies):
        server = remote.Remote(url, None)
        server._local = False
        server.send("POST", "/v1/solve", body := b" " * 100_000, 60)
    assert len(bodies[0]) < 1000 and gzip.decompress(bodies[0]) == body


def test_a_forked_process_never_shares_its_parents_connections(monkeypatch):
    server = remote.Remote(f"http://127.0.0.1:{free_port()}", None)
    parents = server._http
    assert server._http is parents
    monkeypatch.setattr("os.getpid", lambda: -1)
    assert server._http is not parents


def test_a_proxy_never_sees_modules_for_this_machine(monkeypatch):
    with scripted(RESULT) as (url, _), scripted(RESULT) as (proxy, proxied):
        monkeypatch.setenv("http_proxy", proxy)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert Client(url).solve("module").status == "optimal"
    assert not proxied


@pytest.mark.parametrize("url", ["localhost:8471", "ftp://localhost", "http://", "http://[:1"])
def test_a_url_that_cannot_be_meant_is_refused(url):
    with pytest.raises(InputError, match="not a server's URL"):
        Client(url)


def test_in_process_the_same_errors_and_limits_hold(monkeypatch):
    with pytest.raises(LayoutConflict) as caught:
        Client().solve(conflict())
    assert "details:" not in str(caught.value)
    with pytest.raises(InputError, match="cahce"):
        Client().solve(squares(), cahce=False)
    with pytest.raises(InputError, match="UTF-8"):
        Client().solve(squares(file="\udc80.py"))
    monkeypatch.setenv("TILESAT_MAX_OPS", "5")
    with pytest.raises(InputError, match="limit of 5"):
        Client().solve(squares())
