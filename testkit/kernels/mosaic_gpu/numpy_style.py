"""Kernels as a newcomer writes them: NumPy on one block, with no word about layouts.

Each is a function of arrays. `Formula.kernel` runs it on every block with Pallas, and
`Formula.reference` with XLA.
"""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import bf16, f8, f16, f32, i8, i32


class Input(NamedTuple):
    shape: tuple
    dtype: object = bf16
    blocked: bool = True
    """Whether each program has rows of its own. All share a weight."""


def weight(*shape, dtype=bf16):
    return Input(shape, dtype, blocked=False)


class Formula(NamedTuple):
    function: Callable
    inputs: tuple
    tolerance: float = 2e-2

    def outputs(self):
        specs = [jax.ShapeDtypeStruct(i.shape, i.dtype) for i in self.inputs]
        return jax.tree.leaves(jax.eval_shape(self.function, *specs))

    def block_bytes(self):
        moved = [*(i for i in self.inputs if i.blocked), *self.outputs()]
        return sum(prod(a.shape) * jnp.dtype(a.dtype).itemsize for a in moved)

    def specs(self, blocks):
        return [
            jax.ShapeDtypeStruct(_stacked(i.shape, blocks) if i.blocked else i.shape, i.dtype)
            for i in self.inputs
        ]

    def arguments(self, blocks):
        def drawn(key, spec):
            if jnp.issubdtype(spec.dtype, jnp.integer):
                return jax.random.randint(key, spec.shape, 0, 100, spec.dtype)
            return jax.random.normal(key, spec.shape, spec.dtype)

        specs = self.specs(blocks)
        return list(map(drawn, jax.random.split(jax.random.key(0, impl="rbg"), len(specs)), specs))

    def error(self, results, wanted):
        """In units of the tolerance, which is absolute for integers."""

        @jax.jit
        def largest(got, right):
            scale = (
                1 if jnp.issubdtype(right.dtype, jnp.integer) else 1 + jnp.abs(right.astype(f32))
            )
            errors = jnp.abs(got.astype(f32) - right.astype(f32)) / scale
            return jnp.nan_to_num(errors, nan=jnp.inf).max()

        pairs = zip(results, wanted, strict=True)
        return max(float(largest(*pair)) for pair in pairs) / self.tolerance

    def kernel(self, blocks, staged=False):
        """`staged` brings the blocks through shared memory, as a pipeline does."""
        outputs = self.outputs()
        arrays = [*self.inputs, *(Input(o.shape, o.dtype) for o in outputs)]

        def compute(*refs):
            results = self.function(*(ref[...] for ref in refs[: len(self.inputs)]))
            for ref, result in zip(refs[len(self.inputs) :], jax.tree.leaves(results), strict=True):
                ref[...] = result

        def body(*refs):
            block = lax.axis_index("block")
            windows = [
                ref.at[pl.ds(block * a.shape[0], a.shape[0])] if a.blocked else ref
                for ref, a in zip(refs, arrays, strict=True)
            ]
            if not staged:
                return compute(*windows)
            specs = [plgpu.BlockSpec(a.shape, lambda _, a=a: (0,) * len(a.shape)) for a in arrays]
            return plgpu.emit_pipeline(
                lambda _, *near: compute(*near),
                grid=(1,),
                in_specs=specs[: len(self.inputs)],
                out_specs=specs[len(self.inputs) :],
            )(*windows)

        types = [jax.ShapeDtypeStruct(_stacked(o.shape, blocks), o.dtype) for o in outputs]
        return jax.jit(plgpu.kernel(body, out_type=types, grid=(blocks,), grid_names=("block",)))

    def reference(self, blocks):
        def whole(*arrays):
            pairs = zip(arrays, self.inputs, strict=True)
            split = [a.reshape(blocks, *i.shape) if i.blocked else a for a, i in pairs]
            axes = [0 if i.blocked else None for i in self.inputs]
            results = jax.tree.leaves(jax.vmap(self.function, axes)(*split))
            return [result.reshape(-1, *result.shape[2:]) for result in results]

        return jax.jit(whole)


def _stacked(shape, blocks):
    return (blocks * shape[0], *shape[1:])


FORMULAS: dict[str, Formula] = {}


def formula(*inputs, **extra):
    """An input given as a bare shape is a block of bf16."""

    def register(function):
        given = tuple(i if isinstance(i, Input) else Input(i) for i in inputs)
        FORMULAS[function.__name__] = Formula(function, given, **extra)
        return function

    return register


# Norms


