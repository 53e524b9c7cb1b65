"""`check` and `why` as users reach them: over HTTP, and from the command line."""

import json

import httpx
import pytest
from typer.testing import CliRunner

from testkit.kernels.mosaic_gpu.lowering import module_of, stock_answer
from tilesat.clients import Client, InputError
from tilesat.clients.cli import create_app


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    texts = {
        "wasteful": stock_answer(module_of("widen_int8")),
        "wrong": stock_answer(module_of("first_cast_wins")),
        "bare": module_of("matmul_rmsnorm"),
        "unsat": module_of("unaligned_dynamic_copy"),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return {name: str(folder / name) for name in texts}


@pytest.fixture
def tilesat(server_url):
    app = create_app()
    return lambda *arguments, **more: CliRunner().invoke(
        app, [*arguments, "--server", server_url], catch_exceptions=False, **more
    )


def test_check_prices_a_valid_module_with_its_source_lines(tilesat, files):
    run = tilesat("check", files["wasteful"])
    assert run.exit_code == 0
    assert run.stdout.startswith("valid: the layouts cost")
    assert "where the optimum is" in run.stdout
    assert "\n    | " in run.stdout


def test_a_farm_can_gate_on_the_cost(tilesat, files):
    report = json.loads(tilesat("check", files["wasteful"], "--json").stdout)
    ratio = report["cost"] / report["optimum"]
    over = tilesat("check", files["wasteful"], "--max-ratio", str(ratio - 0.01))
    assert over.exit_code == 1
    assert "times the best" in over.stderr
    assert tilesat("check", files["wasteful"], "--max-ratio", str(ratio + 0.01)).exit_code == 0


def test_check_fails_an_invalid_module_from_standard_input(tilesat, files):
    with open(files["wrong"], "rb") as file:
        run = tilesat("check", "-", input=b"\xef\xbb\xbf" + file.read().replace(b"\n", b"\r\n"))
    assert run.exit_code == 1
    assert run.stdout.startswith("invalid:")
    assert "iota" in run.stdout


def test_check_goes_on_past_a_bad_file_and_exits_with_the_worst_status(tilesat, files):
    run = tilesat("check", files["bare"], "missing.mlir", files["wrong"], "--json")
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    assert run.exit_code == 2
    assert [(line["status"], line.get("code")) for line in lines] == [
        ("error", "not_annotated"),
        ("error", "unreadable"),
        ("invalid", None),
    ]


def test_why_answers_for_a_source_line(tilesat, files):
    with open(files["bare"]) as file:
        view = Client().solve(file.read(), view=True).view
    place = next(op.location for op in view.ops if op.name == "vector.multi_reduction")
    run = tilesat("why", files["bare"], f"{place.file}:{place.line}")
    assert run.exit_code == 0
    assert "result of the multi_reduction" in run.stdout
    assert "wgmma accumulates in WGMMA" in run.stdout
    with pytest.raises(InputError, match="no value with a layout"):
        tilesat("why", files["bare"], "elsewhere.py:1")


def test_why_tells_the_conflict_of_a_module_with_no_layouts(tilesat, files):
    run = tilesat("why", files["unsat"], "0")
    assert (run.exit_code, run.stdout) == (1, "")
    assert "pl.ds(3 * i, 64)" in run.stderr


def test_the_routes_take_the_module_as_the_body(server_url, files):
    def post(route, name, **query):
        with open(files[name], "rb") as file:
            url = f"{server_url}/v1/{route}"
            return httpx.post(url, content=file.read(), params=query, timeout=60)

    report = post("check", "wrong").json()
    assert report["status"] == "invalid"
    assert report["conflict"]["constraints"][0]["location"]["line"] > 0
    ops = post("solve", "bare", view="true").json()["view"]["ops"]
    value = next(op["operands"][0] for op in ops if op["name"] == "vector.multi_reduction")
    (why,) = post("why", "bare", value=value, layout="WG_STRIDED(vec_size=4)").json()["why"]
    assert why["what_if"]["status"] == "unsat"
    other = why["runner_up"]
    forced = post("solve", "bare", force=f"{value}={other['layout']}").json()
    assert forced["cost"] == other["cost"]
    refusal = post("why", "bare")
    assert (refusal.is_client_error, refusal.json()["code"]) == (True, "bad_request")
