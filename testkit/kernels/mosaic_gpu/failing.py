"""Kernels that stock rejects, or whose stock layouts the lowering rejects."""

import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import L, f16, f32, gmem_case, i8, i32, smem_case, with_witness
from .pieces import SQUARE, TILE, along_rows, as_wgmma, dot, product, softmax, swizzled, transposed


@smem_case([(TILE, f32)], (TILE, f32), lambda x: 2 * x, group="unsat")
def conflicting_casts(x, o):
    v = x[...]
    o[...] = as_wgmma(v) + plgpu.layout_cast(v, L.WG_STRIDED(TILE, vec_size=2))


@smem_case([(TILE, f32)], (TILE, f32), softmax, group="unsat")
def strided_reduction(x, o):
    o[...] = softmax(plgpu.layout_cast(x[...], L.WG_STRIDED(TILE, vec_size=4)))


@smem_case(
    [(SQUARE, f16)] * 2,
    (SQUARE, f32),
    dot,
    group="unsat",
    transforms={0: swizzled(f16, 128), 1: swizzled(f16, 64)},
)
def mismatched_swizzles(a, b, o):
    o[...] = product(a, b)


@smem_case(
    [((128, 64), f16), (SQUARE, f16)], (SQUARE, f32), lambda a, b: dot(a[4:68], b), group="unsat"
)
def misaligned_operand(a, b, o):
    o[...] = product(a.at[4:68], b)


@smem_case(
    [(TILE, f16), ((128, 128), f16)], (SQUARE, f32), lambda a, b: dot(a, b)[:, 4:68], group="unsat"
)
def misaligned_register_slice(a, b, o):
    o[...] = product(a, b)[:, 4:68]


@smem_case(
    [(TILE, i8), ((128, 128), i8)],
    (TILE, i32),
    lambda a, b: (a.astype(i32) @ b.astype(i32).T >> 6).astype(i8).astype(i32) @ b.astype(i32).T,
    group="unsat",
)
def chained_int8(a, b, o):
    hidden = (product(a, transposed(b), i32) >> 6).astype(i8)
    o[...] = product(hidden, transposed(b), i32)


@smem_case(
    [(SQUARE, f16)] * 2,
    (SQUARE, f32),
    lambda a, b: dot(a, b).sum(axis=0)[:, None] + dot(a, b),
    group="unsat",
)
def column_sum_along_rows(a, b, o):
    y = product(a, b)
    o[...] = y + along_rows(y.sum(axis=0), SQUARE)


@smem_case(
    [(SQUARE, f16)] * 2,
    (SQUARE, f32),
    lambda a, b: dot(a, b) / jnp.abs(dot(a, b)).max(),
    group="incomplete",
)
def matmul_global_max(a, b, o):
    y = product(a, b)
    o[...] = y / jnp.abs(y).max()


@gmem_case(
    [((128, 64), f16), (SQUARE, f16)],
    ((2, 64, 64), f32),
    lambda a, b: jnp.stack([dot(a[:64], b), dot(a[3:67], b)]),
    group="unsat",
    grid=(2,),
    scratch=[plgpu.SMEM(SQUARE, f16)] * 2 + [plgpu.Barrier(num_arrivals=2)],
)
def unaligned_dynamic_copy(a, b, o, a_s, b_s, arrived):
    i = lax.axis_index("i")
    plgpu.copy_gmem_to_smem(a.at[pl.ds(3 * i, 64)], a_s, arrived)
    plgpu.copy_gmem_to_smem(b, b_s, arrived)
    plgpu.barrier_wait(arrived)
    o[i] = product(a_s, b_s)


# Inference succeeds and the lowering rejects its answer.


@smem_case([(TILE, i8)], ((128, 64), i8), lambda x: x.T, group="crash")
def transpose_int8(x, o):
    transposed(o)[...] = plgpu.layout_cast(as_wgmma(x[...]), L.WGMMA_TRANSPOSED)


@smem_case([((2, 64, 64), f32)], ((64,), f32), lambda x: x.sum(axis=(0, 2)), group="crash")
def reduce_two_axes(x, o):
    o[...] = as_wgmma(x[...]).sum(axis=(0, 2))


@smem_case([(TILE, f32)], ((64,), f32), lambda x: x.prod(axis=1), group="crash")
def row_product(x, o):
    o[...] = as_wgmma(x[...]).prod(axis=1)


@smem_case([((128,), f32)], ((128,), f32), lambda x: x + 64 * x[0], group="crash")
def reduce_uniform(x, o):
    o[...] = x[...] + jnp.full((128, 64), x[0]).sum(axis=1)


@gmem_case([((64, 128), f32)], (TILE, f32), softmax, group="crash")
def softmax_from_gmem(x, o):
    o[...] = softmax(as_wgmma(x[...]))


@with_witness([(SQUARE, f32)], (SQUARE, f32), lambda x: x + x.T, L.WGMMA, group="crash")
def plain_symmetrize(hint, x, o):
    o[...] = x[...] + hint(transposed(x)[...])


@with_witness(
    [((64, 130), f16)],
    (TILE, f16),
    lambda x: x[:, :128],
    L.WG_STRIDED(TILE, vec_size=2),
    kind=gmem_case,
    group="crash",
)
def padded_rows(hint, x, o):
    o[...] = hint(x[:, :128])


@with_witness(
    [(SQUARE, f32)],
    ((4, 64, 64), f32),
    lambda x: jnp.stack([x.T, x + 1, x + 2, x + 3]),
    L.WGMMA,
    kind=gmem_case,
    group="crash",
)
def first_cast_from_gmem(hint, x, o):
    v = hint(plgpu.load(x, optimized=False))
    transposed(o.at[0])[...] = plgpu.layout_cast(v, L.WGMMA_TRANSPOSED)
    for i in (1, 2, 3):
        o[i] = as_wgmma(v + i)


@smem_case(
    [(SQUARE, f32)],
    (SQUARE, f32),
    lambda x: x.T,
    group="crash",
    witness="transpose_one_cast_hinted",
)
def plain_transpose(x, o):
    o[...] = transposed(x)[...]
