"""Kernels drawn by lot: unaligned slices, reductions, broadcasts, masks and loops, in any order."""

import random

import jax.numpy as jnp
from jax import lax

from .cases import BF16, F32, S, whole_block


def _program(seed, shape, x, y, column, row):
    rng, (height, width) = random.Random(seed), shape

    def window(source):
        top, left = rng.choice([0, 0, 1, 2]), rng.choice([0, 0, 0, 1, 2])
        return source[top : top + height, left : left + width]

    def statistic(value, axis):
        reduce = rng.choice([jnp.max, jnp.min, jnp.sum])
        return reduce(value.astype(F32), axis=axis)

    blocks = [window(x), window(x), y]
    lines = {1: [column], 0: [row]}
    for _ in range(rng.randint(3, 7)):
        a, b, c = blocks[-1], rng.choice(blocks), rng.choice(blocks)
        axis = rng.randint(0, 1)
        match rng.choice(
            ["mix", "mix", "window", "select", "line", "line", "spread", "loop", "join"]
        ):
            case "mix":
                blocks.append(a * b + c)
            case "window":
                blocks.append(jnp.maximum(window(x), a))
            case "select":
                blocks.append(jnp.where((b > 0) & (a < 1), a, c))
            case "line":
                lines[axis].append(jnp.tanh(statistic(a, axis) * rng.choice(lines[axis])))
            case "spread":
                blocks.append(a + jnp.expand_dims(lines[axis][-1], axis).astype(a.dtype))
            case "loop":
                start = rng.choice([a, jnp.zeros_like(a)])
                blocks.append(lax.fori_loop(0, 2, lambda _, s, a=a, b=b: s * b + a, start))
            case "join":
                cut = rng.randrange(1, shape[axis])
                parts = jnp.split(a, [cut], axis)[1], jnp.split(b, [cut], axis)[0]
                blocks.append(jnp.concatenate(parts, axis))
    return blocks[-1], lines[1][-1] * 2, lines[0][-1] * 2


def generated(seed):
    rng = random.Random(seed)
    height, width = shape = rng.choice([4, 16, 20, 32]), rng.choice([64, 128, 200, 256])
    dtype = rng.choice([F32, F32, BF16])
    blocks = S((height + 2, width + 2), dtype), S(shape, dtype)
    lines = S((height,), F32), S((width,), F32)
    return whole_block(lambda *arrays: _program(seed, shape, *arrays), *blocks, *lines)
