"""What stock resolves in Gluon, we resolve alike."""

import re

import pytest
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import Case
from testkit.kernels.triton.gluon_pinned import Pinned, our_resolution, stock_resolution
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client

ODD = gl.constexpr(gl.BlockedLayout([2], [32], [4], [0]))
ODD_TEXT = "sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4]"
ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0]))


def test_generated_kernels_get_stocks_layouts_on_one_block_and_on_two():
    compared = []
    for kernel in map(Pinned, range(36)):
        if stock := stock_resolution(module := kernel.module()):
            ours = our_resolution(module)
            # Stock also resolves what it then cannot lower, such as a sum across blocks.
            if any(step.rule.startswith("cluster.") for step in getattr(ours, "constraints", ())):
                assert kernel.blocks > 1
                continue
            assert ours == stock, kernel.source()
            compared.append(kernel.blocks)
    assert compared.count(1) >= 10 and compared.count(2) >= 3


@pytest.mark.slow
def test_so_they_do_on_the_newest_triton_which_also_splits():
    script = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]]()"
    name = test_generated_kernels_get_stocks_layouts_on_one_block_and_on_two.__name__
    run_with_triton("3.9", script, __file__, name)


@gluon.jit
def shared_range(x, y):
    """Stock finds a conflict on `i`."""
    i = gl.arange(0, 1024)
    at = i + 1024
    gl.set_auto_layout(at, ODD)
    gl.store(y + at, gl.load(x + at))
    gl.store(y + gl.set_auto_layout(i[:, None] * 4 + gl.arange(0, 4)[None, :], ROWS), 0)


@gluon.jit
def overruled(x, y):
    """The index itself is needed in two layouts."""
    i = gl.arange(0, 1024)
    gl.set_auto_layout(i, gl.BlockedLayout([1], [32], [4], [0]))
    j = gl.arange(0, 1024)
    gl.store(y + j, gl.set_auto_layout(gl.load(x + i) ^ j, ODD))


@gluon.jit
def unrolled(x, y):
    i = gl.arange(0, 64)
    for n in gl.static_range(70):
        at = (i + n)[:, None] * 64 + gl.arange(0, 64)[None, :]
        if n == 0:
            gl.set_auto_layout(at, ROWS)
        gl.store(y + at, at)


@pytest.mark.parametrize("kernel", [shared_range, overruled])
def test_where_stock_finds_a_conflict_the_load_still_has_the_nearest_written_layout(kernel):
    module = lowered(Case(kernel, "*i32 *i32", {}))
    assert stock_resolution(module) is None
    assert ODD_TEXT in re.search(r'"tt.load".*', Client().solve(module).module)[0]


def test_a_layout_reaches_any_number_of_tensors():
    module = lowered(Case(unrolled, "*i32 *i32", {}))
    assert our_resolution(module) == stock_resolution(module)
