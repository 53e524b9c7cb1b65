"""Answers fit the chip, addresses are priced as they are, and advice can be followed."""

import re

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.kernels.triton.case import Case
from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client, LayoutConflict
from tilesat.clients import triton as hook

FOUR = gl.constexpr(gl.BlockedLayout([4], [32], [4], [0]))
ONE = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))


def build(kernel, types, target=("cuda", 90, 32), warps=4, **constants):
    source = Case(kernel, types, constants).source()
    return triton.compile(source, target=GPUTarget(*target), options={"num_warps": warps})


@triton.jit
def grid(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def embed(table, ids, out):
    picked = tl.gather(tl.load(table + grid(128, 64)), tl.load(ids + grid(256, 64)), 0)
    tl.store(out + grid(256, 64), picked)


def test_layouts_that_fit_are_chosen_where_stocks_do_not():
    arguments = embed, "*fp32 *i64 *fp32", ("cuda", 120, 32)
    assert build(*arguments).metadata.shared > 101_376
    with hook.install(on_error="raise"):
        assert build(*arguments).metadata.shared <= 101_376


@triton.jit
def row_sums_by_dot(x, out):
    ones = tl.full([128, 128], 1.0, tl.bfloat16)
    tl.store(out + grid(512, 128), tl.dot(tl.load(x + grid(512, 128)), ones))


def test_where_nothing_fits_the_buffers_are_listed_with_their_lines():
    module = build(row_sums_by_dot, "*bf16 *fp32", ("hip", "gfx942", 64), 8).asm["ttgir"]
    for result in (Client().check(module), Client().solve(module)):
        (message,) = [w.message for w in result.warnings if w.code == "does_not_fit"]
        assert "has 65,536" in message and re.search(
            r"131,072 for .* at .*addresses.py:\d+", message
        )


@triton.jit
def transpose(x, y):
    tl.store(y + tl.trans(grid(256, 256)), tl.load(x + grid(256, 256)))


@pytest.mark.slow
def test_an_answer_never_spills_more_than_stock():
    def spills():
        code = build(transpose, "*bf16 *bf16", ("hip", "gfx1201", 32), 8).asm["amdgcn"]
        return int(re.search(r"vgpr_spill_count:\s+(\d+)", code)[1])

    stock = spills()
    with hook.install(on_error="raise") as installed:
        assert spills() <= stock
    assert "ours spill" in installed.report().kernels[0].reason


@triton.jit
def scaled_pairs(x, y, rows: tl.constexpr):
    tile = grid(rows, 32)[:, :, None] * 8 + tl.arange(0, 8)[None, None, :]
    even, odd = tl.load(x + 2 * tile), tl.load(x + 2 * tile + 1)
    tl.store(y + tile, (even + odd) / tl.max(tl.maximum(even, odd), 2)[:, :, None])


@pytest.mark.parametrize(("rows", "reason"), [(4, "faster"), (64, "veto")])
def test_a_tile_that_is_many_times_the_registers_keeps_stocks_layouts(rows, reason):
    module = lowered(Case(scaled_pairs, "*fp32 *fp32", {"rows": rows}, num_warps=1))
    assert Client().solve(module).choice.reason == reason


@gluon.jit
def unflatten(x, y, layout: gl.constexpr):
    flat = gl.arange(0, 1024, layout)
    gl.store(y + flat, gl.load(x + flat // 32 + flat % 32 * 32))


def test_a_load_that_division_scatters_costs_more_than_one_that_it_gathers():
    def price(layout):
        module = build(unflatten, "*fp32 *fp32", layout=layout).asm["ttgir"]
        return sum(c.cost for c in Client().check(module).charges if "reading" in c.message)

    lanes = [[32 << bit] for bit in range(5)]
    assert price(
        gl.DistributedLinearLayout([[1], [2], [4]], lanes, [[8], [16]], [], [1024])
    ) < price(ONE.value)


@gluon.jit
def rows_plus_columns(x, y):
    tile, side = gl.arange(0, 8)[:, None] * 4 + gl.arange(0, 4)[None, :], gl.arange(0, 4)
    value = gl.load(x + tile[:, :, None] * 4 + side[None, None, :])
    gl.store(y + tile, gl.sum(value, 2) + gl.sum(value, 1))


def test_sums_along_two_axes_meet_without_shared_memory():
    with hook.install(on_error="raise"):
        assert build(rows_plus_columns, "*fp32 *fp32").metadata.shared == 0


@triton.jit
def chained(a, b):
    left = tl.load(a + grid(16, 16))
    middle = tl.dot(left, tl.load(b + grid(16, 16))).reshape(4, 4, 16).permute(1, 0, 2)
    tl.store(b + grid(16, 16), tl.dot(left, middle.reshape(16, 16)))


def test_advice_is_gone_once_it_is_followed():
    def advice(module):
        return [w for w in Client().check(module).warnings if "applies it" in w.message]

    module = build(chained, "*fp64 *fp64", warps=1).asm["ttgir"]
    assert advice(module) and not advice(Client().solve(module, reswizzle=True).module)


@gluon.jit
def pinned_twice(x):
    value = gl.load(x + gl.arange(0, 512))
    gl.store(x + 512 + gl.arange(0, 512, FOUR), gl.set_auto_layout(value, FOUR))
    gl.store(x + 1024 + gl.arange(0, 512, ONE), gl.set_auto_layout(value * 2, ONE))


def test_a_fix_names_only_what_the_author_wrote():
    with hook.install(on_error="raise"), pytest.raises(LayoutConflict) as raised:
        build(pinned_twice, "*fp32")
    fixes = [fix.message for fix in raised.value.result.conflict.fixes]
    assert fixes and not [fix for fix in fixes if "splat" in fix]
