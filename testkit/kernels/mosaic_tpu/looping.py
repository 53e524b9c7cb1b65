"""A matmul with a grid and scratch memory, and attention with a loop."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, Case, Cases, S, dot

CASES = Cases()


def _matmul_kernel(a_ref, b_ref, out_ref, acc_ref):
    @pl.when(pl.program_id(2) == 0)
    def _():
        acc_ref[...] = jnp.zeros_like(acc_ref)

    acc_ref[...] += dot(a_ref[...], b_ref[...])

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def _():
        out_ref[...] = acc_ref[...].astype(out_ref.dtype)


def _matmul(interpret=False):
    block = functools.partial(pl.BlockSpec, (256, 256))
    return pl.pallas_call(
        _matmul_kernel,
        out_shape=S((512, 512), BF16),
        grid=(2, 2, 2),
        in_specs=[block(lambda i, j, k: (i, k)), block(lambda i, j, k: (k, j))],
        out_specs=block(lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((256, 256), F32)],
        name="matmul",
        interpret=interpret,
    )


CASES["matmul"] = Case(_matmul, (S((512, 512), BF16),) * 2, lambda a, b: dot(a, b).astype(BF16))


def _attention_kernel(q_ref, k_ref, v_ref, out_ref):
    q = q_ref[...]

    def step(i, state):
        peak, total, acc = state
        rows = pl.ds(pl.multiple_of(i * 128, 128), 128)
        logits = dot(q, k_ref[rows, :], (1, 1)) * 128**-0.5
        new_peak = jnp.maximum(peak, logits.max(axis=1))
        weights = jnp.exp(logits - new_peak[:, None])
        decay = jnp.exp(peak - new_peak)
        acc = acc * decay[:, None] + dot(weights.astype(BF16), v_ref[rows, :])
        return new_peak, total * decay + weights.sum(axis=1), acc

    start = jnp.full(128, -1e30, F32), jnp.zeros(128, F32), jnp.zeros((128, 128), F32)
    _, total, acc = lax.fori_loop(0, 4, step, start)
    out_ref[...] = (acc / total[:, None]).astype(BF16)


def _attention(interpret=False):
    return pl.pallas_call(
        _attention_kernel, out_shape=S((128, 128), BF16), name="attention", interpret=interpret
    )


def _attention_reference(q, k, v):
    weights = jax.nn.softmax(dot(q, k, (1, 1)) * 128**-0.5)
    return dot(weights, v.astype(F32)).astype(BF16)


CASES["attention"] = Case(
    _attention,
    (S((128, 128), BF16), S((512, 128), BF16), S((512, 128), BF16)),
    _attention_reference,
)
