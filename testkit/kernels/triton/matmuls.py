"""Matrix products, for NVIDIA and AMD targets."""

import dataclasses

import triton
import triton.language as tl

from .case import Case, Problem

CASES = {}


@triton.jit
def matmul_gelu(a, b, bias, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)
    pa = a + rm[:, None] * k + rk[None, :]
    pb = b + rk[:, None] * n + rn[None, :]
    acc = tl.zeros([BM, BN], tl.float32)
    for _ in range(0, k, BK):
        acc = tl.dot(tl.load(pa), tl.load(pb), acc)
        pa += BK
        pb += BK * n
    acc += tl.load(bias + rn)[None, :]
    tl.store(c + rm[:, None] * n + rn[None, :], acc * tl.sigmoid(1.702 * acc))


def _matmul_gelu(torch, BM, BN, BK):
    m, n, k = 4096, 4096, 1024
    a, b = torch.randn(m, k).half(), (torch.randn(k, n) / 32).half()
    bias, c = torch.randn(n).half(), torch.empty(m, n).half()

    def ref():
        z = a.float() @ b.float() + bias
        return [z * torch.sigmoid(1.702 * z)]

    return Problem((m // BM, n // BN), [a, b, bias, c, n, k], [c], ref)


CASES["matmul_gelu"] = Case(
    matmul_gelu,
    "*fp16 *fp16 *fp16 *fp16 i32 i32",
    {"BM": 128, "BN": 128, "BK": 64},
    8,
    build=_matmul_gelu,
)


@triton.jit
def attention(q, k, v, o, lse, seq, BM: tl.constexpr, BN: tl.constexpr, DIM: tl.constexpr):
    head = tl.program_id(1) * seq
    rm = head + tl.program_id(0) * BM + tl.arange(0, BM)
    d = tl.arange(0, DIM)
    qs = tl.load(q + rm[:, None] * DIM + d[None, :])
    top = tl.full([BM], -float("inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, DIM], tl.float32)
    for start in range(0, seq, BN):
        at = (head + start + tl.arange(0, BN))[:, None] * DIM + d[None, :]
        s = tl.dot(qs, tl.trans(tl.load(k + at))) * (DIM**-0.5)
        new_top = tl.maximum(top, tl.max(s, 1))
        p = tl.exp(s - new_top[:, None])
        decay = tl.exp(top - new_top)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), tl.load(v + at), acc * decay[:, None])
        top = new_top
    tl.store(o + rm[:, None] * DIM + d[None, :], acc / total[:, None])
    tl.store(lse + rm, top + tl.log(total))


def _attention(torch, BM, BN, DIM):
    heads, seq = 64, 1024
    q, k, v = (torch.randn(heads, seq, DIM).half() for _ in range(3))
    o, lse = torch.empty_like(q), torch.empty(heads, seq)

    def ref():
        s = q.float() @ k.float().mT * DIM**-0.5
        return [s.softmax(-1) @ v.float(), s.logsumexp(-1)]

    return Problem((seq // BM, heads), [q, k, v, o, lse, seq], [o, lse], ref)


CASES["attention"] = Case(
    attention,
    "*fp16 *fp16 *fp16 *fp16 *fp32 i32",
    {"BM": 128, "BN": 64, "DIM": 64},
    build=_attention,
)


@triton.jit
def int4_matmul(a, packed, scales, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros([BM, BN], tl.float32)
    for step in range(0, k // BK):
        x = tl.load(a + rm[:, None] * k + step * BK + tl.arange(0, BK)[None, :])
        byte = tl.load(
            packed + rn[:, None] * (BK // 2) + step * n * (BK // 2) + tl.arange(0, BK // 2)[None, :]
        )
        w = tl.join(byte & 15, byte >> 4).reshape(BN, BK).to(tl.float16) - 8
        acc = tl.dot(x, tl.trans(w * tl.load(scales + step * n + rn)[:, None]), acc)
    tl.store(c + rm[:, None] * n + rn[None, :], acc)


def _int4_matmul(torch, BM, BN, BK):
    m, n, k = 64, 8192, 4096
    a, c = torch.randn(m, k).half(), torch.empty(m, n).half()
    packed = torch.randint(256, (k // BK, n, BK // 2)).to(torch.uint8)
    scales = (torch.rand(k // BK, n) / 128).half()

    def ref():
        w = (torch.stack([packed & 15, packed >> 4], -1).flatten(2).half() - 8) * scales[..., None]
        return [a.float() @ w.permute(0, 2, 1).reshape(k, n).float()]

    return Problem((m // BM, n // BN), [a, packed, scales, c, n, k], [c], ref)


CASES["int4_matmul"] = Case(
    int4_matmul,
    "*fp16 *u8 *fp16 *fp16 i32 i32",
    {"BM": 16, "BN": 64, "BK": 128},
    build=_int4_matmul,
)


@triton.jit
def dot_scaled(a, sa, b, sb, c, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """e4m3 times e2m1, each with one e8m0 scale for every 32 values of k."""
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros([BM, BN], tl.float32)
    for step in range(0, k // BK):
        group = step * (BK // 32) + tl.arange(0, BK // 32)[None, :]
        x = tl.load(a + rm[:, None] * k + step * BK + tl.arange(0, BK)[None, :])
        w = tl.load(b + (step * (BK // 2) + tl.arange(0, BK // 2))[:, None] * n + rn[None, :])
        xs = tl.load(sa + rm[:, None] * (k // 32) + group)
        ws = tl.load(sb + rn[:, None] * (k // 32) + group)
        acc = tl.dot_scaled(x, xs, "e4m3", w, ws, "e2m1", acc)
    tl.store(c + rm[:, None] * n + rn[None, :], acc)


def _dot_scaled(torch, BM, BN, BK):
    m, n, k = 2048, 2048, 1024
    a = torch.randn(m, k).to(torch.float8_e4m3fn)
    b, c = torch.randint(256, (k // 2, n)).to(torch.uint8), torch.empty(m, n)
    sa, sb = (torch.randint(123, 127, (rows, k // 32)).to(torch.uint8) for rows in (m, n))
    e2m1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    e2m1 = torch.cat([e2m1, -e2m1])

    def ref():
        fa, fb = ((s.float() - 127).exp2().repeat_interleave(32, 1) for s in (sa, sb))
        w = e2m1[torch.stack([b & 15, b >> 4], 1).reshape(k, n).long()]
        return [(a.float() * fa) @ (w * fb.T)]

    return Problem((m // BM, n // BN), [a, sa, b, sb, c, n, k], [c], ref)


CASES["dot_scaled"] = Case(
    dot_scaled,
    "*fp8e4nv *u8 *u8 *u8 *fp32 i32 i32",
    {"BM": 128, "BN": 128, "BK": 128},
    8,
    num_stages=2,
    build=_dot_scaled,
)

for _name, _target in [
    ("attention", "gfx942"),
    ("matmul_gelu", "gfx1100"),
    ("matmul_gelu", "sm_100"),
    ("dot_scaled", "gfx950"),
    ("dot_scaled", "gfx1250"),
]:
    CASES[f"{_name}_{_target}"] = dataclasses.replace(CASES[_name], target=_target, build=None)
