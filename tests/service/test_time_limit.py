"""The time limit through encoding. A test moves the deadline, and never waits for it."""

from functools import cache
from unittest import mock

import pytest
from jax.experimental.mosaic.gpu import layout_inference

from testkit.inputs import large_modules, small_modules
from testkit.kernels.mosaic_gpu.lowering import HOPPER, as_argument, parsed
from tilesat.clients import Client, LayoutConflict, NoAnswer, TilesatWarning, mosaic_gpu
from tilesat.clients.render import render_check
from tilesat.encoders.triton import reading
from tilesat.encoders.triton.reading import generic_ttgir
from tilesat.service.explain import conflicts
from tilesat.service.solving.run import Run
from tilesat.solver import budget
from tilesat.solver.problem import Problem

QUICK_STEPS, STEPS = 40, 100
TARGETS = {"mosaic_gpu": "sm_90a", "triton": "sm_90a", "mosaic_tpu": "v5e"}


@cache
def module_for(dialect):
    if dialect == "mosaic_tpu":
        return large_modules.mosaic_tpu("long", STEPS).kernels("v5e")[0].bytecode
    if dialect == "triton":
        return generic_ttgir(large_modules.triton("long", STEPS), "long", "sm_90a")
    return large_modules.mosaic_gpu("long", STEPS)


@pytest.fixture
def run_out(monkeypatch):
    """`run_out(n)` ends the time of every request as its nth Encoding begins."""

    def arrange(number, quick_steps=QUICK_STEPS):
        encoded = Run.encoded

        def counted(run, make):
            run.encodings = getattr(run, "encodings", 0) + 1
            if run.encodings == number:
                run.budget.deadline = 0
            return encoded(run, make)

        monkeypatch.setattr(budget, "QUICK_STEPS", quick_steps)
        monkeypatch.setattr(Run, "encoded", counted)

    return arrange


@pytest.mark.parametrize("dialect", TARGETS)
@pytest.mark.parametrize("verb", ["solve", "check", "why"])
def test_encoding_stops_at_the_time_limit(dialect, verb, run_out):
    module, target = module_for(dialect), TARGETS[dialect]
    if verb == "check":
        module = Client().solve(module, target).module
    run_out(1)
    options = {"value": "0"} if verb == "why" else {}
    with mock.patch.object(Problem, "convert", autospec=True, side_effect=Problem.convert) as made:
        result = getattr(Client(), verb)(module, target, cache=False, **options)
    assert (result.status, result.dialect, result.module) == ("unknown", dialect, None)
    assert [warning.code for warning in result.warnings] == ["timeout"]
    assert not made.called
    assert render_check(result).startswith("unknown")


def test_tritons_own_reading_stops_at_the_time_limit(monkeypatch):
    module = large_modules.triton("pairs", 3)
    monkeypatch.setattr(reading, "_LEAST_SECONDS", 0)
    result = Client().solve(module, "sm_90a", timeout_s=1e-6)
    assert (result.status, [warning.code for warning in result.warnings]) == (
        "unknown",
        ["timeout"],
    )
    assert "Triton did not read" in result.warnings[0].message
    monkeypatch.undo()
    assert Client().solve(module, "sm_90a", timeout_s=1e-6).module


def test_an_ordinary_module_is_answered_whatever_the_time(run_out):
    run_out(1, budget.QUICK_STEPS)
    assert Client().solve(small_modules.squares(), cache=False).status == "optimal"


def test_a_result_that_ran_out_is_not_cached(run_out, monkeypatch):
    module = small_modules.squares("late", ops=STEPS)
    run_out(1)
    assert Client().hints(module).status == Client().solve(module).status == "unknown"
    monkeypatch.undo()
    assert Client().solve(module).status == "optimal"


def test_a_legal_answer_stands_when_time_ends_the_wider_encoding(run_out):
    best = Client().solve(module_for("mosaic_gpu"), cache=False)
    run_out(2)
    first = Client().solve(module_for("mosaic_gpu"), cache=False)
    assert first.module and first.stats["timed_out"]
    assert first.cost > best.cost


def test_a_conflict_among_few_candidates_is_no_proof(run_out):
    run_out(2)
    assert Client().solve(large_modules.mosaic_gpu("far", STEPS), cache=False).status == "unknown"


def test_a_proved_conflict_stands_when_time_ends_a_fix(monkeypatch):
    tell = conflicts.tell

    def tell_to_the_limit(mentions, core, shared):
        told, shared.deadline = tell(mentions, core, shared), 0
        return told

    monkeypatch.setattr(budget, "QUICK_STEPS", QUICK_STEPS)
    monkeypatch.setattr(conflicts, "tell", tell_to_the_limit)
    with pytest.raises(LayoutConflict) as raised:
        Client().solve(large_modules.mosaic_gpu("far", STEPS), cache=False)
    conflict = raised.value.result.conflict
    assert conflict.constraints and (conflict.fixes, conflict.all_fixes) == ([], False)


def infer(text):
    with parsed(text) as module:
        layout_inference.infer_layout(module, arch=as_argument(HOPPER))
        return str(module.body.operations[0])


@pytest.mark.parametrize("options", [{}, {"bitwise": True}, {"alternatives": 2}])
def test_the_hook_leaves_a_late_module_to_stock_or_raises(options, run_out):
    module = small_modules.squares(ops=STEPS)
    stock = infer(module)
    run_out(1)
    with mosaic_gpu.install(cache=False, **options) as hook:
        with pytest.warns(TilesatWarning, match="ran out of time"):
            assert infer(module) == stock
        assert [kernel.outcome for kernel in hook.kernels] == ["fallen_back"]
    with mosaic_gpu.install(on_error="raise", cache=False, **options), pytest.raises(NoAnswer):
        infer(module)
