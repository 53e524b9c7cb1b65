"""The first call of autotuned ops, forward and backward, and the speed of the kernels it picks.

    python -m benchmarks.triton_tiles [--cores 4] [--modes MODE,...] [OP...]

Needs a GPU, torch and fla-core. Each mode has a process of its own and empty caches, and one runs
at a time. They and tilesat's server are held to the same cores.

stock    Triton as it is
threads  every config is first compiled under triton.AsyncCompileMode
tune     tilesat.install(tune=True)
replay   the same again, with the server that the first told. It then times its kernels afresh, in
         turn with stock's, from a cold cache
"""

import argparse
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import torch
import triton
from triton.compiler import CompiledKernel
from triton.runtime import Autotuner

from benchmarks.triton_gpu.timing import microseconds
from testkit.harness.servers import serving
from tilesat.clients import triton as tilesat
from tilesat.clients.triton.autotuning.jit import launch

from .ops import OPS, UNSEEN, training_step

MODES = "stock,threads,tune,replay"
REPEATS, ROUNDING = 30, 2**-7


def compile_in_threads():
    prune = Autotuner.prune_configs

    def pruned(autotuner, named):
        configs, cores = prune(autotuner, named), len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(cores) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for config in configs:
                settings = named | config.all_kwargs() | {"warmup": True}
                autotuner.fn.run(*autotuner.nargs.values(), **settings)
        return configs

    Autotuner.prune_configs = pruned


def launches_of(step):
    """Triton's, in a step that has nothing left to tune."""
    found, stock = [], CompiledKernel.launch_metadata

    def record(kernel, grid, stream, *arguments):
        found.append(partial(launch, grid, kernel, arguments))
        return stock(kernel, grid, stream, *arguments)

    step()
    with patch.object(CompiledKernel, "launch_metadata", record):
        step()
    return found


def beside_stock(step, hook, stocks_cache):
    """Each launch's name, and its microseconds under stock and under the hook."""
    ours = launches_of(step)
    hook.uninstall()
    os.environ["TRITON_CACHE_DIR"] = str(stocks_cache)
    for autotuner in (each for each in gc.get_objects() if issubclass(type(each), Autotuner)):
        autotuner.cache.clear()
    pairs = zip(launches_of(step), ours, strict=True)
    return [(pair[0].args[1].name, *microseconds(pair, REPEATS)) for pair in pairs]


def first_call(op, mode, folder, url):
    own = folder / f"{op}.{mode}"
    os.environ.update(TRITON_CACHE_DIR=str(own), XDG_CACHE_HOME=str(own))
    if mode == "threads":
        compile_in_threads()
    hook = tilesat.install(url, "raise", tune=True) if mode in ("tune", "replay") else None
    step = training_step(op)
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = step()
    torch.cuda.synchronize()
    made = {"seconds": time.perf_counter() - start, "results": [each.cpu() for each in results]}
    if hook:
        made["kernels"] = (report := hook.report()).kernels
        Path(f"{own}.json").write_text(report.model_dump_json())
    if mode == "replay" and (stocks_cache := folder / f"{op}.stock").exists():
        made["launches"] = beside_stock(step, hook, stocks_cache)
    torch.save(made, f"{own}.pt")


def told(op, mode, made, stock):
    """Prints a line, and returns whether the mode did what it must."""
    line, is_right = f"{op:20}{mode:8}{made['seconds']:6.1f} s", True
    if stock:
        pairs = zip(made["results"], stock["results"], strict=True)
        errors = [(a.float() - b.float()).norm() / b.float().norm() for a, b in pairs]
        error = float(torch.stack(errors).max())  # Python's `max` would pass a NaN by.
        line += f", {stock['seconds'] / made['seconds']:4.1f}x, off by {error:.0e}"
        is_right = error <= ROUNDING
    if kernels := made.get("kernels"):
        fates = Counter(c.fate for k in kernels for c in k.configs if not k.configs_earlier)
        forms = sum(len(kernel.timings) for kernel in kernels if not kernel.tuned_earlier)
        line += f"; configs {dict(fates)}, {forms} forms timed"
        is_right &= mode != "replay" or not (fates or forms)
    for name, theirs, ours in made.get("launches", ()):
        line += f"\n{'':4}{name:50}{theirs:8.1f} us to {ours:8.1f}"
    print(line, flush=True)
    return is_right


def main(ops, modes, folder, url):
    seconds, speeds, is_right = {mode: [] for mode in modes}, {}, True
    for op in ops:
        runs = {}
        for mode in modes:
            arguments = op, mode, folder, url
            child = multiprocessing.get_context("fork").Process(target=first_call, args=arguments)
            child.start()
            child.join()
            if child.exitcode:
                return False
            runs[mode] = made = torch.load(path := folder / f"{op}.{mode}.pt", weights_only=False)
            path.unlink()
            is_right &= told(op, mode, made, runs.get("stock"))
            seconds[mode].append(made["seconds"])
            if launches := made.get("launches"):
                speeds[op] = sum(each[1] for each in launches) / sum(each[2] for each in launches)
                print(f"{op:20}its kernels run at {speeds[op]:.3f}x", flush=True)
    for mode in modes[: modes.index("tune")] if "tune" in modes else ():
        ratios = [a / b for a, b in zip(seconds[mode], seconds["tune"], strict=True)]
        total = sum(seconds[mode]) / sum(seconds["tune"])
        print(f"first calls beside {mode}: {geometric_mean(ratios):.2f}x, {total:.2f}x in all")
    if speeds:
        print(f"kernels: {geometric_mean(speeds.values()):.3f}x, least {min(speeds.values()):.3f}x")
    return is_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    unseen = [path.partition(".")[0] for path in UNSEEN]
    parser.add_argument("ops", nargs="*", default=unseen, help=", ".join(OPS))
    parser.add_argument("--modes", default=MODES)
    parser.add_argument("--cores", type=int, default=4)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the caches and reports")
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: given.cores])
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving("--workers", str(given.cores), stderr=subprocess.DEVNULL) as server,
    ):
        sys.exit(not main(given.ops, given.modes.split(","), given.keep or Path(scratch), server))
