"""Compiles a kernel's alternatives on all cores, and times them in turn on the GPU."""

import hashlib
import multiprocessing
import random
import tempfile
from pathlib import Path

import numpy as np

from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client

FOLDER = Path(tempfile.gettempdir(), "tilesat-alternatives")
_cases = {}


def compile_module(case, module):
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"{hashlib.sha256(module.encode()).hexdigest()[:24]}.ttgir"
    path.write_text(module)
    return case.compile(ttgir=path)


def _solve(job):
    name, count = job
    return Client().solve(lowered(_cases[name]), alternatives=count, cache=False).alternatives


def cost_of(module):
    return Client().check(module).cost


def warm_launcher(kernel):
    """Triton builds a C launcher for each signature, which takes as long as the kernel."""
    from triton.backends.nvidia.driver import CudaLauncher

    CudaLauncher(kernel.src, kernel.metadata)


def _compile(job):
    name, module, first = job
    kernel = compile_module(_cases[name], module)
    if first:
        warm_launcher(kernel)


def in_parallel(function, jobs):
    """Must come before this process uses the GPU, since the workers are forked."""
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(function, jobs, chunksize=1)


def alternatives_of(cases, count):
    """For each case, its best answers, already in Triton's cache."""
    _cases.update(cases)
    found = dict(zip(cases, in_parallel(_solve, [(name, count) for name in cases]), strict=True))
    jobs = [(name, a.module, n == 0) for name in found for n, a in enumerate(found[name])]
    in_parallel(_compile, sorted(jobs, key=lambda job: not job[2]))
    return found


def microseconds(launches, repeats):
    """The mean of the middle half of each launch's times, with the cache flushed before each.

    The order is shuffled every round: a launch's place in the queue is worth a microsecond or two.
    """
    import torch

    flush = torch.empty(1 << 26, dtype=torch.int32, device="cuda")
    order, shuffle = list(range(len(launches))), random.Random(0).shuffle
    events = [[] for _ in launches]
    for launch in launches:
        launch()
    for _ in range(repeats):
        shuffle(order)
        for number in order:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            # Twice, so that the host is always ahead of the GPU.
            flush.zero_()
            flush.zero_()
            start.record()
            launches[number]()
            end.record()
            events[number].append((start, end))
    torch.cuda.synchronize()
    times = np.sort([[1e3 * start.elapsed_time(end) for start, end in own] for own in events])
    return times[:, repeats // 4 : repeats - repeats // 4].mean(1).tolist()


def agreement(pairs, least=0.02):
    """Of the pairs of one kernel's answers whose times differ by `least` or more, how many the
    model puts in the right order, and how many there are. `pairs` has costs and times by kernel."""
    right = total = 0
    for costs, times in pairs:
        slower = np.divide.outer(times, times) > 1 + least
        total += slower.sum()
        right += (slower * (np.sign(np.subtract.outer(costs, costs)) + 1) / 2).sum()
    return right, total
