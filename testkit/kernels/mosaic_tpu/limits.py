"""A kernel for each rewrite. The open passes refuse them all; libtpu may not."""

import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, I8, I32, Cases, S

CASES = Cases()
whole_block, with_refs = CASES.whole_block, CASES.with_refs
_INDEX = S((1,), I32)


@whole_block(S((12, 96), BF16))
def heads(x):
    return x.reshape(12, 3, 32), x.reshape(18, 64), x.reshape(1152, 1, 1)


@whole_block(S((4, 12, 1), I8))
def column_to_rows(x):
    return x.reshape(3, 16), x.reshape(8, 6)


@whole_block(S((2, 4, 16), BF16), S((2, 4, 16, 8), F32))
def mask_3d_gains_axis(x, y):
    return jnp.where((x > 0)[..., None], y, 0)


@with_refs((S((300, 200), BF16), S((300, 200), I32)), [S((300, 200), BF16)] * 2, below=200)
def long_gathers(x, indices, across, down):
    across[...] = jnp.take_along_axis(x[...], indices[...], 1)
    down[...] = jnp.take_along_axis(x[...], indices[...], 0)


@with_refs((S((3, 20, 300), I8),), S((3, 40, 300), I8))
def strides_on_every_axis(x, out):
    out[...] = jnp.zeros(out.shape, I8)
    out[0::2, 1::4, 2::3] = x[0::2, 0::2, 1::3]


@with_refs((S((2,), I32), S((96, 384), BF16)), S((96, 384), BF16), scalars=1, below=90)
def window_anywhere(start, x, out):
    out[...] = x[...]
    out[pl.ds(start[1], 7), pl.ds(start[0], 40)] = -x[pl.ds(start[0], 7), pl.ds(start[1], 40)]


@with_refs((_INDEX, S((32, 256), F32)), S((32, 256), F32), scalars=1, below=25)
def masked_window(start, x, out):
    out[...] = x[...]
    pltpu.store(out.at[pl.ds(start[0], 8)], -x[:8], mask=x[8:16] > 0)


@with_refs(
    (_INDEX, S((32, 256), F32)), S((32, 256), F32), pltpu.SemaphoreType.DMA, scalars=1, below=25
)
def window_beside_a_copy(start, x, out, semaphore):
    copy = pltpu.make_async_copy(x, out, semaphore)
    copy.start()
    copy.wait()
    out[pl.ds(start[0], 8), :] = -x[:8]


@whole_block(S((8, 128), F32), S((16, 256), F32))
def one_element_everywhere(x, y):
    return y * x[2:3, 5:6]


@whole_block(S((200,), F32), S((100,), F32))
def joined_1d(x, y):
    return jnp.concatenate([x, y, x])


@with_refs((_INDEX, S((20, 100), BF16)), S((20, 100), BF16), scalars=1, below=300)
def ragged_rolls(shift, x, out):
    out[...] = pltpu.roll(pltpu.roll(pltpu.roll(x[...], shift[0], 1), shift[0], 0), 7, 1)


@whole_block(S((32, 128), I8), S((32, 128), I8))
def bytes_arithmetic(x, y):
    unsigned = (x * 5).astype(jnp.uint8)
    halved = jnp.where(unsigned > y.astype(jnp.uint8), unsigned >> 1, unsigned).astype(I8)
    return halved + jnp.maximum(x, y) - (y >> 2)


@whole_block(S((8, 128), F32), S((8, 128), I8))
def unsigned_casts(x, y):
    return (x * 200).astype(jnp.uint8), y.astype(jnp.uint8).astype(BF16)


@whole_block(S((4, 8, 128), BF16))
def narrow_reductions(x):
    return x.astype(F32).max(axis=(1, 2)), x.min(axis=0)


@with_refs((_INDEX, S((1536,), BF16), S((12, 128), BF16)), S((1536,), BF16), scalars=1, below=2)
def carried_row_and_mask(flag, x, y, out):
    row = y[...].reshape(1536)
    keep = lax.cond(flag[0] > 0, lambda: row > 0, lambda: x[...] > 0)
    out[...] = lax.fori_loop(0, 2, lambda _, s: jnp.where(keep, s + x[...], -s), row)
