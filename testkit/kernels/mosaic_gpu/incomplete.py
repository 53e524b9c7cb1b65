"""Kernels with a legal assignment that stock inference does not find, or finds a costly one."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import BLACKWELL, L, bf16, f16, f32, gmem_case, i8, i32, smem_case, with_witness
from .pieces import (
    MM,
    MM_OUT,
    SQUARE,
    TILE,
    along_cols,
    along_rows,
    as_wgmma,
    centre,
    dot,
    product,
    rms,
    rotate,
    softmax,
    swizzled,
    tmem_product,
    tmem_scratch,
    transposed,
)

ROW_PER_WARP = L.TILED(
    plgpu.Tiling(((4, 128), (4,))), warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1
)


@with_witness([(TILE, f32)], (TILE, f32), softmax, L.WGMMA)
def plain_softmax(hint, x, o):
    o[...] = softmax(hint(x[...]))


@with_witness([(TILE, f32)], (TILE, f32), jax.nn.softmax, L.WGMMA)
def keepdims_softmax(hint, x, o):
    v = hint(x[...])
    e = jnp.exp(v - v.max(axis=1, keepdims=True))
    o[...] = e / e.sum(axis=1, keepdims=True)


@with_witness([((8, 256), f32)], ((8, 256), f32), softmax, ROW_PER_WARP)
def short_softmax(hint, x, o):
    o[...] = softmax(hint(x[...]))


@with_witness(
    [(TILE, f32), ((128,), f32), ((128,), f32)],
    (TILE, f32),
    lambda x, w, b: rms(centre(x)) * w + b,
    L.WGMMA,
)
def plain_layernorm(hint, x, w, b, o):
    o[...] = rms(centre(hint(x[...]))) * along_cols(w[...], TILE) + along_cols(b[...], TILE)


@with_witness([((128, 128), f32)], ((128,), f32), lambda x: x.sum(axis=1), L.WGMMA, kind=gmem_case)
def plain_row_sum(hint, x, o):
    o[...] = hint(plgpu.load(x, optimized=False)).sum(axis=1)


@with_witness([((128, 128), f32)], ((128,), f32), lambda x: x.sum(axis=0), L.WGMMA)
def plain_column_sum(hint, x, o):
    o[...] = hint(x[...]).sum(axis=0)


@with_witness([(TILE, f32), ((64,), f32)], (TILE, f32), lambda x, s: x * s[:, None], L.WGMMA)
def plain_row_scale(hint, x, s, o):
    o[...] = hint(x[...]) * along_rows(s[...], TILE)


@with_witness([(SQUARE, f32), ((64,), f32)], (SQUARE, f32), jnp.add, L.WGMMA)
def plain_bias_add(hint, x, b, o):
    o[...] = hint(x[...]) + along_cols(b[...], SQUARE)


@with_witness([(TILE, f32), (SQUARE, f32), (SQUARE, f32)], (TILE, f32), rotate, L.WGMMA)
def plain_rotary(hint, x, c, s, o):
    o[...] = rotate(hint(x[...]), c[...], s[...])


@with_witness([((64,), f32)], ((64,), f32), lambda x: x + 1, L.WGMMA.reduce(1))
def short_vector(hint, x, o):
    o[...] = hint(x[...]) + 1


@with_witness(
    [((32, 128), f32)],
    ((32, 128), f32),
    lambda x: 2 * x,
    L.TILED(
        plgpu.Tiling(((16, 32), (4, 32), (4,))), warp_dims=(-5,), lane_dims=(-3, -2), vector_dim=-1
    ),
    transforms={0: swizzled(f32), 1: swizzled(f32)},
)
def short_swizzled_scale(hint, x, o):
    o[...] = 2 * hint(x[...])


@with_witness(
    [(SQUARE, f32), (SQUARE, f16), (SQUARE, f16)],
    (SQUARE, f32),
    lambda x, a, b: dot(a, b).T + x.T,
    L.WGMMA_TRANSPOSED,
)
def matmul_f32_transposed_out(hint, x, a, b, o):
    transposed(o)[...] = hint(product(a, b) + x[...])


@with_witness([(SQUARE, f32)], (SQUARE, f32), lambda x: x.T, L.WGMMA_TRANSPOSED)
def transpose_one_cast(hint, x, o):
    o[...] = as_wgmma(hint(transposed(x)[...]))


@smem_case(
    [(TILE, f32)], (TILE, f32), lambda x: jax.nn.gelu(x, approximate=False), group="missing_rule"
)
def exact_gelu(x, o):
    v = x[...]
    o[...] = 0.5 * v * (1 + lax.erf(v * 0.7071067812))


# Legal answers that leave performance behind.


@gmem_case([((8192,), i8)], ((8192,), f32), lambda x: x.astype(f32) / 8, group="costly")
def widen_int8(x, o):
    o[...] = x[...].astype(f32) / 8


@smem_case([((64, 32), f16), ((32, 128), f16)], (TILE, f16), dot, group="costly")
def matmul_short_k(a, b, o):
    o[...] = product(a, b).astype(f16)


@with_witness(
    [(TILE, f32)], (TILE, f32), lambda x: 2 * x, L.WG_STRIDED(TILE, vec_size=4), group="costly"
)
def narrow_f32_scale(hint, x, o):
    o[...] = 2 * hint(x[...])


@with_witness(
    [((8192,), f32), ((8192,), i8)],
    ((8192,), bf16),
    jnp.multiply,
    L.WG_STRIDED((8192,), vec_size=8),
    kind=gmem_case,
    group="costly",
)
def narrow_int8_load(hint, s, q, o):
    o[...] = (hint(s[...]) * q[...].astype(f32)).astype(bf16)


@with_witness(
    MM,
    MM_OUT,
    dot,
    L.WGMMA,
    group="costly",
    blocks=4,
    scratch=tmem_scratch((64, 128)),
    arch=BLACKWELL,
)
def tcgen05_m64(hint, a, b, o, acc, done):
    o[...] = hint(tmem_product(acc, a, b, done)).astype(f16)


def _distance():
    return (lax.broadcasted_iota(i32, SQUARE, 0) - lax.broadcasted_iota(i32, SQUARE, 1)).astype(f32)


@with_witness(
    [(SQUARE, f32)],
    ((4, 64, 64), f32),
    lambda x: jnp.stack([_distance().T, *(x + _distance() * i for i in (2, 3, 4))]),
    L.WGMMA,
    kind=gmem_case,
    group="costly",
)
def first_cast_wins(hint, x, o):
    v = hint(_distance())
    transposed(o.at[0])[...] = plgpu.layout_cast(v, L.WGMMA_TRANSPOSED)
    base = plgpu.load(x, optimized=False)
    for i in (2, 3, 4):
        o[i - 1] = base + as_wgmma(v * i)
