"""Each side of a rule's limit, held against Triton's own compiler and the emulator."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper

from testkit.harness.triton_hook import hooked, refusal
from testkit.kernels.triton import Case
from testkit.kernels.triton.lowering import lowered
from testkit.oracles.ptx import launch
from tilesat.clients import Client, InputError
from tilesat.encoders.triton import bridge

ROWS = gl.constexpr(gl.BlockedLayout([1, 1], [4, 8], [4, 1], [1, 0]))


@pytest.fixture(autouse=True)
def empty_triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def module_of(case):
    return bridge.inline_aliases(lowered(case))


def layouts_of(module, op):
    """Those of its tensors, in order."""
    types = re.search(rf'"{op}".* : (\(.*) loc', module)[1]
    return tuple(re.findall(r"#ttg\.\w+<\{.*?\}>", types))


@gluon.jit
def gathered(source, INDICES: gl.constexpr):
    tile = gl.allocate_shared_memory(gl.float16, [32, 64], source.layout)
    arrived = gl.allocate_shared_memory(gl.int64, [1], hopper.mbarrier.MBarrierLayout())
    blackwell.tma.async_gather(source, gl.arange(0, 32, INDICES), 0, arrived, tile)


def gathering(rows):
    described = f"tensordesc<fp16[1,64],{gl.NVMMASharedLayout(128, 16, 2)!r}>".replace(" ", "")
    return Case(gathered, described, {"INDICES": rows}, target="sm_100")


def in_each_lane(count):
    return gl.SliceLayout(0, gl.BlockedLayout([1, count], [32, 1], [1, 4], [1, 0]))


@pytest.mark.parametrize("rows", [in_each_lane(4), in_each_lane(8), gl.AutoLayout()], ids=str)
def test_a_gather_by_tma_lowers_where_each_lane_has_four_rows(rows):
    assert "gather4" in hooked(gathering(rows)).asm["ptx"]


@pytest.mark.parametrize("rows", [in_each_lane(2), gl.BlockedLayout([4], [32], [4], [0])], ids=str)
def test_a_gather_by_tma_is_a_conflict_where_triton_fails_on_its_rows(rows):
    with pytest.raises((RuntimeError, triton.CompilationError)):
        gathering(rows).compile()
    refusal(gathering(rows), "descriptor.rows")


def test_a_bulk_copy_is_held_to_the_limits_of_its_descriptor():
    module = module_of(gathering(in_each_lane(4)))
    assert Client().check(module).status == "valid"
    with pytest.raises(InputError, match="a block of one row"):
        Client().solve(module.replace("1x64xf16", "2x64xf16"))


@triton.jit
def of_five_axes(x):
    described = tl.make_tensor_descriptor(x, [2, 2, 2, 2, 8], [64, 32, 16, 8, 1], [2, 2, 2, 2, 8])
    described.store([0, 0, 0, 0, 0], described.load([0, 0, 0, 0, 0]) + 1)


def test_a_descriptor_may_have_five_axes():
    assert "cp.async.bulk.tensor.5d" in hooked(Case(of_five_axes, "*fp32", {})).asm["ptx"]


@gluon.jit
def squared(x, y):
    at = gl.arange(0, 128)[:, None] * 128 + gl.arange(0, 128)[None, :]
    SHARED: gl.constexpr = gl.NVMMASharedLayout(128, 16, 2)
    buffer = gl.allocate_shared_memory(gl.float16, [128, 128], SHARED, gl.load(x + at))
    hopper.fence_async_shared()
    zeros = gl.zeros([128, 128], gl.float32, gl.AutoLayout())
    gl.store(y + at, hopper.warpgroup_mma(buffer, buffer, zeros))


def test_an_open_accumulator_is_dealt_out_to_two_groups_of_warps():
    x = np.random.default_rng(0).integers(-3, 4, (128, 128)).astype("f2")
    ptx = hooked(Case(squared, "*fp16 *fp32", {}, num_warps=8)).asm["ptx"]
    assert not launch(ptx, (x.ravel(), y := np.zeros(x.size, "f4")), (1,))
    assert np.array_equal(y.reshape(x.shape), x.astype("f4") @ x)


@gluon.jit
def turned(x, y, SHAPE: gl.constexpr, SHARED: gl.constexpr):
    LINE: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = gl.arange(0, 256, LINE)
    buffer = gl.allocate_shared_memory(gl.float16, SHAPE, SHARED, gl.load(x + at).reshape(SHAPE))
    gl.store(y + at, gl.convert_layout(buffer.permute((1, 0)).load(ROWS).reshape([256]), LINE))


@pytest.mark.parametrize("shape", [(1, 256), (256, 1)], ids=str)
def test_an_unswizzled_buffer_of_one_row_or_column_is_transposed_rightly(shape):
    case = Case(turned, "*fp16 *fp16", {"SHAPE": shape, "SHARED": gl.NVMMASharedLayout(0, 16, 2)})
    x, y = np.arange(256, dtype="f2"), np.zeros(256, "f2")
    assert not launch(hooked(case).asm["ptx"], (x, y), (1,))
    assert np.array_equal(x, y)


def test_a_buffer_that_cannot_be_transposed_is_advised_to_have_a_swizzle():
    case = Case(
        turned, "*fp16 *fp16", {"SHAPE": (16, 16), "SHARED": gl.NVMMASharedLayout(0, 16, 2)}
    )
    fixes = refusal(case, "shared.unswizzled").result.conflict.fixes
    assert any("swizzle the buffer" in fix.message for fix in fixes)


@gluon.jit
def allocated(HEIGHT: gl.constexpr, WIDTH: gl.constexpr, SHARED: gl.constexpr):
    zeros = gl.zeros([HEIGHT, WIDTH], gl.float16, ROWS)
    gl.allocate_shared_memory(gl.float16, [HEIGHT, WIDTH], SHARED, zeros)._keep_alive()


def allocating(height, width, swizzle):
    shared = gl.NVMMASharedLayout(swizzle, 16, 2)
    return Case(allocated, "", {"HEIGHT": height, "WIDTH": width, "SHARED": shared})


@pytest.mark.parametrize(
    ("flawed", "advice", "followed"),
    [
        ((4, 64, 128), "8 elements along each axis", (8, 64, 128)),
        ((8, 32, 128), "narrow the swizzle", (8, 32, 64)),
    ],
)
def test_the_advice_on_a_buffer_smaller_than_its_swizzle_works(flawed, advice, followed):
    fixes = refusal(allocating(*flawed), "shared.atoms").result.conflict.fixes
    assert any(advice in fix.message for fix in fixes)
    assert allocating(*followed).compile().asm["cubin"]


@triton.jit
def printed(x, y):
    at = tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tile = tl.load(x + at)
    tl.device_print("tile", tile)
    tl.store(y + tl.arange(0, 64), tl.sum(tile, 0))


@triton.jit
def shuffled(x, y):
    at = tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :]
    flat = tl.reshape(tl.trans(tl.load(x + at)), [2048], can_reorder=True)
    tl.store(y, tl.sum(flat * tl.arange(0, 2048)) + tl.max(flat))


@pytest.mark.parametrize(
    ("kernel", "op"), [(printed, "tt.print"), (shuffled, "tt.reshape")], ids=["print", "reshape"]
)
def test_an_op_whose_layouts_show_in_the_output_keeps_stocks_in_every_answer(kernel, op):
    stock = module_of(Case(kernel, "*fp32 *fp32", {}))
    answers = [answer.module for answer in Client().solve(stock, alternatives=8).alternatives]
    assert len({layouts_of(answer, "tt.load") for answer in answers}) > 1
    assert {layouts_of(answer, op) for answer in answers} == {layouts_of(stock, op)} != {()}
