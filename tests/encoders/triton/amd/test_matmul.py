"""Our verdict on a set of layouts, against what Triton's output computes under them."""

import json
from dataclasses import replace

import pytest
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import Case
from testkit.kernels.triton.amd_matmuls import direct, direct_scaled
from testkit.kernels.triton.versions import run_with_triton
from testkit.oracles.amd.products import is_right, is_right_scaled
from tilesat.clients import LayoutConflict, triton
from tilesat.clients.gluon import matmul_layouts

pytestmark = pytest.mark.slow


def verdicts(case, is_right):
    """Whether tilesat accepts the kernel, and whether stock's compilation of it is right."""
    try:
        with triton.install(on_error="raise"):
            case.compile()
    except LayoutConflict as conflict:
        rules = {step.rule for step in conflict.result.conflict.constraints}
        assert any(rule.startswith("amd.") for rule in rules), conflict
        return False, is_right(case.compile())
    return True, is_right(case.compile())


def scaled_verdicts(chip, shape, formats, layouts):
    operands = layouts.acc, layouts.a, layouts.b, layouts.a_scale, layouts.b_scale
    constexprs = dict(zip(direct_scaled.arg_names[5:], (*shape, *formats, *operands), strict=True))
    case = Case(direct_scaled, "*u8 *u8 *u8 *u8 *fp32", constexprs, target=chip)
    return verdicts(case, lambda compiled: is_right_scaled(compiled, *shape, formats))


def with_k_width(layouts, k_width):
    a, b = (replace(operand, k_width=k_width) for operand in (layouts.a, layouts.b))
    return replace(layouts, a=a, b=b)


K_WIDTHS = {
    ("gfx942", 16): (2, 8),
    ("gfx1100", 32): (8,),
    ("gfx1200", 8): (4, 8),
    ("gfx1200", 32): (4, 16),
    ("gfx1250", 16): (8, 16),
}


@pytest.mark.parametrize(("chip", "k"), K_WIDTHS)
def test_a_k_width_is_accepted_exactly_if_the_product_is_right(chip, k):
    acc = matmul_layouts(chip, (32, 32, k), "fp16").acc
    for k_width in K_WIDTHS[chip, k]:
        a, b = (gl.DotOperandLayout(index, acc, k_width) for index in (0, 1))
        constexprs = {"M": 32, "N": 32, "K": k, "ACC": acc, "A": a, "B": b}
        case = Case(direct, "*fp16 *fp16 *fp32", constexprs, target=chip)
        accepted, right = verdicts(case, lambda compiled: is_right(compiled, 32, 32, k))
        assert accepted == right, k_width


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
@pytest.mark.parametrize("mistake", ["scale of the other operand", "k_width"])
def test_stock_silently_miscompiles_each_scaled_dot_that_is_refused(chip, mistake):
    shape, formats = (64, 64, 128), ("e4m3", "e2m1")
    good = matmul_layouts(chip, shape, *formats, warps_per_cta=(2, 2))
    wrong = with_k_width(good, 8) if mistake == "k_width" else replace(good, a_scale=good.b_scale)
    assert scaled_verdicts(chip, shape, formats, wrong) == (False, False)


@pytest.mark.parametrize(
    ("chip", "size", "formats", "right"),
    [
        ("gfx1250", 32, ("e4m3", "e5m2"), True),
        ("gfx1250", 32, ("e2m1", "e2m1"), False),
        ("gfx950", 64, ("e4m3", "e5m2"), True),
        ("gfx950", 16, ("e4m3", "e5m2"), False),
    ],
)
def test_a_scaled_dot_takes_shorter_runs_exactly_if_it_stays_right(chip, size, formats, right):
    shape = size, size, 128
    layouts = with_k_width(matmul_layouts(chip, shape, *formats), 8)
    assert scaled_verdicts(chip, shape, formats, layouts) == (right, right)


@pytest.mark.parametrize(
    ("registers", "upper_half"),
    [
        ([[0, 1], [0, 2], [0, 4], [32, 0]], [0, 0]),
        ([[0, 1], [0, 2], [32, 0], [0, 4]], [0, 0]),
        ([[0, 1], [0, 2], [32, 0], [0, 0]], [0, 4]),
        ([[0, 1], [0, 4], [0, 2], [32, 0]], [0, 0]),
    ],
)
def test_scales_laid_out_by_hand_are_accepted_exactly_if_they_are_right(registers, upper_half):
    shape, formats = (64, 64, 256), ("e4m3", "e5m2")
    good = matmul_layouts("gfx1250", shape, *formats, warps_per_cta=(2, 2))
    lanes = [*good.a_scale.lane_bases[:-1], upper_half]
    scale = replace(good.a_scale, reg_bases=registers, lane_bases=lanes)
    accepted, right = scaled_verdicts("gfx1250", shape, formats, replace(good, a_scale=scale))
    assert accepted == right


def test_e2m1_with_one_scale_a_row_is_accepted_exactly_if_it_is_right():
    shape, formats = (32, 32, 32), ("e4m3", "e2m1")
    deeper = matmul_layouts("gfx1250", (32, 32, 128), *formats)
    a, b = (gl.amd.gfx1250.get_wmma_scale_layout(one, [32, 1]) for one in (deeper.a, deeper.b))
    layouts = replace(deeper, a_scale=a, b_scale=b)
    accepted, right = scaled_verdicts("gfx1250", shape, formats, layouts)
    assert accepted == right


ON_A_CLUSTER = """
import dataclasses, json, re, triton
from triton.experimental.gluon import language as gl
from testkit.kernels.triton.amd_matmuls import direct_scaled
from testkit.kernels.triton.case import TARGETS, Case
from tilesat.clients import LayoutConflict, triton as hook
from tilesat.clients.gluon import matmul_layouts

acc = matmul_layouts("gfx1250", (64, 64, 128), "e4m3", warps_per_cta=(2, 2)).acc
acc = dataclasses.replace(acc, cga_layout=[[0, 1]])
operands = [gl.DotOperandLayout(index, acc, 16) for index in (0, 1)]
scales = [gl.amd.gfx1250.get_wmma_scale_layout(operand, [64, 4]) for operand in operands]
hook.install(on_error="raise")
refused = []
for _ in range(3):
    values = 64, 64, 128, "e4m3", "e4m3", acc, *operands, *scales
    constexprs = dict(zip(direct_scaled.arg_names[5:], values))
    case = Case(direct_scaled, "*u8 *u8 *u8 *u8 *fp32", constexprs)
    try:
        triton.compile(case.source(), target=TARGETS["gfx1250"], options={"num_ctas": 2})
        break
    except LayoutConflict as conflict:
        name, typed = re.search("of (A|B), so .* in (gl.Distrib.*?[)])", str(conflict)).groups()
        scales["AB".index(name)] = eval(typed)
        refused.append(name)
print(json.dumps([sorted(refused), [scale.block_bases for scale in scales]]))
"""


@pytest.mark.parametrize(("version", "refused"), [("3.8", ["A", "B"]), ("3.9", [])])
def test_scales_that_a_cluster_splits_along_k_are_told_the_layout_to_type(version, refused):
    """The cluster splits N, so each block needs all of A's scales and half the rows of B's."""
    assert json.loads(run_with_triton(version, ON_A_CLUSTER)) == [refused, [[[0, 0]], [[32, 0]]]]
