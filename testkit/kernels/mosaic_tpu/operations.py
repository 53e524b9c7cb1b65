"""Kernels that reach the rules which the others do not, each with something out of alignment."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, I8, I32, Cases, S, dot

CASES = Cases()
whole_block = CASES.whole_block
with_refs = CASES.with_refs


@whole_block(S((65, 256), BF16), S((64, 256), BF16), S((64, 256), BF16))
def bf16_differences(x, weight, bias):
    return (x[1:] * weight + bias - x[:-1]) * weight


@whole_block(S((33, 256), BF16), S((32, 256), BF16))
def bf16_select(x, y):
    return jnp.where(x[1:] > 0, x[:-1] * y, y) + jnp.maximum(y, 1)


@whole_block(S((64, 258), F32), S((64, 256), F32))
def upwind(u, speed):
    forward, backward = u[:, 2:] - u[:, 1:-1], u[:, 1:-1] - u[:, :-2]
    return jnp.where(speed > 0, backward, forward) * speed


@whole_block(S((34, 130), F32))
def blur(x):
    return sum(x[i : i + 32, j : j + 128] for i in range(3) for j in range(3)) / 9


@whole_block(S((66, 256), I8), S((64, 256), F32))
def int8_shifted(codes, scale):
    return (codes[2:].astype(F32) * scale + scale).astype(BF16)


@whole_block(S((256, 128), F32), S((256,), F32))
def row_scores(x, prior):
    score = jnp.exp(x.max(axis=1)) * prior + jnp.tanh(x.min(axis=1))
    return score / (1 + jnp.abs(score))


@whole_block(S((128, 256), F32), S((128, 1), F32))
def column_scale(x, scale):
    return x * jnp.exp(scale * 0.5) + x.max(axis=1, keepdims=True) * scale


@whole_block(S((32, 1024), F32))
def column_stats(x):
    spread = x.max(axis=0) - x.min(axis=0)
    return jnp.tanh(jnp.exp(-spread) / (1 + spread)) * spread


@whole_block(S((1100,), F32), S((1024,), F32))
def fir_1d(x, gain):
    return (x[3:1027] * gain + x[:1024]) * gain + gain


@whole_block(S((4, 1024), F32), S((35, 1024), F32))
def short_rows(few, many):
    return jnp.exp(many[3:7] * few + many[9:13]) * few


@whole_block(S((64, 256), F32), S((32, 512), F32))
def regrouped(x, y):
    wide = (x * 2).reshape(32, 512)
    return wide * y + y, (wide + 1).reshape(128, 128) * 3


@whole_block(S((16, 2, 512), F32), S((32, 512), F32))
def paired_rows(x, y):
    pairs = y.reshape(16, 2, 512)
    return (x * pairs + x).reshape(32, 512) + y, x.max(axis=1)


@whole_block(S((20, 200), F32), S((12, 200), F32), S((32, 56), F32))
def concatenation(top, bottom, side):
    return jnp.concatenate([jnp.concatenate([top * 2, bottom + 1]), side], axis=1) * 3


@whole_block(S((21, 256), F32), S((20, 256), F32))
def rotation(x, y):
    return pltpu.roll(x[1:] * y, 3, 0) + pltpu.roll(y, 5, 1) + y


@whole_block(S((129, 128), F32), S((128, 128), F32))
def shifted_matmul(x, w):
    return dot(x[1:] * w + w, w) + x[1:].T


@whole_block(S((17, 128), F32), S((16, 256), F32))
def repetition(x, y):
    return jnp.tile(x[1:] * x[:-1], (1, 2)) + y


@whole_block(S((9, 128), F32), S((8, 128), I32))
def gather(x, indices):
    return jnp.take_along_axis(x[1:] + x[:-1], indices & 127, axis=1) + x[1:]


@whole_block(S((34, 128), BF16), S((16, 128), I32))
def bitcast(x, y):
    return (pltpu.bitcast(x[2:], I32) ^ y) + y


@whole_block(S((33, 256), F32))
def arg_max(x):
    return jnp.argmax(x[1:] - x[:-1], axis=1)


@whole_block(S((4, 17, 256), F32), S((16, 256), F32))
def three_dimensions(x, y):
    return (x[:, 1:] * y + y).max(axis=0), (x[:, 1:] + x[:, :-1]).reshape(64, 256)


@whole_block(S((33, 256), F32), S((32, 256), F32))
def shifted_sums(x, y):
    product = x[1:] * y + y
    return product.sum(axis=0), product.sum(axis=1, keepdims=True)


@whole_block(S((65, 256), F32), S((64, 256), F32), S((64, 256), F32))
def carried_loop(x, gain, bias):
    return lax.fori_loop(0, 3, lambda _, state: state * gain + bias, x[1:])


@with_refs((S((1,), I32), S((33, 256), F32), S((32, 256), F32)), S((32, 256), F32), scalars=1)
def branch_and_while(count, x, y, out):
    values, other = x[...], y[...]
    start = lax.cond(count[0] > 0, lambda: values[1:] * other, lambda: values[1:] + other)

    def step(state):
        return state[0] + 1, state[1] * other + values[1:]

    out[...] = lax.while_loop(lambda state: state[0] < (count[0] & 1) + 2, step, (0, start))[1]


@with_refs((S((32, 384), F32), S((32, 128), F32)), (S((32, 384), F32), S((32, 128), F32)))
def windows(x, y, wide, narrow):
    wide[...], narrow[...] = x[...], y[...]
    wide[3:11, 5:133] = x[1:9, 130:258] * y[:8] + x[2:3, :128]
    wide[16:18, :] = x[9:11, :] + x[20:21, :]
    narrow[1:9, :] = y[3:11, :] + x[5:13, 128:256]


@with_refs((S((64, 128), F32), S((33, 128), F32)), S((64, 128), F32))
def strided(x, y, out):
    out[0::2, :] = x[1::2, :] * y[...][1:] + x[0::2, :]
    out[1::2, :] = y[...][1:]


@with_refs((S((64, 256), F32), S((33, 256), F32)), S((64, 256), F32))
def masked_store(x, y, out):
    out[...] = x[...]
    shifted = y[...][1:]
    pltpu.store(out.at[:32], shifted * x[:32], mask=shifted > 0)


@with_refs(
    (S((64, 256), BF16), S((256, 256), BF16)), S((64, 256), F32), pltpu.VMEM((64, 256), BF16)
)
def staged_matmul(x, w, out, stage):
    stage[...] = dot(x[...], w[...]).astype(BF16)
    out[...] = dot(stage[...], w[...])


@with_refs((S((1, 1024), F32),), S((1, 1024), F32), pltpu.VMEM((16, 1024), F32))
def row_history(x, out, history):
    for row in range(16):
        history[row : row + 1, :] = x[...] * row
    out[...] = history[3:4, :] + history[9:10, :]


@with_refs((S((1,), I32), S((33, 128), F32)), S((32, 128), F32), scalars=1)
def dropout(seed, x, out):
    pltpu.prng_seed(seed[0])
    keep = pltpu.prng_random_bits((32, 128)) > 0
    out[...] = jnp.where(keep, x[...][1:], 0) + x[...][:-1]


@with_refs(
    (S((33, 256), F32),), S((32, 256), F32), pltpu.VMEM((33, 256), F32), pltpu.SemaphoreType.DMA
)
def copied(x, out, buffer, semaphore):
    copy = pltpu.make_async_copy(x, buffer, semaphore)
    copy.start()
    copy.wait()

    def scoped(spare):
        spare[...] = buffer[...][1:] * buffer[...][:-1]
        out[...] = spare[...] + jax.nn.relu(buffer[...][1:])

    pl.run_scoped(scoped, pltpu.VMEM((32, 256), F32))
