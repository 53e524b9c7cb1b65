"""Small kernels that bring each kind of layout to each op that moves elements."""

import jax.numpy as jnp
from jax import lax
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, I32, Cases, S

CASES = Cases()
whole_block = CASES.whole_block


@whole_block(S((24, 256), F32))
def slices(x):
    across = lax.broadcasted_iota(I32, x.shape, 1)
    down = lax.broadcasted_iota(I32, x.shape, 0)
    return x[3:11, 5:133] * 2, (across * 2)[3:7, 5:133] + 1, (down * 2)[3:11, 5:105] + 1


@whole_block(S((17, 256), F32), S((1, 256), F32), S((1, 256), BF16), S((16, 1), F32))
def broadcasts(x, wide, packed, column):
    shape = 16, 256
    spread = [x[3:4], wide, column, x.max(axis=0)[None]]
    return *[jnp.broadcast_to(each, shape) for each in spread], jnp.broadcast_to(packed, shape)


@whole_block(S((2, 4, 1, 128), F32), S((2, 256), F32), S((256,), BF16))
def broadcasts_of_other_tilings(x, short, line):
    leading = jnp.broadcast_to(short[None] * 2, (3, 2, 256))
    rows = (
        jnp.ones((2, 8, 128)) + ((x + 1).reshape(2, 4, 128) * 2)[:, 1:2],
        jnp.broadcast_to(short[1:], (8, 256)),
    )
    return leading, *rows, jnp.broadcast_to(line, (16, 256))


@whole_block(S((2, 8, 17, 128), F32))
def transposes(x):
    y = x[:, :, 1:]
    return y.transpose(1, 0, 2, 3), y.transpose(0, 2, 1, 3), y.transpose(0, 1, 3, 2)


@whole_block(S((2, 13, 203), F32), S((50,), F32))
def concatenations(x, line):
    y = x[:, 1:, 3:]
    return *[jnp.concatenate([y, y * 2], axis) for axis in range(3)], jnp.concatenate([line, -line])


@whole_block(S((3, 20, 200), F32), S((16, 256), F32))
def rotations(ragged, whole):
    return *[pltpu.roll(ragged, 2, axis) for axis in range(3)], pltpu.roll(whole, 3, 0)


@whole_block(S((36, 128), BF16), S((17, 128), I32))
def bitcasts(packed, words):
    replicated = lax.broadcasted_iota(I32, (16, 128), 1)
    merged = [pltpu.bitcast(packed[n : n + 32], I32) for n in (1, 2)]
    kept = [pltpu.bitcast(each, F32) for each in (words[1:], replicated)]
    return *merged, *kept, *[pltpu.bitcast(each, BF16) for each in (words[1:], replicated)]
