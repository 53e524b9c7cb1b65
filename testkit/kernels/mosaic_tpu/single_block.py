"""Twelve kernels over one block."""

import jax
import jax.numpy as jnp
from jax import lax

from .cases import BF16, F32, I8, Cases, S, dot

CASES = Cases()
whole_block = CASES.whole_block


@whole_block(S((128, 512), F32))
def softmax(x):
    e = jnp.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@whole_block(S((128, 512), BF16), S((512,), F32), S((512,), F32))
def layernorm(x, gain, bias):
    x = x.astype(F32)
    centred = x - x.mean(axis=1, keepdims=True)
    scale = lax.rsqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
    return (centred * scale * gain + bias).astype(BF16)


@whole_block(S((256, 256), BF16), S((256, 256), BF16))
def transpose_add(a, b):
    return (a.astype(F32) + b.T.astype(F32)).astype(BF16)


@whole_block(S((128, 512), BF16))
def quantize_int8(x):
    x = x.astype(F32)
    scale = jnp.abs(x).max(axis=1, keepdims=True) / 127
    return jnp.round(x / scale).astype(I8), scale


@whole_block(S((128, 256), BF16), S((256, 256), I8), S((1, 256), F32))
def dequant_matmul(x, weights, scale):
    return (dot(x, weights.astype(F32).astype(BF16)) * scale).astype(BF16)


@whole_block(S((256, 128), F32), S((256, 64), F32), S((256, 64), F32))
def rotary(x, cos, sin):
    low, high = x[:, :64], x[:, 64:]
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=1)


@whole_block(S((131, 256), F32), S((4, 256), F32))
def causal_conv(x, taps):
    y = sum(x[3 - lag : 131 - lag] * taps[lag : lag + 1] for lag in range(4))
    return y * jax.nn.sigmoid(y)


@whole_block(S((66, 258), F32))
def stencil(u):
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return u[1:-1, 1:-1] + 0.1 * (around - 4 * u[1:-1, 1:-1])


@whole_block(S((129, 256), F32), S((128, 256), F32), S((128, 256), F32), S((128, 256), F32))
def td_error(value, reward, discount, weight):
    delta = value[1:] * discount + reward - value[:-1]
    return delta * weight


@whole_block(S((64, 512), F32), S((1, 128), F32))
def head_norm(x, gain):
    heads = x.reshape(64, 4, 128)
    scale = lax.rsqrt((heads * heads).mean(axis=2, keepdims=True) + 1e-6)
    return (heads * scale * gain).reshape(64, 512)


@whole_block(S((256, 256), F32))
def row_col_stats(x):
    rows, cols = x.sum(axis=1), x.max(axis=0)
    return rows * cols + jnp.tanh(rows), rows - cols


@whole_block(S((128, 256), BF16), S((256, 512), BF16))
def swiglu(x, weights):
    both = dot(x, weights)
    gate, up = both[:, :256], both[:, 256:]
    return (gate * jax.nn.sigmoid(gate) * up).astype(BF16)
