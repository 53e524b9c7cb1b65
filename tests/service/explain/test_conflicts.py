import re
import subprocess
import sys

import pytest

from testkit.inputs.toy_compiler import REPAIR, module, request
from tilesat.service import engine
from tilesat.service.explain import conflicts
from tilesat.service.explain import fixes as mending
from tilesat.solver.explain import conflict

pytestmark = pytest.mark.usefixtures("toy")

STRIDED_REDUCTION = ("a = load", "b = cast.strided4 a", "c = exp b", "d = neg c", "e = reduce d")
TWO_CASTS = ("a = load", "b = cast.strided4 a", "c = cast.rows a", "d = add b c")


def solve(lines, file="kernel.py", **fields):
    return engine.solve(request(module(*lines, file=file), **fields))


def told(result):
    return [(step.location.line, step.message) for step in result.conflict.constraints]


def fixes(result):
    return [fix.message.partition(" (")[0] for fix in result.conflict.fixes]


def test_a_conflict_is_a_chain_from_the_annotation_to_the_clash():
    result = solve(STRIDED_REDUCTION)
    assert (result.status, result.module, result.conflict.minimal) == ("unsat", None, True)
    assert told(result) == [
        (2, "cast asks for strided4"),
        (5, "reducing needs a tiled layout"),
        (
            4,
            "the layout carries through exp and neg, "
            "and no conversion leads from strided4 to a tiled layout",
        ),
    ]
    first, _, run = result.conflict.constraints
    assert (first.annotation, first.op, first.ops, first.values) == (True, "toy.cast", [2], [1])
    assert (run.annotation, run.ops, run.values) == (False, [3, 4, 5], [1, 2, 3, 4])
    assert "64x128 f32" in result.conflict.summary


def test_a_run_of_any_length_is_one_step():
    run = [f"v{n + 1} = exp v{n}" for n in range(150)]
    result = solve(["v0 = matmul", *run, "z = flatten v150"])
    assert [line for line, _ in told(result)] == [1, 152, 151]
    assert "150 ops (exp)" in told(result)[2][1]


def test_a_long_chain_that_is_no_run_keeps_its_ends():
    turns = [f"v{n + 1} = turn v{n}" for n in range(21)]
    result = solve(["v0 = pin.rows", *turns, "z = pin.rows", "match v21 z"])
    steps = result.conflict.constraints
    assert len(steps) == 6
    assert [step.location.line for step in steps if step.annotation] == [1, 23]
    assert {op for step in steps for op in step.ops} == set(range(1, 25))


def test_of_many_ops_that_would_conflict_the_nearest_is_told():
    lines = ["v0 = load"]
    for n in range(10):
        lines += [f"r{n} = turn v{n}", f"v{n + 1} = exp v{n}"]
    result = solve([*lines, "z = pin.strided4 v10"])
    assert [step.location.line for step in result.conflict.constraints if step.rule == "turn"] == [
        20
    ]


def test_a_module_without_locations_points_at_its_own_lines():
    result = solve(STRIDED_REDUCTION, file=None, name="dump.mlir")
    places = [(step.location.file, step.location.line) for step in result.conflict.constraints]
    assert places == [("dump.mlir", 3), ("dump.mlir", 6), ("dump.mlir", 5)]


def test_an_op_at_an_unknown_location_points_at_its_first_use():
    text = module(*STRIDED_REDUCTION).replace('"kernel.py":2:4', "unknown")
    result = engine.solve(request(text))
    assert str(result.conflict.constraints[0].location) == "kernel.py:3:4"
    assert fixes(result)[0].startswith("remove the cast used at kernel.py:3")


def test_a_module_whose_locations_are_all_unknown_points_at_its_own_lines():
    text = re.sub(r'"kernel.py":\d+:4', "unknown", module(*STRIDED_REDUCTION))
    result = engine.solve(request(text, name="dump.mlir"))
    assert str(result.conflict.constraints[0].location) == "dump.mlir:3:8"


def test_the_authors_frames_are_preferred_to_a_librarys():
    stack = 'callsite("/env/site-packages/lib.py":9:1 at callsite("util.py":7:1 at "main.py":3:1))'
    result = engine.solve(request(module(*STRIDED_REDUCTION).replace('"kernel.py":2:4', stack)))
    step = result.conflict.constraints[0]
    assert [str(frame) for frame in (step.location, *step.callers)] == [
        "util.py:7:1",
        "main.py:3:1",
    ]


