"""Kernels drawn by lot, as people write them: a load, one to three steps and a store.

They reshape, mask, gather and slice in any rank and type, with no regard for tiles. Every number
is a small multiple of 1/4, so that no result depends on the order of a sum.
"""

import itertools
import random
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .cases import BF16, F32, I8, I32, Case, S

_LANES = (16, 32, 64, 96, 100, 128, 128, 128, 200, 256, 256, 384, 512)
_ROWS = (1, 3, 4, 8, 8, 12, 16, 16, 20, 32, 64)
_TYPES = (F32, F32, F32, I32, BF16, BF16, I8, jnp.int16, jnp.uint8)
_MOST_ELEMENTS = 40_000
STEPS = []


class _Draw(random.Random):
    """Draws a kernel's choices. With no `refs` it only lists the inputs that are asked for."""

    def __init__(self, seed, refs=None):
        super().__init__(seed)
        self.refs, self.inputs = refs, []

    def ref(self, shape, dtype, below=None):
        """An input. With `below`, it holds indices."""
        self.inputs.append((S(shape, dtype), below))
        if self.refs is None:
            return jax.new_ref(jnp.zeros(shape, dtype))
        return self.refs[len(self.inputs) - 1]

    def array(self, shape, dtype, below=None):
        return self.ref(shape, dtype, below)[...]

    def index(self, below):
        """One that is known only at run time."""
        return self.ref((1,), I32, below)[0]

    def axis(self, x):
        return self.randrange(x.ndim)

    def window(self, shape):
        """A buffer's shape, and an index into it that covers `shape`."""
        style = self.choice(["whole"] * 6 + ["offset", "offset", "strided", "dynamic"])
        axis = self.choice([len(shape) - 1, *[max(len(shape) - 2, 0)] * 2])
        size, whole, index = shape[axis], list(shape), [slice(None)] * len(shape)
        if style == "strided":
            stride = self.choice([2, 2, 3, 4])
            whole[axis], index[axis] = size * stride, pl.ds(self.randrange(stride), size, stride)
        elif style != "whole":
            spare = self.choice([1, 3, 8, 24, 128 if axis == len(shape) - 1 else 40])
            start = self.randint(1, spare) if style == "offset" else self.index(spare + 1)
            whole[axis], index[axis] = size + spare, pl.ds(start, size)
        return tuple(whole), tuple(index)


def step(weight):
    return lambda function: STEPS.extend([function] * weight) or function


