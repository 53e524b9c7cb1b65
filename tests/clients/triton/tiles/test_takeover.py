"""`triton.autotune` under `tune=True`. The GPU is scripted, and the pool's processes are real."""

import os
import sys

import pytest
import triton
import triton.language as tl
from triton import Config, knobs
from triton.backends.nvidia.compiler import CUDABackend
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.runtime import driver
from triton.runtime.errors import OutOfResources

from testkit.harness.fake_gpu import Tensor
from testkit.harness.lifetimes import leaving_no_frames
from testkit.harness.missing import ROOT
from testkit.harness.servers import run_tilesat
from testkit.kernels.triton.tunable import double, matmul, running_sums
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client
from tilesat.clients import triton as tilesat
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.summary import summary
from tilesat.clients.triton import cores
from tilesat.clients.triton.tiles import race
from tilesat.encoders.triton.releases import RELEASES
from tilesat.service.reports import Tuning

pytestmark = pytest.mark.slow

BY_WARPS = [Config({"XBLOCK": 1024}, num_warps=warps) for warps in (2, 4, 8)]


def tuning(**options):
    return tilesat.install(**{"on_error": "raise", "tune": True} | options)


def autotuned(configs=BY_WARPS, function=double, key=(), **settings):
    return triton.autotune(configs, list(key), **settings)(triton.jit(function.fn))


def launch(kernel, y=None):
    return kernel[(4096,)](Tensor(tl.float32), y or Tensor(tl.float32))


def tiles(rows, columns, depth, warps=4, stages=3):
    return Config({"BM": rows, "BN": columns, "BK": depth}, num_warps=warps, num_stages=stages)


