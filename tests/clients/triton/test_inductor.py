"""The installed torch's own Inductor under the hook and the tuner. Only the GPU is scripted."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from testkit.harness.scripted import DROP, scripted, solved

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs torch, but no GPU")

PROGRAM = """
import json, os, sys
from contextlib import ExitStack
import torch
from torch._inductor import CompiledArtifact, standalone_compile
from torch._inductor.async_compile import AsyncCompile
from torch.fx.experimental.proxy_tensor import make_fx
from triton import knobs
from testkit.harness.fake_inductor import fake_inductor
from testkit.kernels.triton.tunable import double
from tilesat.clients import triton
from tilesat.clients.triton.autotuning import sandbox

def generated(x, w):
    y = torch.nn.functional.rms_norm(x, (256,), w)
    return y.softmax(1), y.t().contiguous()

def written(x, w):
    # Both are known to be aligned, so the launches share one autotuner.
    x, y = torch.empty_like(x), torch.empty_like(x)
    for source, target in [(x, y), (y, y)][: int(os.environ["LAUNCHES"])]:
        double[(256,)](source, target, XBLOCK=1024)
    return y

def saved(path):
    if mode == "stock":
        # Inductor cannot time kernels for tensors on the CPU while it compiles.
        options = {"config_patches": {"triton.autotune_at_compile_time": False}}
        graph = make_fx(generated)(*arguments)
        standalone_compile(
            graph, list(arguments), dynamic_shapes="from_example_inputs", options=options
        ).save(path=path, format="binary")
    return CompiledArtifact.load(path=path, format="binary")

def milliseconds(self, runs, samples):
    timed.extend(runs)
    return [0.01 if (run(self.arguments), warps[-1])[1] == 2 else 0.012 for run in runs]

sandbox.Sandbox.milliseconds, sandbox._bytes_a_millisecond = milliseconds, lambda device: 1e12
sandbox.obstacle = sandbox.is_capturing = lambda *given: None
sandbox.stream = sandbox.gpu_name = torch.cuda.current_device = lambda: 0
sandbox.can_hold = lambda size: held.append(size) or True
mode, timed, held, kernels, built = sys.argv[1], [], [], [], []

def listen(cache_hit, metadata, **event):
    if not cache_hit:
        built.append(metadata["name"])

knobs.compilation.listener = listen
with fake_inductor() as warps, ExitStack() as stack:
    if os.environ["TORCHINDUCTOR_COMPILE_THREADS"] != "1":
        AsyncCompile.warm_pool()
        AsyncCompile.wakeup()
        AsyncCompile.wait_pool_ready()
        assert AsyncCompile.use_process_pool()
    if mode != "stock":
        on_error = "stock" if mode == "lenient" else "raise"
        hook = stack.enter_context(triton.install(on_error=on_error, tune=mode == "tuned"))
    compiled = torch.compile(written if "LAUNCHES" in os.environ else generated)
    arguments = torch.randn(1024, 256), torch.randn(256)
    if "SAVED" in os.environ:
        compiled = saved(os.environ["SAVED"])
    for step in range(3):
        warps.clear()
        compiled(*arguments)
        assert step == 0 or len(timed) == before, "the first call must leave nothing to tune"
        before = len(timed)
    if mode != "stock":
        kernels = [kernel.model_dump() for kernel in hook.report().kernels]
found = {"warps": warps, "timed": len(timed), "held": held, "built": built, "kernels": kernels}
found["cached"] = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
print(json.dumps(found))
"""


@pytest.fixture(params=[(1, "1"), (2, "1"), (1, "0")], ids=["alone", "workers", "dynamic"])
def run(request, tmp_path):
    threads, static = request.param

    def run(mode, caches="caches", **variables):
        environment = os.environ | {
            **variables,
            "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / caches),
            "TRITON_CACHE_DIR": str(tmp_path / caches / "triton"),
            "TILESAT_DATA_DIR": str(tmp_path / "data"),
            "TORCHINDUCTOR_COMPILE_THREADS": str(threads),
            "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": static,
        }
        command, root = [sys.executable, "-c", PROGRAM, mode], Path(__file__).parents[3]
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_kernels_are_solved_over_stocks_caches_and_the_winners_are_what_runs(run):
    stock = run("stock")
    assert len(stock["warps"]) == 2 and 2 not in stock["warps"]
    hooked = run("hooked")
    assert hooked["warps"] == stock["warps"]
    assert len({kernel["name"] for kernel in hooked["kernels"]}) == 2
    assert "changed" in {kernel["outcome"] for kernel in hooked["kernels"]}
    first = run("tuned")
    assert first["timed"] and 2 in first["warps"]
    for caches in ("caches", "empty"):
        again = run("tuned", caches)
        assert (again["timed"], again["warps"]) == (0, first["warps"])


@pytest.mark.parametrize("run", [(2, "1"), (2, "0")], indirect=True, ids=["static", "dynamic"])
def test_inductors_workers_compile_every_form_while_the_graph_runs_on(run):
    tuned = run("tuned")
    assert 2 in tuned["warps"] and not tuned["built"]
    assert len(set(tuned["held"])) > 1, "two kernels' searches must have waited together"


def test_a_written_kernel_keeps_other_warps_only_while_it_is_not_launched_in_place(run):
    assert run("tuned", LAUNCHES="1")["warps"] == [2]
    assert run("tuned", LAUNCHES="2")["warps"] == [4, 4]


def test_a_graph_that_was_cached_in_an_outage_is_solved_by_the_next_good_run(run):
    def outcomes(mode):
        found = run(mode, TILESAT_URL=server.url)
        assert found["cached"] == next(hits)
        return {kernel["outcome"] for kernel in found["kernels"]}

    hits = iter([0, 1, 1])
    with scripted(DROP) as server:
        assert outcomes("lenient") == {"fallen_back"}
        server.replies = [solved]
        assert "changed" in outcomes("hooked")
        server.replies = [DROP]
        assert "fallen_back" not in outcomes("lenient")


def test_an_artefact_that_stock_saved_is_solved_when_it_is_loaded(run, tmp_path):
    path = str(tmp_path / "artefact")
    stock, hooked = run("stock", SAVED=path), run("hooked", "empty", SAVED=path)
    assert len({kernel["name"] for kernel in hooked["kernels"]}) == len(stock["warps"]) > 0


def test_batch_invariant_reductions_keep_stocks_layouts(run):
    if tuple(map(int, version("torch").split(".")[:2])) < (2, 13):
        pytest.skip("this torch has no such mode")
    kernels = run("tuned", TORCHINDUCTOR_BATCH_INVARIANT="1")["kernels"]
    passed_by = {(k["name"][:10], k["outcome"] == "passed_by") for k in kernels}
    assert passed_by == {("triton_per", True), ("triton_poi", False)}
