"""Indexing as NumPy users write it. Its inputs are small integers, so results are exact."""

from itertools import count, takewhile

import jax.numpy as jnp
import numpy as np
from jax import lax

from .cases import bf16, f32, i8, i32
from .numpy_style import Formula, Input, weight


def drawn(specs):
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 10, spec.shape).astype(spec.dtype) for spec in specs]


def formula_of(function, *inputs):
    return Formula(function, [i if isinstance(i, Input) else Input(i, f32) for i in inputs])


def convolve(x, w):
    return x[:, :-2] * w[0] + x[:, 1:-1] * w[1] + x[:, 2:] * w[2]


def laplacian(x):
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


def both_of_a_pair(x):
    positive = (x > 0).reshape(32, 64, 2)
    return jnp.where(positive[..., 0] & positive[..., 1], 1.0, 0.0)


def high_bytes(x):
    return x.reshape(32, 128, 2)[..., 1]


def rebased_twice(x):
    y = x - x[37]
    return y - y[5]


def centred(x):
    return x - x.max(-1, keepdims=True)


def rebased_in_a_loop(x):
    return lax.fori_loop(0, 3, lambda _, y: x - y[3, 4], x)


def butterflies(combine, radix=2):
    """A stage for each digit of a column's index."""

    def stages(x):
        rows, columns = x.shape
        for step in takewhile(lambda step: step < columns, (radix**n for n in count())):
            groups = x.reshape(rows, -1, radix, step)
            parts = combine(*(groups[:, :, n : n + 1] for n in range(radix)))
            x = jnp.concatenate(parts, 2).reshape(rows, columns)
        return x

    return stages


hadamard = butterflies(lambda a, b: (a + b, a - b))

INDEXING = {
    "a column of a load": (lambda x: x[:, 38], (3, 128)),
    "a column beside a statistic": (lambda x: (x - x.max(1, keepdims=True))[:, 7], (8, 512)),
    "a column of a concatenation": (lambda x: jnp.concatenate([x, -x])[:, 84], (6, 192)),
    "a column of a mask": (lambda x: (jnp.concatenate([x, -x]) > 0)[:, 9].astype(i32), (8, 64)),
    "a row, broadcast": (lambda x: x - x[3], (8, 512)),
    "a short row": (lambda x: x - x[88], (256, 4)),
    "an element": (lambda x: x - x[-1], (1024,)),
    "an element that needs another": (rebased_twice, (512,)),
    "an element of a statistic": (lambda x: x - x.sum(0)[5], (8, 256)),
    "an element that keeps its axes": (lambda x: x - centred(x)[5:6, 9:10], (16, 128)),
    "an element of a mask": (lambda x: x + (x.sum(1) > 0)[3].astype(f32), (16, 128)),
    "an element in each trip of a loop": (rebased_in_a_loop, (16, 128)),
    "the least of one element": (lambda x: x - x.max(1, keepdims=True).min(), (1, 1024)),
    "a convolution": (convolve, Input((8, 258), bf16), weight(3, dtype=bf16)),
    "a stencil": (laplacian, (34, 66)),
    "a Hadamard transform": (hadamard, (4, 1024)),
    "butterflies of four": (butterflies(lambda a, b, c, d: (d, a + b, c - a, b), 4), (8, 64)),
    "butterflies with a constant": (butterflies(lambda a, b: (a - b, jnp.ones_like(a))), (8, 64)),
    "butterflies of bytes": (butterflies(lambda a, b: (b, a)), Input((128, 32), i8)),
    "pairs of a mask": (both_of_a_pair, (32, 128)),
    "pairs of bytes": (high_bytes, Input((32, 256), i8)),
}
