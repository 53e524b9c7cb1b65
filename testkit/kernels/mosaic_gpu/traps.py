"""Kernels for which JAX's lowering accepts layouts that the GPU gets wrong, and repairs."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import PARAMS, L, add, f16, f32, gmem_case, i32, smem_case
from .pieces import SQUARE, TILE, along_rows, as_wgmma, dot, product, transposed


@gmem_case([(SQUARE, f16)], (SQUARE, f16), lambda x: x + 1, group="trap")
def barrier_on_halves(x, o):
    o[...] = lax.optimization_barrier(x[...]) + 1


@gmem_case([((256, 3), f32)], ((256, 3), f32), lambda x: x + jnp.arange(3), group="trap")
def iota_across_rows(x, o):
    o[...] = x[...] + lax.broadcasted_iota(i32, (256, 3), 1).astype(f32)


@gmem_case([((2048,), f32)], ((1024,), f32), lambda x: x[1:1025], group="costly")
def misaligned_window(x, o):
    o[...] = x[1:1025]


@gmem_case([((64, 80), f16)], (SQUARE, f16), lambda x: x[:, 1:65], group="repair")
def misaligned_tiles(x, o):
    o[...] = as_wgmma(plgpu.load(x.at[:, 1:65], optimized=False))


@smem_case([((16, 64), f32)], ((16, 64), f32), lambda x: x - x.max(1)[:, None], group="trap")
def halves_of_a_swizzle(x, o):
    for rows in (pl.ds(4 * part, 4) for part in range(4)):
        v = x[rows]
        o[rows] = v - along_rows(v.max(axis=1), v.shape)


@smem_case([(SQUARE, f32)], ((2, 64, 64), f32), lambda x: jnp.stack([x.T, x.T]), group="trap")
def shared_conversion(x, o):
    v = plgpu.layout_cast(transposed(x)[...], L.WGMMA_TRANSPOSED)
    o[0] = v
    o[1] = v


def _two_warpgroups():
    def body(x, o):
        mine = lax.axis_index("warpgroup")

        def step(_, v):
            return as_wgmma(v) + plgpu.layout_cast(v, L.WG_STRIDED(TILE, vec_size=4))

        o[mine] = lax.fori_loop(0, 2 + 3 * mine, step, plgpu.load(x.at[mine], optimized=False))

    return plgpu.kernel(
        body,
        out_type=jax.ShapeDtypeStruct((2, *TILE), f32),
        num_threads=2,
        thread_name="warpgroup",
        compiler_params=PARAMS,
    )


add(
    "two_warpgroups",
    _two_warpgroups,
    [((2, *TILE), f32)],
    lambda x: x * jnp.array([4.0, 32.0])[:, None, None],
    group="repair",
)


@smem_case(
    [((256, 256), f16), ((256, 64), f16), ((16, 192), f16)],
    ((256, 64), f16),
    lambda a, b, _: dot(a, b),
    group="repair",
)
def no_room_to_repair(a, b, _, o):
    y = product(a, b).astype(f16)
    o[...] = plgpu.layout_cast(y, L.WG_STRIDED(y.shape, vec_size=4))
