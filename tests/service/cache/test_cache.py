import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from testkit.inputs.small_modules import bytecode, conflict, squares
from tilesat.clients import Client, LayoutConflict
from tilesat.service import calls, engine


@pytest.fixture
def solve(tmp_path, monkeypatch):
    """Also counts, in `solves`, how often the engine really solved."""
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path))
    client, solve_run = Client(), engine.solve_run

    def counted(run):
        solve.solves += 1
        return solve_run(run)

    def solve(module, *target, **options):
        try:
            return client.solve(module, *target, **options)
        except LayoutConflict as error:
            return error.result

    solve.solves = 0
    monkeypatch.setattr(engine, "solve_run", counted)
    return solve


def substance(result):
    return result.model_dump(exclude={"cached", "stats"})


def test_the_same_request_is_solved_once_even_by_another_client(solve):
    first, second = solve(squares()), Client().solve(squares())
    assert (first.cached, second.cached, solve.solves) == (False, True, 1)
    assert substance(first) == substance(second)


ELSEWHERE = {
    "another line": lambda kernel: kernel(line=11),
    "another path": lambda kernel: kernel(file="/build/7/other.py", line=110),
    "no locations": lambda kernel: "\n\n" + kernel(file=None),
    "bytecode": lambda kernel: bytecode(kernel(file="b.py", line=1)),
    "a dump's counter": lambda kernel: kernel().replace("_0", "_7"),
}


@pytest.mark.parametrize("options", [{}, {"edits": True, "alternatives": 2}, {"repair": True}])
@pytest.mark.parametrize("kernel", [squares, conflict])
@pytest.mark.parametrize("move", ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_hit_from_elsewhere_is_just_what_a_solve_there_gives(solve, move, kernel, options):
    def numbered(**where):
        counter = 'attributes {mosaic_gpu.dump_basename = "kernel_0", '
        return kernel(**where).replace("attributes {", counter)

    solve(numbered(), name="first.mlir", **options)
    solves = solve.solves
    hit = solve(move(numbered), name="second.mlir", **options)
    assert hit.cached and solve.solves == solves
    fresh = solve(move(numbered), name="second.mlir", cache=False, **options)
    assert substance(hit) == substance(fresh)


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("name", ["layernorm", "strided_reduction"])
def test_a_real_kernel_that_has_moved_is_a_hit(solve, name, repair):
    from testkit.kernels.mosaic_gpu.lowering import module_of

    here = module_of(name)
    moved = re.sub(r'\.py":(\d+)', lambda line: f'_moved.py":{int(line[1]) + 1000}', here)
    solve(here, repair=repair)
    hit = solve(moved, repair=repair)
    assert moved != here and hit.cached
    assert substance(hit) == substance(solve(moved, repair=repair, cache=False))


def test_a_conflict_from_the_cache_names_the_requesters_lines(solve):
    solve(conflict(file="/home/ann/secret.py", line=10))
    hit = solve(conflict(file="/home/bob/model.py", line=500))
    assert hit.cached and "secret" not in hit.model_dump_json()
    assert {501, 502} <= {step.location.line for step in hit.conflict.constraints}
    assert any("model.py:50" in fix.message for fix in hit.conflict.fixes)


def test_lines_that_were_one_in_the_stored_kernel_are_not_confused(solve):
    solve(conflict().replace(":12:4", ":11:4"))
    assert substance(solve(conflict())) == substance(solve(conflict(), cache=False))


@pytest.mark.parametrize(
    "change",
    [
        {"module": squares(shape="128x128")},
        {"module": squares().replace("mulf", "addf")},
        {"target": "sm_90a"},
        {"presolve": False},
        {"repair": True},
        {"alternatives": 1},
        {"timeout_s": 20},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_module_target_or_option_is_a_miss(solve, change):
    solve(squares())
    assert not solve(**{"module": squares()} | change).cached


def test_other_rules_are_a_miss(solve, monkeypatch):
    solve(squares())
    monkeypatch.setattr(calls, "rules_version", lambda: "other")
    assert not solve(squares()).cached


def test_the_rules_version_follows_the_rules_and_z3(tmp_path, monkeypatch):
    version = calls.rules_version.__wrapped__
    copy = shutil.copytree(calls.encoders.__path__[0], tmp_path / "encoders")
    monkeypatch.setattr(calls.encoders, "__path__", [str(copy)])
    before = version()
    rule = next(Path(copy).glob("*/rules/[a-z]*.py"))
    rule.write_text(rule.read_text() + "\n")
    edited = version()
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0")
    assert len({before, edited, version()}) == 3


def test_a_bypass_neither_reads_nor_writes(solve, tmp_path):
    solve(squares(), cache=False)
    assert not list(tmp_path.iterdir())
    assert not solve(squares()).cached
    assert not solve(squares(), cache=False).cached


def test_a_time_out_is_not_cached(solve):
    results = [solve(squares(), presolve=False, timeout_s=1e-6) for _ in range(2)]
    assert not any(result.cached for result in results) and solve.solves == 2


def test_damaged_entries_are_solved_again(solve, tmp_path):
    right = solve(squares())
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as file, file:
        for key, value in file.execute("SELECT * FROM blobs").fetchall():
            flipped = value[:99] + bytes([value[99] ^ 1]) + value[100:]
            file.execute("UPDATE blobs SET value = ? WHERE id = ?", (flipped, key))
    again = solve(squares())
    assert not again.cached and substance(again) == substance(right)
    assert solve(squares()).cached


def test_a_cache_that_cannot_be_opened_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path / "file" / "below"))
    assert Client().solve(squares()).status == "optimal"


def test_a_check_is_not_answered_with_a_solve(solve):
    solved = solve(squares()).module
    assert solve(solved).status == "optimal"
    assert [Client().check(solved).status for _ in range(2)] == ["valid", "valid"]


def test_another_process_finds_what_this_one_solved(solve):
    mine = solve(squares())
    program = (
        "import sys; from tilesat.clients import Client;"
        "print(Client().solve(sys.stdin.read()).model_dump_json())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=squares().encode())
    assert json.loads(output)["cached"] and json.loads(output)["module"] == mine.module


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "dump header": lambda text: f"// -----// IR Dump Before tt.func module {{ //----- //\n{text}",
    "far down a dump": lambda text: "\n" * 300_000 + text,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_module_as_people_save_it_has_the_same_layouts(solve, save):
    def layouts(module):
        return solve(module, edits=True, cache=False).edits

    assert layouts(save(squares())) == layouts(squares()) != []


def test_another_triton_or_way_of_lowering_is_a_miss(solve, monkeypatch):
    from testkit.kernels.triton import CASES
    from tilesat.encoders.triton import releases

    module = CASES["softmax"].compile().asm["ttir"]
    assert [solve(module, "sm_90a").cached for _ in range(2)] == [False, True]
    monkeypatch.setenv("DISABLE_MMA_V3", "1")
    assert not solve(module, "sm_90a").cached
    monkeypatch.setattr(releases, "installed_version", lambda: "3.6.1")
    assert not solve(module, "sm_90a").cached
