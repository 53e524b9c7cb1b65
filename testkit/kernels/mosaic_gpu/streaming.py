"""Realistic kernels: elementwise, normalisation, data movement and control flow."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import L, bf16, f16, f32, gmem_case, i32, smem_case
from .pieces import (
    MM,
    MM_OUT,
    TALL,
    along_cols,
    along_rows,
    as_wgmma,
    centre,
    dot,
    product,
    rms,
    rotate,
    softmax,
    transposed,
)


@gmem_case([((8192,), f32)] * 2, ((8192,), f32), lambda x, y: 1.5 * x + y, grid=(4,))
def axpy(x, y, o):
    part = pl.ds(lax.axis_index("i") * 2048, 2048)
    o[part] = 1.5 * x[part] + y[part]


@smem_case(
    [(TALL, bf16)] * 2,
    (TALL, bf16),
    lambda g, u: jax.nn.silu(g.astype(f32)) * u,
    blocks=8,
    split=(0, 1),
)
def swiglu(gate, up, o):
    g = gate[...].astype(f32)
    o[...] = (g / (1 + jnp.exp(-g)) * up[...].astype(f32)).astype(bf16)


@smem_case([(TALL, f32)], (TALL, f32), softmax, blocks=8)
def row_softmax(x, o):
    o[...] = softmax(as_wgmma(x[...]))


@smem_case(
    [(TALL, bf16), ((128,), f32)], (TALL, bf16), lambda x, w: rms(x.astype(f32)) * w, blocks=8
)
def rmsnorm(x, w, o):
    y = rms(as_wgmma(x[...]).astype(f32))
    o[...] = (y * along_cols(w[...], y.shape)).astype(bf16)


@smem_case(
    [(TALL, f32), ((128,), f32), ((128,), f32)],
    (TALL, f32),
    lambda x, w, b: rms(centre(x)) * w + b,
    blocks=8,
)
def layernorm(x, w, b, o):
    y = rms(centre(as_wgmma(x[...])))
    o[...] = y * along_cols(w[...], y.shape) + along_cols(b[...], y.shape)


@smem_case([((128, 64), f16)], ((64, 128), f16), lambda x: x.T)
def transpose_f16(x, o):
    transposed(o)[...] = plgpu.layout_cast(as_wgmma(x[...]), L.WGMMA_TRANSPOSED)


@smem_case([((64, 64), f32)], ((64, 64), f32), lambda x: x + x.T)
def symmetrize_f32(x, o):
    flipped = plgpu.layout_cast(transposed(x)[...], L.WGMMA_TRANSPOSED)
    o[...] = x[...] + as_wgmma(flipped)


@smem_case([((128, 128), f32)], ((128,), f32), lambda x: x.sum(axis=0))
def column_sum(x, o):
    o[...] = as_wgmma(x[...]).sum(axis=0)


def _double_centre(x):
    return centre(x) - along_cols(x.sum(axis=0) / x.shape[0], x.shape)


@smem_case([((128, 128), f32)], ((128, 128), f32), _double_centre)
def reduce_both_axes(x, o):
    o[...] = _double_centre(as_wgmma(x[...]))


@smem_case([((64, 128), f32)], ((64, 128), f32), lambda x: x / jnp.abs(x).max())
def scale_by_global_max(x, o):
    v = x[...]
    o[...] = v / jnp.abs(v).max()


@smem_case([((128,), f32), ((64,), f32)], ((128, 64), f32), jnp.outer)
def outer_product(u, v, o):
    o[...] = as_wgmma(along_rows(u[...], (128, 64)) * along_cols(v[...], (128, 64)))


@smem_case(
    [(TALL, f32), ((512, 64), f32), ((512, 64), f32)],
    (TALL, f32),
    rotate,
    blocks=8,
    split=(0, 1, 2),
)
def rotary(x, c, s, o):
    o[...] = rotate(as_wgmma(x[...]), c[...], s[...])


@smem_case([((64, 128), f32)], ((64, 128), f32), jnp.tril)
def lower_triangle(x, o):
    keep = lax.broadcasted_iota(i32, (64, 128), 0) >= lax.broadcasted_iota(i32, (64, 128), 1)
    o[...] = jnp.where(keep, x[...], 0.0)


# Realistic kernels: control flow.


@smem_case([((8, 64, 64), f32)], ((64, 64), f32), lambda x: x.var(axis=0))
def running_variance(x, o):
    def step(i, carry):
        mean, m2 = carry
        v = x[i]
        updated = mean + (v - mean) / (i + 1).astype(f32)
        return updated, m2 + (v - mean) * (v - updated)

    zero = jnp.zeros((64, 64), f32)
    o[...] = lax.fori_loop(0, 8, step, (zero, zero))[1] / 8


def _halve_until_small(v):
    return lax.while_loop(lambda v: jnp.abs(v).max() > 0.1, lambda v: v * 0.5, v)


@smem_case([((64, 64), f32)], ((64, 64), f32), _halve_until_small)
def while_halving(x, o):
    o[...] = _halve_until_small(x[...])


@smem_case(
    MM,
    MM_OUT,
    lambda a, b: jnp.concatenate([jnp.maximum(dot(a, b)[:64], 0), jnp.tanh(dot(a, b)[64:])]),
    blocks=4,
)
def cond_epilogue(a, b, o):
    y = product(a, b)
    first = lax.axis_index("block") == 0
    o[...] = lax.cond(first, lambda: jnp.maximum(y, 0.0), lambda: jnp.tanh(y)).astype(f16)
