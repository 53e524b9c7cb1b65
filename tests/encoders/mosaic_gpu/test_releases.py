"""Where releases of JAX differ, the hook accepts just what the installed one gets right."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.mosaic.gpu import layout_inference
from jax.experimental.mosaic.gpu.fragmented_array import TransferPlanDerivationError
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.kernels.mosaic_gpu.cases import BLACKWELL, HOPPER, PARAMS, bf16, f8, f16, f32
from testkit.kernels.mosaic_gpu.dumps import custom_text
from testkit.kernels.mosaic_gpu.lowering import (
    as_argument,
    generic_text,
    lower,
    lower_annotated,
    module_of,
    modules_of,
    parsed,
    stock_answer,
)
from testkit.oracles.mosaic_gpu import emulate
from tilesat.clients import Client, InputError, LayoutConflict, mosaic_gpu

with_8_bit_arithmetic = pytest.mark.skipif(
    jax.__version_info__ < (0, 12, 2), reason="JAX has no arithmetic on 8-bit floats before 0.12.2"
)


def kernel(body, shape, dtype, *scratch):
    out = jax.ShapeDtypeStruct(shape, dtype)
    return jax.jit(plgpu.kernel(body, out_type=out, scratch_types=scratch, compiler_params=PARAMS))


def hooked(text, arch=HOPPER):
    """The module as the hook leaves it, or None after a conflict."""
    with mosaic_gpu.install(on_error="raise"), parsed(text) as module:
        try:
            layout_inference.infer_layout(module, arch=as_argument(arch))
            return generic_text(module)
        except LayoutConflict:
            return None
        finally:
            assert "tilesat" not in str(list(module.operation.attributes))


def test_long_vectors_may_pass_a_barrier_exactly_if_they_come_back_in_order():
    x = np.arange(64 * 64).reshape(64, 64).astype(f16)
    long = plgpu.Layout.WG_STRIDED(x.shape, vec_size=8)

    def body(x, out):
        held = lax.optimization_barrier(plgpu.layout_cast(x[...], long))
        out[...] = plgpu.layout_cast(held, long)

    (text,) = modules_of(kernel(body, x.shape, f16), [x])
    ours = hooked(text)
    (copied,) = emulate(lower_annotated(ours or stock_answer(text)), [x], [x])
    assert (ours is not None) == np.array_equal(copied, x)


def test_a_swizzle_may_be_wider_than_k_exactly_if_the_lowering_takes_it():
    def body(out, a, b, accumulator, done):
        plgpu.tcgen05_mma(accumulator, a, b, done, accumulate=False)
        plgpu.barrier_wait(done)
        out[...] = plgpu.async_load_tmem(accumulator)

    wide = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    scratch = [plgpu.SMEM((128, 32), bf16), plgpu.SMEM((32, 128), bf16, transforms=wide)]
    scratch += [plgpu.TMEM((128, 128), f32), plgpu.Barrier(orders_tensor_core=True)]
    (text,) = modules_of(kernel(body, (128, 128), f32, *scratch), (), BLACKWELL)
    if ours := hooked(text, BLACKWELL):
        assert "tcgen05.mma" in lower_annotated(ours, BLACKWELL)
    else:
        with pytest.raises(ValueError, match="must be a multiple"):
            lower_annotated(stock_answer(text, BLACKWELL), BLACKWELL)


@with_8_bit_arithmetic
@pytest.mark.parametrize("shape", [(512,), (64, 64), (8, 96), (128, 4)])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y, scale: x * y + x - y,
        lambda x, y, scale: lax.mul(x, scale, out_dtype=f8),
        lambda x, y, scale: x + jnp.full(x.shape, 3, f8) * jnp.full(x.shape, 2, f8),
        lambda x, y, scale: (x * y).astype(f32) - (x + y).astype(f32).max(-1, keepdims=True),
    ],
    ids=["same types", "mixed types", "uniform", "beside a reduction"],
)
def test_arithmetic_on_8_bit_floats_gets_vectors_that_the_lowering_takes(formula, shape):
    def body(x, y, scale, out):
        out[...] = formula(x[...], y[...], scale[...]).astype(f32)

    given = [jax.ShapeDtypeStruct(shape, dtype) for dtype in (f8, f8, jnp.float8_e5m2)]
    with mosaic_gpu.install(on_error="raise") as hook:
        lower(kernel(body, shape, f32), given, BLACKWELL)
    assert [result.status for result in hook.results] == ["optimal"]


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_check_takes_an_optimized_global_load_exactly_if_the_lowering_does(dtype):
    """A warp's row of WGMMA is a whole sector of 32-bit elements, but half a sector of 16-bit."""

    def body(x, out):
        out[...] = plgpu.layout_cast(x[...], plgpu.Layout.WGMMA)

    (text,) = modules_of(kernel(body, (64, 64), dtype), [jax.ShapeDtypeStruct((64, 64), dtype)])
    answer = stock_answer(text)
    if conflict := Client().check(answer).conflict:
        assert {step.rule for step in conflict.constraints} == {"gmem.optimized"}
        with pytest.raises((NotImplementedError, TransferPlanDerivationError)):
            lower_annotated(answer)
    else:
        assert lower_annotated(answer)


def test_a_fault_in_another_jaxs_custom_form_is_reported_at_its_own_line():
    layout = "new_layout = #mosaic_gpu.WGStridedFragLayout<[128], 1>"
    other = f"<{layout}>" if jax.__version_info__ < (0, 12) else f"{{{layout}}}"
    cast = f"%1 = mosaic_gpu.layout_cast x(%0 : vector<128xf32>) {other}"
    text = f"module {{\n%0 = arith.constant dense<1.0> : vector<128xf32>\n{cast}\nLAST\n}}"
    for last, blames_jax in [("mosaic_gpu.newer %1", True), ("%2 = arith.negf %1 ; f32", False)]:
        with pytest.raises(InputError) as refused:
            Client().solve(text.replace("LAST", last), target=HOPPER)
        assert refused.value.location.line == 4
        assert ("If another JAX wrote this" in str(refused.value)) == blames_jax


def test_a_dump_with_an_illegal_op_is_refused_by_its_verifier():
    text = custom_text(module_of("plain_softmax"))
    edited = re.sub(r"(broadcast_dimensions = \D*(?:64: )?)0", r"\g<1>7", text)
    with pytest.raises(InputError, match=r"'mosaic_gpu\.broadcast_in_dim' op"):
        Client().solve(edited)
