"""Shapes and bits of arithmetic that several kernels share."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import L, f16, f32


def swizzled(dtype, swizzle=128):
    width = swizzle * 8 // jax.dtypes.itemsize_bits(dtype)
    return plgpu.TilingTransform((8, width)), plgpu.SwizzleTransform(swizzle)


def along_rows(v, shape):
    return lax.broadcast_in_dim(v, shape, (0,))


def along_cols(v, shape):
    return lax.broadcast_in_dim(v, shape, (1,))


def product(a, b, dtype=f32):
    def run(acc):
        plgpu.wgmma(acc, a, b)
        return acc[...]

    return pl.run_scoped(run, plgpu.ACC((a.shape[0], b.shape[1]), dtype))


def dot(a, b):
    return jnp.matmul(a.astype(f32), b.astype(f32), precision="highest")


def gelu(x):
    return 0.5 * x * (1 + jnp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = jnp.exp(x - along_rows(x.max(axis=1), x.shape))
    return e / along_rows(e.sum(axis=1), x.shape)


def rms(x):
    return x * along_rows(lax.rsqrt((x * x).sum(axis=1) / x.shape[1] + 1e-5), x.shape)


def centre(x):
    return x - along_rows(x.sum(axis=1) / x.shape[1], x.shape)


def transposed(ref):
    return ref.transpose((1, 0))


def as_wgmma(x):
    return plgpu.layout_cast(x, L.WGMMA)


TALL, TILE, SQUARE = (512, 128), (64, 128), (64, 64)
MM = [((256, 128), f16), ((128, 128), f16)]
MM_OUT = ((256, 128), f16)


def rotate(x, c, s):
    lo, hi = x[:, :64], x[:, 64:]
    return jnp.concatenate([lo * c - hi * s, hi * c + lo * s], axis=1)


def tmem_scratch(shape=(128, 128)):
    return [plgpu.TMEM(shape, f32), plgpu.Barrier(orders_tensor_core=True)]


def tmem_product(acc, a, b, done):
    plgpu.tcgen05_mma(acc, a, b, done, accumulate=False)
    plgpu.barrier_wait(done)
    y = plgpu.async_load_tmem(acc)
    plgpu.wait_load_tmem()
    return y
