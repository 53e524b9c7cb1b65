import dataclasses
import re

import numpy as np
import pytest
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import CASES, Case
from testkit.kernels.triton.amd_matmuls import buffered, copied, store
from testkit.oracles.amd import emulator
from testkit.oracles.amd.assembly import count, stock_and_solved
from testkit.oracles.amd.products import is_right
from tilesat.clients import Client, LayoutConflict, triton


class SmallArrays(Case):
    """Arrays under 2 GiB, for which Triton uses buffer loads and stores."""

    def source(self):
        source = super().source()
        for (position,), attributes in source.attrs.items():
            if self.types.split()[position].startswith("*"):
                attributes.append(["tt.pointer_range", 32])
        return source


def with_small_arrays(name):
    case = CASES[name]
    return SmallArrays(*[getattr(case, field.name) for field in dataclasses.fields(case)])


@pytest.mark.parametrize("chip", ["gfx942", "gfx1200"])
def test_buffer_accesses_with_no_layout_are_right_and_move_vectors(chip):
    case = Case(buffered, "*fp16 *fp16 *fp32", {"M": 64, "N": 64, "K": 32}, target=chip)
    with triton.install(on_error="raise"):
        compiled = case.compile()
    assert re.search(r"buffer_store_(dwordx4|b128)", compiled.asm["amdgcn"])
    assert is_right(compiled, 64, 64, 32)


def test_a_transpose_by_buffer_accesses_is_right_under_each_good_answer(tmp_path):
    chip, case = "gfx950", with_small_arrays("transpose")
    with triton.install(on_error="raise", alternatives=4) as hook:
        case.compile(chip)
    others = [one for one in hook.results[0].alternatives if not one.stock]
    assert len(others) >= 2
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    for number, other in enumerate(others):
        assert "amdg.buffer_load" in other.module
        (path := tmp_path / f"{number}.ttgir").write_text(other.module)
        emulator.run(case.compile(chip, ttgir=path), x, y := np.zeros_like(x), 64, 64)
        assert np.array_equal(y, x.T)


def test_buffer_accesses_do_not_keep_a_kernel_from_getting_better():
    stock, solved, _ = stock_and_solved(with_small_arrays("softmax"), "gfx942")
    assert "amdg.buffer_store" in solved.asm["ttgir"]
    assert count(solved).barriers == 1 < count(stock).barriers


ONE_LOAD = """
#rows = #ttg.blocked<{{sizePerThread = [1, {run}], threadsPerWarp = [8, 8], warpsPerCTA = [4, 1], order = [1, 0]}}>
"builtin.module"() ({{
  "tt.func"() <{{function_type = (!tt.ptr<f32>, tensor<64x64xi32, #rows>) -> (), sym_name = "f"}}> ({{
  ^bb0(%base: !tt.ptr<f32>, %at: tensor<64x64xi32, #rows>):
    %v = "amdg.buffer_load"(%base, %at) <{{contiguity = 4 : i32}}> : (!tt.ptr<f32>, tensor<64x64xi32, #rows>) -> tensor<64x64xf32, #rows>
    "tt.return"() : () -> ()
  }}) : () -> ()
}}) {{"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942"}} : () -> ()
"""  # noqa: E501


def test_a_noted_contiguity_must_be_a_run_that_each_thread_holds():
    assert Client().check(ONE_LOAD.format(run=4)).status == "valid"
    (broken,) = Client().check(ONE_LOAD.format(run=2)).conflict.constraints
    assert (broken.rule, broken.location.line) == ("amd.buffer.contiguity", 6)


def direct_copy(chip, shared, step=1):
    constexprs = {"M": 64, "N": 64, "SHARED": shared, "STEP": step}
    with triton.install(on_error="raise"):
        return Case(copied, "*fp16 *fp16", constexprs, target=chip).compile()


@pytest.mark.parametrize(
    ("chip", "shared", "instruction"),
    [
        ("gfx950", gl.SwizzledSharedLayout(8, 2, 8, [1, 0]), "dwordx4"),
        (
            "gfx950",
            gl.PaddedSharedLayout.with_identity_for([[512, 8]], [64, 64], [1, 0]),
            "dwordx4",
        ),
        ("gfx950", gl.PaddedSharedLayout.with_identity_for([[128, 8]], [64, 64], [1, 0]), "dword"),
        ("gfx942", gl.SwizzledSharedLayout(1, 1, 1, [1, 0]), "dword"),
    ],
)
def test_a_direct_copy_to_lds_gets_the_widest_layout_that_fills_it_in_order(
    chip, shared, instruction
):
    copies = re.findall(r"buffer_load_(\w+) .* lds", direct_copy(chip, shared).asm["amdgcn"])
    assert set(copies) == {instruction}


def test_a_direct_copy_of_strided_halves_is_a_conflict():
    with pytest.raises(LayoutConflict, match="needs 16 or 4 aligned bytes from each lane"):
        direct_copy("gfx950", gl.SwizzledSharedLayout(1, 1, 1, [1, 0]), step=2)


@gluon.jit
def narrow_tile(x, y):
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    source = gl.amd.gfx1250.tdm.make_tensor_descriptor(x, (128, 64), (64, 1), (128, 2), shared)
    tile = gl.allocate_shared_memory(gl.float16, [128, 2], shared)
    gl.amd.gfx1250.tdm.async_load(source, [0, 0], tile)
    gl.amd.gfx1250.tdm.async_wait(0)
    store(y, tile.load(gl.AutoLayout()))


def test_a_descriptor_may_have_shorter_rows_than_on_nvidia():
    with triton.install(on_error="raise"):
        compiled = Case(narrow_tile, "*fp16 *fp16", {}, target="gfx1250").compile()
    assert "tensor_load_to_lds" in compiled.asm["amdgcn"]
