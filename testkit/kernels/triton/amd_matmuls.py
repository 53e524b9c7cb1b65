"""One-block matmuls for AMD, with all, some or none of their layouts left to the solver."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from tilesat.clients.gluon import dot, dot_scaled


@gluon.jit
def offsets(ROWS: gl.constexpr, COLS: gl.constexpr):
    return gl.arange(0, ROWS)[:, None] * COLS + gl.arange(0, COLS)[None, :]


@gluon.jit
def load(ptr, ROWS: gl.constexpr, COLS: gl.constexpr, LAYOUT: gl.constexpr):
    at = offsets(ROWS, COLS)
    if LAYOUT is not None:
        at = gl.set_auto_layout(at, LAYOUT)
    return gl.load(ptr + at)


@gluon.jit
def store(ptr, value):
    at = offsets(value.shape[0], value.shape[1])
    if not isinstance(value.type.layout, gl.AutoLayout):
        at = gl.set_auto_layout(at, value.type.layout)
    gl.store(ptr + at, value)


@gluon.jit
def direct(
    a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr,
    ACC: gl.constexpr, A: gl.constexpr, B: gl.constexpr,
):  # fmt: skip
    """`c += a @ b`, each loaded straight into its layout. None leaves one to the solver."""
    store(c, dot(load(a, M, K, A), load(b, K, N, B), load(c, M, N, ACC)))


@gluon.jit
def direct_scaled(
    a, sa, b, sb, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr,
    FA: gl.constexpr, FB: gl.constexpr, ACC: gl.constexpr, A: gl.constexpr, B: gl.constexpr,
    SA: gl.constexpr, SB: gl.constexpr,
):  # fmt: skip
    x = load(a, M, K // 2 if FA == "e2m1" else K, A)
    w = load(b, K // 2 if FB == "e2m1" else K, N, B)
    xs, ws = load(sa, M, K // 32, SA), load(sb, N, K // 32, SB)
    store(c, dot_scaled(x, xs, FA, w, ws, FB, load(c, M, N, ACC)))


@gluon.jit
def uniformly_scaled(
    a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, SCALE: gl.constexpr
):
    x, w = load(a, M, K, None), load(b, K // 2, N, None)
    store(c, dot_scaled(x, SCALE, "e4m3", w, None, "e2m1", load(c, M, N, None)))


@gluon.jit
def staged(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr, L: gl.constexpr):
    x, w = load(a, M, K, gl.constexpr(L.a_load)), load(b, K, N, gl.constexpr(L.b_load))
    xs = gl.allocate_shared_memory(x.dtype, [M, K], L.a_shared, x)
    ws = gl.allocate_shared_memory(w.dtype, [K, N], L.b_shared, w)
    store(c, dot(xs.load(L.a), ws.load(L.b), load(c, M, N, gl.constexpr(L.acc))))


@gluon.jit
def chained(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    """`c += (a @ b) @ b`, for N = K: one result is the next dot's operand, as in attention."""
    w = load(b, K, N, None)
    first = dot(load(a, M, K, None), w)
    store(c, dot(first.to(gl.float16), w, load(c, M, N, None)))


@gluon.jit
def buffered(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    x = gl.amd.cdna3.buffer_load(a, offsets(M, K))
    w = gl.amd.cdna3.buffer_load(b, offsets(K, N))
    acc = dot(x, w, gl.amd.cdna3.buffer_load(c, offsets(M, N)))
    gl.amd.cdna3.buffer_store(acc, c, offsets(M, N))


@gluon.jit
def copied(x, y, M: gl.constexpr, N: gl.constexpr, SHARED: gl.constexpr, STEP: gl.constexpr):
    """Through LDS by a direct copy, whose offsets have no layout."""
    tile = gl.allocate_shared_memory(gl.float16, [M, N], SHARED)
    gl.amd.cdna4.async_copy.buffer_load_to_shared(tile, x, offsets(M, N) * STEP)
    gl.amd.cdna4.async_copy.commit_group()
    gl.amd.cdna4.async_copy.wait_group(0)
    store(y, tile.load(gl.AutoLayout()))


@gluon.jit
def batched(a, b, c, M: gl.constexpr, N: gl.constexpr, K: gl.constexpr):
    """`c += a @ b`, as a batch of the upper and the lower half of the rows."""
    x = load(a, M, K, None).reshape([2, M // 2, K])
    w = gl.load(b + gl.zeros([2, K, N], gl.int32) + offsets(K, N)[None, :, :])
    store(c, dot(x, w, load(c, M, N, None).reshape([2, M // 2, N])).reshape([M, N]))


@triton.jit
def plain(a, b, c, K: tl.constexpr):
    """32x32, with the layouts that Triton picks."""
    i, k = tl.arange(0, 32), tl.arange(0, K)
    x, w = tl.load(a + i[:, None] * K + k[None, :]), tl.load(b + k[:, None] * 32 + i[None, :])
    places = c + i[:, None] * 32 + i[None, :]
    tl.store(places, tl.dot(x, w, tl.load(places), out_dtype=c.dtype.element_ty))
