import re
import subprocess
import sys
from pathlib import Path

import pytest
from jax.experimental.mosaic.gpu import dialect_lowering, layout_inference

from testkit.harness.servers import run_tilesat
from testkit.kernels.mosaic_gpu import BLACKWELL, HOPPER, REPAIRABLE, solvable
from testkit.kernels.mosaic_gpu.families import reached
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, module_of, stock_answer
from tilesat.clients import Client, InputError, LayoutConflict
from tilesat.encoders.mosaic_gpu.rules import RULES

# These take and give only scalars, barriers and global memory, or are never lowered themselves.
FREE_OF_LAYOUTS = {
    "func.func",
    "gpu.launch",
    "mosaic_gpu.arrive",
    "mosaic_gpu.arrive_expect_tx",
    "mosaic_gpu.assume_multiple",
    "mosaic_gpu.initialize_barrier",
    "mosaic_gpu.tcgen05_commit_arrive",
    "mosaic_gpu.tmem_relinquish_alloc_permit",
    "mosaic_gpu.wait",
}


def solve(name, **options):
    return Client().solve(module_of(name), cache=False, **options)


def test_every_op_that_the_installed_jax_knows_has_a_rule():
    known = {*layout_inference._constraint_system_derivation_rules, *dialect_lowering._lowerings}
    assert len(known) > 100
    assert known - FREE_OF_LAYOUTS - set(RULES) == set()


def test_a_module_of_the_installed_jax_keeps_its_properties_whatever_its_locations():
    def properties(text):
        return set(re.findall(r'"(arith\.\w+)"\([^)]*\) <\{', text))

    given = module_of("flash_attention_causal")
    assert re.search(r'loc\("\w+"\(', given)
    assert properties(solve("flash_attention_causal").module) == properties(given) != set()


def test_five_alternatives_differ_are_legal_and_come_cheapest_first():
    result = solve("exact_gelu", alternatives=5)
    answers = result.alternatives
    assert answers[0].module == result.module
    assert len({answer.module for answer in answers}) == 5
    assert [a.cost for a in answers] == sorted(a.cost for a in answers)
    assert [Client().check(a.module).status for a in answers] == ["valid"] * 5


def test_an_op_with_no_rule_is_named_with_its_source_line():
    with pytest.raises(InputError, match=r"incomplete\.py:\d+:\d+: .* math\.erfc") as refusal:
        Client().solve(module_of("exact_gelu").replace("math.erf", "math.erfc"))
    assert refusal.value.code == "unsupported_op"


@pytest.mark.parametrize("name", solvable(HOPPER))
def test_z3_alone_and_the_z3_program_reach_the_same_cost(name):
    presolved, whole = solve(name, smt2=True), solve(name, presolve=False)
    assert (whole.status, whole.cost) == ("optimal", presolved.cost)
    assert whole.stats["z3_variables"] == whole.stats["variables"] > 0
    assert presolved.stats["presolved_variables"] > 0
    program = [Path(sys.executable).with_name("z3"), "-in"]
    printed = subprocess.run(program, input=presolved.smt2, capture_output=True, text=True).stdout
    assert re.findall(r"\(cost (\d+)\)", printed) == [str(presolved.cost)]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("conflicting_casts", "layout_cast"),
        ("strided_reduction", "reduce.tiled"),
        ("mismatched_swizzles", "wgmma.swizzles"),
        ("misaligned_operand", "subview.tiles"),
        ("unaligned_dynamic_copy", "tma.aligned"),
        ("misaligned_tiles", "gmem.transfer"),
    ],
)
def test_what_the_author_wrote_is_never_overridden(name, rule):
    with pytest.raises(LayoutConflict) as conflict:
        solve(name)
    assert rule in [step.rule for step in conflict.value.result.conflict.constraints]


@pytest.mark.parametrize("name", ["short_softmax", "short_swizzled_scale"])
def test_a_shape_that_no_named_layout_fits_gets_a_synthesised_one(name):
    assert ("load", "synthesised") in reached(solve(name).module)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("first_cast_wins", "iota.vector"),
        ("iota_across_rows", "iota.vector"),
        ("barrier_on_halves", "barrier.order"),
    ],
)
def test_a_trap_that_stock_falls_into_is_avoided(name, rule):
    stock = stock_answer(module_of(name))
    assert lower_annotated(stock)
    assert rule in [step.rule for step in Client().check(stock).conflict.constraints]
    assert Client().check(solve(name).module).status == "valid"


def test_an_accumulator_is_filled_before_its_fence():
    assert ("optimization_barrier", "splat") not in reached(solve("chained_mlp").module)


def test_a_modules_own_layouts_are_the_baseline_and_win_a_tie():
    stock = stock_answer(module_of("row_softmax"))
    result = Client().solve(stock)
    assert result.cost == result.baseline_cost == Client().check(stock).cost


def test_a_64_row_accumulator_leaves_tensor_memory_by_swizzled_stmatrix():
    module = solve("tcgen05_m64").module
    (store,) = [line for line in module.splitlines() if "mosaic_gpu.vector_store" in line]
    assert "swizzle<128" in store
    assert "nvvm.stmatrix" in lower_annotated(module, BLACKWELL)


def test_a_value_that_several_ops_take_in_one_other_layout_is_converted_once():
    lowered = lower_annotated(solve("shared_conversion").module)
    baseline = lower_annotated(solve("plain_transpose").module)
    assert lowered.count("shfl.sync bfly") == baseline.count("shfl.sync bfly") > 0


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_repair_is_lowerable_and_reported_with_its_line_and_bytes(name):
    result = solve(name, repair=True)
    assert lower_annotated(result.module)
    assert Client().check(result.module).status == "valid"
    assert result.warnings
    for warning in result.warnings:
        assert warning.location.file.endswith(".py")
        assert re.search(r"through \d+ bytes", warning.message)


def test_each_warpgroup_gets_a_buffer_of_its_own():
    result = solve("two_warpgroups", repair=True)
    assert "memref<2x64x128xf32, #gpu.address_space<workgroup>>" in result.module
    assert "through 65536 bytes" in result.warnings[0].message


def test_a_repair_stays_within_the_chips_shared_memory():
    with pytest.raises(LayoutConflict):
        solve("no_room_to_repair", repair=True)


def test_a_kernel_that_needs_no_repair_gets_none():
    assert solve("plain_softmax", repair=True).module == solve("plain_softmax").module


@pytest.mark.parametrize("spelling", ["sm_90a", "SM_90", "sm90", " 9.0 "])
def test_a_target_may_be_spelled_loosely(spelling):
    assert solve("axpy", target=spelling).target == "sm_90a"


@pytest.mark.parametrize(
    ("target", "code"), [("sm_100a", "target_mismatch"), ("v5e", "unknown_target")]
)
def test_a_wrong_target_is_refused(target, code):
    with pytest.raises(InputError) as refusal:
        solve("axpy", target=target)
    assert refusal.value.code == code


def test_a_strict_cast_from_a_newer_jax_is_kept_and_never_converts():
    def strictly(name):
        text = module_of(name).replace(", strict = false", "")
        return re.sub(r'(layout_cast"\(%\d+\) <\{.*?)\}>', r"\1, strict = true}>", text)

    assert "strict = true" in Client().solve(strictly("row_softmax")).module
    with pytest.raises(LayoutConflict, match="strict"):
        Client().solve(strictly("transpose_f16"))


def test_the_answer_is_the_same_in_another_process():
    text = module_of("short_softmax")
    other = run_tilesat("solve", "--no-cache", "-", input=text)
    assert other.stdout == solve("short_softmax").module