@formula((4, 4096), weight(4096))
def rms_norm(x, w):
    v = x.astype(f32)
    return (v * lax.rsqrt(jnp.mean(v * v, axis=-1, keepdims=True) + 1e-6) * w).astype(x.dtype)


@formula((1, 8192), weight(1, 8192))
def rms_norm_of_one_row(x, w):
    v = x.astype(f32)
    scale = lax.rsqrt(jnp.mean(jnp.square(v), axis=1, keepdims=True) + 1e-6)
    return (v * scale * (1 + w.astype(f32))).astype(x.dtype)


@formula((8, 768), weight(768), weight(768))
def layer_norm(x, w, b):
    v = x.astype(f32)
    centred = v - v.mean(-1, keepdims=True)
    variance = (centred**2).mean(-1, keepdims=True)
    return (centred * lax.rsqrt(variance + 1e-5) * w + b).astype(x.dtype)


@formula(Input((8, 1024), f32))
def layer_norm_with_statistics(x):
    mean = x.mean(1, keepdims=True)
    rstd = 1 / jnp.sqrt(((x - mean) ** 2).mean(1, keepdims=True) + 1e-5)
    return (x - mean) * rstd, mean, rstd


@formula((4, 1024), (4, 1024), Input((4, 1), f32), Input((4, 1), f32), weight(1024))
def layer_norm_backward(x, dy, mean, rstd, w):
    normed, g = (x.astype(f32) - mean) * rstd, dy.astype(f32) * w
    dx = g - g.mean(1, keepdims=True) - normed * (g * normed).mean(1, keepdims=True)
    return (dx * rstd).astype(x.dtype)


@formula((2, 5120), (2, 5120), weight(5120))
def add_and_rms_norm(x, residual, w):
    v = x.astype(f32) + residual.astype(f32)
    normed = v * lax.rsqrt((v * v).mean(-1, keepdims=True) + 1e-6)
    return (normed * w).astype(x.dtype), v.astype(x.dtype)


@formula((16, 512), weight(512))
def group_norm(x, w):
    groups = x.astype(f32).reshape(16, 8, 64)
    centred = groups - groups.mean(2, keepdims=True)
    normed = centred * lax.rsqrt((centred * centred).mean(2, keepdims=True) + 1e-5)
    return (normed.reshape(x.shape) * w).astype(x.dtype)


@formula((4, 16, 128), weight(128))
def head_norm(q, w):
    v = q.astype(f32)
    return (v * lax.rsqrt((v * v).mean(-1, keepdims=True) + 1e-6) * w).astype(q.dtype)


@formula(Input((4, 32, 32), f32))
def instance_norm(x):
    centred = x - x.mean((1, 2), keepdims=True)
    return centred * lax.rsqrt((centred**2).mean((1, 2), keepdims=True) + 1e-5)


@formula((128, 64))
def batch_norm(x):
    v = x.astype(f32)
    centred = v - v.mean(0, keepdims=True)
    return (centred * lax.rsqrt((centred**2).mean(0, keepdims=True) + 1e-5)).astype(x.dtype)


@formula(Input((64, 96), f16))
def l2_normalise(x):
    v = x.astype(f32)
    return (v * (1 / jnp.maximum(jnp.sqrt((v * v).sum(1, keepdims=True)), 1e-6))).astype(x.dtype)


@formula((4, 1000), weight(1000))
def rms_norm_of_width_1000(x, w):
    v = x.astype(f32)
    return (v * lax.rsqrt((v * v).mean(-1, keepdims=True) + 1e-6) * w).astype(x.dtype)


# Softmaxes and losses


@formula((64, 128))
def softmax(x):
    v = x.astype(f32)
    e = jnp.exp(v - v.max(-1, keepdims=True))
    return (e / e.sum(-1, keepdims=True)).astype(x.dtype)


@formula(Input((2, 2048), f32))
def log_softmax(x):
    shifted = x - x.max(1, keepdims=True)
    return shifted - jnp.log(jnp.exp(shifted).sum(1, keepdims=True))


