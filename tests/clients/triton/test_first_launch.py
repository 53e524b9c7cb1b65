"""From a program's launch to a tuned form. The GPU and Inductor's autotuner are scripted."""

import gc
import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import pytest
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.harness.fake_gpu import Clock, Tensor, fake_gpu
from testkit.harness.lifetimes import leaving_no_frames, no_collector
from testkit.kernels.triton.tunable import double
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import triton as tilesat
from tilesat.clients.hook import TilesatWarning
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.slow

HEURISTICS = "torch._inductor.runtime.triton_heuristics"


def written(monkeypatch):
    kernel = triton.jit(double.fn)
    return lambda x, y: kernel[(4,)](x, y, XBLOCK=1024)


def under_inductor(monkeypatch):
    """A user's kernel that `torch.compile` launches."""

    class CachingAutotuner:
        heuristic_type, custom_kernel = SimpleNamespace(name="USER_AUTOTUNE"), True
        triton_interpret, triton_meta, inductor_meta, _cached_launcher = False, {}, {}, None
        coordesc_tuner = SimpleNamespace(
            value_too_large=lambda *_: False, value_too_small=lambda *_: False, is_valid_config=bool
        )

        def __init__(self):
            self.fn = triton.jit(double.fn)
            self.compile_results = [self._precompile_config(triton.Config({"XBLOCK": 1024}))]
            self.launchers = [self.compile_results[0].make_launcher()]

        def _precompile_config(self, config):
            types = {"x": "*fp32", "y": "*fp32", "XBLOCK": "constexpr"}
            source = triton.compiler.ASTSource(self.fn, types, config.kwargs)
            kernel = triton.compile(source, options={"num_warps": config.num_warps})

            def launcher(*arguments, stream):
                kernel[4, 1, 1](*arguments)

            launcher.config, launcher.cache_hash = config, kernel.hash
            return SimpleNamespace(config=config, kernel=kernel, make_launcher=lambda: launcher)

        def run(self, *arguments, stream):
            self._cached_launcher = self._cached_launcher or self.launchers[0]
            self._cached_launcher(*arguments, stream=stream)

    heuristics, made = ModuleType(HEURISTICS), []
    heuristics.CachingAutotuner = CachingAutotuner
    monkeypatch.setitem(sys.modules, HEURISTICS, heuristics)

    def launch(x, y):
        made[:] = made or [CachingAutotuner()]
        made[0].run(x, y, stream=0)

    return launch


@pytest.fixture(params=[written, under_inductor])
def program(request, device, monkeypatch):
    """Launches a new copy of the kernel after each step, and gives the last launch's warps."""

    def run(*steps, in_place=False, **options):
        launch, x, y = request.param(monkeypatch), Tensor(tl.float32), Tensor(tl.float32)
        steps = steps or ({}, {})
        with tilesat.install(**{"on_error": "raise", "tune": True} | options):
            for step in steps:
                vars(device).update(step)
                launch(x, x if in_place else y)
        assert x.value == len(steps) * (1 + in_place), "only the program's launches touch its data"
        return device.warps[-1]

    return run


def test_the_fastest_form_runs_and_another_client_of_the_server_times_nothing(
    program, device, server_url
):
    assert (program(url=server_url), device.sandboxes) == (8, 1)
    assert (program({}, url=server_url), device.sandboxes) == (8, 1)


def test_a_launch_in_place_takes_no_warps_from_a_tuning_on_separate_arrays(program):
    assert program() == 8
    assert program(in_place=True) == 4


@pytest.mark.parametrize("launcher", [written, under_inductor])
@pytest.mark.parametrize("remembered", [False, True])
def test_a_later_launch_in_place_gets_its_own_warps_back(launcher, remembered, device, monkeypatch):
    x, y = Tensor(tl.float32), Tensor(tl.float32)
    if remembered:
        earlier = launcher(monkeypatch)
        with tilesat.install(on_error="raise", tune=True):
            earlier(x, y)
    launch, warps = launcher(monkeypatch), []
    with tilesat.install(on_error="raise", tune=True) as hook:
        for output in (y, y, x, y):
            launch(x, output)
            warps.append(device.warps[-1])
    assert (warps[1:], device.sandboxes) == ([8, 4, 4], 1)
    [report] = hook.report().kernels
    assert (report.outcome, report.measured_gain) == ("kept", None)
    assert "in place" in report.reason


def test_a_launch_in_place_has_its_own_warps_after_the_hook_is_gone(device, monkeypatch):
    launch, x, y = under_inductor(monkeypatch), Tensor(tl.float32), Tensor(tl.float32)
    with tilesat.install(on_error="raise", tune=True):
        launch(x, y)
        launch(x, y)
    assert device.warps[-1] == 8
    launch(x, x)
    assert device.warps[-1] == 4