def test_each_annotation_that_would_do_is_a_fix_and_so_is_repair():
    result = solve(TWO_CASTS)
    assert fixes(result) == [
        "remove the cast at kernel.py:3, or change it to strided4",
        "remove the cast at kernel.py:2, or change it to rows",
        "pass repair=True to convert through shared memory",
    ]
    assert [fix.location.line for fix in result.conflict.fixes[:2]] == [3, 2]
    assert "32 KiB" in result.conflict.fixes[2].message
    assert result.conflict.fixes[2].cost >= REPAIR


@pytest.mark.parametrize("lines", [STRIDED_REDUCTION, TWO_CASTS])
def test_each_fix_can_be_sent_again_and_gives_a_valid_module_at_its_cost(lines):
    for fix in solve(lines).conflict.fixes:
        fixed = solve(lines, **fix.options)
        assert (fixed.status, fixed.cost) == ("optimal", fix.cost)
        assert engine.check(request(fixed.module, repair="repair" in fix.options)).status == "valid"


def test_an_annotation_whose_change_would_not_help_is_no_fix():
    result = solve(["a = matmul", "b = cast.strided4 a", "c = flatten b"])
    assert fixes(result) == ["pass repair=True to convert through shared memory"]


def test_a_fix_covers_conflicts_beyond_the_one_that_is_told():
    result = solve(["a = pin.rows", "b = flatten a", "c = pin.strided2", "d = reduce c"])
    assert fixes(result)[0] == (
        "change the pin at kernel.py:1 to strided2; and change the pin at kernel.py:3 to rows"
    )


def test_a_cast_that_is_needed_as_a_conversion_is_changed_and_not_removed():
    result = solve(["a = matmul", "b = cast.strided4 a", "c = turn b", "match c a"])
    assert fixes(result)[0] == "change the cast at kernel.py:2 to columns"


def test_the_copies_of_an_unrolled_annotation_are_one_fix():
    lines = [line for n in range(20) for line in (f"a{n} = pin.strided4", f"b{n} = reduce a{n}")]
    text = module(*lines)
    for n in range(20):
        text = text.replace(f'"kernel.py":{2 * n + 1}:', '"loop.py":1:')
    fix = engine.solve(request(text)).conflict.fixes[0]
    assert fix.message == "change the pin at loop.py:1 to rows"
    assert len(fix.options["set_aside"]) == 20


def test_a_change_and_repair_are_offered_together_where_neither_is_enough():
    lines = ["a = pin.strided4", "b = turn a", "c = matmul", "d = flatten c"]
    (fix,) = solve(lines).conflict.fixes
    assert fix.message.startswith("change the pin at kernel.py:1 to rows, and pass repair=True")
    assert solve(lines, **fix.options).status == "optimal"


def test_no_fix_is_offered_where_none_solves():
    result = solve(["a = load", "b = turn a", "match a b"])
    assert (result.status, result.conflict.fixes) == ("unsat", [])


@pytest.mark.parametrize("presolve", [True, False])
def test_a_solve_with_no_time_says_unsat_only_of_what_presolve_has_proved(presolve):
    hurried = {"timeout_s": 1e-9, "presolve": presolve}
    assert solve(("a = load", "b = reduce a"), **hurried).status != "unsat"
    assert solve(STRIDED_REDUCTION, **hurried).status == ("unsat" if presolve else "unknown")


@pytest.mark.parametrize(
    ("module", "step", "minimal"),
    [(conflict, "_shrunk", False), (conflicts, "chain", True), (mending, "_changes", True)],
)
def test_a_proved_conflict_stays_one_when_its_explanation_runs_out_of_time(
    module, step, minimal, monkeypatch
):
    whole = getattr(module, step)

    def starved(*arguments):
        arguments[-1].deadline = 0
        return whole(*arguments)

    monkeypatch.setattr(module, step, starved)
    result = solve(STRIDED_REDUCTION)
    assert (result.status, result.conflict.minimal) == ("unsat", minimal)
    assert (2, "cast asks for strided4") in told(result)
    assert not result.conflict.all_fixes and result.stats["timed_out"]


def test_importing_the_engine_loads_nothing_that_explains():
    program = "import sys, tilesat.service.engine; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    lazy = {"tilesat.service.explain"}
    assert "tilesat.service.solving.run" in loaded
    assert not loaded & {*lazy, "tilesat.solver.explain", "z3", "rich"}
