"""Realistic kernels for the tensor cores of Hopper and Blackwell."""

import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import BLACKWELL, L, bf16, f8, f16, f32, gmem_case, i8, i32, smem_case
from .pieces import (
    MM,
    MM_OUT,
    along_cols,
    along_rows,
    as_wgmma,
    dot,
    gelu,
    product,
    rms,
    softmax,
    tmem_product,
    tmem_scratch,
    transposed,
)


@gmem_case(
    [((256, 512), bf16), ((512, 256), bf16), ((256,), f32)],
    ((256, 256), bf16),
    lambda a, b, c: gelu(dot(a, b) + c),
    grid=(2, 2),
    scratch=[plgpu.SMEM((128, 128), bf16)],
)
def matmul_bias_gelu(a, b, bias, o, o_smem):
    i, j = lax.axis_index("i"), lax.axis_index("j")

    def accumulate(acc):
        def step(_, a_smem, b_smem):
            plgpu.wgmma(acc, a_smem, b_smem)
            plgpu.wgmma_wait(0)

        plgpu.emit_pipeline(
            step,
            grid=(8,),
            max_concurrent_steps=2,
            in_specs=[
                plgpu.BlockSpec((128, 64), lambda k: (i, k)),
                plgpu.BlockSpec((64, 128), lambda k: (k, j)),
            ],
        )(a, b)
        return acc[...]

    y = pl.run_scoped(accumulate, plgpu.ACC((128, 128), f32))
    shift = plgpu.load(bias.at[pl.ds(j * 128, 128)], optimized=False)
    o_smem[...] = gelu(y + along_cols(shift, y.shape)).astype(bf16)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(o_smem, o.at[pl.ds(i * 128, 128), pl.ds(j * 128, 128)])
    plgpu.wait_smem_to_gmem(0)


@smem_case([*MM, MM_OUT], MM_OUT, lambda a, b, r: dot(a, b.T) + r, blocks=4, split=(0, 2))
def matmul_nt_residual(a, b, r, o):
    o[...] = (product(a, transposed(b)) + r[...].astype(f32)).astype(f16)


@smem_case([((128, 64), f16), ((64, 64), f16)], ((64, 128), f16), lambda a, b: dot(a, b).T)
def matmul_transposed_out(a, b, o):
    transposed(o)[...] = plgpu.layout_cast(product(a, b).astype(f16), L.WGMMA_TRANSPOSED)


@smem_case(
    [*MM, ((128, 64), f16)],
    ((256, 64), f32),
    lambda x, w, v: dot(jnp.maximum(dot(x, w), 0).astype(f16), v),
    blocks=4,
)
def chained_mlp(x, w, v, o):
    o[...] = product(jnp.maximum(product(x, w), 0.0).astype(f16), v)


@smem_case(MM, MM_OUT, lambda a, b: rms(dot(a, b)), blocks=4)
def matmul_rmsnorm(a, b, o):
    o[...] = rms(product(a, b)).astype(f16)


def _causal_reference(q, k, v):
    s = dot(q, k.T) / 8
    return dot(softmax(jnp.where(jnp.tril(jnp.ones(s.shape, bool)), s, -1e30)), v)