def _regrouped(draw, shape):
    """Axes split, merge, or are cut afresh."""
    size, axis = prod(shape), draw.randrange(len(shape))
    style = draw.choice(["split", "split", "merge", "merge", "flat", "afresh"])
    if style == "merge" and len(shape) > 1:
        axis = min(axis, len(shape) - 2)
        return (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
    if style == "flat" and len(shape) > 1:
        return (size,)
    shape, axis = ((size,), 0) if style == "afresh" or len(shape) > 3 else (shape, axis)
    part = draw.choice([n for n in range(2, 257) if shape[axis] % n == 0] or [1])
    return (*shape[:axis], shape[axis] // part, part, *shape[axis + 1 :])


@step(5)
def reshape(draw, x):
    return x.reshape(_regrouped(draw, x.shape))


@step(2)
def new_axis(draw, x):
    axis = draw.randint(0, x.ndim)
    shape = (*x.shape[:axis], draw.choice([1, 2, 8, 128]), *x.shape[axis:])
    grown = jnp.expand_dims(x, axis)
    return grown * draw.array(shape, x.dtype)


@step(3)
def mask_gains_axis(draw, x):
    axis = draw.choice([x.ndim, draw.randint(0, x.ndim)])
    other = draw.array((*x.shape[:axis], draw.choice([2, 8, 128]), *x.shape[axis:]), F32)
    keep = jnp.expand_dims(x > 0, axis)
    return jnp.where(keep, other, 0)


@step(2)
def mask_moves(draw, x):
    keep = draw.array(x.shape, bool) if draw.random() < 0.3 else x > 1
    keep = draw.choice([reshape, transpose, cut, join, pick])(draw, keep)
    return jnp.where(keep, draw.array(keep.shape, x.dtype), 0)


@step(1)
def mask_of_positions(draw, x):
    position = lax.broadcasted_iota(I32, x.shape, draw.axis(x))
    keep = (position < draw.index(max(x.shape))) & ~(x == 0)
    return jnp.where(keep, x, 1)


@step(3)
def gather(draw, x):
    axis = draw.choice([x.ndim - 1, max(x.ndim - 2, 0)])
    shape = list(x.shape)
    shape[axis] = draw.choice([shape[axis], shape[axis], 8, 128])
    indices = draw.array(tuple(shape), I32, x.shape[axis])
    return jnp.take_along_axis(x, indices, axis)


@step(3)
def cut(draw, x):
    axis = draw.axis(x)
    start = draw.randrange(x.shape[axis])
    return lax.slice_in_dim(x, start, draw.randint(start + 1, x.shape[axis]), axis=axis)


@step(1)
def pick(draw, x):
    axis = draw.axis(x)
    return lax.index_in_dim(x, draw.randrange(x.shape[axis]), axis, keepdims=x.ndim == 1)


@step(2)
def join(draw, x):
    other, axis = draw.array(x.shape, x.dtype), draw.axis(x)
    if draw.random() < 0.3:
        return jnp.stack([x, other], axis + draw.randint(0, 1))
    return jnp.concatenate([x, other], axis)


@step(1)
def widen(draw, x):
    axis, count = draw.axis(x), draw.choice([2, 3, 4])
    match draw.choice(["repeat", "tile", "pad"]):
        case "repeat":
            return jnp.repeat(x, count, axis)
        case "tile":
            return jnp.tile(x, [count if n == axis else 1 for n in range(x.ndim)])
    return jnp.pad(x, [(count, 1) if n == axis else (0, 0) for n in range(x.ndim)])


@step(2)
def transpose(draw, x):
    return x.transpose(draw.sample(range(x.ndim), x.ndim))


@step(1)
def roll(draw, x):
    axis = draw.axis(x)
    shift = draw.index(x.shape[axis]) if draw.random() < 0.4 else draw.randrange(x.shape[axis])
    return pltpu.roll(x, shift, axis)


@step(2)
def reduce(draw, x):
    axes = draw.sample(range(x.ndim), min(draw.choice([1, 1, 2]), x.ndim))
    keepdims = len(axes) == x.ndim or draw.random() < 0.4
    function = draw.choice([jnp.max, jnp.min, jnp.sum])
    return function(x, axes, keepdims=keepdims).astype(x.dtype)


@step(3)
def arithmetic(draw, x):
    y = draw.array(x.shape, x.dtype)
    match draw.choice(["add", "multiply", "maximum", "select", "magnitude"]):
        case "add":
            return x + y
        case "multiply":
            return x * 3 - y
        case "maximum":
            return jnp.maximum(x, y)
        case "select":
            return jnp.where(x < y, x, y)
    return jnp.abs(x) if jnp.issubdtype(x.dtype, jnp.floating) else (x >> 2) & 15


@step(2)
def convert(draw, x):
    dtype = draw.choice(_TYPES)
    if jnp.issubdtype(x.dtype, jnp.floating) and not jnp.issubdtype(dtype, jnp.floating):
        x = jnp.clip(x, 0, 100)
    return x.astype(dtype)


@step(1)
def loop(draw, x):
    y = draw.array(x.shape, x.dtype)
    return lax.fori_loop(0, 2, lambda _, state: jnp.maximum(state, y) + y, x)


@step(1)
def branch(draw, x):
    keep, other = x > 0, draw.array(x.shape, x.dtype)
    keep = lax.cond(draw.index(2) > 0, lambda: keep, lambda: other > 1)
    return jnp.where(keep, x, other)


@step(1)
def search(draw, x):
    axis = draw.axis(x)
    if draw.random() < 0.5:
        return jnp.where(draw.choice([jnp.any, jnp.all])(x > 25, axis, keepdims=True), x, 0)
    position = lax.broadcasted_iota(I32, x.shape, axis).astype(F32)  # It breaks ties.
    return jnp.argmax(jnp.clip(x.astype(F32), -99, 99) * 4096 - position, axis, keepdims=True)


@step(1)
def product(draw, x):
    x = jnp.atleast_2d(x)
    weights = draw.array((x.shape[-1], draw.choice([1, 8, 128])), I32, 2).astype(x.dtype)
    wide = F32 if jnp.issubdtype(x.dtype, jnp.floating) else I32
    return jnp.matmul(x, weights, preferred_element_type=wide)


def _program(draw):
    """The value to store, and where."""
    shape = (draw.choice([2, 3, 4, 8]), draw.choice(_ROWS), draw.choice(_LANES))
    whole, index = draw.window(shape[-draw.choice([1, 2, 2, 2, 3]) :])
    ref = draw.ref(whole, draw.choice(_TYPES))
    x = ref.at[index][...] if draw.random() < 0.15 else ref[index]
    for _ in range(draw.choice([1, 1, 2, 2, 3])):
        x = draw.choice(STEPS)(draw, x)
        if x.size > _MOST_ELEMENTS or x.ndim > 4:
            raise OverflowError("too large for one block")
    return x, *draw.window(x.shape)


def _sample(rng, array, below):
    if below is not None:
        return rng.integers(0, below, array.shape).astype(array.dtype)
    numbers = rng.integers(-120, 120, array.shape)
    if array.dtype == bool:
        return numbers > 0
    return (numbers if array.dtype.kind in "iu" else numbers / 4).astype(array.dtype)


def _drawn(seed):
    listing, outputs = _Draw(seed), []

    def list_arrays():
        x, whole, _ = _program(listing)
        outputs.append(S(whole, x.dtype))

    jax.eval_shape(list_arrays)

    def awkward(*refs):
        x, whole, index = _program(_Draw(seed, refs))
        if whole != x.shape:
            refs[-1][...] = jnp.ones(whole, x.dtype)
        refs[-1][index] = x

    def build(interpret=False):
        is_scalar = [below is not None and x.shape == (1,) for x, below in listing.inputs]
        specs = [pl.BlockSpec(memory_space=pltpu.SMEM if s else pltpu.VMEM) for s in is_scalar]
        return pl.pallas_call(awkward, out_shape=outputs[0], in_specs=specs, interpret=interpret)

    def data(seed):
        rng = np.random.default_rng(seed)
        return [_sample(rng, *each) for each in listing.inputs]

    return Case(build, tuple(array for array, _ in listing.inputs), data=data)


def awkward(seed):
    """The first draw that JAX lowers. What JAX itself refuses never reaches libtpu, nor a hook."""
    for attempt in itertools.count():
        try:
            case = _drawn(f"{seed}/{attempt}")
            for chip in ("v5e", "v6e"):
                case.lower(chip)
        except Exception:
            if attempt > 50:
                raise
        else:
            return case
