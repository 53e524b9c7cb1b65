"""Kernels that reduce or scan along rows."""

import triton
import triton.language as tl

from .case import Case, Problem

CASES = {}


@triton.jit
def softmax(x, y, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, COLS)[None, :]
    v = tl.load(x + r * n + c, mask=c < n, other=-float("inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v, 1)[:, None])
    tl.store(y + r * n + c, e / tl.sum(e, 1)[:, None], mask=c < n)


def softmax_problem(torch, ROWS, COLS):
    x = torch.randn(16384, COLS).half()
    y = torch.empty_like(x)
    return Problem((len(x) // ROWS,), [x, y, COLS], [y], lambda: [x.float().softmax(1)], 1e-3)


CASES["softmax"] = Case(
    softmax, "*fp16 *fp16 i32", {"ROWS": 4, "COLS": 1024}, build=softmax_problem
)


@triton.jit
def layernorm_fwd(x, w, b, y, mean, rstd, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    c = tl.arange(0, COLS)
    at = r[:, None] * COLS + c[None, :]
    v = tl.load(x + at).to(tl.float32)
    mu = tl.sum(v, 1) / COLS
    d = v - mu[:, None]
    rs = tl.rsqrt(tl.sum(d * d, 1) / COLS + 1e-5)
    tl.store(mean + r, mu)
    tl.store(rstd + r, rs)
    tl.store(y + at, d * rs[:, None] * tl.load(w + c)[None, :] + tl.load(b + c)[None, :])


def _layernorm_fwd(torch, ROWS, COLS):
    m = 32768
    x, w, b = torch.randn(m, COLS).half(), torch.randn(COLS), torch.randn(COLS)
    y, mean, rstd = torch.empty_like(x), torch.empty(m), torch.empty(m)

    def ref():
        v = x.float()
        rs = (v.var(1, unbiased=False) + 1e-5).rsqrt()
        return [torch.nn.functional.layer_norm(v, (COLS,), w, b), v.mean(1), rs]

    return Problem((m // ROWS,), [x, w, b, y, mean, rstd], [y, mean, rstd], ref)


CASES["layernorm_fwd"] = Case(
    layernorm_fwd,
    "*fp16 *fp32 *fp32 *fp16 *fp32 *fp32",
    {"ROWS": 8, "COLS": 512},
    build=_layernorm_fwd,
)


@triton.jit
def layernorm_bwd(x, dy, w, mean, rstd, dx, dw, db, ROWS: tl.constexpr, COLS: tl.constexpr):
    pid = tl.program_id(0)
    r = pid * ROWS + tl.arange(0, ROWS)
    c = tl.arange(0, COLS)
    at = r[:, None] * COLS + c[None, :]
    rs = tl.load(rstd + r)[:, None]
    xhat = (tl.load(x + at).to(tl.float32) - tl.load(mean + r)[:, None]) * rs
    g = tl.load(dy + at).to(tl.float32)
    wg = g * tl.load(w + c)[None, :]
    c1 = tl.sum(xhat * wg, 1)[:, None] / COLS
    c2 = tl.sum(wg, 1)[:, None] / COLS
    tl.store(dx + at, (wg - xhat * c1 - c2) * rs)
    tl.store(dw + pid * COLS + c, tl.sum(g * xhat, 0))
    tl.store(db + pid * COLS + c, tl.sum(g, 0))


def _layernorm_bwd(torch, ROWS, COLS):
    m = 32768
    x, dy, w = torch.randn(m, COLS).half(), torch.randn(m, COLS).half(), torch.randn(COLS)
    mean, rstd = x.float().mean(1), x.float().var(1, unbiased=False).rsqrt()
    dx, dw, db = torch.empty_like(x), torch.empty(m // ROWS, COLS), torch.empty(m // ROWS, COLS)

    def ref():
        xhat, g = (x.float() - mean[:, None]) * rstd[:, None], dy.float()
        wg = g * w
        d = wg - xhat * (xhat * wg).mean(1, True) - wg.mean(1, True)
        return [
            d * rstd[:, None],
            (g * xhat).view(-1, ROWS, COLS).sum(1),
            g.view(-1, ROWS, COLS).sum(1),
        ]

    return Problem((m // ROWS,), [x, dy, w, mean, rstd, dx, dw, db], [dx, dw, db], ref)


CASES["layernorm_bwd"] = Case(
    layernorm_bwd,
    "*fp16 *fp16 *fp32 *fp32 *fp32 *fp16 *fp32 *fp32",
    {"ROWS": 8, "COLS": 512},
    build=_layernorm_bwd,
)


@triton.jit
def cross_entropy(logits, labels, loss, vocab, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    top = tl.full([ROWS], -float("inf"), tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    for start in range(0, vocab, COLS):
        v = tl.load(logits + r[:, None] * vocab + start + tl.arange(0, COLS)[None, :]).to(
            tl.float32
        )
        new_top = tl.maximum(top, tl.max(v, 1))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(v - new_top[:, None]), 1)
        top = new_top
    picked = tl.load(logits + r * vocab + tl.load(labels + r)).to(tl.float32)
    tl.store(loss + r, top + tl.log(total) - picked)


def _cross_entropy(torch, ROWS, COLS):
    m, vocab = 8192, 8192
    x, labels, loss = (
        torch.randn(m, vocab).bfloat16(),
        torch.randint(vocab, (m,)).int(),
        torch.empty(m),
    )

    def ref():
        return [torch.nn.functional.cross_entropy(x.float(), labels.long(), reduction="none")]

    return Problem((m // ROWS,), [x, labels, loss, vocab], [loss], ref, 1e-3)


CASES["cross_entropy"] = Case(
    cross_entropy, "*bf16 *i32 *fp32 i32", {"ROWS": 4, "COLS": 1024}, build=_cross_entropy
)


@triton.jit
def scan(x, y, ROWS: tl.constexpr, COLS: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLS + tl.arange(0, COLS)[
        None, :
    ]
    tl.store(y + at, tl.cumsum(tl.load(x + at).to(tl.float32), 1))


def _scan(torch, ROWS, COLS):
    x = torch.randn(32768, COLS).half()
    y = torch.empty(x.shape)
    return Problem((len(x) // ROWS,), [x, y], [y], lambda: [x.float().cumsum(1)], 1e-3)


CASES["scan"] = Case(scan, "*fp16 *fp32", {"ROWS": 8, "COLS": 512}, build=_scan)