@gmem_case(
    [((512, 64), f16)] * 3,
    ((512, 64), f16),
    _causal_reference,
    grid=(8,),
    scratch=[plgpu.SMEM((64, 64), f16)] * 4 + [plgpu.Barrier(), plgpu.Barrier(num_arrivals=2)],
)
def flash_attention_causal(q, k, v, o, q_s, k_s, v_s, o_s, q_ready, kv_ready):
    i, tile = lax.axis_index("i"), (64, 64)
    plgpu.copy_gmem_to_smem(q.at[pl.ds(i * 64, 64)], q_s, q_ready)
    plgpu.barrier_wait(q_ready)

    def step(j, carry):
        total, peak, mass = carry
        plgpu.copy_gmem_to_smem(k.at[pl.ds(j * 64, 64)], k_s, kv_ready)
        plgpu.copy_gmem_to_smem(v.at[pl.ds(j * 64, 64)], v_s, kv_ready)
        plgpu.barrier_wait(kv_ready)
        row = lax.broadcasted_iota(i32, tile, 0) + i * 64
        col = lax.broadcasted_iota(i32, tile, 1) + j * 64
        s = jnp.where(col <= row, product(q_s, transposed(k_s)) / 8, -1e30)
        new_peak = jnp.maximum(peak, s.max(axis=1))
        p, decay = jnp.exp(s - along_rows(new_peak, tile)), jnp.exp(peak - new_peak)
        total = total * along_rows(decay, tile) + product(p.astype(f16), v_s)
        return total, new_peak, mass * decay + p.sum(axis=1)

    start = jnp.zeros(tile, f32), jnp.full((64,), -1e30, f32), jnp.zeros((64,), f32)
    total, _, mass = lax.fori_loop(0, i + 1, step, start)
    o_s[...] = (total / along_rows(mass, tile)).astype(f16)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(o_s, o.at[pl.ds(i * 64, 64)])
    plgpu.wait_smem_to_gmem(0)


@smem_case(
    [((256, 128), i8), ((128, 128), bf16), ((256,), f32)],
    ((256, 128), f32),
    lambda w, x, s: dot(w, x) * s[:, None],
    blocks=2,
    split=(0, 2),
)
def int8_dequant_matmul(w, x, scale, o):
    y = product(w[...].astype(bf16), x)
    o[...] = y * along_rows(scale[...], y.shape)


@smem_case([((256, 128), i8), ((128, 128), bf16)], ((256, 128), f32), dot, blocks=4)
def int8_upcast_matmul(w, x, o):
    wide = plgpu.layout_cast(w[...], L.WGMMA_UPCAST_2X)
    o[...] = product(as_wgmma(wide).astype(bf16), x)


@smem_case(
    [((256, 128), f8), ((128, 128), f8), ((128,), f32)],
    ((256, 128), bf16),
    lambda a, b, s: dot(a, b.T) * s,
    blocks=4,
)
def fp8_scaled_matmul(a, b, scale, o):
    y = product(a, transposed(b))
    o[...] = (y * along_cols(scale[...], y.shape)).astype(bf16)


@smem_case(
    [((256, 128), i8), ((64, 128), i8)],
    ((256, 64), i32),
    lambda a, b: a.astype(i32) @ b.astype(i32).T,
    blocks=4,
)
def int8_matmul(a, b, o):
    o[...] = product(a, transposed(b), i32)


# Realistic kernels: Blackwell tensor memory.


@smem_case(
    [*MM, ((128,), f32)],
    MM_OUT,
    lambda a, b, c: jnp.maximum(dot(a, b) + c, 0),
    blocks=2,
    scratch=tmem_scratch(),
    arch=BLACKWELL,
)
def tcgen05_bias_relu(a, b, c, o, acc, done):
    y = tmem_product(acc, a, b, done)
    o[...] = jnp.maximum(y + along_cols(c[...], y.shape), 0.0).astype(f16)


@smem_case(
    [*MM, MM[1]],
    MM_OUT,
    lambda q, k, v: dot(softmax(dot(q, k.T)), v),
    blocks=2,
    scratch=[*tmem_scratch(), plgpu.TMEM((128, 128), f16, packed=True)],
    arch=BLACKWELL,
)
def tcgen05_attention(q, k, v, o, acc, done, p):
    plgpu.async_store_tmem(p, softmax(tmem_product(acc, q, transposed(k), done)).astype(f16))
    plgpu.commit_tmem()
    o[...] = tmem_product(acc, p, v, done).astype(f16)


@smem_case(
    [((128, 128), f32)],
    ((128, 128), f32),
    lambda x: 2 * x + 1,
    scratch=[plgpu.TMEM((128, 128), f32)],
    arch=BLACKWELL,
)
def tmem_round_trip(x, o, spill):
    plgpu.async_store_tmem(spill, 2 * x[...])
    plgpu.commit_tmem()
    o[...] = plgpu.async_load_tmem(spill) + 1
    plgpu.wait_load_tmem()
