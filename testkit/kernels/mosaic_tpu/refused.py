"""Kernels that libtpu 0.0.48 alone refuses.

Other layouts save the `RESCUED`, and other ops the `REWRITTEN`. The `HOPELESS` are of the same
kinds as those, but no rewrite is small enough, or safe.
"""

import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, I32, Cases, S, whole_block

RESCUED, REWRITTEN, HOPELESS = Cases(), Cases(), Cases()
_INDEX = S((1,), I32)


def _compared(x, y):
    return jnp.where((x > 0)[:, None], y, 0)


def _given(keep, y):
    return jnp.where(keep[:, None], y, 0)


for _n in (32, 128):
    RESCUED[f"compared_mask_{_n}"] = whole_block(_compared, S((_n,), F32), S((_n, 128), F32))
    RESCUED[f"bool_input_{_n}"] = whole_block(_given, S((_n,), bool), S((_n, 128), F32))


@RESCUED.whole_block(S((128,), F32), S((128, 128), F32))
def mask_used_both_ways(x, y):
    keep = (x > 0) & (x < 1)
    return jnp.where(keep[:, None] | keep[None, :], y, 0)


@RESCUED.whole_block(S((128,), BF16), S((128, 128), BF16))
def bf16_row_scale(scale, y):
    return y * scale[:, None]


@RESCUED.whole_block(S((128,), F32), S((128, 128), F32))
def carried_row_maximum(start, y):
    return lax.fori_loop(0, 3, lambda _, peak: y.max(axis=1) + peak, start)


@RESCUED.with_refs((_INDEX, S((128,), F32), S((128, 128), F32)), S((128,), F32), scalars=1)
def branch_of_vectors(flag, x, y, out):
    out[...] = lax.cond(flag[0] > 0, lambda: x[...], lambda: y[...].max(axis=1))


@RESCUED.with_refs((S((16, 256), F32),), S((8, 256), F32), pltpu.VMEM((16, 256), F32))
def sliding_window(x, out, scratch):
    scratch[...] = x[...] * 2
    zeros = jnp.zeros((8, 256))
    out[...] = lax.fori_loop(0, 5, lambda i, total: total + scratch[pl.ds(i, 8), :], zeros)


@REWRITTEN.whole_block(S((16, 16), F32))
def flattened_square(x):
    return (x + 1).reshape(256) * 2


@REWRITTEN.whole_block(S((75, 100), F32))
def ragged_reshape(x):
    return (x + 1).reshape(100, 75) * 2


@REWRITTEN.with_refs((_INDEX, S((64, 256), F32)), S((8, 256), F32), scalars=1, below=57)
def unaligned_rows(start, x, out):
    out[...] = x[pl.ds(start[0], 8), :]


@REWRITTEN.with_refs((S((128,), F32), S((128,), I32)), S((128,), F32), below=128)
def gather_1d(x, indices, out):
    out[...] = jnp.take_along_axis(x[...], indices[...], 0)


@REWRITTEN.whole_block(S((8, 16), F32), S((8, 16, 128), F32))
def mask_2d_gains_axis(x, y):
    return jnp.where((x > 0)[:, :, None], y, 0)


@REWRITTEN.with_refs((S((16, 256), F32),), S((8, 256), F32))
def strided_rows(x, out):
    out[...] = x[pl.ds(0, 8, stride=2), :]


@HOPELESS.whole_block(S((3, 2053), F32))
def coprime_reshape(x):
    return (x + 1).reshape(2053, 3) * 2


@HOPELESS.with_refs(
    (_INDEX, S((64, 256), BF16)), S((64, 256), BF16), pltpu.SemaphoreType.DMA, scalars=1, below=57
)
def unaligned_rows_beside_a_copy(start, x, out, semaphore):
    copy = pltpu.make_async_copy(x, out, semaphore)
    copy.start()
    copy.wait()
    out[pl.ds(start[0], 8), :] = x[:8]