def multiply(kernel, depth=4096):
    arrays = [Tensor(tl.float16) for _ in "abc"]
    return kernel[lambda c: (4096 // c["BM"], 4096 // c["BN"])](*arrays, depth)


def fates(hook):
    [report] = [kernel for kernel in hook.report().kernels if kernel.configs]
    return [config.fate for config in report.configs]


@pytest.fixture(autouse=True)
def one_process(monkeypatch):
    """With more, what an idle one compiles depends on which config is lowered first."""
    monkeypatch.setattr(cores, "share", lambda: 1)


@pytest.fixture
def assembled(monkeypatch):
    """The warps of each kernel that this process takes through LLVM."""
    seen, stock = [], CUDABackend.make_llir

    def make_llir(backend, module, metadata, *rest):
        seen.append(metadata["num_warps"])
        return stock(backend, module, metadata, *rest)

    monkeypatch.setattr(CUDABackend, "make_llir", make_llir)
    return seen


def test_each_config_meets_its_fate_and_the_program_compiles_none(device, assembled):
    unfit, asserted, hopeless = tiles(256, 256, 128, 8, 5), tiles(32, 64, 64), tiles(16, 16, 16, 1)
    kernel = autotuned([unfit, asserted, hopeless, tiles(128, 128, 64, 8)], matmul)
    with tuning() as hook:
        compiled = multiply(kernel)
    assert fates(hook) == ["does_not_fit", "failed", "predicted_slower", "chosen"]
    assert (kernel.best_config, assembled, device.launched[-1].num_warps) == (
        kernel.configs[3],
        [],
        8,
    )
    [report] = hook.report().kernels
    too_large, failed, slow, chosen = report.configs
    assert "327,680 for a buffer of 5x256x128 f16 at" in too_large.reason
    assert failed.reason == "a static_assert fails: no blocks of 32 rows"
    assert slow.predicted_milliseconds > 3 * chosen.predicted_milliseconds
    assert (slow.milliseconds, chosen.milliseconds) == (None, 0.02)
    assert report.timings and len(hook.results) == 1
    assert "tt.dot" in compiled.asm["ttir"] and "tunable.py" in compiled.asm["ptx"]
    assert "autotuning: timed 1 of 4 configs" in summary(hook.report())


def test_a_config_that_was_compiled_elsewhere_has_the_code_that_triton_makes_here(device):
    device.bytes = 1
    with tuning():
        ours = multiply(autotuned([tiles(128, 128, 64, 8), tiles(32, 64, 64)], matmul))
    stock = multiply(autotuned([tiles(128, 128, 64, 8)], matmul))
    assert (
        device.timed and ours.hash != stock.hash and ours.metadata.shared == stock.metadata.shared
    )
    assert ours.asm["ptx"] == stock.asm["ptx"]


def test_configs_with_one_module_are_timed_once(device, monkeypatch):
    monkeypatch.setattr(cores, "share", lambda: 2)
    configs = [Config({"XBLOCK": 1024}, num_stages=stages) for stages in (1, 2, 3)]
    with tuning() as hook:
        launch(autotuned([*configs, Config({"XBLOCK": 1024}, maxnreg=64)]))
    assert sorted(fates(hook)[:3]).count("repeat") == 2 and fates(hook)[3] != "repeat"


def test_a_kernel_that_asks_for_its_warps_gets_each_configs_own(device):
    @triton.jit
    def counts(x, y, XBLOCK: tl.constexpr):
        tl.store(y + tl.arange(0, XBLOCK), 1000.0 * tl.extra.cuda.num_warps())

    with tuning():
        assert "8.000000e+03" in launch(autotuned(function=counts)).asm["ttgir"]
    assert device.timed


def test_the_winner_keeps_its_warps_though_others_would_be_faster(device):
    device.speed = lambda metadata: 0.03 / metadata.num_warps
    with tuning():
        launch(autotuned(BY_WARPS[:2]))
    assert device.warps[-1] == 4 and 8 not in device.warps


def test_the_authors_pruning_hooks_and_resets_are_honoured(device):
    calls = []
    configs = [
        Config({"XBLOCK": 1024}, num_warps=warps, pre_hook=lambda named: calls.append(named["y"]))
        for warps in (2, 4, 8)
    ]
    pruning = {"early_config_prune": lambda given, *_, **__: given[:2]}
    kernel = autotuned(configs, prune_configs_by=pruning, reset_to_zero=["y"], restore_value=["x"])
    x, y = Tensor(tl.float32, 10), Tensor(tl.float32, 20)
    with tuning() as hook:
        kernel[(4096,)](x, y)
    assert (x.value, y.value) == (11, 1)
    assert len(fates(hook)) == 2 and 8 not in device.warps
    assert len(calls) > 2 * len(device.timed) > 0 and all(given is y for given in calls)


def test_each_key_is_tuned_once_and_heuristics_apply(device, assembled):
    deep = triton.heuristics({"BK": lambda named: 64})(triton.jit(matmul.fn))
    configs = [Config({"BM": 128, "BN": 128}, num_warps=warps) for warps in (4, 8)]
    kernel, timed = triton.autotune(configs, ["K"])(deep), []
    with tuning() as hook:
        for depth in (1024, 1024, 4096):
            multiply(kernel, depth)
            [report] = hook.report().kernels
            timed.append((len(device.timed), report.configs[1].predicted_milliseconds))
    assert timed[0] == timed[1] and timed[2][0] > timed[1][0] and timed[2][1] > 2 * timed[1][1]
    assert assembled == []


def test_the_authors_timer_decides(device):
    def timer(call, quantiles):
        call()
        return [1 + abs(device.warps[-1] - 2) / 100] * 3

    with tuning():
        launch(autotuned(do_bench=timer))
    assert (device.warps[-1], device.timed) == (2, [])


def test_a_timer_that_wraps_tritons_gets_the_brief_one_only_while_we_time(device):
    def timer(call, quantiles):
        return driver.active.get_benchmarker()(call, quantiles=quantiles)

    with tuning():
        launch(autotuned(do_bench=timer))
        assert device.warps[-1] == 8 and device.timed
        assert timer(lambda: None, (0.5,)) == [1.0] * 3


def test_tritons_cached_results_are_written_and_read(device):
    for is_first in (True, False):
        device.timed.clear()
        before = device.sandboxes
        with tuning():
            launch(autotuned(cache_results=True))
        assert (device.warps[-1], bool(device.timed)) == (8, is_first)
        assert device.sandboxes - before == is_first, "the layouts are tuned once too"


def test_a_second_machine_compiles_one_config_and_times_none(
    device, server_url, assembled, monkeypatch, tmp_path
):
    for machine in ("first", "second"):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / machine))
        device.launched.clear()
        with tuning(url=server_url) as hook:
            launch(autotuned())
    [report] = hook.report().kernels
    assert ([metadata.num_warps for metadata in device.launched], assembled) == ([8], [8])
    assert report.configs_earlier and report.tuned_earlier and "chosen" in fates(hook)


def test_a_tuning_that_names_no_config_of_the_authors_is_ignored(device, monkeypatch):
    planted = Tuning(configuration="XBLOCK=1024, num_warps=16, num_stages=3", warps=16)
    monkeypatch.setattr(Client, "tuning", lambda *_: planted)
    with tuning():
        launch(autotuned())
    assert device.warps[-1] == 8 and 16 not in device.warps


def test_when_none_fits_the_error_names_the_buffers_and_the_size_to_lower(device):
    kernel = autotuned([tiles(256, 256, 256, 8, 4), tiles(128, 128, 256, 8, 3)], matmul)
    with (
        tuning(on_error="stock") as hook,
        pytest.warns(TilesatWarning, match="no config of matmul fits"),
        pytest.raises(OutOfResources) as raised,
    ):
        multiply(kernel)
    [report] = hook.report().kernels
    assert raised.value.__notes__ == [f"tilesat: {report.reason}"]
    assert (report.outcome, fates(hook)) == ("failed", ["does_not_fit"] * 2)
    assert "196,608 for a buffer of 3x128x256 f16 at" in report.reason
    assert "tunable.py:" in report.reason
    assert "\nfix: lower BK from 256 to 128 (196,608 bytes)" in report.reason


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="later Tritons compile it")
def test_a_config_that_only_our_layouts_compile_is_left_to_tritons_autotuner(device):
    kernel = autotuned(BY_WARPS[1:], running_sums)
    with tuning(), pytest.warns(TilesatWarning, match="mended"):
        launch(kernel)
    assert [*kernel.configs_timings.values()] == [[1.0] * 3] * 2


