"""The Client against servers that misbehave."""

import contextlib
import json

import pytest

from testkit.harness.farm import free_port
from testkit.harness.lifetimes import leaving_no_frames
from testkit.harness.scripted import DROP, HANG, SIGN_IN, problem, result, scripted
from testkit.inputs.small_modules import conflict, squares
from tilesat.clients import Client, InputError, LayoutConflict, NoAnswer
from tilesat.clients.hook import Hook, TilesatWarning
from tilesat.clients.transport import remote
from tilesat.service.calls import rules_version
from tilesat.service.reports import RunReport
from tilesat.service.requests import RemoteRequest


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(remote, "sleep", (pauses := []).append)
    return pauses


def test_it_backs_off_and_honours_retry_after(pauses):
    replies = DROP, (502, {}, "a proxy"), problem(429, "busy", retry_after="7"), result
    with scripted(*replies) as server:
        assert Client(server.url).solve("module").status == "optimal"
    assert pauses[0] <= pauses[1] < 7 < pauses[2]


def test_a_server_that_is_down_holds_up_only_the_first_request():
    with scripted(*[problem(503, "unavailable")] * 5, result) as server:
        client = Client(server.url)
        for tries in (4, 5):
            with pytest.raises(NoAnswer, match="it is unavailable"):
                client.solve("module")
            assert len(server.bodies) == tries
        assert client.solve("module").status == "optimal"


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
    with scripted(reply) as server, pytest.raises(error):
        Client(server.url).solve("module")
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    "reply", [HANG, DROP, problem(422, "parse_error"), problem(500, "failed_check"), (200, {}, "")]
)
def test_a_failed_request_keeps_none_of_the_programs_tensors(reply, impatient):
    def ask():
        with contextlib.suppress(InputError, NoAnswer):
            return Client(server.url).solve("module", timeout_s=0.1)

    with scripted(reply) as server:
        assert leaving_no_frames(ask) is None


def test_an_error_that_the_program_is_handling_keeps_its_traceback():
    with scripted(DROP) as server, pytest.warns(TilesatWarning, match="no answer from"):
        try:
            raise MemoryError
        except MemoryError as error:
            assert Hook("mosaic_gpu", server.url, "stock").solve(squares()) is None
            assert error.__traceback__ is not None


def test_with_no_server_a_client_can_solve_here_and_a_hook_leaves_it_to_the_compiler():
    url = f"http://127.0.0.1:{free_port()}"
    client = Client(url, fallback=True)
    with pytest.warns(UserWarning, match="solving on this machine"):
        solved = client.solve(squares())
    assert solved.status == "optimal" and client.link(solved) is None
    with pytest.warns(TilesatWarning, match="no answer from"):
        assert leaving_no_frames(lambda: Hook("mosaic_gpu", url, "stock").solve(squares())) is None
    with pytest.raises(NoAnswer):
        Hook("mosaic_gpu", url, "raise").solve(squares())


ANOTHERS = 200, {}, {"id": "a", "status": "unsat", "dialect": "triton", "target": "sm_90"}


@pytest.mark.parametrize(
    "reply", [SIGN_IN, (302, {"location": "/login"}, ""), (200, {}, {"login": 1}), ANOTHERS]
)
def test_a_reply_that_is_not_for_this_request_is_no_answer_and_falls_back(reply):
    with scripted(reply) as server:
        with pytest.raises(NoAnswer):
            Client(server.url).solve(squares())
        with pytest.warns(UserWarning, match="solving on this machine"):
            assert Client(server.url, fallback=True).solve(squares()).module


def test_a_solve_that_is_not_stored_has_no_link_and_sends_no_sources():
    with scripted(result, (204, {}, "")) as server:
        client = Client(server.url, send_sources=True)
        assert client.link(client.solve(squares(file=__file__), cache=False)) is None
    assert len(server.bodies) == 1


def test_a_server_says_that_its_rules_are_ours(server_url):
    assert Client(server_url).about_server().rules == rules_version()


def newer(body):
    """With words and fields that this client has never heard of."""
    choice = {"stock": False, "reason": "novel", "message": "", "speedup": 2, "cheapest_cost": 1}
    return (
        200,
        {},
        {
            "id": remote._id("solve", RemoteRequest.model_validate_json(body)),
            "status": "optimal",
            "dialect": "cutile",
            "target": "sm_120",
            "choice": choice,
            "warnings": [{"code": "novel", "message": "mind this", "severity": 2}],
            "hints": [{"op": "cutile.load", "kind": "novel", "code": "", "message": ""}],
            "energy": 3,
        },
    )


@pytest.mark.parametrize("dialect", [None, "cutile"])
def test_a_newer_server_may_know_dialects_and_codes_that_the_client_does_not(dialect):
    with scripted(newer) as server:
        found = Client(server.url).solve("module", dialect=dialect)
    assert json.loads(server.bodies[0]).get("dialect") == dialect
    assert found.dialect == "cutile"
    assert {found.warnings[0].code, found.choice.reason, found.hints[0].kind} == {"novel"}


def test_an_unknown_dialect_is_refused_by_whoever_would_solve_it(server_url):
    for client in (Client(), Client(server_url)):
        with pytest.raises(InputError, match="dialect: Input should be 'mosaic_gpu'"):
            client.solve("module", dialect="cutile")
    with scripted(DROP) as server, pytest.raises(NoAnswer, match="no answer from"):
        Client(server.url, fallback=True).solve("module", dialect="cutile")


def test_a_sign_in_page_has_not_stored_a_run():
    with scripted(SIGN_IN) as server, pytest.raises(NoAnswer):
        Client(server.url).send_run(RunReport())


def test_a_request_has_the_id_that_the_released_server_gives_it():
    released = 200, {}, ANOTHERS[2] | {"id": "e504b47e5476589f", "status": "optimal"}
    options = {"timeout_s": 5, "repair": True, "edits": True, "force": "1=A", "cache": False}
    with scripted(released) as server:
        assert Client(server.url).solve(b"\xff", "H100", name="k", **options).id


def test_only_to_the_released_server_is_no_repair_the_same_request_as_the_default():
    with scripted(result) as server:
        default = 200, {}, Client(server.url).solve("module").model_dump()
        server.replies, server.limits = [default], problem(404, "not_found")
        assert Client(server.url).solve("module", repair=False).status == "optimal"
        server.limits = 200, {}, {"rules": "new"}
        with pytest.raises(NoAnswer, match="another request"):
            Client(server.url).solve("module", repair=False)


@pytest.mark.parametrize("ending", ["/", "/v1", "/v1/", "/#/solves/a", " \n"])
def test_a_url_is_taken_as_people_copy_it(ending):
    with scripted(result) as server:
        Client(f"{server.url}/farm{ending}", "token").solve("module")
    ((path, headers),) = server.heads
    assert (path, headers["authorization"]) == ("/farm/v1/solve", "Bearer token")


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
