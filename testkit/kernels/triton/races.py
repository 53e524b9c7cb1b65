"""Kernels that are right under stock Triton only by its habits."""

import triton
import triton.language as tl
from triton.language import core

from .case import Case, Problem

PROGRAMS = 1 << 12


@triton.jit
def _tile(x):
    r, c = tl.arange(0, 4), tl.arange(0, 256)
    return tl.load(x + tl.program_id(0) * 1024 + r[:, None] * 256 + c[None, :]).to(tl.float32)


@triton.jit
def counter(x, y, step):
    """Stock's sum holds the barrier between reading a scalar and bumping it."""
    p, c = tl.program_id(0), tl.arange(0, 256)
    tile = _tile(x)
    n = tl.load(step + p)
    total = tl.sum(tile, 0)
    tl.store(step + p, n + 1)
    tl.store(y + p * 256 + c, total + n)


@triton.jit
def reread(x, y, scratch):
    """One layout for both accesses, but not one address."""
    p, c = tl.program_id(0), tl.arange(0, 256)
    tile = _tile(x)
    tl.store(scratch + p * 256 + c, tl.load(x + p * 1024 + c).to(tl.float32))
    total = tl.sum(tile, 0)
    tl.store(y + p * 256 + c, total + tl.load(scratch + p * 256 + (c + 128) % 256))


@triton.jit
def barrier_elsewhere(x, y, scratch):
    p, c = tl.program_id(0), tl.arange(0, 256)
    tl.debug_barrier()
    tile = _tile(x)
    tl.store(scratch + p * 256 + c, tl.load(x + p * 1024 + c).to(tl.float32))
    total = tl.sum(tile, 0)
    tl.store(y + p * 256 + c, total + tl.load(scratch + p * 256 + (c + 128) % 256))


@triton.jit
def matvec(a, x, y):
    """Launched with `y` as `x`."""
    p, r, c = tl.program_id(0), tl.arange(0, 32), tl.arange(0, 32)
    v = tl.load(x + p * 32 + c)
    tile = tl.load(a + p * 1024 + r[:, None] * 32 + c[None, :]).to(tl.float32)
    tl.store(y + p * 32 + r, tl.sum(tile * v[None, :], 1))


@core.extern
def _from_next_lane(v, _semantic=None):
    f, i = core.float32, core.int32
    symbols = {(i, f, i, i): ("llvm.nvvm.shfl.sync.bfly.f32", f)}
    arguments = [-1, v, 1, 31]
    return core.extern_elementwise("", "", arguments, symbols, is_pure=False, _semantic=_semantic)


@triton.jit
def neighbours(x, y, unused):
    """Which element the next lane holds is up to the layout."""
    tile = _tile(x)
    total = tl.sum(tl.abs(tile - _from_next_lane(tile)), 0)
    tl.store(y + tl.program_id(0) * 256 + tl.arange(0, 256), total)


def _of_tiles(reference):
    def build(torch):
        x = torch.randint(1, 9, (PROGRAMS, 4, 256)).half()
        y, scratch = torch.zeros(2, PROGRAMS, 256)
        return Problem((PROGRAMS,), [x, y, scratch], [y], lambda: [reference(x.float())], 0)

    return build


def _in_place_product(torch):
    a = torch.randint(-8, 9, (PROGRAMS, 32, 32), dtype=torch.int8)
    x = torch.randint(-8, 9, (PROGRAMS, 32)).float()
    product = (a.float() * x[:, None, :]).sum(2)
    return Problem((PROGRAMS,), [a, x, x], [x], lambda: [product], 0)


def _rotated(x):
    return x.sum(1) + x[:, 0].roll(128, 1)


def _differences(x):
    return (x - x[:, :, [column ^ 8 for column in range(256)]]).abs().sum(1)


_TYPES = "*fp16 *fp32 *fp32"
RACES = {
    "counter": Case(counter, _TYPES, {}, build=_of_tiles(lambda x: x.sum(1))),
    "reread": Case(reread, _TYPES, {}, build=_of_tiles(_rotated)),
    "barrier_elsewhere": Case(barrier_elsewhere, _TYPES, {}, build=_of_tiles(_rotated)),
    "matvec": Case(matvec, "*i8 *fp32 *fp32", {}, build=_in_place_product),
}
NEIGHBOURS = Case(neighbours, _TYPES, {}, build=_of_tiles(_differences))
