"""Runs the Hopper kernels that ship with JAX on the GPU, with our layouts and with stock's.

Checks each against a jnp reference, and times the two in alternation.
"""

import statistics
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.mosaic.gpu import profiler

from testkit.kernels.mosaic_gpu.pieces import dot
from testkit.kernels.mosaic_gpu.shipped import calls
from tilesat.clients import mosaic_gpu

SIZE, ROUNDS = 4096, 5


def attention(q, k, v, causal=False):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32)
    if causal:
        scores = jnp.where(jnp.tri(SIZE, dtype=bool), scores, -jnp.inf)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v.astype(jnp.float32))


def by_group(x):
    return x.reshape(4, -1, x.shape[1])


REFERENCES = {
    "attention": attention,
    "attention_causal": lambda *a: attention(*a, causal=True),
    "attention_grad": jax.grad(lambda *a: attention(*a).sum(), (0, 1, 2)),
    "attention_pipeline_emitter": attention,
    "hopper_matmul": dot,
    "hopper_matmul_add": lambda x, y, c: dot(x, y) + c,
    "hopper_mixed_type_matmul": dot,
    "ragged_dot": lambda x, y, _: dot(by_group(x), y).reshape(x.shape),
    "transposed_ragged_dot": lambda x, y, _: dot(by_group(x).mT, by_group(y)),
}


def draw(rng, spec):
    if spec.dtype == jnp.int32:
        return jnp.full(spec.shape, SIZE // 4, jnp.int32)
    if spec.dtype == jnp.int8:
        return jnp.asarray(rng.integers(-3, 4, spec.shape, np.int8))
    return jnp.asarray((0.4 * rng.standard_normal(spec.shape, np.float32)).astype(spec.dtype))


def error(actual, expected):
    """The largest difference, relative to the largest expected value."""
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    return max(float(jnp.abs(a.astype(jnp.float32) - e).max() / jnp.abs(e).max()) for a, e in pairs)


def milliseconds(compiled, inputs):
    _, times = profiler.Cupti(finalize=False).measure(compiled, iterations=10)(*inputs)
    return statistics.median(times)


def main():
    print(
        f"{jax.devices()[0].device_kind:30}{'error':>10}{'stock ms':>10}{'ours ms':>10}{'ratio':>8}"
    )
    rng, wrong = np.random.default_rng(0), False
    for name, reference in REFERENCES.items():
        function, specs, _ = calls(SIZE)[name]
        inputs = [draw(rng, spec) for spec in specs]
        stock = jax.jit(function).lower(*inputs).compile()
        with mosaic_gpu.install(on_error="raise") as hook:
            ours = jax.jit(function).lower(*inputs).compile()
        assert hook.results
        off = error(ours(*inputs), jax.jit(reference)(*inputs))
        wrong |= not off < 1e-2
        rounds = [[milliseconds(f, inputs) for f in (stock, ours)] for _ in range(ROUNDS)]
        before, after = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:30}{off:10.1e}{before:10.4f}{after:10.4f}{before / after:8.3f}", flush=True)
    return wrong


if __name__ == "__main__":
    sys.exit(main())