@pytest.mark.parametrize("launcher", [written, under_inductor])
def test_each_form_that_a_cuda_graph_may_hold_stays_loaded(launcher, device, monkeypatch):
    launch, x, y = launcher(monkeypatch), Tensor(tl.float32), Tensor(tl.float32)
    captured, unloaded = [], []
    gc.collect()  # Earlier tests' kernels have the same hashes.
    gpu = fake_gpu(lambda metadata: device.warps.append(metadata.num_warps), unloaded.append)
    with gpu as launched, tilesat.install(on_error="raise", tune=True):
        for device.capturing, output in [(True, y), (False, y), (True, y), (True, x)]:
            launch(x, output)
            captured += launched[-1:] if device.capturing else []
        gc.collect()
        assert len(set(captured)) == 2 and not set(captured) & set(unloaded)


def test_nothing_is_timed_inside_a_cuda_graph(program, device):
    assert (program({"capturing": True}), device.sandboxes) == (4, 0)
    assert program({"capturing": True}, {"capturing": False}, {}) == 8


@pytest.mark.parametrize("program", [written], indirect=True)
def test_in_deterministic_mode_no_clock_decides_not_even_an_earlier_one(program, device):
    assert program() == 8
    assert (program({"deterministic": True}, {}), device.sandboxes) == (4, 1)


@pytest.mark.parametrize("program", [written], indirect=True)
def test_with_bitwise_results_are_compared_exactly(program, device):
    assert (program(bitwise=True), device.exact) == (8, True)


def test_a_small_launch_is_left_alone(program, device):
    assert (program({"bytes": 1024}, {}), device.sandboxes) == (4, 0)


def test_a_tuner_that_fails_leaves_the_program_running(program):
    def out_of_memory(*_):
        raise MemoryError("no room")

    with pytest.warns(TilesatWarning, match="no room.*runs untuned"):
        assert program({"Sandbox": out_of_memory}, {}, on_error="stock") == 4


@pytest.mark.parametrize("launcher", [written, under_inductor])
@pytest.mark.parametrize("trouble", [None, "a form does not compile", "the timing fails"])
def test_a_search_leaves_no_copies_behind(launcher, trouble, device, monkeypatch):
    def assemble(backend, source, metadata, options, chip, stock=CUDABackend.make_cubin):
        if options.num_warps == 2:
            raise RuntimeError(trouble)
        return stock(backend, source, metadata, options, chip)

    if trouble == "a form does not compile":
        monkeypatch.setattr(CUDABackend, "make_cubin", assemble)
    elif trouble:
        monkeypatch.setattr(Clock, "milliseconds", lambda *_: 1 / 0)
    launch = launcher(monkeypatch)
    fails = trouble == "the timing fails"
    warns = pytest.warns(TilesatWarning, match="runs untuned") if fails else nullcontext()
    with tilesat.install(on_error="stock" if fails else "raise", tune=True), no_collector(), warns:
        leaving_no_frames(lambda: launch(Tensor(tl.float32), Tensor(tl.float32)))
        assert [copy() for copy in device.copies] == [None]


@gluon.jit
def with_no_layouts(x, y):
    at = gl.arange(0, 1024)
    gl.store(y + at, gl.load(x + at))


def test_a_kernel_that_only_we_can_lay_out_runs_untuned(device):
    x, y = Tensor(tl.float32), Tensor(tl.float32)
    with tilesat.install(on_error="raise", tune=True) as hook:
        leaving_no_frames(lambda: with_no_layouts[(4,)](x, y))
    [report] = hook.report().kernels
    assert (y.value, report.outcome) == (1, "changed")
    assert report.reason.startswith("not tuned: stock")


@pytest.mark.parametrize("promise", [{"batch_invariant": True}, {"strict_reduction_rblock": 64}])
def test_sums_whose_order_inductor_fixes_are_neither_solved_nor_tuned(promise, device, monkeypatch):
    launch = under_inductor(monkeypatch)
    sys.modules[HEURISTICS].CachingAutotuner.inductor_meta = promise
    with tilesat.install(on_error="raise", tune=True) as hook:
        launch(Tensor(tl.float32), Tensor(tl.float32))
    [report] = hook.report().kernels
    assert (report.name, report.outcome) == ("double", "passed_by")
    assert (hook.results, device.sandboxes, device.warps) == ([], 0, [4])


@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_a_launch_is_tuned_on_each_other_triton(version):
    script = "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    chosen = "stays_loaded or (written and takes_no_warps)"
    assert "3 passed" in run_with_triton(version, script, __file__, "-k", chosen)
