"""Kernels that move data about more than they compute."""

import triton
import triton.language as tl

from .case import Case, Problem

CASES = {}


@triton.jit
def transpose(x, y, m, n, TILE: tl.constexpr):
    r = tl.program_id(0) * TILE + tl.arange(0, TILE)
    c = tl.program_id(1) * TILE + tl.arange(0, TILE)
    v = tl.load(x + r[:, None] * n + c[None, :])
    tl.store(y + c[:, None] * m + r[None, :], tl.trans(v))


def transpose_problem(torch, TILE):
    m, n = 4096, 4096
    x, y = torch.randn(m, n), torch.empty(n, m)
    return Problem((m // TILE, n // TILE), [x, y, m, n], [y], lambda: [x.T], 0)


CASES["transpose"] = Case(transpose, "*fp32 *fp32 i32 i32", {"TILE": 64}, build=transpose_problem)


@triton.jit
def rope(x, cos, sin, y, ROWS: tl.constexpr, DIM: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = r * DIM + tl.arange(0, DIM)[None, :]
    half = r * (DIM // 2) + tl.arange(0, DIM // 2)[None, :]
    even, odd = tl.split(tl.load(x + at).to(tl.float32).reshape(ROWS, DIM // 2, 2))
    c, s = tl.load(cos + half), tl.load(sin + half)
    tl.store(y + at, tl.join(even * c - odd * s, even * s + odd * c).reshape(ROWS, DIM))


def _rope(torch, ROWS, DIM):
    m = 131072
    x, angle = torch.randn(m, DIM).half(), torch.randn(m, DIM // 2)
    c, s, y = angle.cos().half(), angle.sin().half(), torch.empty_like(x)

    def ref():
        e, o = x[:, 0::2].float(), x[:, 1::2].float()
        return [torch.stack([e * c - o * s, e * s + o * c], -1).flatten(1)]

    return Problem((m // ROWS,), [x, c, s, y], [y], ref)


CASES["rope"] = Case(rope, "*fp16 *fp16 *fp16 *fp16", {"ROWS": 32, "DIM": 128}, build=_rope)


@triton.jit
def gather(x, index, y, ROWS: tl.constexpr, COLS: tl.constexpr, PICKS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    out = r * PICKS + tl.arange(0, PICKS)[None, :]
    v = tl.load(x + r * COLS + tl.arange(0, COLS)[None, :])
    tl.store(y + out, tl.gather(v, tl.load(index + out), 1))


def _gather(torch, ROWS, COLS, PICKS):
    m = 131072
    x, index, y = torch.randn(m, COLS), torch.randint(COLS, (m, PICKS)).int(), torch.empty(m, PICKS)
    return Problem((m // ROWS,), [x, index, y], [y], lambda: [x.gather(1, index.long())], 0)


CASES["gather"] = Case(
    gather, "*fp32 *i32 *fp32", {"ROWS": 16, "COLS": 128, "PICKS": 32}, build=_gather
)


@triton.jit
def mixed_elementwise(q, scale, residual, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(q + at).to(tl.float32) * tl.load(scale + at) + tl.load(residual + at))


def _mixed_elementwise(torch, BLOCK):
    n = 1 << 24
    q, s = torch.randint(-128, 128, (n,)).to(torch.int8), torch.rand(n).half()
    res, y = torch.randn(n), torch.empty(n)
    return Problem((n // BLOCK,), [q, s, res, y], [y], lambda: [q.float() * s.float() + res], 1e-4)


CASES["mixed_elementwise"] = Case(
    mixed_elementwise, "*i8 *fp16 *fp32 *fp32", {"BLOCK": 2048}, build=_mixed_elementwise
)


@triton.jit
def group_quantize(x, q, scales, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = r * COLS + tl.arange(0, COLS)[None, :]
    v = tl.load(x + at).to(tl.float32).reshape(ROWS, COLS // 32, 32)
    s = tl.max(tl.abs(v), 2) / 127 + 1e-8
    tl.store(scales + r * (COLS // 32) + tl.arange(0, COLS // 32)[None, :], s)
    tl.store(q + at, (v / s[:, :, None]).reshape(ROWS, COLS).to(tl.int8))


def _group_quantize(torch, ROWS, COLS):
    m = 65536
    x = torch.randn(m, COLS).bfloat16()
    q, s = torch.empty(m, COLS, dtype=torch.int8), torch.empty(m, COLS // 32)

    def ref():
        v = x.float().view(m, -1, 32)
        want = v.abs().amax(2) / 127 + 1e-8
        # A quotient on an integer boundary may truncate either way.
        exact = (v / want[..., None]).flatten(1)
        return [torch.where((q - exact).abs() <= 1.001, q.float(), exact), want]

    return Problem((m // ROWS,), [x, q, s], [q, s], ref, 1e-5)


CASES["group_quantize"] = Case(
    group_quantize, "*bf16 *i8 *fp32", {"ROWS": 16, "COLS": 256}, build=_group_quantize
)
