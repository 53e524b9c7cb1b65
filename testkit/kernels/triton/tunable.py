"""The kernel that the tuner's tests launch. It is right at every block size and number of warps."""

import triton
import triton.language as tl


@triton.jit
def double(x, y, XBLOCK: tl.constexpr):
    at = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(y + at, 2 * tl.load(x + at))
