"""Whole training steps under `tilesat run --on-error raise`: their results, and their speed.

    python -m benchmarks.triton_steps [--modes MODE,...] [MODEL...]

Needs a GPU, torch, timm, transformers and liger-kernel. Each mode starts with empty caches, and
one model's modes run side by side, each with Inductor's usual compile workers.
`descent` is Inductor's coordinate descent. `replay` is `tune` again, with the server that the first
told. A difference is the norm of the error over the norm of stock's value: `eager`, which has no
`torch.compile`, shows what rounding alone does. A first step's seconds leave out its waits for the
GPU, and not those for a processor. `--alone` runs one process at a time, and only its first step.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

from testkit.harness.servers import serving

from .triton_field.turns import Turns
from .triton_field.workloads import WORKLOADS

STEPS, PROFILED, BFLOAT16_EPSILON = 3, 20, 2**-7
MODES = "eager,hook,tune,descent,replay"
SWITCHES = {"eager": "TORCH_COMPILE_DISABLE", "descent": "TORCHINDUCTOR_COORDINATE_DESCENT_TUNING"}


def liger():
    """A block made of Liger-Kernel's own ops."""
    from liger_kernel import transformers as ops

    width, words = 768, 16000
    norms = ops.LigerRMSNorm(width), ops.LigerLayerNorm(width, bias=True), ops.LigerDyT(width)
    layers = [torch.nn.Linear(width, size) for size in (width, width, words)]
    model = torch.nn.ModuleList([*norms, *layers]).cuda().bfloat16()
    x, labels = torch.randn(4096, width).cuda().bfloat16(), torch.randint(words, (4096,)).cuda()

    def step():
        rms, layer, dyt, gate, up, head = model
        h = x + ops.functional.liger_swiglu(gate(rms(x)), up(layer(x)))
        h = dyt(h) + ops.functional.liger_geglu(gate(h), up(h))
        loss = ops.LigerFusedLinearCrossEntropyLoss()(head.weight, layer(h), labels)
        loss = loss + ops.LigerCrossEntropyLoss()(head(rms(h)), labels)
        loss.backward()
        return loss

    step.model = model
    return step


def gpu_milliseconds(step):
    """Of Inductor's kernels in one step, and of all kernels."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED):
            step()
        torch.cuda.synchronize()
    times = {e.key: e.self_device_time_total / 1e3 / PROFILED for e in profile.key_averages()}
    return sum(t for key, t in times.items() if key.startswith("triton")), sum(times.values())


def train(model, mode, turns):
    turns.for_all_timing()
    torch.manual_seed(0)
    step, losses, gradients, seconds = (WORKLOADS | {"liger": liger})[model](), [], [], []
    optimizer = torch.optim.SGD(step.model.parameters(), lr=1e-3)
    for _ in range(STEPS):
        start = time.perf_counter()
        losses.append(step().detach().float().cpu())
        seconds.append(time.perf_counter() - start - turns.waited)
        grads = [p.grad for p in step.model.parameters() if p.grad is not None]
        gradients.append(torch.cat([grad.flatten().float().cpu() for grad in grads]))
        optimizer.step()
        optimizer.zero_grad()
    turns.meet("trained", name := f"{model}.{mode}")
    with turns.alone():
        times = gpu_milliseconds(step)
    results = [torch.stack(losses), gradients[0], gradients[-1]]
    torch.save((results, seconds[0], *times), turns.folder / f"{name}.pt")
    turns.meet("timed", name)


def first_step(model, mode):
    step = (WORKLOADS | {"liger": liger})[model]()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    print(f"{model:7}{mode:8}first step {time.perf_counter() - start:5.1f} s", flush=True)


def run_together(models, modes, folder, url, *child_flags):
    turns, processes = Turns(tempfile.mkdtemp(dir=folder)), {}
    for model, mode in ((model, mode) for model in models for mode in modes):
        own = turns.folder / f"{model}.{mode}"
        command = [sys.executable, "-m", __spec__.name, "--child", turns.folder, model, mode]
        command += child_flags
        if mode in ("hook", "tune", "replay"):
            tuning = ["--tune", *["--server", url] * bool(url)] * (mode != "hook")
            flags = ["--on-error", "raise", "--report", f"{own}.json", *tuning]
            command = ["tilesat", "run", *flags, "--", *command]
        caches = "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME"
        variables = dict.fromkeys(caches, str(own))
        variables |= {SWITCHES[mode]: "1"} if mode in SWITCHES else {}
        processes[own.name] = subprocess.Popen(command, env=os.environ | variables)
    turns.gather("trained", processes)
    turns.gather("timed", processes)
    return {name: turns.folder / name for name, process in processes.items() if not process.wait()}


def compare(model, modes, paths, shown=None):
    """Prints a line for each mode. True if none fell back, and all agree with stock."""
    if missing := [mode for mode in modes if f"{model}.{mode}" not in paths]:
        print(f"{model}: {', '.join(missing)} failed")
        return False
    runs = {mode: torch.load(f"{paths[f'{model}.{mode}']}.pt") for mode in modes}
    wanted, _, stock_triton, stock_all = runs["stock"]
    right, rounding = True, [BFLOAT16_EPSILON] * len(wanted)
    for mode, (results, first, in_triton, in_all) in runs.items():
        errors = [float((a - b).norm() / b.norm()) for a, b in zip(results, wanted, strict=True)]
        if mode == "eager":
            rounding = list(map(max, errors, rounding))
        line = f"{model:7}{mode:8}first step {first:4.0f} s, whole step {stock_all / in_all:.3f}x"
        line += f", Triton {stock_triton / in_triton:.3f}x" if in_triton else ""
        line += "; losses {:.0e}, first and last gradients {:.0e} {:.0e}".format(*errors)
        if (report := Path(f"{paths[f'{model}.{mode}']}.json")).exists():
            kernels = json.loads(report.read_text())["kernels"]
            counts = Counter(kernel["outcome"] for kernel in kernels)
            timed = sum(bool(k["timings"]) and not k["tuned_earlier"] for k in kernels)
            line += f"; {dict(counts)}, {timed} timed"
            right &= counts["changed"] + counts["kept"] == len(kernels) > 0
            right &= all(error <= most for error, most in zip(errors, rounding, strict=True))
        if mode in (shown or modes):
            print(line, flush=True)
    return right


def one_by_one(models, modes):
    """With no server, which would be one more thing running."""
    with tempfile.TemporaryDirectory() as folder:
        pairs = (([model], [mode]) for model in models for mode in modes)
        return all(run_together(*pair, folder, None, "--alone") for pair in pairs)


def main(models, modes):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--workers", "6", stderr=subprocess.DEVNULL) as url,
    ):
        first, paths, verdicts = [mode for mode in modes if mode != "replay"], {}, []
        for model in models:
            paths |= run_together([model], first, folder, url)
            verdicts.append(compare(model, first, paths))
        if "replay" in modes:
            paths |= run_together(models, ["replay"], folder, url)
            verdicts += [compare(model, modes, paths, shown=["replay"]) for model in models]
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=["resnet", "vit", "qwen", "liger"])
    parser.add_argument("--modes", default=MODES, help="besides stock")
    parser.add_argument("--alone", action="store_true", help="with just the modes that are given")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        first_step(*given.models) if given.alone else train(*given.models, Turns(given.child))
    elif given.alone:
        sys.exit(not one_by_one(given.models, given.modes.split(",")))
    else:
        sys.exit(not main(given.models, ["stock", *given.modes.split(",")]))
