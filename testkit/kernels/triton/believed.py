"""Kernels of which Triton believes something that is false, or that nothing proves.

Each takes `x`, `w`, `y` and `n`, and comes with what numpy makes `y`.
"""

from typing import NamedTuple

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.oracles import ptx

from .case import Case

MIDDLE = tl.constexpr(2048)
"""Of `w`, so that negative indices stay inside it."""
_TYPES = {"fp16": np.float16, "fp32": np.float32, "i8": np.int8, "u8": np.uint8}
_TYPES |= {"i16": np.int16, "i32": np.int32}


class Believed(NamedTuple):
    fn: object
    types: str
    expected: object
    """Of `x`, `w` and `n`."""
    n: int = 32
    target: str = "sm_90"

    @property
    def case(self):
        pointers = " ".join(f"*{name}" for name in self.types.split())
        return Case(self.fn, f"{pointers} i32", {}, target=self.target)

    def arrays(self):
        draw = np.random.default_rng(0)
        x, w, y = (draw.integers(1, 9, 8192).astype(_TYPES[name]) for name in self.types.split())
        return x, w, y

    def is_right(self, y):
        x, w, _ = self.arrays()
        expected = np.ravel(self.expected(x.astype(float), w, self.n))
        return np.array_equal(y[: expected.size], expected)

    def is_emulated_rightly(self):
        """As compiled now, with the hook or without."""
        code, arrays = self.case.compile().asm["ptx"], self.arrays()
        try:
            ptx.launch(code, [*arrays, self.n], (1,))
        except ptx.Fault:
            return False
        return self.is_right(arrays[2])


@triton.jit
def antidiagonal(x, w, y, n):
    r, c = tl.arange(0, 64), tl.arange(0, 64)
    v = tl.load(x + r[:, None] * 64 + c[None, :]).to(tl.float32)
    tl.store(y + c, tl.sum(tl.where(r[:, None] < (n - c)[None, :], v, 0.0), 0))


