"""Explanations of real kernels, with JAX's inference and lowering as the other side."""

import functools
import linecache

import pytest

from testkit.inputs.corruption import verdicts
from testkit.kernels.mosaic_gpu import CASES, names_in
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, module_of, modules_of, stock_answer
from testkit.kernels.mosaic_gpu.numpy_style import Formula, Input
from testkit.kernels.mosaic_gpu.shipped import shipped_modules
from tilesat.service import engine
from tilesat.service.schemas import Options, Request
from tilesat.service.solving.run import Run
from tilesat.solver.budget import Budget
from tilesat.solver.explain.conflict import minimal_core, satisfy
from tilesat.solver.search import optimize

GUILTY = {
    "conflicting_casts": ["as_wgmma(v)", "L.WG_STRIDED"],
    "strided_reduction": ["L.WG_STRIDED", "axis=1"],
    "mismatched_swizzles": ["plgpu.wgmma("],
    "misaligned_operand": ["plgpu.wgmma(acc, a, b)"],
    "misaligned_register_slice": ["[:, 4:68]"],
    "chained_int8": [".astype(i8)", "plgpu.wgmma("],
    "column_sum_along_rows": ["y.sum(axis=0)", "broadcast_in_dim"],
    "unaligned_dynamic_copy": ["pl.ds(3 * i, 64)", "plgpu.wgmma("],
}
"""For each unsat kernel, source text that its explanation must point at."""

REPAIRABLE = ["conflicting_casts", "column_sum_along_rows", "chained_int8"]


def ask(verb, text, arch="sm_90a", **options):
    return verb(Request(module=text, target=arch, options=Options(**options)))


@functools.cache
def solved(name):
    return ask(engine.solve, module_of(name), repair=False)


@functools.cache
def stock(name):
    return stock_answer(module_of(name), CASES[name].arch)


def source_of(steps):
    return "".join(linecache.getline(step.location.file, step.location.line) for step in steps)


@pytest.mark.parametrize("name", names_in("unsat"))
def test_an_unsat_kernel_has_its_guilty_lines_named_in_six_steps(name):
    result = solved(name)
    assert (result.status, result.conflict.minimal) == ("unsat", True)
    assert 1 <= len(result.conflict.constraints) <= 6
    source = source_of(result.conflict.constraints)
    assert [text for text in GUILTY[name] if text not in source] == []


@pytest.mark.parametrize("name", names_in("unsat"))
def test_without_any_one_constraint_of_its_core_z3_satisfies_the_rest(name):
    run = Run(Request(module=module_of(name), target="sm_90a", options=Options(repair=False)))
    problem = run.search(run.encode())[0].problem
    core = minimal_core(problem, Budget()).constraints
    assert optimize.solve(problem.with_constraints(core)).status == "unsat"
    for dropped in range(len(core)):
        rest = core[:dropped] + core[dropped + 1 :]
        status, values = satisfy(problem, rest, Budget(), presolve=False)
        assert status == "optimal"
        assert all(holds(*[values[v] for v in scope]) for scope, holds, _ in rest)


@pytest.mark.parametrize("name", ["strided_reduction", "mismatched_swizzles", *REPAIRABLE])
def test_every_fix_gives_a_module_that_jax_lowers(name):
    fixes = solved(name).conflict.fixes
    assert fixes
    assert name not in REPAIRABLE or {"repair": True} in [fix.options for fix in fixes]
    for fix in fixes:
        fixed = ask(engine.solve, module_of(name), **fix.options)
        assert fixed.cost == fix.cost
        lower_annotated(fixed.module)


@pytest.mark.parametrize("name", REPAIRABLE)
def test_repair_is_the_default_unless_an_annotation_is_part_of_the_conflict(name):
    result = ask(engine.solve, module_of(name))
    if any(step.annotation for step in solved(name).conflict.constraints):
        assert result.status == "unsat"
    else:
        assert {warning.code for warning in result.warnings} == {"repair"}


@pytest.mark.parametrize("name", [n for n in names_in("crash") if not CASES[n].witness])
def test_a_kernel_that_crashes_stock_is_solved_or_explained(name):
    assert ask(engine.check, stock(name)).status == "invalid"
    result = solved(name)
    if result.status == "unsat":
        steps = result.conflict.constraints
        assert any(step.location.file.endswith("failing.py") for step in steps)
    else:
        lower_annotated(result.module)


@pytest.mark.parametrize("name", names_in("realistic"))
def test_check_accepts_stocks_answer(name):
    report = ask(engine.check, stock(name), CASES[name].arch)
    assert (report.status, report.conflict) == ("valid", None)
    assert report.optimum <= report.cost == sum(charge.cost for charge in report.charges)


def test_check_accepts_stocks_answers_for_the_shipped_kernels():
    verdict = {
        name: ask(engine.check, stock_answer(text, arch), arch).status
        for name, (text, arch) in shipped_modules().items()
    }
    assert len(verdict) >= 17
    assert verdict == dict.fromkeys(verdict, "valid")


def test_check_names_the_iota_that_stock_gets_wrong():
    report = ask(engine.check, stock("first_cast_wins"))
    assert report.status == "invalid"
    assert {step.op for step in report.conflict.constraints} == {"mosaic_gpu.broadcasted_iota"}
    assert "iota" in source_of(report.conflict.constraints)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("transpose_f16", "relayout"),
        ("tcgen05_m64", "smem.bank_conflicts"),
        ("widen_int8", "gmem.uncoalesced"),
    ],
)
def test_check_locates_and_prices_each_kind_of_waste(name, rule):
    charges = [
        c for c in ask(engine.check, stock(name), CASES[name].arch).charges if c.rule == rule
    ]
    assert charges
    assert all(c.cost > 0 and c.best_cost is not None and source_of([c]) for c in charges)


def test_under_corruption_check_rejects_whatever_the_lowering_rejects():
    names = ["axpy", "row_softmax", "matmul_bias_gelu", "rotary"]
    outcomes = [verdicts(stock(names[seed % 4]), "sm_90a", seed) for seed in range(32)]
    assert [outcome for outcome in outcomes if outcome[0] and outcome[1]] == []
    assert {accepted for accepted, _, _ in outcomes} == {True, False}


def test_check_rejects_a_tmem_vector_that_is_wider_than_a_column():
    accepted, complaint, _ = verdicts(stock("tcgen05_m64_hinted"), "sm_100a", 1497)
    assert "the vector length must be" in complaint
    assert not accepted


def test_why_traces_a_layout_to_the_matmul_and_prices_another():
    view = ask(engine.solve, module_of("matmul_rmsnorm"), view=True).view
    reduction = next(op for op in view.ops if op.name == "vector.multi_reduction")
    value = reduction.operands[0]
    (why,) = ask(
        engine.why, module_of("matmul_rmsnorm"), value=value, layout="WGMMA_TRANSPOSED"
    ).why
    assert why.layout == view.values[value].layout == "WGMMA"
    assert any(step.op == "mosaic_gpu.wgmma" for step in why.constraints)
    assert why.what_if.extra_cost > 0
    assert any(charge.conversion for charge in why.what_if.charges)


def test_a_pipelines_own_copy_is_placed_at_the_call_of_emit_pipeline():
    rows_of_three = Formula(lambda x: x + x, (Input((256, 3)),))
    (text,) = modules_of(rows_of_three.kernel(1, staged=True), rows_of_three.specs(1))
    conflict = ask(engine.solve, text).conflict
    location = conflict.constraints[0].location
    assert "emit_pipeline" in linecache.getline(location.file, location.line)
    assert "async_load of the buffer at numpy_style.py" in conflict.summary
