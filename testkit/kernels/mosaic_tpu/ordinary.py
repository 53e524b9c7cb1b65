"""Ten everyday kernels, written before any was compiled and not changed since."""

import jax
import jax.numpy as jnp
from jax import lax

from .cases import BF16, F32, I8, I32, Cases, S, dot

CASES = Cases()
whole_block = CASES.whole_block


@whole_block(S((128, 512), BF16), S((128, 512), BF16), S((512,), F32))
def residual_rmsnorm(x, residual, gain):
    total = x.astype(F32) + residual.astype(F32)
    scale = lax.rsqrt((total * total).mean(axis=1, keepdims=True) + 1e-6)
    return (total * scale * gain).astype(BF16), total.astype(BF16)


@whole_block(S((128, 512), F32), S((128,), I32))
def cross_entropy(logits, labels):
    peak = logits.max(axis=1)
    normaliser = jnp.log(jnp.exp(logits - peak[:, None]).sum(axis=1)) + peak
    chosen = lax.broadcasted_iota(I32, logits.shape, 1) == labels[:, None]
    return normaliser - jnp.where(chosen, logits, 0).sum(axis=1)


@whole_block(*[S((128, 256), F32)] * 4)
def adam_step(weights, gradient, first, second):
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * second + 0.001 * gradient * gradient
    return weights - 1e-3 * first / (jnp.sqrt(second) + 1e-8), first, second


@whole_block(S((128, 256), BF16), S((256, 256), BF16), S((256,), F32))
def dense_gelu(x, weights, bias):
    return jax.nn.gelu(dot(x, weights) + bias).astype(BF16)


@whole_block(S((256, 256), F32), S((256,), F32), S((256,), F32))
def batch_norm(x, gain, bias):
    mean = x.mean(axis=0)
    variance = ((x - mean) ** 2).mean(axis=0)
    return (x - mean) * lax.rsqrt(variance + 1e-5) * gain + bias, mean, variance


@whole_block(S((128, 128), F32), S((256, 128), F32))
def pairwise_distance(a, b):
    squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1)[None, :]
    return jnp.sqrt(jnp.maximum(squares - 2 * dot(a, b, (1, 1)), 0))


@whole_block(S((256, 256), F32), S((256, 256), F32))
def cosine_similarity(a, b):
    return (a * b).sum(axis=1) * lax.rsqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-12)


@whole_block(S((64, 512), F32), S((64, 128), F32))
def lstm_cell(gates, cell):
    enter, forget, update, leave = jnp.split(gates, 4, axis=1)
    cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(enter) * jnp.tanh(update)
    return cell, jax.nn.sigmoid(leave) * jnp.tanh(cell)


@whole_block(*[S((128, 128), BF16)] * 3)
def causal_attention(q, k, v):
    rows, columns = (lax.broadcasted_iota(I32, (128, 128), axis) for axis in (0, 1))
    logits = jnp.where(rows >= columns, dot(q, k, (1, 1)) * 128**-0.5, -1e30)
    weights = jnp.exp(logits - logits.max(axis=1, keepdims=True))
    return (dot(weights.astype(BF16), v) / weights.sum(axis=1, keepdims=True)).astype(BF16)


@whole_block(S((128, 512), I8), S((128,), F32), S((128,), F32))
def dequantize_rows(codes, scale, zero):
    return ((codes.astype(F32) - zero[:, None]) * scale[:, None]).astype(BF16)
