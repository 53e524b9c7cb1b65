"""Small kernels for the ops that neither the other cases nor the generator use."""

import triton
import triton.language as tl

from .case import Case


@triton.jit
def _tile(x):
    return x + tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :]


@triton.jit(noinline=True)
def _count(x, n):
    tl.store(x + tl.arange(0, 128), n)


@triton.jit
def control_flow(x, y, n):
    v = tl.load(_tile(x)).to(tl.float32)
    if n == 3:
        return
    while tl.max(v) > n:
        v = v / 2 - tl.sum(v, 0)[None, :]
    _count(y + 4096, n)
    tl.store(_tile(y), v)


@triton.jit
def debugging(x, y, n):
    v = tl.load(_tile(x))
    tl.device_assert(v < n, "too large")
    tl.device_print("row sums", tl.sum(v, 1))
    tl.store(_tile(y), v)


@triton.jit
def unordered(x, y, n):
    i = tl.arange(0, 256)
    both = tl.cat(tl.load(x + i).to(tl.float32), i.to(tl.float32), can_reorder=True)
    tl.store(y + tl.arange(0, 512), both)
    tl.atomic_cas(y + 512 + i, tl.zeros([256], tl.float32), i.to(tl.float32))


@triton.jit
def packed_assembly(x, y, n):
    v = tl.load(_tile(x))
    twice = tl.inline_asm_elementwise("add.f16x2 $0, $1, $1;", "=r,r", [v], tl.float16, True, 2)
    tl.store(_tile(y), twice)


@triton.jit
def descriptors(x, y, n):
    source = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [32, 64])
    v = source.load([0, 0]).to(tl.float32)
    tl.make_tensor_descriptor(y, [n, 64], [64, 1], [32, 64]).store([0, 0], v - tl.max(v, 0))


@triton.jit
def gathered_rows(x, y, n):
    rows = tl.arange(0, 32) * 3
    v = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [1, 64]).gather(rows, 0)
    tl.make_tensor_descriptor(y, [n, 64], [64, 1], [1, 64]).scatter(v.to(tl.float32), rows, 0)


@triton.jit
def exact_product(x, y, n):
    v = tl.load(_tile(x)).to(tl.float32)
    tl.store(_tile(y), tl.dot(tl.dot(v, tl.trans(v), input_precision="ieee"), v))


@triton.jit
def in_place(x, y, n):
    v = tl.load(_tile(y))
    tl.store(_tile(y), v - tl.sum(v, 0)[None, :])


@triton.jit
def through_memory(x, y, n):
    """Right only if a barrier happens to lie between the store and the load."""
    v = tl.load(_tile(x)).to(tl.float32)
    tl.store(_tile(y), v)
    tl.store(x + 4096 + tl.arange(0, 64), tl.sum(v, 0) + tl.load(y + tl.arange(0, 64)))


KERNELS = (
    control_flow,
    debugging,
    unordered,
    packed_assembly,
    descriptors,
    exact_product,
    in_place,
)
EVERY_OP = {fn.__name__: Case(fn, "*fp16 *fp32 i32", {}) for fn in KERNELS}
EVERY_OP["gathered_rows"] = Case(gathered_rows, "*fp16 *fp32 i32", {}, target="sm_100")
THROUGH_MEMORY = Case(through_memory, "*fp16 *fp32 i32", {})
