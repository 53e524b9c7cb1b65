"""Kernels that some layouts, which the lowering accepts, would make race, trap or round badly.

Each function returns a Case whose result is exact.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import HOPPER, Case, L, bf16, f16, f32


def _case(body, inputs, out, reference, **launch):
    def build():
        return jax.jit(plgpu.kernel(body, out_type=jax.ShapeDtypeStruct(*out), **launch))

    return Case(HOPPER, build, lambda: inputs, reference, tolerance=0)


def _whole_numbers(shape, dtype):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def _less_sums(x, axis):
    kept = [a for a in range(x.ndim) if axis is not None and a != axis]
    return x - lax.broadcast_in_dim(x.sum(axis), x.shape, kept)


def centred(shape, axis, warpgroups, layout=None, summing=None, other_bytes=16):
    """Each warpgroup subtracts the sums of its own tile. `summing` says which of them do, each in
    a branch of its own."""

    def body(x, o, _):
        me = lax.axis_index("warpgroup")

        def work():
            tile = plgpu.load(x.at[me], layout=layout, optimized=False)
            o[me] = _less_sums(tile, axis)

        if summing is None:
            return work()
        o[me] = jnp.zeros(shape, f32)
        for warpgroup in summing:
            pl.when(me == warpgroup)(work)

    def reference(x):
        chosen = range(warpgroups) if summing is None else summing
        return jnp.stack([_less_sums(tile, axis) * (n in chosen) for n, tile in enumerate(x)])

    x = _whole_numbers((warpgroups, *shape), f32)
    launch = {"num_threads": warpgroups, "thread_name": "warpgroup"}
    scratch = [plgpu.SMEM((other_bytes // 4,), f32)]
    return _case(body, (x,), (x.shape, f32), reference, scratch_types=scratch, **launch)


def window(start, shared=False, layout=None, vouched=1):
    """Subtracts the maxima of the rows of a window, which begins at a column that is an input."""

    def less_maxima(v):
        return v - lax.broadcast_in_dim(v.max(1), v.shape, (0,))

    def body(n, x, o, staged):
        if shared:
            staged[...], x = x[...], staged
        ref = x.at[:, pl.ds(pl.multiple_of(n[0], vouched), 64)]
        o[...] = less_maxima(plgpu.load(ref, layout=layout, optimized=False))

    return _case(
        body,
        (np.array([start], np.int32), _whole_numbers((64, 128), f16)),
        ((64, 64), f16),
        lambda _, x: less_maxima(x[:, start : start + 64]),
        scratch_types=[plgpu.SMEM((64, 128), f16)],
    )


def atomic_after_loops(stride, size=2048):
    """The loops would gain more from wide vectors than any price on the atomic could outweigh."""

    def body(n, x, o):
        def nest(depth, total):
            if not depth:
                return total + x[...]
            return lax.fori_loop(0, 2, lambda _, total: nest(depth - 1, total), total)

        o[...] = jnp.zeros(2 * size, bf16)
        plgpu.atomic_add(o.at[pl.ds(stride * n[0], size)], nest(4, jnp.zeros(size, bf16)))

    return _case(
        body,
        (np.array([1], np.int32), _whole_numbers((size,), bf16)),
        ((2 * size,), bf16),
        lambda _, x: jnp.pad(16 * x, (stride, size - stride)),
    )


def narrow_sum(dtype, axes, shape=(64, 256)):
    """Of one large number and many ones, each of which a 16-bit running sum would lose."""

    def body(x, o):
        total = lax.reduce_sum(x[...], axes)
        o[...] = lax.broadcast_in_dim(total, shape, [a for a in (0, 1) if a not in axes])

    x = np.ones(shape, dtype)
    x[tuple(0 if axis in axes else slice(None) for axis in (0, 1))] = 2 / jnp.finfo(dtype).eps

    def reference(x):
        return jnp.broadcast_to(x.astype(f32).sum(axes, keepdims=True).astype(dtype), shape)

    return _case(body, (x,), (shape, dtype), reference)


HAZARDS = {
    "column_sums": centred((64, 128), 0, 2),
    "two_long_rows": centred((2, 1024), 1, 3),
    "one_long_row": centred((1, 4096), 1, 2),
    "whole_sum": centred((64, 32), None, 3),
    "hinted_column_sums": centred((64, 32), 0, 3, L.WGMMA),
    "hinted_whole_sum": centred((1024,), None, 2, L.WG_STRIDED((1024,), vec_size=4)),
    "sums_in_two_branches": centred((64, 32), 0, 3, L.WGMMA, summing=(0, 2)),
    "odd_window": window(1),
    "odd_window_of_shared_memory": window(1, shared=True),
    "even_window_of_shared_memory": window(2, shared=True, vouched=2),
    "hinted_window": window(8, layout=L.WGMMA),
    "atomic_at_4_bytes": atomic_after_loops(2),
    "atomic_at_8_bytes": atomic_after_loops(4),
    "bf16_row_sums": narrow_sum(bf16, (1,)),
    "f16_whole_sum": narrow_sum(f16, (0, 1)),
}
