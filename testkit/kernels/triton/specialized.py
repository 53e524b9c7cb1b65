"""Kernels with warp specialization, bulk copies and clusters, whose layouts mostly must stay."""

import dataclasses

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper

from .case import Case
from .matmuls import CASES


@triton.jit
def specialized_matmul(a, b, c, n):
    x = tl.make_tensor_descriptor(a, [n, n], [n, 1], [128, 64])
    w = tl.make_tensor_descriptor(b, [n, n], [n, 1], [128, 64])
    total = tl.zeros([128, 128], tl.float32)
    for k in tl.range(0, n, 64, warp_specialize=True):
        total = tl.dot(x.load([0, k]), w.load([0, k]).T, total)
    tl.store(c + tl.arange(0, 128)[:, None] * n + tl.arange(0, 128)[None, :], total)


@gluon.jit
def _offsets():
    return gl.arange(0, 64)[:, None] * 64 + gl.arange(0, 64)[None, :]


@gluon.jit
def _multiply(a, c, tile):
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    total = hopper.warpgroup_mma(tile, tile.permute((1, 0)), gl.zeros([64, 64], gl.float32, mma))
    gl.store(c + _offsets(), total)


@gluon.jit
def _fill(a, c, tile):
    tile.store(gl.load(a + _offsets()))


@gluon.jit
def gluon_partitions(a, c):
    """The partition's AutoLayout must be resolved for its own two warps."""
    tile = gl.allocate_shared_memory(gl.float16, [64, 64], gl.NVMMASharedLayout(128, 16, rank=2))
    gl.warp_specialize([(_multiply, (a, c, tile)), (_fill, (a, c, tile))], [2], [64])


class _Clustered(Case):
    @property
    def options(self):
        return super().options | {"num_ctas": 2}


SPECIALIZED = {
    "specialized_matmul": Case(specialized_matmul, "*fp16 *fp16 *fp32 i32", {}, target="sm_100"),
    "gluon_partitions": Case(gluon_partitions, "*fp16 *fp32", {}),
}
_matmul = CASES["matmul_gelu"]
CLUSTERED = _Clustered(**{f.name: getattr(_matmul, f.name) for f in dataclasses.fields(_matmul)})