@formula(Input((64, 64), f32))
def causal_softmax(x):
    positions = jnp.arange(64)
    scores = jnp.where(positions[:, None] >= positions[None, :], x * 0.125, -1e30)
    e = jnp.exp(scores - scores.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@formula(Input((16, 197), f32))
def softmax_of_width_197(x):
    e = jnp.exp(x - x.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@formula((16, 256), (16, 256))
def softmax_backward(y, dy):
    p, g = y.astype(f32), dy.astype(f32)
    return (p * (g - (p * g).sum(-1, keepdims=True))).astype(y.dtype)


@formula(Input((1, 8192), f32), Input((1, 1), i32))
def cross_entropy(logits, label):
    top = logits.max(1, keepdims=True)
    log_total = top + jnp.log(jnp.exp(logits - top).sum(1, keepdims=True))
    chosen = jnp.where(jnp.arange(8192)[None, :] == label, logits, 0).sum(1, keepdims=True)
    return log_total - chosen


@formula(Input((8, 512), f32), Input((8,), i32))
def cross_entropy_gradient(logits, labels):
    e = jnp.exp(logits - logits.max(1, keepdims=True))
    one_hot = (labels[:, None] == jnp.arange(512)).astype(f32)
    return e / e.sum(1, keepdims=True) - one_hot


@formula(Input((4, 1024), f32), Input((4, 1024), f32))
def kl_divergence(p, q):
    log_p, log_q = log_softmax(p), log_softmax(q)
    return (jnp.exp(log_p) * (log_p - log_q)).sum(1)


@formula((16, 384), (16, 384))
def cosine_distance(a, b):
    x, y = a.astype(f32), b.astype(f32)
    return 1 - (x * y).sum(1) * lax.rsqrt((x * x).sum(1) * (y * y).sum(1) + 1e-12)


@formula(Input((32, 128), f32), Input((32, 128), f32))
def huber_loss(x, y):
    error = jnp.abs(x - y)
    return jnp.where(error < 1, 0.5 * error**2, error - 0.5).mean(keepdims=True)


# Quantisers


@formula((2, 4096), tolerance=1)
def quantise_rows(x):
    v = x.astype(f32)
    scale = jnp.abs(v).max(1, keepdims=True) / 127
    return jnp.round(v * (1 / scale)).astype(i32).astype(i8), scale


@formula((16, 512), tolerance=0.13)
def quantise_groups(x):
    groups = x.astype(f32).reshape(16, 4, 128)
    scale = jnp.abs(groups).max(2, keepdims=True) / 448
    return (groups * (1 / scale)).reshape(x.shape).astype(f8), scale.reshape(16, 4)


@formula((64, 128), tolerance=0.13)
def quantise_blocks(x):
    blocks = x.astype(f32).reshape(2, 32, 4, 32)
    scale = jnp.abs(blocks).max((1, 3), keepdims=True) / 448
    return (blocks * (1 / scale)).reshape(x.shape).astype(f8), scale[:, 0, :, 0]


@formula(Input((32, 256), i8), Input((32, 8), f32))
def dequantise_groups(q, scales):
    return (q.astype(f32).reshape(32, 8, 32) * scales[:, :, None]).reshape(32, 256).astype(bf16)


@formula(Input((64, 128), i8), Input((64, 1), f32), weight(1, 128, dtype=f32))
def dequantise_rows_and_columns(q, rows, columns):
    return (q.astype(f32) * rows * columns).astype(bf16)


@formula(Input((16, 320), f32), tolerance=0.05)
def fake_quantise(x):
    low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
    step = (high - low) / 255
    return jnp.clip(jnp.round((x - low) / step), 0, 255) * step + low


# Rotations and gates


@formula((64, 128), Input((64, 64), f32), Input((64, 64), f32))
def rotary_halves(x, cos, sin):
    low, high = x[:, :64].astype(f32), x[:, 64:].astype(f32)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], 1).astype(x.dtype)


@formula(Input((32, 128), f32), Input((32, 64), f32), Input((32, 64), f32))
def rotary_interleaved(x, cos, sin):
    pairs = x.reshape(32, 64, 2)
    even, odd = pairs[..., 0], pairs[..., 1]
    turned = [(even * cos - odd * sin)[..., None], (odd * cos + even * sin)[..., None]]
    return jnp.concatenate(turned, -1).reshape(x.shape)


@formula((4, 2048), Input((4, 128), f32), Input((4, 128), f32))
def rotary_heads(x, cos, sin):
    heads = x.astype(f32).reshape(4, 16, 128)
    turned = jnp.concatenate([-heads[..., 64:], heads[..., :64]], -1)
    return (heads * cos[:, None] + turned * sin[:, None]).reshape(x.shape).astype(x.dtype)


@formula(Input((32, 128), f32))
def hadamard_of_four(x):
    for half in (64, 32):
        pairs = x.reshape(32, -1, 2, half)
        a, b = pairs[:, :, :1], pairs[:, :, 1:]
        x = jnp.concatenate([a + b, a - b], 2).reshape(x.shape)
    return x / 2


@formula(Input((16, 256), f32), weight(256, dtype=f32))
def householder(x, v):
    return x - 2 * (x * v).sum(1, keepdims=True) / (v * v).sum() * v


