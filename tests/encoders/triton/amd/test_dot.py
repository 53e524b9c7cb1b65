"""Layouts that the solver derives, run through the emulator."""

import numpy as np
import pytest
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import Case
from testkit.kernels.triton import amd_matmuls as kernels
from testkit.kernels.triton.lowering import lowered
from testkit.oracles.amd import emulator
from testkit.oracles.amd.products import is_right, is_right_scaled, scaled_operands
from tilesat.clients import Client, LayoutConflict, triton
from tilesat.clients.gluon import matmul_layouts
from tilesat.clients.hook import TilesatWarning

pytestmark = pytest.mark.slow

CORES = {
    "gfx908": "mfma",
    "gfx942": "mfma",
    "gfx950": "mfma",
    "gfx1100": "wmma",
    "gfx1200": "wmma",
    "gfx1250": "wmma",
}
HALVES, BYTES = "*fp16 *fp16 *fp32", "*u8 *u8 *u8 *u8 *fp32"


def solved(kernel, types, chip, shape, warps=4, **constexprs):
    constexprs |= dict(zip("MNK", shape, strict=True))
    layouts = [name for name in ("ACC", "A", "B", "SA", "SB") if name in kernel.arg_names]
    case = Case(kernel, types, dict.fromkeys(layouts) | constexprs, warps, chip)
    with triton.install(on_error="raise") as hook:
        compiled = case.compile()
    assert [result.status for result in hook.results] == ["optimal"]
    assert compiled.asm["hsaco"][:4] == b"\x7fELF"
    return compiled


@pytest.mark.parametrize("chip", ["gfx950", "gfx1100"])
def test_a_dot_with_no_layouts_is_right_on_the_matrix_cores(chip):
    shape = (16, 32, 32)
    compiled = solved(kernels.direct, HALVES, chip, shape, warps=1)
    assert f"v_{CORES[chip]}_" in compiled.asm["amdgcn"]
    assert is_right(compiled, *shape)


@pytest.mark.parametrize(
    ("chip", "operand", "result"),
    [
        ("gfx908", "i8", "i32"),
        ("gfx942", "fp64", "fp64"),
        ("gfx950", "fp32", "fp32"),
        ("gfx1100", "i8", "i32"),
    ],
)
def test_other_types_get_their_own_instructions(chip, operand, result):
    compiled = solved(kernels.direct, f"*{operand} *{operand} *{result}", chip, (32, 32, 16))
    assert f"v_{CORES[chip]}_{result.replace('p', '')}" in compiled.asm["amdgcn"]
    assert is_right(compiled, 32, 32, 16, operand, result)


@pytest.mark.parametrize(
    ("operand", "result", "k"), [("fp16", "fp32", 2), ("i8", "i32", 4), ("fp16", "fp32", 8)]
)
def test_a_shallow_dot_is_right_whatever_triton_picks(operand, result, k):
    case = Case(kernels.plain, f"*{operand} *{operand} *{result}", {"K": k}, target="gfx1200")
    with triton.install(on_error="raise"):
        assert is_right(case.compile(), 32, 32, k, operand, result)


def test_a_layout_is_forced_by_its_name_with_or_without_its_details():
    constexprs = dict.fromkeys(["ACC", "A", "B"]) | {"M": 32, "N": 32, "K": 16}
    module = lowered(Case(kernels.direct, "*fp64 *fp64 *fp64", constexprs, 4, "gfx942"))
    view = Client().solve(module, view=True).view
    value = next(value for value in view.values if (value.layout or "").startswith("mfma"))
    other = next(n for n in view.candidates[value.candidates] if n[0] == "m" and n != value.layout)
    assert other.endswith(" 64-bit")
    for name in (other, other.removesuffix(" 64-bit")):
        forced = Client().solve(module, view=True, force=[{"value": value.id, "layout": name}])
        assert forced.view.values[value.id].layout == other


def test_a_type_with_no_instruction_runs_on_the_vector_units_with_a_warning():
    with pytest.warns(TilesatWarning, match="gfx1100 has no matrix instruction for f32"):
        compiled = solved(kernels.direct, "*fp32 *fp32 *fp32", "gfx1100", (16, 16, 8))
    assert is_right(compiled, 16, 16, 8, "fp32")


@pytest.mark.parametrize("chip", ["gfx942", "gfx1200"])
def test_one_result_can_be_the_next_dots_operand(chip):
    compiled = solved(kernels.chained, HALVES, chip, (64, 32, 32))
    assert is_right(compiled, 64, 32, 32, expected=lambda a, b: a @ b @ b)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
@pytest.mark.parametrize(("a", "b"), [("e2m1", "e2m1"), ("e5m2", "e4m3")])
def test_a_scaled_dot_with_no_layouts_is_right(chip, a, b):
    shape, formats = (64, 32, 256), (a, b)
    compiled = solved(kernels.direct_scaled, BYTES, chip, shape, FA=formats[0], FB=formats[1])
    assert is_right_scaled(compiled, *shape, formats)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_scales_follow_the_operands_that_the_author_placed(chip):
    shape, formats = (64, 64, 128), ("e2m1", "e5m2")
    # Not what the solver would choose by itself.
    own = matmul_layouts(chip, shape, *formats, warps_per_cta=(1, 4), transposed=False)
    constexprs = {"FA": formats[0], "FB": formats[1], "ACC": own.acc, "A": own.a, "B": own.b}
    compiled = solved(kernels.direct_scaled, BYTES, chip, shape, **constexprs)
    assert "convert_layout" not in compiled.asm["ttgir"]
    assert is_right_scaled(compiled, *shape, formats)


def test_operands_follow_the_accumulator_that_the_author_placed():
    acc = gl.amd.AMDMFMALayout(3, [16, 16, 16], False, [1, 4], tiles_per_warp=[2, 1])
    compiled = solved(kernels.direct, HALVES, "gfx942", (64, 64, 32), ACC=acc)
    assert "tilesPerWarp = [2, 1]" in compiled.asm["ttgir"]
    assert compiled.asm["ttgir"].count("#ttg.amd_mfma<") == 1
    assert is_right(compiled, 64, 64, 32)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_absent_and_scalar_scales_broadcast(chip):
    shape = (32, 32, 128)
    compiled = solved(kernels.uniformly_scaled, "*u8 *u8 *fp32", chip, shape, SCALE=129)
    (a, _, x), (b, _, w) = scaled_operands(*shape, ("e4m3", "e2m1"))
    c = np.zeros(shape[:2], np.float32)
    emulator.run(compiled, a, b.T.copy(), c)
    assert np.array_equal(c, 4 * x @ w.T)


def test_a_scaled_dot_on_a_chip_without_one_is_a_conflict_at_its_line():
    with pytest.raises(LayoutConflict, match="gfx942 has no scaled matrix instruction") as caught:
        solved(kernels.direct_scaled, BYTES, "gfx942", (32, 32, 128), FA="e4m3", FB="e4m3")
    assert "amd_matmuls.py" in str(caught.value)


@pytest.mark.parametrize(("chip", "warps"), [("gfx942", 4), ("gfx1200", 1)])
def test_a_batch_of_dots_is_right(chip, warps):
    assert is_right(solved(kernels.batched, HALVES, chip, (64, 32, 16), warps), 64, 32, 16)
