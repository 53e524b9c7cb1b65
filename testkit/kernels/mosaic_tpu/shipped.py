"""Eleven calls of the TPU kernels that ship with JAX, which make 15 modules."""

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import flash_attention, matmul, megablox
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.experimental.pallas.ops.tpu.megablox.gmm import tgmm
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
from jax.experimental.pallas.ops.tpu.random import philox, threefry

from .cases import BF16, F32, I32, Case, S

_HEADS = (S((2, 512, 128), BF16),) * 3
_BATCH = (S((1, 2, 512, 128), BF16),) * 3
_PAGES = S((2, 32, 16, 128), BF16)
_KEY = S((2,), jnp.uint32)
_SQUARE = (256, 256)


def _case(function, *inputs, **parameters):
    return Case(lambda: lambda *arrays: function(*arrays, **parameters), inputs)


def _gradient(function):
    return jax.grad(lambda *arrays: function(*arrays).astype(F32).sum(), (0, 1, 2))


def _flash(q, k, v):
    sizes = flash_attention.BlockSizes.get_default(1, 2, 512, 512, 128)
    return flash_attention.flash_attention(q, k, v, causal=True, block_sizes=sizes)


def _splash(q, k, v):
    mask = splash.MultiHeadMask([splash.CausalMask((512, 512))] * 2)
    sizes = splash.BlockSizes.get_default()
    return splash.make_splash_mha_single_device(mask, block_sizes=sizes)(q, k, v)


CASES = {
    "jax_matmul": _case(
        matmul.matmul, *[S((512, 512), BF16)] * 2, block_shape=_SQUARE, block_k=256
    ),
    "jax_flash": _case(_flash, *_BATCH),
    "jax_flash_grad": _case(_gradient(_flash), *_BATCH),
    "jax_splash": _case(_splash, *_HEADS),
    "jax_splash_grad": _case(_gradient(_splash), *_HEADS),
    "jax_gmm": _case(megablox.gmm, S((512, 256), BF16), S((4, 256, 256), BF16), S((4,), I32)),
    "jax_tgmm": _case(tgmm, S((256, 512), BF16), S((512, 256), BF16), S((4,), I32)),
    "jax_paged": _case(
        paged_attention,
        *(S((2, 8, 128), BF16), _PAGES, _PAGES, S((2,), I32), S((2, 16), I32)),
        pages_per_compute_block=8,
    ),
    "jax_ragged_paged": _case(
        ragged_paged_attention,
        *(S((64, 8, 128), BF16), S((32, 16, 4, 128), BF16)),
        *(S((4,), I32), S((4, 8), I32), S((5,), I32), S((1,), I32)),
        num_kv_pages_per_block=8,
        num_queries_per_block=32,
    ),
    "jax_philox": _case(lambda key: philox.philox_4x32_count(key, _SQUARE), _KEY),
    "jax_threefry": _case(lambda key: threefry.threefry_2x32_count(key, *[_SQUARE] * 3), _KEY),
}
