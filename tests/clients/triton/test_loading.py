"""The hook and the tuners, between a kernel as written and as rewritten to load once."""

import json
from pathlib import Path

import pytest
import triton.language as tl
from triton.runtime.cache import get_cache_manager

from testkit.harness.fake_gpu import Clock, Tensor, fake_gpu
from testkit.harness.triton_forms import outcome
from testkit.harness.triton_verdicts import faults
from testkit.kernels.triton import CASES, served
from testkit.kernels.triton.indexed import serving
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client, NoAnswer, TilesatWarning
from tilesat.clients import triton as tilesat
from tilesat.clients.triton import loading
from tilesat.clients.triton.autotuning.forms import Kernel, Sizes
from tilesat.clients.triton.autotuning.tuner import Tuner
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.usefixtures("cold_cache")

RELIES_ON_A_SIGN = 1279
"""Rewritten, it would take runs of `(k + 2 * offset) // 2` as equal, and `offset` is negative."""


def loads_once(compiled):
    return "16x64xi8" in compiled.asm["ttgir"]


@pytest.mark.parametrize("rows", [16, 64])
def test_the_hook_loads_packed_weights_once_with_the_same_bits(rows):
    stock = (case := served.int4_case(rows=rows)).compile()
    with tilesat.install(on_error="raise") as hook:
        ours = case.compile()
    (kernel,) = hook.report().kernels
    assert kernel.outcome == "changed" and "each address once" in kernel.reason
    assert kernel.cost < kernel.baseline_cost and kernel.predicted_gain > 1
    assert loads_once(ours) and not loads_once(stock)
    assert "ld.global.b8" in stock.asm["ptx"] and "ld.global.b8" not in ours.asm["ptx"]
    found = [outcome(k.asm["ptx"], served.int4_arguments(rows)) for k in (stock, ours)]
    assert found[0] == found[1]


def test_so_it_does_through_a_server(server_url):
    with tilesat.install(server_url, on_error="raise"):
        assert loads_once(served.int4_case().compile())


def test_bitwise_keeps_the_written_kernel_and_still_changes_its_layouts():
    with tilesat.install(on_error="raise", bitwise=True) as hook:
        assert not loads_once(served.int4_case().compile())
    assert [kernel.outcome for kernel in hook.report().kernels] == ["changed"]


def test_a_kernel_whose_addresses_do_not_repeat_is_not_sent_again(monkeypatch):
    monkeypatch.delattr(Client, "rewrite")
    with tilesat.install(on_error="raise") as hook:
        CASES["matmul_gelu"].compile()
    assert hook.results[0].stats["repeats_addresses"] is False


def test_a_rewrite_that_gains_too_little_leaves_the_written_kernels_answer(monkeypatch):
    monkeypatch.setattr(loading, "LEAST_GAIN", 10)
    with tilesat.install(on_error="raise") as hook:
        assert not loads_once(served.int4_case().compile())
    assert [kernel.outcome for kernel in hook.report().kernels] == ["changed"]


def test_a_failed_rewrite_breaks_no_build(monkeypatch):
    def fail(*_, **__):
        raise NoAnswer("the server went away")

    monkeypatch.setattr(Client, "rewrite", fail)
    with tilesat.install() as hook, pytest.warns(TilesatWarning, match="went away"):
        assert served.int4_case().compile().asm["cubin"]
    assert [kernel.outcome for kernel in hook.report().kernels] == ["fallen_back"]


@pytest.mark.slow
def test_a_rewritten_kernel_may_not_rely_on_more_than_stock_does(monkeypatch):
    assert not faults(RELIES_ON_A_SIGN, family=serving)
    monkeypatch.setattr(loading, "_is_as_safe", lambda *_: True)
    assert faults(RELIES_ON_A_SIGN, family=serving)


@pytest.mark.slow
def test_the_tuner_times_both_forms_and_brings_back_the_one_that_won():
    case = served.int4_case()
    with tilesat.install(on_error="raise") as hook:
        key, tuner = case.compile().hash, Tuner(hook)
        kernel = Kernel(key, Sizes(4), lambda _: case.compile(), lambda k: k, lambda k, _: k)
        clock = Clock(lambda compiled: 0.02 if loads_once(compiled) else 0.04)
        assert loads_once(tuner.tune(kernel, "int4", clock))
        assert loads_once(Tuner(hook).replay(kernel, tuner.remembered("int4")))


@pytest.mark.slow
@pytest.mark.parametrize("wins", [False, True])
def test_the_decorator_times_both_forms(wins):
    def is_rewritten(key):
        return "16x64xi8" in Path(get_cache_manager(key).get_file("int4_matmul.ttgir")).read_text()

    def timer(launch):
        launch()
        return 1 + (is_rewritten(launched[-1]) != wins)

    kernel = tilesat.tune(alternatives=4, do_bench=timer, on_error="raise")(served.int4_matmul)
    tensors = [Tensor(kind) for kind in (tl.float16, tl.uint8, tl.float16, tl.float32)]
    with fake_gpu() as launched:
        compiled = kernel[(1,)](*tensors, 0, M=16, BYTE="divided")
    assert set(map(is_rewritten, launched)) == {False, True} and len(kernel.timings) == 4
    assert loads_once(compiled) == wins


@pytest.mark.slow
@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_serving_kernels_are_right_on_each_other_triton(version):
    script = """
import json
from testkit.harness.triton_verdicts import faults
from testkit.kernels.triton import served
from testkit.kernels.triton.indexed import serving
from tilesat.clients import triton as tilesat
with tilesat.install(on_error="raise"):
    once = "16x64xi8" in served.int4_case().compile().asm["ttgir"]
print(json.dumps([once, *[fault for seed in range(4) for fault in faults(seed, family=serving)]]))
"""
    assert json.loads(run_with_triton(version, script)) == [True]
