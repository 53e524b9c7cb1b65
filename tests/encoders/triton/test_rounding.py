"""Which bits an answer's floats have beside stock's, by what its PTX computes."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import triton
import triton.language as tl

from testkit.kernels.triton import Case
from testkit.oracles import ptx
from tilesat.clients import triton as hook

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@triton.jit
def row_sums(x, w, y, KIND: tl.constexpr):
    r, c = tl.arange(0, 4), tl.arange(0, 128)[None, :]
    tile = tl.load(x + r[:, None] * 128 + c).to(KIND)
    tl.store(y + r, tl.sum(tile + tl.load(w + c).to(KIND), 1).to(tl.float32))


@triton.jit
def row_products(x, w, y, KIND: tl.constexpr):
    r, c = tl.arange(0, 4), tl.arange(0, 128)[None, :]
    tile = tl.load(x + r[:, None] * 128 + c).to(KIND)
    tl.store(y + r, tl.sum(tile * tl.load(w + c).to(KIND), 1).to(tl.float32))


@triton.jit
def column_maxima(x, w, y, KIND: tl.constexpr):
    r, c = tl.arange(0, 4)[:, None], tl.arange(0, 256)
    tl.store(y + c, tl.max(tl.load(x + r * 256 + c[None, :]).to(KIND), 0))


def computed(kernel, kind):
    draw = np.random.default_rng(0)
    x = (draw.normal(size=4096) * 10 ** draw.uniform(-4, 1, 4096)).astype(np.float16)
    arrays = x, draw.normal(size=128).astype(np.float32), np.zeros(256, np.float32)
    ptx.launch(Case(kernel, "*fp16 *fp32 *fp32", {"KIND": kind}).compile().asm["ptx"], arrays, (1,))
    return arrays[2].tobytes()


def under_the_hook(kernel, kind, **options):
    with hook.install(on_error="raise", **options) as installed:
        return computed(kernel, kind), installed.report().kernels[0].outcome


@pytest.mark.parametrize("kernel", [row_sums, row_products])
def test_bitwise_gives_stocks_bits_where_the_default_does_not(kernel):
    stock = computed(kernel, tl.float32)
    assert under_the_hook(kernel, tl.float32)[0] != stock
    assert under_the_hook(kernel, tl.float32, bitwise=True)[0] == stock


@pytest.mark.parametrize("kernel", [row_sums, row_products])
def test_a_sum_in_16_bits_has_stocks_bits_by_default(kernel):
    assert under_the_hook(kernel, tl.float16)[0] == computed(kernel, tl.float16)


def test_bitwise_leaves_an_exact_reduction_free():
    stock = computed(column_maxima, tl.float32)
    assert under_the_hook(column_maxima, tl.float32, bitwise=True) == (stock, "changed")


def test_torchs_deterministic_mode_turns_it_on_whenever_it_is_switched(monkeypatch):
    stock, switch = computed(row_sums, tl.float32), {"on": False}
    torch = SimpleNamespace(are_deterministic_algorithms_enabled=lambda: switch["on"])
    monkeypatch.setitem(sys.modules, "torch", torch)
    with hook.install(on_error="raise"):
        assert computed(row_sums, tl.float32) != stock
        switch["on"] = True
        assert computed(row_sums, tl.float32) == stock
