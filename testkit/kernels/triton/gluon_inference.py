"""Gluon kernels that test inference: some have an answer, and some do not."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .case import Case, Problem

ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0]))
COLUMNS = gl.constexpr(gl.BlockedLayout([4, 1], [16, 2], [1, 4], [0, 1]))


@gluon.jit
def lower_triangle(x, y):
    """One range on both axes of a mask."""
    i = gl.arange(0, 64)
    at = gl.set_auto_layout(i[:, None] * 64 + i[None, :], ROWS)
    gl.store(y + at, gl.load(x + at, mask=i[:, None] >= i[None, :], other=0.0))


@gluon.jit
def back_through_reshape(x, y):
    """The only written layout is on the far side of a reshape and a transposition."""
    v = gl.load(x + gl.arange(0, 4096)).reshape(64, 64).permute(1, 0)
    at = gl.arange(0, 64)[:, None] * 64 + gl.arange(0, 64)[None, :]
    gl.store(y + at, gl.set_auto_layout(v, COLUMNS))


@gluon.jit
def two_layouts(x, y):
    """One loaded value cannot be in two layouts, without a conversion."""
    at = gl.arange(0, 64)[:, None] * 64 + gl.arange(0, 64)[None, :]
    v = gl.load(x + at)
    gl.store(y + at, gl.set_auto_layout(v, ROWS))
    gl.store(y + 4096 + at, gl.set_auto_layout(v * 2, COLUMNS))


def _square(reference, copies=1):
    def build(torch):
        x, y = torch.randn(64, 64), torch.empty(64 * copies, 64)
        return Problem((1,), [x, y], [y], lambda: [reference(torch, x)], 0)

    return build


def _case(fn, build):
    return Case(fn, "*fp32 *fp32", {}, build=build)


SOLVABLE = {
    "lower_triangle": _case(lower_triangle, _square(lambda torch, x: x.tril())),
    "back_through_reshape": _case(back_through_reshape, _square(lambda torch, x: x.T)),
}
CONFLICTING = _case(two_layouts, _square(lambda torch, x: torch.cat([x, 2 * x]), copies=2))
