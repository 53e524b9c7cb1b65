"""Each side of a rule's limit, held against what JAX's lowering takes and emits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.kernels.mosaic_gpu.cases import AMPERE, BLACKWELL, HOPPER, PARAMS, L, f16, f32, i32
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, modules_of, stock_answer
from testkit.kernels.mosaic_gpu.pieces import swizzled
from testkit.oracles.mosaic_gpu import emulate
from tilesat.clients import Client
from tilesat.encoders.mosaic_gpu import targets

S = jax.ShapeDtypeStruct


def bare(body, inputs, out, *scratch, arch=HOPPER):
    kernel = plgpu.kernel(body, out_type=out, scratch_types=scratch, compiler_params=PARAMS)
    (text,) = modules_of(jax.jit(kernel), inputs, arch)
    return text


def by_stock(*kernel, arch=HOPPER):
    """The kernel's module, with the layouts that JAX infers."""
    return stock_answer(bare(*kernel, arch=arch), arch)


def broken_rules(module, arch=HOPPER):
    conflict = Client().check(module, arch).conflict
    return {step.rule for step in conflict.constraints} if conflict else set()


def assert_same_verdict(module, rule, arch=HOPPER):
    """The check and the lowering both accept it, unless there is a rule that it breaks."""
    assert broken_rules(module, arch) == ({rule} if rule else set())
    if rule:
        with pytest.raises((ValueError, NotImplementedError, AssertionError, IndexError)):
            lower_annotated(module, arch)
    else:
        lower_annotated(module, arch)


def charged(module, rule):
    return [charge.cost for charge in Client().check(module).charges if charge.rule == rule]


def loaded(ref, layout):
    return plgpu.load(ref, layout=layout, optimized=False)


@pytest.mark.parametrize(
    ("shape", "transforms", "rule"),
    [
        ((2, 128), (), None),
        ((1, 128), (), "cp_async.tiles"),
        ((32, 64), swizzled(f16), None),
        ((16, 128), swizzled(f16), None),
        ((16, 64), swizzled(f16), "cp_async.tiles"),
    ],
)
def test_cp_async_gives_each_thread_a_word_or_each_warp_a_tile(shape, transforms, rule):
    def body(x, out, tile):
        plgpu.copy_gmem_to_smem(x, tile, oob_mode=plgpu.OOBFillMode.PROMISE_IN_BOUNDS)

    x, tile = S(shape, f16), plgpu.SMEM(shape, f16, transforms=transforms)
    assert_same_verdict(by_stock(body, [x], x, tile, arch=AMPERE), rule, AMPERE)


@pytest.mark.parametrize(("columns", "rule"), [(16, None), (256, None), (512, "tma.gather")])
def test_a_gather_takes_rows_of_up_to_256_elements(columns, rule):
    def body(x, rows, out, tile, arrived):
        plgpu.copy_gmem_to_smem(x.at[loaded(rows, L.TMA_INDICES)], tile, arrived)

    x, scratch = S((64, columns), f16), [plgpu.SMEM((64, columns), f16), plgpu.Barrier()]
    module = by_stock(body, [x, S((64,), i32)], x, *scratch, arch=BLACKWELL)
    assert_same_verdict(module, rule, BLACKWELL)


@pytest.mark.parametrize(("columns", "rows_moved"), [(16, 64), (64, 64), (256, 256)])
def test_tma_is_charged_for_each_row_of_up_to_128_bytes(columns, rows_moved):
    def body(x, out, tile, arrived):
        plgpu.copy_gmem_to_smem(x, tile, arrived)

    x = S((64, columns), f16)
    module = by_stock(body, [x], x, plgpu.SMEM(x.shape, f16), plgpu.Barrier())
    assert charged(module, "tma.rows") == [rows_moved / targets.TMA_ROWS]


def test_a_sum_within_warps_is_charged_for_its_shuffles_alone():
    def body(x, out):
        out[...] = loaded(x, L.WGMMA).sum(axis=1)

    module = by_stock(body, [S((64, 64), f32)], S((64,), f32))
    shuffles = lower_annotated(module).count("shfl.sync bfly")
    assert charged(module, "reduce.shuffles") == [shuffles * targets.SHUFFLE]


