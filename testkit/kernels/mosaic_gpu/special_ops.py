"""Kernels for the rarer ops. Each is a function with its arguments and architecture."""

import jax
import jax.numpy as jnp
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import AMPERE, BLACKWELL, HOPPER, PARAMS, L, f8, f16, f32, i32
from .pieces import SQUARE, swizzled, transposed

SPECIAL = {}
SCALE = jnp.float8_e8m0fnu


def special(op, inputs, out, scratch=(), arch=HOPPER):
    def register(body):
        out_type = jax.ShapeDtypeStruct(*out)
        kernel = plgpu.kernel(
            body, out_type=out_type, scratch_types=list(scratch), compiler_params=PARAMS
        )
        SPECIAL[op] = jax.jit(kernel), [jax.ShapeDtypeStruct(*spec) for spec in inputs], arch
        return body

    return register


def load(ref):
    return plgpu.load(ref, optimized=False)


@special("mosaic_gpu.mma", [((32, 32), f16), ((16, 32), f16)], ((32, 16), f32))
def mma(a, b, o):
    o[...] = plgpu.mma(jnp.zeros((32, 16), f32), load(a), load(transposed(b)))


_SWIZZLED = plgpu.SMEM(SQUARE, f16, transforms=swizzled(f16))


@special("arch_major = 8", [], (SQUARE, f32), [_SWIZZLED] * 2, AMPERE)
def mma_by_ldmatrix(o, a, b):
    o[...] = plgpu.mma(jnp.zeros(SQUARE, f32), a[...], b[...])


@special("mosaic_gpu.custom_primitive", [(SQUARE, f32)], (SQUARE, f32))
def inline(x, o):
    @plgpu.inline_mgpu(
        arg_types=(L.WGMMA,), return_type=plgpu.ShapeDtypeStruct(SQUARE, f32, L.WGMMA)
    )
    def doubled(_, value):
        return value + value

    o[...] = doubled(load(x))


@special(
    "memref.collapse_shape",
    [((2, 32, 64), f32)],
    ((64,), f32),
    [plgpu.SMEM((2, 32, 64), f32), plgpu.Barrier()],
)
def merged_axes(x, o, tile, arrived):
    plgpu.copy_gmem_to_smem(x, tile, arrived)
    plgpu.barrier_wait(arrived)
    o[...] = load(tile.reshape(SQUARE)).sum(axis=1)


@special(
    "alias_id",
    [(SQUARE, f32)],
    (SQUARE, f32),
    [plgpu.RefUnion(plgpu.SMEM(SQUARE, f32), plgpu.SMEM((4096,), f32))],
)
def aliased(x, o, union):
    square, flat = union
    flat[...] = x[...].reshape(4096)
    square[...] = plgpu.layout_cast(load(x), L.WGMMA)
    o[...] = square[...]


@special(
    "TiledLayout<[[16], [4]]",
    [((256, 64), f16), ((64,), i32)],
    (SQUARE, f16),
    [plgpu.SMEM(SQUARE, f16), plgpu.Barrier()],
    BLACKWELL,
)
def gather(x, rows, o, tile, arrived):
    plgpu.copy_gmem_to_smem(x.at[load(rows)], tile, arrived)
    plgpu.barrier_wait(arrived)
    o[...] = tile[...]


def _read(accumulator, done, o):
    plgpu.barrier_wait(done)
    o[...] = plgpu.async_load_tmem(accumulator)
    plgpu.wait_load_tmem()


_PRODUCT = [plgpu.TMEM((128, 128), f32), plgpu.Barrier(orders_tensor_core=True)]


@special(
    "mosaic_gpu.async_store_scales_smem_to_tmem",
    [],
    ((128, 128), f32),
    [
        *[plgpu.SMEM((128, 128), f8)] * 2,
        plgpu.SMEM((1, 1, 32, 16), SCALE),
        *[plgpu.TMEM((128, 4), SCALE, layout=plgpu.TMEMLayout.SCALES_LAYOUT)] * 2,
        *_PRODUCT,
    ],
    BLACKWELL,
)
def scaled(o, a, b, scales, a_scale, b_scale, accumulator, done):
    for destination in (a_scale, b_scale):
        plgpu.async_copy_scales_to_tmem(scales, destination)
    operands = accumulator, a, transposed(b), done
    plgpu.tcgen05_mma(*operands, a_scale=a_scale, b_scale=b_scale, accumulate=False)
    _read(accumulator, done, o)


@special(
    "mosaic_gpu.async_store_sparse_metadata_smem_to_tmem",
    [],
    ((128, 128), f32),
    [
        plgpu.SMEM((128, 64), f16),
        plgpu.SMEM((128, 128), f16),
        plgpu.SMEM((1, 1, 128, 64), jnp.uint2),
        plgpu.TMEM((128, 64), jnp.uint2, layout=plgpu.TMEMLayout.SPARSE_METADATA_LAYOUT),
        *_PRODUCT,
    ],
    BLACKWELL,
)
def sparse(o, a, b, staged, metadata, accumulator, done):
    plgpu.async_copy_sparse_metadata_to_tmem(staged, metadata)
    operands = accumulator, a, transposed(b), done
    plgpu.tcgen05_mma(*operands, a_sparse_metadata=metadata, accumulate=False)
    _read(accumulator, done, o)


def _commit_in_both_blocks(x, o, done):
    plgpu.tcgen05_commit_arrive(done, collective_axis="pair")
    plgpu.barrier_wait(done)
    o[...] = x[...]


SPECIAL["collective"] = (
    jax.jit(
        plgpu.kernel(
            _commit_in_both_blocks,
            out_type=jax.ShapeDtypeStruct(SQUARE, f32),
            scratch_types=[plgpu.Barrier(orders_tensor_core=True)],
            cluster=(2,),
            cluster_names=("pair",),
        )
    ),
    [jax.ShapeDtypeStruct(SQUARE, f32)],
    BLACKWELL,
)
