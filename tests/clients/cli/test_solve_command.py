import io
import json
import os
import random
import sys
import tracemalloc
import warnings
from types import SimpleNamespace

import pytest

from testkit.harness.farm import free_port
from testkit.harness.scripted import request_in, result, scripted
from testkit.inputs.small_modules import bytecode, conflict, doubling_aliases, nested, squares
from tilesat.clients import Client
from tilesat.clients.cli import main


@pytest.fixture
def tilesat(tmp_path, monkeypatch, capfd):
    """`tilesat solve`, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.formatwarning", warnings.formatwarning)
    (tmp_path / "k.mlir").write_text(squares())
    (tmp_path / "conflict.mlir").write_text(conflict())

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["tilesat", "solve", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as caught:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=caught.value.code, out=out, err=err)

    return run


def solved(module, name):
    return Client().solve(module, name=name, cache=False).module


def test_only_the_module_goes_to_standard_output(tilesat):
    run = tilesat("-", stdin=squares().encode("utf-8-sig"))
    assert (run.status, run.out) == (0, solved(squares(), "<stdin>"))
    assert "optimal, cost" in run.err


def test_every_flag_reaches_the_engine(tilesat, tmp_path):
    flags = "--json --target sm_90a --timeout 20 --no-presolve --repair --reswizzle --no-cache"
    for _ in range(2):
        run = tilesat("k.mlir", *flags.split(), "--alternatives", 2, "--smt2", "k.smt2")
    result = json.loads(run.out)
    options = {"presolve": False, "repair": True, "reswizzle": True, "alternatives": 2}
    same = Client().solve(squares(), "sm_90a", name="k.mlir", timeout_s=20, smt2=True, **options)
    assert (result["id"], result["cached"]) == (same.id, False)
    assert (tmp_path / "k.smt2").read_text() == same.smt2


def test_a_conflict_exits_1_and_leaves_the_output_as_it_was(tilesat, tmp_path):
    (tmp_path / "out.mlir").write_text("as it was")
    run = tilesat("conflict.mlir", "-o", "out.mlir")
    assert (run.status, run.out) == (1, "") and "model.py:11" in run.err
    assert (tmp_path / "out.mlir").read_text() == "as it was"
    assert json.loads(tilesat("conflict.mlir", "--json").out)["status"] == "unsat"


def test_a_failed_write_leaves_no_half_written_file(tilesat, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.mlir").write_text("as it was")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    run = tilesat("k.mlir", "-o", "out.mlir")
    assert run.status == 2 and "cannot write out.mlir: No space" in run.err
    assert set(tmp_path.iterdir()) == before and (tmp_path / "out.mlir").read_text() == "as it was"


def test_output_follows_a_link_and_keeps_the_files_mode(tilesat, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    assert tilesat("k.mlir", "-o", "link").out == ""
    assert (tmp_path / "real").read_text() == solved(squares(), "k.mlir")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode & 0o777 == 0o600


BAD = {
    "empty": (b"", "empty"),
    "truncated": (squares().encode()[:500], "<stdin>:7:"),
    "not MLIR": (b"import jax", "<stdin>:1:1"),
    "unknown dialect": (b'"toy.print"() : () -> ()', "dialect"),
    "nested": (nested(5000).encode(), "limit of 200"),
    "corrupt": (b"ML\xefR" + random.Random(0).randbytes(500), "bytecode"),
}


@pytest.mark.parametrize(("module", "cause"), BAD.values(), ids=BAD)
def test_bad_input_exits_2_with_its_cause(tilesat, module, cause):
    run = tilesat("-", stdin=module)
    assert (run.status, run.out) == (2, "")
    assert cause in run.err and run.err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mlir", "cannot read missing.mlir"),
        ("k.mlir --timeout 0", "greater than 0"),
        ("k.mlir --target z80", "z80"),
        ("k.mlir --nonsense", "nonsense"),
        ("k.mlir conflict.mlir --smt2 x", "single module"),
        ("k.mlir conflict.mlir -o k.mlir", "takes a folder"),
    ],
)
def test_bad_usage_exits_2(tilesat, arguments, cause):
    run = tilesat(*arguments.split())
    assert run.status == 2 and cause in run.err


def test_no_answer_exits_3(tilesat):
    assert tilesat("k.mlir", "--no-presolve", "--timeout", 1e-6).status == 3
    assert tilesat("k.mlir", "--server", f"http://127.0.0.1:{free_port()}").status == 3


def test_with_a_server_it_prints_a_link(tilesat, server_url, monkeypatch):
    monkeypatch.setenv("TILESAT_URL", server_url)
    run = tilesat("k.mlir", "--json")
    assert f"{server_url}/#/solves/{json.loads(run.out)['id']}" in run.err


def test_a_folder_is_mirrored_and_one_bad_file_costs_only_itself(tilesat, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "b.mlirbc").write_bytes(bytecode(squares("b")))
    (tmp_path / "deep" / "bomb.mlirbc").write_bytes(bytecode(doubling_aliases(26)))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "k.mlir").write_text("from an earlier run")
    run = tilesat(".", "-o", "out", "-j", 2)
    assert (run.status, run.out) == (2, "")
    assert "4 modules" in run.err and "2 solved, 1 unsat, 1 refused" in run.err
    written = {str(file.relative_to(tmp_path)) for file in tmp_path.glob("out/**/*.*")}
    assert written == {"out/k.mlir", "out/deep/b.mlir"}
    assert (tmp_path / "out" / "k.mlir").read_text() == solved(squares(), "k.mlir")


def test_many_files_give_a_json_line_each_in_order(tilesat):
    run = tilesat("k.mlir", "missing.mlir", "conflict.mlir", "--json")
    lines = [json.loads(line) for line in run.out.splitlines()]
    assert [(line["file"], line["status"]) for line in lines] == [
        ("k.mlir", "optimal"),
        ("missing.mlir", "error"),
        ("conflict.mlir", "unsat"),
    ]


def test_two_results_are_never_written_to_one_file(tilesat, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "k.mlir").write_text(squares("other"))
    run = tilesat("k.mlir", "other/k.mlir", "-o", "out")
    assert run.status == 2 and "would both be written" in run.err


@pytest.mark.parametrize(
    "arguments", [(".", "-o", "."), (".", "-o", "out"), ("k.1.mlir", "-o", "k.mlir")]
)
def test_an_alternative_never_takes_the_place_of_an_input_or_its_result(
    tilesat, tmp_path, arguments
):
    (tmp_path / "k.1.mlir").write_text(squares("other"))
    before = {file: file.read_text() for file in tmp_path.iterdir()}
    done = tilesat(*arguments, "--alternatives", "2")
    assert done.status == 2 and "taken by k.1.mlir" in done.err
    assert {file: file.read_text() for file in tmp_path.iterdir()} == before


def test_a_file_over_the_limit_is_refused_unread(tilesat, tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(500 << 20)
    tracemalloc.start()
    try:
        done = tilesat("huge.mlir")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert done.status == 2 and f"huge.mlir is over the limit of {32 << 20} bytes" in done.err
    assert peak < 16 << 20


def test_the_limit_is_that_of_whatever_solves_and_is_for_one_module(tilesat, tmp_path, monkeypatch):
    monkeypatch.setenv("TILESAT_MAX_MODULE_BYTES", str(limit := 2 << 20))
    padded = f"// {'x' * (limit * 3 // 4)}\n{squares()}"
    assert f"limit of {limit}" in tilesat("-", stdin=2 * padded.encode()).err
    (tmp_path / "dump.mlir").write_text(f"// -----\n{padded}" * 2)
    assert tilesat("dump.mlir", "-j", "1").status == 0
    (tmp_path / "big.mlir").write_text(2 * padded)
    with scripted(result) as server:
        for most, status in ((limit + 1, 2), (2 * limit, 0)):
            server.limits = 200, {}, {"max_module_bytes": most}
            assert tilesat("big.mlir", "--server", server.url).status == status
    assert [request_in(body).module for body in server.bodies] == [2 * padded]