def test_the_lowering_finds_no_axis_past_the_rank_of_the_tile():
    def body(x, out):
        out[...] = loaded(x, L.WGMMA).sum(axis=2)

    assert_same_verdict(by_stock(body, [S((2, 64, 64), f32)], S((2, 64), f32)), "reduce.rank")


def test_a_store_on_hopper_costs_what_a_load_does_since_both_move_matrices():
    def body(out, tile):
        tile[...] = plgpu.load(tile, layout=L.WGMMA)

    module = by_stock(
        body, [], S((64, 64), f16), plgpu.SMEM((64, 64), f16, transforms=swizzled(f16))
    )
    lowered = lower_annotated(module)
    assert lowered.count("stmatrix") == lowered.count("ldmatrix") > 0
    load, store = Client().check(module).charges
    assert load.cost == store.cost


def test_strided_values_are_joined_along_the_first_axis_with_no_conversion():
    def body(x, out):
        part = loaded(x, L.WG_STRIDED((4, 128), vec_size=2))
        out[...] = jnp.concatenate([part, -part])

    x = np.arange(512, dtype=f32).reshape(4, 128)
    expected = np.concatenate([x, -x])
    result = Client().solve(bare(body, [x], S((8, 128), f32)))
    assert not result.warnings and "Tiled" not in result.module
    assert np.array_equal(*emulate(lower_annotated(result.module), [x], [expected]), expected)


def test_only_a_uniform_vector_is_indexed_down_to_a_scalar():
    def body(x, out):
        out[...] = jnp.full(256, lax.optimization_barrier(jnp.full(128, x[0]))[3])

    uniform = by_stock(body, [S((1,), f32)], S((256,), f32))
    strided = uniform.replace("SplatFragLayout<[128]>", "StridedFragLayout<[128], 1>")
    assert_same_verdict(uniform, None)
    assert_same_verdict(strided, "extract.uniform")


def test_a_uniform_value_of_whole_words_passes_an_optimization_barrier():
    def body(out):
        out[...] = lax.optimization_barrier(jnp.ones(128, f32))

    assert_same_verdict(by_stock(body, [], S((128,), f32)), None)


def test_a_tiled_buffer_may_be_split_along_the_axes_outside_its_tiles():
    def body(out, tile):
        out[...] = plgpu.load(tile.reshape(2, 2, 64, 64).at[1, 0], layout=L.WGMMA)

    tile = plgpu.SMEM((4, 64, 64), f16)
    module = Client().solve(bare(body, [], S((64, 64), f16), tile)).module
    assert "expand_shape" in module and "swizzle<128" in module
    assert "ldmatrix" in lower_annotated(module)


def test_printing_vectors_that_cross_rows_lowers_and_so_is_reported_as_a_miscompile():
    def body(out, tile):
        pl.debug_print("{}", loaded(tile, L.WG_STRIDED((256, 1), vec_size=2)))

    module = by_stock(body, [], S((128,), f32), plgpu.SMEM((256, 1), f32))
    lower_annotated(module)
    assert broken_rules(module) == {"print.vector"}
    assert Client().check(module).conflict.miscompiles


def test_each_use_of_a_member_of_a_union_sees_the_transforms_that_one_use_needs():
    def body(x, out, union, arrived):
        square, _ = union

        @pl.when(x[0, 0] > 0)
        def _():
            plgpu.copy_gmem_to_smem(x, square, arrived)
            plgpu.barrier_wait(arrived)

        @pl.when(x[0, 1] > 0)
        def _():
            out[...] = plgpu.load(square, layout=L.WGMMA)

    x = S((64, 64), f16)
    union = plgpu.RefUnion(plgpu.SMEM((64, 64), f16), plgpu.SMEM((4096,), f16))
    module = Client().solve(bare(body, [x], x, union, plgpu.Barrier())).module
    uses = [line for line in module.splitlines() if "alias_id" in line]
    assert ["swizzle<128" in use for use in uses] == [True, True]
    assert "ldmatrix" in lower_annotated(module)
