"""Blackwell's MMA and its tensor memory in many shapes, through JAX's own lowering."""

from itertools import product

import jax
import jax.numpy as jnp
import pytest
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.kernels.mosaic_gpu.cases import BLACKWELL, bf16, f8, f32
from testkit.kernels.mosaic_gpu.lowering import lower, parsed, pretending
from tilesat.clients import LayoutConflict, mosaic_gpu

SHAPES = [(128, 32, 128), (128, 96, 128), (64, 64, 192), (64, 160, 64), (128, 64, 96)]


def lower_mma(m, k, n, dtype, transposed):
    def body(out, a, b, accumulator, done):
        plgpu.tcgen05_mma(
            accumulator, a, b.transpose((1, 0)) if transposed else b, done, accumulate=False
        )
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(accumulator)

    scratch = [plgpu.SMEM((m, k), dtype), plgpu.SMEM((n, k) if transposed else (k, n), dtype)]
    scratch += [plgpu.TMEM((m, n), f32), plgpu.Barrier(orders_tensor_core=True)]
    kernel = plgpu.kernel(body, out_type=jax.ShapeDtypeStruct((m, n), f32), scratch_types=scratch)
    with mosaic_gpu.install(on_error="raise"):
        return lower(jax.jit(kernel), (), BLACKWELL)


@pytest.mark.parametrize(("shape", "dtype", "transposed"), [*product(SHAPES, [bf16, f8], [0, 1])])
def test_the_lowering_accepts_the_swizzles_of_an_mma(shape, dtype, transposed):
    assert "mosaic_gpu" in lower_mma(*shape, dtype, transposed).as_text()


def lower_scales(rows, columns):
    """Each scale is held four times, and four to a column: 256 rows need twice their width."""

    def body(_, out, scratch):
        mgpu.dialect.async_store_scales_smem_to_tmem(*scratch)

    staged = jax.ShapeDtypeStruct((rows // 128, columns // 4, 32, 16), jnp.float8_e8m0fnu)
    scratch = [staged, mgpu.TMEM((rows, columns), jnp.float8_e8m0fnu)]
    with mosaic_gpu.install(on_error="raise"), pretending(BLACKWELL), parsed(""):
        semantics = {"thread_semantics": mgpu.LoweringSemantics.Warpgroup}
        return mgpu.as_gpu_kernel(body, (1, 1, 1), (128, 1, 1), (), staged, scratch, **semantics)


@pytest.mark.parametrize("shape", [(128, 64), (256, 8), (256, 16)])
def test_a_layout_may_use_the_columns_that_an_allocation_is_rounded_up_by(shape):
    assert callable(lower_scales(*shape))


def test_a_layout_may_not_reach_past_its_allocation():
    with pytest.raises(LayoutConflict, match="columns that were allocated"):
        lower_scales(256, 32)
