"""The kernels that the cost model is fitted on. None of them is among those it is judged on."""

import triton
import triton.language as tl

from testkit.kernels.triton import Case, Problem
from testkit.kernels.triton.generated import generated

FIRST_SEED, GENERATED = 1000, 90


@triton.jit
def rmsnorm(x, w, y, scale, R: tl.constexpr, C: tl.constexpr):
    r, c = tl.program_id(0) * R + tl.arange(0, R), tl.arange(0, C)
    v = tl.load(x + r[:, None] * C + c[None, :]).to(tl.float32)
    s = tl.rsqrt(tl.sum(v * v, 1) / C + 1e-6)
    tl.store(scale + r, s)
    tl.store(y + r[:, None] * C + c[None, :], v * s[:, None] * tl.load(w + c)[None, :])


@triton.jit
def bias_gradient(x, dy, dx, db, R: tl.constexpr, C: tl.constexpr):
    at = (tl.program_id(0) * R + tl.arange(0, R))[:, None] * C + tl.arange(0, C)[None, :]
    s = tl.sigmoid(tl.load(x + at).to(tl.float32))
    g = tl.load(dy + at).to(tl.float32) * s * (1 - s)
    tl.store(dx + at, g)
    tl.store(db + tl.program_id(0) * C + tl.arange(0, C), tl.sum(g, 0))


