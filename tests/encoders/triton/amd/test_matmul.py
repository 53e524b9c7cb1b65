"""Our verdict on a set of layouts, against what Triton's output computes under them."""

from dataclasses import replace

import pytest
from amd_oracle.products import is_right, is_right_scaled
from kernels.triton import Case
from kernels.triton.amd_matmuls import direct, direct_scaled
from triton.experimental.gluon import language as gl

from tilesat.clients import LayoutConflict, triton
from tilesat.clients.gluon import matmul_layouts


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


K_WIDTHS = {
    ("gfx942", 16): (2, 8),
    ("gfx1100", 32): (8,),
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
    layouts = {"ACC": good.acc, "A": good.a, "B": good.b, "SA": good.a_scale, "SB": good.b_scale}
    if mistake == "k_width":
        layouts |= {"A": replace(good.a, k_width=8), "B": replace(good.b, k_width=8)}
    else:
        layouts |= {"SA": good.b_scale}
    constexprs = dict(zip(("M", "N", "K", "FA", "FB"), (*shape, *formats), strict=True)) | layouts
    case = Case(direct_scaled, "*u8 *u8 *u8 *u8 *fp32", constexprs, target=chip)
    found = verdicts(case, lambda compiled: is_right_scaled(compiled, *shape, formats))
    assert found == (False, False)


def test_e2m1_with_one_scale_a_row_is_accepted_exactly_if_it_is_right():
    shape, formats = (32, 32, 32), ("e4m3", "e2m1")
    deeper = matmul_layouts("gfx1250", (32, 32, 128), *formats)
    scales = [gl.amd.gfx1250.get_wmma_scale_layout(one, [32, 1]) for one in (deeper.a, deeper.b)]
    values = (*shape, *formats, deeper.acc, deeper.a, deeper.b, *scales)
    constexprs = dict(zip(direct_scaled.arg_names[5:], values, strict=True))
    case = Case(direct_scaled, "*u8 *u8 *u8 *u8 *fp32", constexprs, target="gfx1250")
    accepted, right = verdicts(case, lambda compiled: is_right_scaled(compiled, *shape, formats))
    assert accepted == right
