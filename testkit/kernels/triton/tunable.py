"""The kernels that the tuners' tests launch."""

import triton
import triton.language as tl


@triton.jit
def double(x, y, XBLOCK: tl.constexpr):
    """Right at every block size and number of warps."""
    at = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(y + at, 2 * tl.load(x + at))


@triton.jit
def running_sums(x, y, XBLOCK: tl.constexpr):
    """Triton 3.6 chooses a layout for this scan that it cannot lower rightly."""
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + at)
    tl.store(y + at, tile + tl.cumsum(tl.sum(tile, 1, keep_dims=True), 0))


@triton.jit
def matmul(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tl.static_assert(BM != 32, "no blocks of 32 rows")
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    k, total = tl.arange(0, BK), tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        left = tl.load(a + m[:, None] * K + start + k[None, :])
        total = tl.dot(left, tl.load(b + n[None, :] * K + start + k[:, None]), total)
    tl.store(c + m[:, None] * 4096 + n[None, :], total.to(tl.float16))