@formula((4, 3072))
def swiglu(x):
    gate, up = x[:, :1536].astype(f32), x[:, 1536:].astype(f32)
    return (jax.nn.silu(gate) * up).astype(x.dtype)


# Statistics


@formula((64, 128))
def subtract_column_means(x):
    v = x.astype(f32)
    return (v - v.mean(0)).astype(x.dtype)


@formula(Input((64, 64), f32))
def double_centre(x):
    return x - x.mean(0, keepdims=True) - x.mean(1, keepdims=True) + x.mean()


@formula(Input((32, 160), f32))
def moments(x):
    centred = x - x.mean(1, keepdims=True)
    variance = (centred**2).mean(1, keepdims=True)
    return variance, (centred**3).mean(1, keepdims=True) * lax.rsqrt(variance) / variance


@formula(Input((32, 128), f32))
def factored_second_moment(g):
    squares = g * g + 1e-3
    rows, columns = squares.mean(1, keepdims=True), squares.mean(0, keepdims=True)
    return g * lax.rsqrt(rows / rows.mean()) * lax.rsqrt(columns), rows, columns


@formula(Input((32, 256), f32))
def average_pool(x):
    return x.reshape(16, 2, 128, 2).mean((1, 3))


@formula(Input((128, 50), f32))
def min_max_scale_of_width_50(x):
    low = x.min(1, keepdims=True)
    return (x - low) / (x.max(1, keepdims=True) - low + 1e-6)


# More uneven widths


@formula((8, 1100), (8, 1100), weight(1100))
def add_and_rms_norm_of_width_1100(x, residual, w):
    return add_and_rms_norm(x, residual, w)


@formula(Input((4, 2001), f16))
def log_softmax_of_width_2001(x):
    return log_softmax(x.astype(f32)).astype(x.dtype)


@formula(Input((16, 365), f32))
def layer_norm_with_statistics_of_width_365(x):
    return layer_norm_with_statistics(x)


@formula(Input((64, 101), f32), Input((64,), i32))
def cross_entropy_gradient_of_101_classes(logits, labels):
    e = jnp.exp(logits - logits.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True) - (labels[:, None] == jnp.arange(101)).astype(f32)


@formula((1, 50257), Input((1, 1), i32))
def cross_entropy_of_50257_classes(logits, label):
    v = logits.astype(f32)
    top = v.max(1, keepdims=True)
    log_total = top + jnp.log(jnp.exp(v - top).sum(1, keepdims=True))
    return log_total - jnp.where(jnp.arange(50257)[None, :] == label, v, 0).sum(1, keepdims=True)


@formula(Input((49, 49), f32))
def causal_softmax_of_width_49(x):
    positions = jnp.arange(49)
    scores = jnp.where(positions[:, None] >= positions[None, :], x * 0.125, -1e30)
    e = jnp.exp(scores - scores.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@formula(Input((512, 3), f32))
def unit_vectors(x):
    return x * lax.rsqrt((x * x).sum(1, keepdims=True) + 1e-12)


@formula((16, 300), tolerance=1)
def quantise_rows_of_width_300(x):
    return quantise_rows(x)


@formula((4, 2730))
def swiglu_of_width_1365(x):
    gate, up = x[:, :1365].astype(f32), x[:, 1365:].astype(f32)
    return (jax.nn.silu(gate) * up).astype(x.dtype)


@formula(Input((64, 57), f32))
def batch_norm_of_width_57(x):
    return batch_norm(x)


# Blocks that registers cannot hold


@formula((64, 1001))
def softmax_of_64_long_rows(x):
    return softmax(x)


@formula(Input((8, 4099), f32))
def log_softmax_of_8_long_rows(x):
    return log_softmax(x)


@formula((1, 50257))
def softmax_of_50257_classes(x):
    return softmax(x)


@formula(Input((64, 1001), f32))
def log_sum_exp_of_64_long_rows(x):
    top = x.max(1, keepdims=True)
    return top + jnp.log(jnp.exp(x - top).sum(1, keepdims=True))


@formula((16, 4096), weight(4096))
def rms_norm_of_16_long_rows(x, w):
    return rms_norm(x, w)


@formula((1024, 64))
def batch_norm_of_1024_rows(x):
    return batch_norm(x)


@formula(Input((256, 256), f32))
def gelu_of_a_large_block(x):
    return jax.nn.gelu(x)


@formula(Input((256, 256), f32), Input((256, 256), f32))
def huber_loss_of_a_large_block(x, y):
    return huber_loss(x, y)
