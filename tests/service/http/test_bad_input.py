import gzip
import random
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from testkit.harness.farm import Server
from testkit.inputs.small_modules import bytecode, doubling_aliases, nested, squares

LIMIT = 1 << 20
GZIP = {"content-encoding": "gzip"}
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_module_bytes": LIMIT, "max_ops": 1000, "upload_timeout_s": 2}
    with Server(tmp_path_factory.mktemp("bad"), workers=2, **limits) as server:
        yield server


def refused(server, response, code, cause):
    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert 400 <= response.status_code == problem["status"] < 500
    assert problem["code"] == code and cause in problem["detail"], problem
    assert server.solve(squares(), cache=False)["status"] == "optimal"
    return problem


MODULES = {
    "empty": ("", "empty_module", "empty"),
    "only a comment": ("// nothing\n", "empty_module", "empty"),
    "truncated": (squares()[:500], "parse_error", "expected"),
    "not MLIR": ("def kernel(x):\n  return x\n", "parse_error", "'def'"),
    "binary": (b"\x89PNG\r\n\x1a\n", "bad_encoding", "neither MLIR bytecode nor UTF-8"),
    "unknown dialect": ('"toy.print"() : () -> ()', "unknown_dialect", "dialect"),
    "no kernel": ("func.func @f() { return }", "unknown_dialect", "not a Mosaic GPU"),
    "UTF-16": (squares().encode("utf-16"), "bad_encoding", "UTF-16"),
    "two modules": (squares("a") + squares("b"), "several_modules", "several modules"),
    "nested": (nested(5000), "too_deep", "limit of 200"),
    "many ops": (squares(ops=1000), "too_many_ops", "limit of 1000"),
    "oversized": (" " * (LIMIT + 1), "too_large", f"limit of {LIMIT}"),
    "huge shape": (squares(shape="4611686018427387904x128"), "huge_shape", "limit of 2^"),
    "doubling aliases": (doubling_aliases(), "too_complex", "expands"),
}


@pytest.mark.parametrize(("module", "code", "cause"), MODULES.values(), ids=MODULES)
def test_a_bad_module_is_refused_by_its_cause_and_alone(server, module, code, cause):
    refused(server, server.post(module), code, cause)


def test_a_parse_error_has_its_line_and_column(server):
    response = server.post("module {\n  }}", name="k.mlir")
    location = refused(server, response, "parse_error", "expected")["location"]
    assert location == {"file": "k.mlir", "line": 2, "column": 4}


def test_bytecode_that_doubles_is_refused_without_waiting_for_the_time_limit(server):
    response = server.post(bytecode(doubling_aliases(26)), timeout_s=600)
    refused(server, response, "too_complex", "expands")


BODIES = {
    "gzip bomb": (gzip.compress(bytes(64 * LIMIT)), GZIP, "too_large", "limit"),
    "bomb in parts": (gzip.compress(bytes(LIMIT // 2)) * 3, GZIP, "too_large", "limit"),
    "gzip and more": (gzip.compress(b"module {}") + b"more", GZIP, "bad_gzip", "not gzip"),
    "not gzip": (b"module {}", GZIP, "bad_gzip", "not gzip"),
    "cut gzip": (gzip.compress(squares().encode())[:-9], GZIP, "bad_gzip", "cut short"),
    "brotli": (b"x", {"content-encoding": "br"}, "unsupported_encoding", "gzip"),
    "not JSON": (b"module {}", JSON, "bad_request", "Invalid JSON"),
    "deep JSON": (b"[" * 100_000, JSON, "bad_request", "Invalid JSON"),
    "no module": (b"{}", JSON, "bad_request", "module: Field required"),
    "misspelt": (b'{"module": "", "options": {"cahce": 0}}', JSON, "bad_request", "cahce"),
    "not base64": (b'{"module": "?", "encoding": "base64"}', JSON, "bad_encoding", "base64"),
    "oversized": (b'{"module": "%s"}' % (b" " * (LIMIT + 1)), JSON, "too_large", "limit"),
    "for ever": (b'{"module": "", "options": {"timeout_s": 9999}}', JSON, "bad_request", "3600"),
}


@pytest.mark.parametrize(("body", "headers", "code", "cause"), BODIES.values(), ids=BODIES)
def test_a_bad_body_is_refused_by_its_cause(server, body, headers, code, cause):
    refused(server, server.post(body, headers=headers), code, cause)


@pytest.mark.parametrize(
    ("framing", "sent", "status"),
    [
        (b"Content-Length: 99999999999", b"", b"413"),
        (b"Transfer-Encoding: chunked", b"fffffff\r\n" + bytes(LIMIT + 1), b"413"),
        (b"Content-Length: 100", b"module", b"408"),
    ],
    ids=["declared", "streamed", "stalled"],
)
def test_a_body_is_refused_before_it_ends(server, framing, sent, status):
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as connection:
        connection.sendall(b"POST /v1/solve HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % framing)
        connection.sendall(sent)
        assert connection.recv(12).split()[1] == status


@pytest.mark.slow
def test_a_thousand_corruptions_of_bytecode_each_fail_alone_or_are_answered_rightly(server):
    sound, chance = bytecode(squares()), random.Random(0)
    right = server.solve(sound)["module"]
    bodies = []
    for number in range(1000):
        corrupt = bytearray(sound)
        corrupt[chance.randrange(len(sound))] ^= chance.randrange(1, 256)
        bodies += [bytes(corrupt)] + [sound] * (number % 20 == 0)
    with ThreadPoolExecutor(3) as threads:
        responses = list(threads.map(lambda body: server.post(body, cache=False), bodies))
    outcomes, answers = Counter(), set()
    for body, response in zip(bodies, responses, strict=True):
        reply = response.json()
        assert response.status_code in (200, 422), reply
        assert body is not sound or reply["module"] == right
        outcomes[reply.get("code") or reply["status"]] += 1
        answers.add(reply.get("module"))
    assert outcomes["parse_error"] and not outcomes.keys() & {
        "unknown",
        "timeout",
        "worker_crashed",
    }
    # A changed name or line leaves a sound module, whose answer must stand up to `check`.
    checks = [server.post(module, "/v1/check", cache=False).json() for module in answers - {None}]
    verdicts = Counter(check.get("code") or check["status"] for check in checks)
    assert verdicts["valid"] and not verdicts["invalid"]


def test_schemathesis_finds_no_server_error_and_no_undescribed_response(server):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    operations = [operation.ok() for operation in schema.get_all_operations()]
    assert {"/v1/solve", "/v1/check", "/v1/jobs"} <= {operation.path for operation in operations}
    checks = [
        schemathesis.checks.not_a_server_error,
        content_type_conformance,
        response_schema_conformance,
    ]
    for operation in operations:
        modes = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=10, phases=[Phase.generate])
        @given(st.one_of(modes))
        def probe(case):
            case.call_and_validate(checks=checks)

        probe()


def test_the_schema_describes_both_forms_of_body(server):
    solve = server.http.get("/openapi.json").json()["paths"]["/v1/solve"]["post"]
    assert {"application/json", "application/octet-stream"} <= solve["requestBody"][
        "content"
    ].keys()
    assert {"target", "timeout_s", "presolve", "cache"} <= {p["name"] for p in solve["parameters"]}
