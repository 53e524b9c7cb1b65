"""A Pallas softmax with no layout hints. Stock JAX searches for seconds, and gives up.

On a Hopper GPU: tilesat run -- python examples/softmax.py
"""

import jax
import jax.numpy as jnp
from jax.experimental.pallas import mosaic_gpu as plgpu

TILE = jax.ShapeDtypeStruct((64, 128), jnp.float32)


@jax.jit
@plgpu.kernel(out_type=TILE, scratch_types=[plgpu.SMEM(TILE.shape, TILE.dtype), plgpu.Barrier()])
def softmax(x_gmem, out_gmem, tile, arrived):
    plgpu.copy_gmem_to_smem(x_gmem, tile, arrived)
    plgpu.barrier_wait(arrived)
    x = tile[...]
    e = jnp.exp(x - x.max(axis=1, keepdims=True))
    tile[...] = e / e.sum(axis=1, keepdims=True)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(tile, out_gmem)
    plgpu.wait_smem_to_gmem(0)


if __name__ == "__main__":
    x = jax.random.normal(jax.random.key(0), TILE.shape)
    print("largest error:", jnp.abs(softmax(x) - jax.nn.softmax(x)).max())
