"""`install(tune=True)` on programs that know nothing of it, and `@tune`."""

import json
import sys
import warnings
from functools import partial

import pytest
import triton
import triton.language as tl
from triton.testing import do_bench
from triton.tools.tensor_descriptor import TensorDescriptor

from testkit.harness.lifetimes import no_collector
from testkit.harness.servers import run_tilesat, serving
from testkit.kernels.triton.tunable import running_sums
from tilesat.clients import triton as hook

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.device_count(), reason="no GPU")]

ROWS, WIDTH = 1 << 15, 256


def accumulate(x, total, calls, WIDTH: tl.constexpr):
    rows, columns = tl.program_id(0) * 8 + tl.arange(0, 8), tl.arange(0, WIDTH)
    sums = tl.sum(tl.load(x + rows[:, None] * WIDTH + columns[None, :]).to(tl.float32), 1)
    tl.store(total + rows, tl.load(total + rows) + sums)
    tl.atomic_add(calls, 1)


def arguments():
    x = torch.randint(-8, 9, (ROWS, WIDTH), device="cuda").half()
    return x, torch.zeros(ROWS, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")


def test_a_kernel_that_updates_in_place_runs_once_for_each_launch():
    kernel, (x, total, calls) = triton.jit(accumulate), arguments()
    with hook.install(on_error="raise", tune=True, cache=False) as installed:
        for _ in range(3):
            kernel[(ROWS // 8,)](x, total, calls, WIDTH)
    assert calls.item() == 3 * ROWS // 8
    assert torch.equal(total, 3 * x.float().sum(1))
    [report] = installed.report().kernels
    assert len(report.timings) > 1 and report.measured_gain >= 1


def test_the_copies_are_freed_by_the_end_of_the_launch():
    kernel, given = triton.jit(accumulate), arguments()
    with hook.install(on_error="raise", tune=True, cache=False) as installed, no_collector():
        before = torch.cuda.memory_allocated()
        kernel[(ROWS // 8,)](*given, WIDTH)
        assert torch.cuda.memory_allocated() == before
    assert installed.report().kernels[0].timings


def test_only_the_configuration_that_the_programs_own_autotuner_picked_is_tuned():
    configs = [triton.Config({}, num_warps=warps) for warps in (2, 4)]
    kernel = triton.autotune(configs, [], restore_value=["total", "calls"])(triton.jit(accumulate))
    x, total, calls = arguments()
    with hook.install(on_error="raise", tune=True, cache=False) as installed:
        kernel[(ROWS // 8,)](x, total, calls, WIDTH)
    assert torch.equal(total, x.float().sum(1))
    [report] = installed.report().kernels
    assert report.timings and [config.fate for config in report.configs].count("chosen") == 1


def test_a_form_whose_output_differs_is_dropped():
    from tilesat.clients.triton.autotuning.sandbox import Sandbox

    sandbox = Sandbox([torch.ones(4096, device="cuda")])
    sandbox.learn(lambda given: given[0].mul_(3))
    assert sandbox.agrees(lambda given: given[0].add_(2 + 1e-6))
    assert not sandbox.agrees(lambda given: given[0][1:].mul_(3))

    workspace = torch.zeros(4096, device="cuda")
    sandbox = Sandbox([workspace[:8].view(torch.int32), workspace[8:]])
    sandbox.learn(lambda given: (given[0].fill_(3), given[1].fill_(1)))
    assert sandbox.agrees(lambda given: (given[0].fill_(3), given[1].fill_(1)))
    assert not sandbox.agrees(lambda given: (given[0].fill_(30), given[1].fill_(1)))


def test_bitwise_drops_a_form_that_is_off_by_rounding():
    from tilesat.clients.triton.autotuning.sandbox import Sandbox

    sandbox = Sandbox([torch.ones(4096, device="cuda")], exact=True)
    sandbox.learn(lambda given: given[0].mul_(3))
    assert sandbox.agrees(lambda given: given[0].add_(2))
    assert not sandbox.agrees(lambda given: given[0].add_(2 + 1e-6))


@pytest.mark.parametrize("do_bench", [None, partial(do_bench, warmup=1, rep=2)])
def test_the_decorator_runs_a_kernel_that_updates_in_place_once(do_bench, cold_cache):
    kernel = hook.tune(alternatives=3, do_bench=do_bench, on_error="raise")(triton.jit(accumulate))
    x, total, calls = arguments()
    with no_collector():
        before = torch.cuda.memory_allocated()
        kernel[lambda given: (len(given["total"]) // 8,)](x, total, calls, WIDTH=WIDTH)
        assert torch.cuda.memory_allocated() == before
    assert calls.item() == ROWS // 8
    assert torch.equal(total, x.float().sum(1))
    assert [0 < timing.milliseconds < 1 for timing in kernel.timings] == [True] * 3


def append(x, count, out):
    at = tl.arange(0, 2048)
    tl.store(out + tl.atomic_add(count, 1) * 2048 + at, tl.load(x + at).to(tl.float32))


@pytest.mark.parametrize("named", [{}, {"reset_to_zero": ["count"]}])
def test_the_decorator_stays_inside_an_output_that_a_counter_indexes(named, cold_cache):
    x, count = torch.ones(2048).half().cuda(), torch.zeros(1, dtype=torch.int32).cuda()
    arena = torch.zeros(1 << 22, device="cuda")
    kernel = hook.tune(alternatives=2, on_error="raise", **named)(triton.jit(append))
    kernel[(1,)](x, count, arena[:2048])
    assert (count.item(), arena.sum().item(), len(kernel.timings)) == (1, 2048, 2)


def add_one(tiles):
    at = [tl.program_id(0) * 32, 0]
    tiles.store(at, tiles.load(at) + 1)


def test_the_decorator_copies_what_a_descriptor_points_to(cold_cache):
    x = torch.zeros(256, 64, device="cuda")
    kernel = hook.tune(alternatives=2, on_error="raise")(triton.jit(add_one))
    kernel[(8,)](TensorDescriptor.from_tensor(x, [32, 64]))
    assert kernel.timings and torch.equal(x, torch.ones_like(x))


@pytest.mark.parametrize("decorated", [False, True])
def test_bitwise_tuning_gives_stocks_bits(decorated, cold_cache):
    x, (_, stock, calls) = torch.randn(ROWS, WIDTH, device="cuda"), arguments()
    kernel, ours = triton.jit(accumulate), torch.zeros_like(stock)
    kernel[(ROWS // 8,)](x, stock, calls, WIDTH)
    if decorated:
        kernel = hook.tune(on_error="raise", bitwise=True)(kernel)
        kernel[(ROWS // 8,)](x, ours, calls, WIDTH)
    else:
        with hook.install(on_error="raise", tune=True, bitwise=True, cache=False) as installed:
            kernel[(ROWS // 8,)](x, ours, calls, WIDTH)
        [kernel] = installed.report().kernels
    assert kernel.timings and torch.equal(ours, stock)


def test_the_decorator_keeps_a_mended_kernel_right(cold_cache):
    x = torch.randint(-8, 9, (16, 16), device="cuda").float()
    kernel = hook.tune(alternatives=3, on_error="raise")(running_sums)
    with warnings.catch_warnings(action="ignore"):
        kernel[(1,)](x, y := torch.empty_like(x), XBLOCK=1)
    assert kernel.timings and torch.equal(y, x + x.sum(1, keepdim=True).cumsum(0))


PROGRAM = """
import sys, torch
from torch._inductor.async_compile import AsyncCompile
AsyncCompile.warm_pool()
AsyncCompile.wakeup()
AsyncCompile.wait_pool_ready()

def f(x, w, seen):
    seen += x.sum(0)
    y = torch.nn.functional.rms_norm(x, (256,), w)
    return y.softmax(1), y.t().contiguous()

x, w = torch.randn(16384, 256, device="cuda"), torch.randn(256, device="cuda")
ours, theirs = torch.zeros_like(w), torch.zeros_like(w)
torch._dynamo.mark_static_address(ours)
compiled = torch.compile(f, mode=sys.argv[1])
for _ in range(4):
    torch.testing.assert_close(compiled(x, w, ours), f(x, w, theirs), atol=1e-4, rtol=1e-4)
torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=1e-4)
"""


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile_is_tuned_once_for_all_who_share_a_server(mode, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "2")
    report = tmp_path / "report.json"
    with serving("--workers", "1") as url:
        for caches, earlier in (("first", False), ("second", True), ("second", True)):
            for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
                monkeypatch.setenv(name, str(tmp_path / caches))
            flags = ["--tune", "--on-error", "raise", "--server", url, "--report", report]
            done = run_tilesat("run", *flags, "--", sys.executable, "-c", PROGRAM, mode)
            assert done.returncode == 0, done.stderr[-3000:]
            tuned = [k for k in json.loads(report.read_text())["kernels"] if k["timings"]]
            assert {kernel["tuned_earlier"] for kernel in tuned} == {earlier}