@triton.jit
def dequantize(q, scales, zeros, y, R: tl.constexpr, C: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)[:, None]
    group, at = r * (C // 16) + tl.arange(0, C // 16)[None, :], r * C + tl.arange(0, C)[None, :]
    v = tl.load(q + at).to(tl.float32).reshape(R, C // 16, 16)
    v = (v - tl.load(zeros + group)[:, :, None]) * tl.load(scales + group)[:, :, None]
    tl.store(y + at, v.reshape(R, C))


@triton.jit
def matvec(a, x, bias, y, R: tl.constexpr, C: tl.constexpr):
    r, c = tl.program_id(0) * R + tl.arange(0, R), tl.arange(0, C // 4)
    total = tl.load(bias + r).to(tl.float32)
    for k in range(0, C, C // 4):
        v = tl.load(a + r[:, None] * C + k + c[None, :]).to(tl.float32)
        total += tl.sum(v * tl.load(x + k + c)[None, :], 1)
    tl.store(y + r, total)


@triton.jit
def weight_only_matmul(a, w, scales, y, R: tl.constexpr, C: tl.constexpr):
    """8-bit weights, scaled on their way into the dot. All sizes are 2048."""
    m = tl.program_id(0) % (2048 // R) * R + tl.arange(0, R)
    n, k = tl.program_id(0) // (2048 // R) * C + tl.arange(0, C), tl.arange(0, 64)
    total = tl.zeros([R, C], tl.float32)
    for start in range(0, 2048, 64):
        x = tl.load(a + m[:, None] * 2048 + start + k[None, :]).to(tl.float16)
        q = tl.load(w + (start + k)[:, None] * 2048 + n[None, :]).to(tl.float16)
        total = tl.dot(x, q * tl.load(scales + start * 32 + n)[None, :], total)
    tl.store(y + m[:, None] * 2048 + n[None, :], total)


@triton.jit
def linear_layer(a, w, gain, y, R: tl.constexpr, C: tl.constexpr):
    """A product with a gain on each column and a residual in its epilogue."""
    m = tl.program_id(0) % (2048 // R) * R + tl.arange(0, R)
    n, k = tl.program_id(0) // (2048 // R) * C + tl.arange(0, C), tl.arange(0, 32)
    total = tl.zeros([R, C], tl.float32)
    for start in range(0, 512, 32):
        x = tl.load(a + m[:, None] * 512 + start + k[None, :])
        total = tl.dot(x, tl.load(w + (start + k)[:, None] * 2048 + n[None, :]), total)
    at = m[:, None] * 2048 + n[None, :]
    tl.store(y + at, tl.maximum(total * tl.load(gain + n)[None, :], 0) + tl.load(a + at))


@triton.jit
def block_scaled_weights(a, w, scales, y, R: tl.constexpr, C: tl.constexpr):
    """8-bit weights, with one scale for every 16 values of K."""
    m = tl.program_id(0) % (2048 // R) * R + tl.arange(0, R)
    n, k = tl.program_id(0) // (2048 // R) * C + tl.arange(0, C), tl.arange(0, 64)
    total = tl.zeros([R, C], tl.float32)
    for start in range(0, 1024, 64):
        x = tl.load(a + m[:, None] * 1024 + start + k[None, :]).to(tl.float16)
        q = tl.load(w + (start + k)[:, None] * 2048 + n[None, :]).to(tl.float16)
        s = tl.load(scales + (start // 16 + tl.arange(0, 4))[:, None] * 2048 + n[None, :])
        total = tl.dot(x, (q.reshape(4, 16, C) * s[:, None, :]).reshape(64, C), total)
    tl.store(y + m[:, None] * 2048 + n[None, :], total)


@triton.jit
def microscaled_weights(a, w, scales, y, R: tl.constexpr, C: tl.constexpr):
    """Half-precision activations times e5m2 weights with e8m0 scales."""
    m = tl.program_id(0) % (2048 // R) * R + tl.arange(0, R)
    n, k = tl.program_id(0) // (2048 // R) * C + tl.arange(0, C), tl.arange(0, 64)
    total = tl.zeros([R, C], tl.float32)
    for start in range(0, 1024, 64):
        x = tl.load(a + m[:, None] * 1024 + start + k[None, :])
        q = tl.load(w + (start + k)[:, None] * 2048 + n[None, :])
        s = tl.load(scales + n[:, None] * 32 + start // 32 + tl.arange(0, 2)[None, :])
        total = tl.dot_scaled(x, None, "fp16", q, s, "e5m2", total)
    tl.store(y + m[:, None] * 2048 + n[None, :], total)


def _case(fn, types, rows, columns, warps):
    elements = 1 << (22 if "tl.dot" in fn.src else 24)

    def build(torch, R, C):
        names = {"*i8": torch.int8, "*fp16": torch.float16, "*fp32": torch.float32}
        names["*u8"] = torch.int8
        arrays = [torch.randint(-8, 9, (elements,), dtype=names[name]) for name in types.split()]
        return Problem((elements // (R * C),), arrays, [], list)

    return Case(fn, types, {"R": rows, "C": columns}, warps, build=build)


def training_cases():
    tiles = [(4, 256, 4), (16, 256, 4), (32, 128, 4), (4, 2048, 8), (16, 512, 8)]
    products = [(128, 128, 8), (64, 128, 4), (128, 64, 4), (128, 256, 8), (64, 64, 4)]
    written = [
        (rmsnorm, "*fp16 *fp32 *fp16 *fp32", tiles),
        (bias_gradient, "*fp16 *fp16 *fp16 *fp32", tiles),
        (dequantize, "*i8 *fp16 *fp16 *fp16", tiles),
        (matvec, "*fp16 *fp32 *fp16 *fp32", [(4, 4096, 4), (16, 1024, 4), (32, 1024, 8)]),
        (weight_only_matmul, "*fp16 *i8 *fp16 *fp16", [(128, 128, 8), (64, 128, 4), (32, 64, 4)]),
        (weight_only_matmul, "*i8 *i8 *fp16 *fp32", [(128, 64, 4), (128, 256, 8)]),
        (linear_layer, "*fp16 *fp16 *fp32 *fp16", products),
        (block_scaled_weights, "*fp16 *i8 *fp16 *fp16", products),
        (microscaled_weights, "*fp16 *u8 *u8 *fp32", products),
    ]
    cases = {
        f"{fn.__name__}_{rows}x{columns}": _case(fn, types, rows, columns, warps)
        for fn, types, shapes in written
        for rows, columns, warps in shapes
    }
    seeds = range(FIRST_SEED, FIRST_SEED + GENERATED)
    return cases | {f"generated_{seed}": generated(seed, large=True) for seed in seeds}
