import re

import pytest
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import TARGETS, Case
from testkit.kernels.triton.amd_matmuls import direct_scaled, staged
from testkit.oracles.amd.products import is_right, is_right_scaled
from tilesat.clients import InputError
from tilesat.clients.gluon import matmul_layouts
from tilesat.solver.layouts import banks

CHIPS = ["gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250"]


@pytest.mark.parametrize("chip", CHIPS)
def test_the_layouts_give_the_right_product_with_no_hook_and_only_wide_reads(chip):
    layouts = matmul_layouts(TARGETS[chip], (64, 64, 64), gl.float16)
    constexprs = {"M": 64, "N": 64, "K": 64, "L": layouts}
    compiled = Case(staged, "*fp16 *fp16 *fp32", constexprs, target=chip).compile()
    assert is_right(compiled, 64, 64, 64)
    # The conflicts were counted for these instructions, so Triton must emit no others.
    reads = re.findall(r"ds_(?:read|load)_?(\w+)", compiled.asm["amdgcn"])
    assert reads == ["b128"] * (16 if chip.startswith("gfx12") else 32 if chip == "gfx1100" else 8)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_scaled_layouts_are_right_and_their_scales_are_tritons(chip):
    shape, formats = (64, 128, 256), ("e2m1", "e4m3")
    found = matmul_layouts(chip, shape, *formats)
    derive = gl.amd.cdna4.get_mfma_scale_layout
    if chip == "gfx1250":
        derive = gl.amd.gfx1250.get_wmma_scale_layout
    assert (found.a_scale, found.b_scale) == (derive(found.a, [64, 8]), derive(found.b, [128, 8]))
    constexprs = dict(zip(("M", "N", "K", "FA", "FB"), (*shape, *formats), strict=True))
    constexprs |= {
        "ACC": found.acc,
        "A": found.a,
        "B": found.b,
        "SA": found.a_scale,
        "SB": found.b_scale,
    }
    compiled = Case(direct_scaled, "*u8 *u8 *u8 *u8 *fp32", constexprs, target=chip).compile()
    assert is_right_scaled(compiled, *shape, formats)


@pytest.mark.parametrize("chip", CHIPS)
def test_no_buffer_has_bank_conflicts(chip):
    for shape, b_order in (((128, 128, 64), (1, 0)), ((16, 64, 256), (0, 1))):
        assert matmul_layouts(chip, shape, "bf16", b_order=b_order).conflicts == 0


def test_a_swizzle_spreads_the_rows_that_one_read_takes_over_all_banks():
    """Lane by lane, from the definitions: lane i reads 16 bytes of row i % 32."""
    found = matmul_layouts("gfx942", (128, 128, 64), "fp16")
    swizzle = found.a_shared
    assert (found.acc.instr_shape, found.a.k_width) == ([32, 32, 8], 8)

    def wavefronts(phases):
        places = [(lane % 32, lane // 32 * 8) for lane in range(64)]
        offsets = [
            64 * r + (k ^ swizzle.vec * (r // swizzle.per_phase % phases)) for r, k in places
        ]
        return banks.wavefronts([2 * offset for offset in offsets], 16, banks.CDNA3)

    assert wavefronts(swizzle.max_phase) == banks.ideal_wavefronts(16, banks.CDNA3) < wavefronts(1)


@pytest.mark.parametrize(
    ("shape", "warps", "instruction"),
    [
        ((256, 32, 64), [4, 1], [32, 32, 8]),
        ((32, 256, 64), [1, 4], [32, 32, 8]),
        ((128, 128, 64), [2, 2], [32, 32, 8]),
        ((32, 32, 64), [2, 2], [16, 16, 16]),
        ((4, 256, 64), [1, 4], [4, 64, 64]),
    ],
)
def test_warps_and_instructions_fit_the_shape(shape, warps, instruction):
    acc = matmul_layouts("gfx942", shape, "float16").acc
    assert (acc.warps_per_cta, acc.instr_shape) == (warps, instruction)


def test_an_author_can_narrow_the_choice():
    wishes = {"instr_shape": [16, 16, 32], "warps_per_cta": [1, 4], "transposed": False}
    acc = matmul_layouts("gfx950", (128, 128, 64), "fp16", **wishes).acc
    assert acc == gl.amd.AMDMFMALayout(4, **wishes)


@pytest.mark.parametrize(
    ("arguments", "options", "reason"),
    [
        (("sm_90", (64, 64, 64), "fp16"), {}, "unknown AMD target 'sm_90'"),
        (("gfx942", (64, 48, 64), "fp16"), {}, "powers of two"),
        (("gfx942", (64, 64), "fp16"), {}, "M, N and K"),
        (("gfx942", (4096, 4096, 64), "fp16"), {}, "at most 1,048,576"),
        (("gfx942", (64, 64, 64), "fp16"), {"num_warps": 32}, "up to 16"),
        (("gfx942", (64, 64, 64), "fp16"), {"a_order": (1, 1)}, "an order is"),
        (("gfx942", (64, 64, 64), "fp12"), {}, "no matrix instruction takes fp12"),
        (("gfx950", (64, 64, 64), "e2m1", "fp16"), {}, "a format for both"),
        (("gfx942", (64, 64, 128), "e2m1"), {}, "gfx942 has no scaled matrix instruction"),
        (("gfx1250", (64, 64, 16), "e2m1"), {}, "with K = 16"),
        (("gfx1100", (64, 64, 64), "fp32"), {}, "no matrix instruction for f32 times f32"),
        (("gfx1100", (64, 64, 64), "fp16"), {"instr_shape": (32, 32, 8)}, "one of (16, 16, 16)"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(arguments, options, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        matmul_layouts(*arguments, **options)