def test_a_winner_that_stock_gets_wrong_is_mended(device):
    @triton.jit
    def wraps(x, y, XBLOCK: tl.constexpr):
        at = tl.arange(0, XBLOCK)
        tl.store(y + at, tl.load(x + 16 + (at - 16 * tl.program_id(0)) % 16))

    with tuning() as hook, pytest.warns(TilesatWarning, match="mended"):
        compiled = launch(autotuned(function=wraps))
    [report] = hook.report().kernels
    assert (report.outcome, report.key) == ("changed", compiled.hash)
    assert device.launched[-1].hash == compiled.hash != device.timed[-1].hash


def test_gluons_configs_are_raced_too(device):
    @gluon.jit
    def fill(x, y, XBLOCK: gl.constexpr):
        layout: gl.constexpr = gl.BlockedLayout([4], [32], [gl.num_warps()], [0])
        gl.store(y + gl.program_id(0) * XBLOCK + gl.arange(0, XBLOCK, layout), 1.0)

    with tuning() as hook:
        launch(triton.autotune(BY_WARPS, [])(fill))
    assert device.warps[-1] == 8 and fates(hook)[2] == "chosen"


@pytest.mark.filterwarnings("error")
def test_an_error_in_the_kernel_is_tritons_to_raise(device):
    configs = [Config({"XBLOCK": 1024}), Config({"XBLOCK": 1000})]
    with tuning(on_error="stock"), pytest.raises(triton.CompilationError, match="power of 2"):
        launch(autotuned(configs))


@pytest.mark.parametrize("python", ["/bin/false", "/no/such/python"])
def test_if_no_process_starts_tritons_autotuner_runs(device, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    kernel = autotuned()
    with tuning(on_error="stock"), pytest.warns(TilesatWarning, match="autotuner"):
        leaving_no_frames(lambda: launch(kernel))
    assert device.timed == [] and [*kernel.configs_timings.values()] == [[1.0] * 3] * 3


def test_another_hook_in_the_compiler_sees_every_config(device, monkeypatch):
    seen = set()

    def theirs(*stages):
        seen.update(options.num_warps for options in stages[2:3])
        return "", ""

    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", theirs)
    monkeypatch.setattr(race.Race, "winner", None)
    with tuning():
        launch(autotuned())
    assert seen >= {2, 4, 8}


PROGRAM = """
import sys, types, triton, triton.language as tl
from testkit.harness.fake_gpu import Device, Tensor, fake_gpu
from tilesat.clients.triton.autotuning.tuner import Tuner

sys.modules["torch"], Tuner.device = types.SimpleNamespace(), (device := Device("unedited"))

@triton.jit
def halved(x):
    return x / 2

@triton.autotune([triton.Config({"F": halved}, num_warps=w) for w in (4, 8)], ["sizes"])
@triton.jit
def own(arrays, sizes, absent, F: tl.constexpr):
    for start in range(0, sizes[0], 1024):
        at = tl.program_id(0) * sizes[1] + start + tl.arange(0, 1024)
        tl.store(arrays[1] + at, F(tl.load(arrays[0] + at)))

device.bytes = 1
with fake_gpu(device.launch):
    own[(4096,)]((Tensor(tl.float32), Tensor(tl.float32)), (4096, 8192), None)
print("ran once")
"""


def test_a_script_with_no_main_guard_is_tuned_by_tilesat_run(cold_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    (script := tmp_path / "program.py").write_text(PROGRAM)
    done = run_tilesat("run", "--tune", "--on-error", "raise", "--", sys.executable, script)
    assert (done.returncode, done.stdout) == (0, "ran once\n"), done.stderr
    assert "1 kernel: " in done.stderr and "autotuning: timed 2 of 2 configs" in done.stderr
    assert "unhooked" not in done.stderr


def test_no_tensor_outlives_the_call(device):
    kernel = autotuned([tiles(32, 64, 64), tiles(64, 64, 64), tiles(64, 64, 32)], matmul)
    with tuning():
        leaving_no_frames(lambda: multiply(kernel))
    assert device.timed


@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_it_takes_over_on_each_other_triton(version):
    script = "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    chosen = "its_fate or asks_for or none_fits or cached_results or gluons"
    assert "5 passed" in run_with_triton(version, script, __file__, "-k", chosen)
