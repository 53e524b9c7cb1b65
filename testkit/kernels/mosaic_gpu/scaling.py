"""Families that grow with an unroll factor."""

import jax.numpy as jnp
import numpy as np

from .cases import L, f16, f32, gmem_case, smem_case, with_witness
from .pieces import SQUARE, along_rows, as_wgmma, dot, product, softmax, transposed


def unrolled_attention(steps):
    def body(q, k, v, o):
        total, mass = jnp.zeros(SQUARE, f32), jnp.zeros((64,), f32)
        peak = jnp.full((64,), -1e30, f32)
        for j in range(steps):
            s = product(q, transposed(k.at[j % 4])) / 8
            new_peak = jnp.maximum(peak, s.max(axis=1))
            p, decay = jnp.exp(s - along_rows(new_peak, SQUARE)), jnp.exp(peak - new_peak)
            total = total * along_rows(decay, SQUARE) + product(p.astype(f16), v.at[j % 4])
            peak, mass = new_peak, mass * decay + p.sum(axis=1)
        o[...] = total / along_rows(mass, SQUARE)

    def reference(q, k, v):
        k, v = (t[np.arange(steps) % 4].reshape(-1, 64) for t in (k, v))
        return dot(softmax(dot(q, k.T) / 8), v)

    smem_case(
        [(SQUARE, f16), ((4, 64, 64), f16), ((4, 64, 64), f16)],
        (SQUARE, f32),
        reference,
        name=f"unrolled_attention_{steps}",
        group="scaling",
    )(body)


def _unrolled_rows(rows):
    def body(x, o):
        for r in range(rows):
            o[r] = 2 * x[r] + 1

    gmem_case(
        [((rows, 256), f32)],
        ((rows, 256), f32),
        lambda x: 2 * x + 1,
        name=f"unrolled_rows_{rows}",
        group="scaling",
    )(body)


def _symmetrize_with_bystanders(count):
    """A solvable kernel plus `count` copies that have nothing to do with it."""

    def body(hint, x, extra, o):
        o[0] = x[...] + as_wgmma(hint(transposed(x)[...]))
        for r in range(count):
            o[r + 1] = as_wgmma(extra[r])

    def reference(x, extra):
        return jnp.concatenate([(x + x.T)[None], extra])

    body.__name__ = f"bystanders_{count}"
    with_witness(
        [(SQUARE, f32), ((count, 64, 64), f32)],
        ((count + 1, 64, 64), f32),
        reference,
        L.WGMMA_TRANSPOSED,
        group="scaling",
    )(body)


for _factor in (1, 3, 10, 30):
    unrolled_attention(4 * _factor)
    _unrolled_rows(4 * _factor)
for _count in (1, 2):
    _symmetrize_with_bystanders(_count)
