"""Gluon kernels that leave layouts to AutoLayout."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .case import Case
from .movement import transpose_problem
from .rowwise import softmax_problem

CASES = {}


@gluon.jit
def gluon_softmax(x, y, ROWS: gl.constexpr, COLS: gl.constexpr, ANCHOR: gl.constexpr):
    r = gl.program_id(0) * ROWS + gl.arange(0, ROWS)
    at = r[:, None] * COLS + gl.arange(0, COLS)[None, :]
    if ANCHOR is not None:
        at = gl.set_auto_layout(at, ANCHOR)
    v = gl.load(x + at).to(gl.float32)
    e = gl.exp(v - gl.max(v, 1)[:, None])
    gl.store(y + at, e / gl.sum(e, 1)[:, None])


def _gluon_softmax(torch, ROWS, COLS, ANCHOR):
    problem = softmax_problem(torch, ROWS, COLS)
    problem.args.pop()
    return problem


CASES["gluon_auto"] = Case(
    gluon_softmax,
    "*fp16 *fp16",
    {"ROWS": 4, "COLS": 1024, "ANCHOR": gl.BlockedLayout([1, 8], [1, 32], [4, 1], [1, 0])},
    build=_gluon_softmax,
)
CASES["gluon_unresolved"] = Case(
    gluon_softmax,
    "*fp16 *fp16",
    {"ROWS": 4, "COLS": 1024, "ANCHOR": None},
    build=_gluon_softmax,
    stock_error="Failed to infer",
)


@gluon.jit
def gluon_transpose(x, y, m, n, TILE: gl.constexpr):
    """One pair of index vectors feeds two differently laid out accesses."""
    by_row: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    by_col: gl.constexpr = gl.BlockedLayout([4, 1], [16, 2], [1, 4], [0, 1])
    r = (gl.program_id(0) * TILE + gl.arange(0, TILE))[:, None]
    c = (gl.program_id(1) * TILE + gl.arange(0, TILE))[None, :]
    v = gl.load(x + gl.set_auto_layout(r * n + c, by_row))
    gl.store(y + gl.set_auto_layout(c * m + r, by_col), gl.convert_layout(v, by_col))


CASES["gluon_conflict"] = Case(
    gluon_transpose,
    "*fp32 *fp32 i32 i32",
    {"TILE": 64},
    build=transpose_problem,
    stock_error="conflicting",
)


@gluon.jit
def gluon_staged(x, y, m, n, TILE: gl.constexpr, SMEM: gl.constexpr):
    """A transpose through shared memory whose swizzle is the caller's choice."""
    by_row: gl.constexpr = gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0])
    by_col: gl.constexpr = gl.BlockedLayout([4, 1], [16, 2], [1, 4], [0, 1])
    r0, c0 = gl.program_id(0) * TILE, gl.program_id(1) * TILE
    src = (r0 + gl.arange(0, TILE))[:, None] * n + (c0 + gl.arange(0, TILE))[None, :]
    dst = (r0 + gl.arange(0, TILE))[:, None] + (c0 + gl.arange(0, TILE))[None, :] * m
    tile = gl.allocate_shared_memory(gl.float32, [TILE, TILE], SMEM)
    tile.store(gl.load(x + gl.set_auto_layout(src, by_row)))
    gl.store(y + gl.set_auto_layout(dst, by_col), tile.load(by_col))


CASES["gluon_staged"] = Case(
    gluon_staged,
    "*fp32 *fp32 i32 i32",
    {"TILE": 64, "SMEM": gl.SwizzledSharedLayout(1, 1, 1, [1, 0])},
    build=lambda torch, TILE, SMEM: transpose_problem(torch, TILE),
)