@triton.jit
def buckets(x, w, y, n):
    r, c = tl.arange(0, 16), tl.arange(0, 128)
    v = tl.load(x + r[:, None] * 128 + c[None, :]).to(tl.float32)
    tl.store(y + c, tl.sum(v * ((r - n) // 4)[:, None], 0))


@triton.jit
def ring(x, w, y, n):
    r, c = tl.arange(0, 4), tl.arange(0, 128)
    v = tl.load(x + r[:, None] * 128 + c[None, :]).to(tl.float32)
    tl.store(y + r, tl.sum(v * tl.load(w + MIDDLE + (c - n) % 16)[None, :], 1))


@triton.jit
def ring_from_an_argument(x, w, y, n):
    r, c = tl.arange(0, 4), tl.arange(0, 128)
    v = tl.load(x + r[:, None] * 128 + c[None, :]).to(tl.float32)
    tl.store(y + r, tl.sum(v * tl.load(w + MIDDLE + (c + n) % 16)[None, :], 1))


@triton.jit
def broken_promise(x, w, y, n):
    r, c = tl.arange(0, 4), tl.arange(0, 128)
    v = tl.load(x + r[:, None] * 128 + c[None, :]).to(tl.float32)
    at = tl.max_contiguous(tl.multiple_of(c % (n + 2), 128), 128)
    tl.store(y + r, tl.sum(v * tl.load(w + at)[None, :], 1))


@triton.jit
def zero_points(x, w, y, n):
    r, c = tl.arange(0, 4), tl.arange(0, 128)
    tile = tl.load(x + r[:, None] * 128 + c[None, :], mask=c[None, :] < n, other=0)
    zero = tl.load(w + c, mask=c < n, other=128)
    tl.store(y + r, tl.sum(tile.to(tl.float32) + (zero.to(tl.float32) - 128)[None, :], 1))


@triton.jit
def signed_quotient(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, (i - n) // 4)


@triton.jit
def signed_remainder(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(w + MIDDLE + (i - n) % 16))


@triton.jit
def descending_bound(x, w, y, n):
    r, c = tl.arange(0, 32), tl.arange(0, 64)[None, :]
    at = r[:, None] * 64 + c
    tl.store(y + at, tl.load(w + at, c < (n - r)[:, None], other=0))


@triton.jit
def shifted_rows(x, w, y, n):
    r, c = tl.arange(0, 32), tl.arange(0, 64)[None, :]
    tl.store(y + r[:, None] * 64 + c, tl.load(w + (r << (n // 32))[:, None] + c))


@triton.jit
def selected_rows(x, w, y, n):
    r, c = tl.arange(0, 32), tl.arange(0, 64)[None, :]
    rows = tl.where(r == 5, r + n, r)
    tl.store(y + r[:, None] * 64 + c, tl.load(w + rows[:, None] + c))


@triton.jit
def narrow_range(x, w, y, n):
    r, c = tl.arange(0, 256)[:, None], tl.arange(0, 16)[None, :]
    tl.store(y + r * 16 + c, tl.load(w + r * 16 + c, r.to(tl.int8) < 0, other=0))


@triton.jit
def low_halves(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load((w + i).to(tl.pointer_type(tl.int16))))


@triton.jit
def varying_other(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(w + i // 4, i < n, other=i) * 3)


@triton.jit
def negative_other(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(w + i, i < n, other=-100))


@triton.jit
def carried(x, w, y, n):
    i = tl.arange(0, 1024)
    at, total = i, tl.zeros([1024], tl.int32)
    for _ in range(n // 8):
        total += tl.load(w + i) * (at // 8)
        at -= 16
    tl.store(y + i, total)


@triton.jit(noinline=True)
def _quotients(y, start):
    i = tl.arange(0, 1024)
    tl.store(y + i, (i + start) // 4)


@triton.jit
def called(x, w, y, n):
    _quotients(y, -n)


@triton.jit
def pipelined(x, w, y, n):
    r, c = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    total = tl.zeros([32, 32], tl.float32)
    for k in range(n // 8):
        a = tl.load(x + MIDDLE + (k * 32 + r) * 32 + (c - n) % 16)
        total = tl.dot(a, tl.load(w + (k * 32 + r) * 32 + c), total)
    tl.store(y + r * 32 + c, total)


@triton.jit
def unpacked(x, w, y, n):
    m, c, k = tl.arange(0, 16)[:, None], tl.arange(0, 8)[None, :], tl.arange(0, 16)[:, None]
    pairs = tl.load(w + m * 8 + c)
    weights = tl.join(pairs & 15, pairs >> 4).reshape(16, 16).to(tl.float16)
    tl.store(y + m * 8 + c, tl.dot(weights, tl.load(x + k * 8 + c)))


@triton.jit
def flat_argmax(x, w, y, n):
    i = tl.arange(0, 1024)
    pairs = tl.join(tl.load(w + i), (i == 70) * 9)
    tl.store(y, tl.argmax(tl.reshape(pairs, [2048]), 0))


@triton.jit(noinline=True)
def _total(w):
    return tl.sum(tl.load(w + tl.arange(0, 512)).to(tl.float32), 0)


@triton.jit
def held_across_a_call(x, w, y, n):
    m, c, k = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :], tl.arange(0, 32)[None, :]
    a, pairs = tl.load(x + m * 32 + k), tl.load(w + m * 16 + c)
    b = tl.join(pairs & 15, pairs >> 4).permute(0, 2, 1).reshape(32, 16).to(tl.float16)
    tl.store(y + m * 16 + c, tl.dot(a, b) + _total(w))


@gluon.jit
def counted_addresses(x, w, y, n):
    i = gl.arange(0, 1024, gl.BlockedLayout([4], [32], [4], [0]))
    gl.store(y + i, gl.load(w + MIDDLE + 1 + (i - n) % 16, i != n, other=0))


@gluon.jit
def shuffled_bytes(x, w, y, n):
    rows: gl.constexpr = gl.BlockedLayout([4, 2], [1, 32], [4, 1], [1, 0])
    columns: gl.constexpr = gl.BlockedLayout([2, 4], [2, 16], [4, 1], [0, 1])
    r, c = gl.arange(0, 16, gl.SliceLayout(1, rows)), gl.arange(0, 64, gl.SliceLayout(0, rows))
    tile = gl.convert_layout(gl.load(w + r[:, None] * 64 + c[None, :]), columns)
    r, c = (
        gl.arange(0, 16, gl.SliceLayout(1, columns)),
        gl.arange(0, 64, gl.SliceLayout(0, columns)),
    )
    gl.store(y + r[:, None] * 64 + c[None, :], tile)


@gluon.jit
def written_quotient(x, w, y, n):
    i = gl.arange(0, 1024, gl.BlockedLayout([4], [32], [4], [0]))
    gl.store(y + i, (i - n) // 4 + gl.load(w + i, i < n, other=-100))


@gluon.jit
def open_remainder(x, w, y, n):
    i = gl.arange(0, 1024)
    gl.store(y + i, gl.load(w + MIDDLE + (i - n) % 16))


@gluon.jit
def folded_later(x, w, y, n):
    i = gl.arange(0, 1024, gl.BlockedLayout([4], [32], [4], [0]))
    gl.store(y + i, ((i ^ 5 ^ 5) - n) // 4)


@triton.jit
def masked_ring(x, w, y, n):
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(w + (i - n) % 16, i >= n, other=0))


@triton.jit
def guarded_ring(x, w, y, n):
    i = tl.arange(0, 1024)
    if n <= 64:
        tl.store(y + i, tl.load(w + (64 - n + i) % 16))


def _sums(x, rows, columns, factors, axis):
    return (x[: rows * columns].reshape(rows, columns) * factors).sum(axis)


def _products(x, w, n):
    columns = MIDDLE.value + np.fmod(_32 - n, 16)
    a = x[np.arange(4 * n)[:, None] * 32 + columns].reshape(-1, 32, 32)
    return (a @ w[: a.size].astype(float).reshape(a.shape)).sum(0)


def _unpacked(x, w, n):
    weights = np.stack([w[:128] & 15, w[:128] >> 4], 1).reshape(16, 16)
    return weights @ x[:128].reshape(16, 8)


def _held(x, w, n):
    pairs = w[:256].reshape(16, 16)
    b = np.stack([pairs & 15, pairs >> 4], 1).reshape(32, 16)
    return x[:512].reshape(16, 32) @ b + w[:512].sum()


def _ring(x, w, n):
    return w[MIDDLE.value + np.fmod(_1024 - n, 16)]


_16, _32, _64, _128, _1024 = map(np.arange, (16, 32, 64, 128, 1024))
_FLOATS, _WORDS = "fp16 fp32 fp32", "i32 i32 i32"

RIGHT_BY_HABIT = {
    "antidiagonal": Believed(
        antidiagonal, _FLOATS, lambda x, w, n: _sums(x, 64, 64, _64[:, None] + _64 < n, 0)
    ),
    "buckets": Believed(
        buckets, _FLOATS, lambda x, w, n: _sums(x, 16, 128, np.trunc((_16 - n) / 4)[:, None], 0)
    ),
    "ring": Believed(ring, _FLOATS, lambda x, w, n: _sums(x, 4, 128, _ring(x, w, n)[:128], 1)),
    "ring_from_an_argument": Believed(
        ring_from_an_argument,
        _FLOATS,
        lambda x, w, n: _sums(x, 4, 128, _ring(x, w, -n)[:128], 1),
        n=-32,
    ),
    "broken_promise": Believed(
        broken_promise, _FLOATS, lambda x, w, n: _sums(x, 4, 128, w[_128 % (n + 2)], 1)
    ),
    "zero_points": Believed(
        zero_points,
        "fp16 u8 fp32",
        lambda x, w, n: _sums(x + np.resize(w[:128] - 128.0, 8192), 4, 128, _128 < n, 1),
    ),
}
"""Stock's layouts happen not to rely on what is false. The cheapest would."""

WRONG = {
    "signed_quotient": Believed(signed_quotient, _WORDS, lambda x, w, n: np.trunc((_1024 - n) / 4)),
    "signed_remainder": Believed(signed_remainder, _WORDS, _ring),
    "descending_bound": Believed(
        descending_bound,
        _WORDS,
        lambda x, w, n: w[:2048].reshape(32, 64) * (_32[:, None] + _64 < n),
    ),
    "shifted_rows": Believed(shifted_rows, _WORDS, lambda x, w, n: w[2 * _32[:, None] + _64]),
    "selected_rows": Believed(
        selected_rows, _WORDS, lambda x, w, n: w[(_32 + n * (_32 == 5))[:, None] + _64]
    ),
    "narrow_range": Believed(
        narrow_range, _WORDS, lambda x, w, n: w[:4096] * (np.arange(4096) >= 2048)
    ),
    "low_halves": Believed(low_halves, "i32 i32 i16", lambda x, w, n: w[:1024]),
    "varying_other": Believed(
        varying_other, _WORDS, lambda x, w, n: 3 * np.where(_1024 < n, w[_1024 // 4], _1024)
    ),
    "negative_other": Believed(
        negative_other, "i32 i16 i16", lambda x, w, n: np.where(_1024 < n, w[:1024], -100)
    ),
    "carried": Believed(
        carried,
        _WORDS,
        lambda x, w, n: w[:1024] * sum(np.trunc((_1024 - 16 * k) / 8) for k in range(4)),
    ),
    "called": Believed(called, _WORDS, lambda x, w, n: np.trunc((_1024 - n) / 4)),
    "pipelined": Believed(pipelined, "fp16 fp16 fp32", _products),
    "unpacked": Believed(unpacked, "fp16 u8 fp32", _unpacked),
    "flat_argmax": Believed(flat_argmax, _WORDS, lambda x, w, n: 141),
    "held_across_a_call": Believed(held_across_a_call, "fp16 u8 fp32", _held),
    "shuffled_bytes": Believed(shuffled_bytes, "i32 i8 i8", lambda x, w, n: w[:1024]),
    "written_quotient": Believed(
        written_quotient,
        "i32 i8 i32",
        lambda x, w, n: np.trunc((_1024 - n) / 4) + np.where(_1024 < n, w[:1024], -100),
    ),
    "open_remainder": Believed(open_remainder, _WORDS, _ring),
    "folded_later": Believed(folded_later, _WORDS, lambda x, w, n: np.trunc((_1024 - n) / 4)),
}
"""Under stock, in Triton 3.6 at least."""

TRUE = {
    "masked_ring": Believed(masked_ring, _WORDS, lambda x, w, n: w[_1024 % 16] * (_1024 >= n)),
    "guarded_ring": Believed(guarded_ring, _WORDS, lambda x, w, n: w[_1024 % 16]),
}
"""Only Z3 can tell that their vectors are right."""

WRONG_LATER = {
    "counted_addresses": Believed(
        counted_addresses, _WORDS, lambda x, w, n: _ring(x, w[1:], n) * (n != _1024)
    ),
}
"""Under Triton 3.9 alone."""

ALL = RIGHT_BY_HABIT | WRONG | WRONG_LATER | TRUE
