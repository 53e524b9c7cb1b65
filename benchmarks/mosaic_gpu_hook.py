"""Times the whole Mosaic GPU hook beside stock's `infer_layout`, on the same live modules.

In process, with no result cache, in CPU time. A new process lays out the `WARM_UP` kernels, which
are in none of the sets, and then each module of a set in a random order: that is its first sight.
It then sees them all again. Each figure is the median of a few such processes, for stock too.
With `--alone`, each module has processes of its own, which have built none of its tables.
"""

import argparse
import random
import statistics
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from itertools import batched
from multiprocessing import get_context

import numpy as np
from jax.experimental.mosaic.gpu import layout_inference

from testkit.kernels.mosaic_gpu import CASES, names_in, scaling
from testkit.kernels.mosaic_gpu.lowering import (
    as_argument,
    module_of,
    parsed,
    pretending,
)
from testkit.kernels.mosaic_gpu.shipped import shipped_modules
from tilesat.clients import mosaic_gpu

WARM_UP = ("unrolled_rows_4", "unrolled_attention_4")


def seconds(infer, text, arch):
    with parsed(text) as module, pretending(arch):
        start = time.process_time()
        infer(module, arch=as_argument(arch))
        return time.process_time() - start


def ours(text, arch, runs=5):
    return min(seconds(layout_inference.infer_layout, text, arch) for _ in range(runs + 1))


def hooked():
    return mosaic_gpu.install(on_error="raise", cache=False)


def in_turn(is_stock, warm_up, modules):
    """By name, each module's first time and its second."""
    with nullcontext() if is_stock else hooked():
        infer = layout_inference.infer_layout
        for module in warm_up:
            seconds(infer, *module)
        first = {name: seconds(infer, *module) for name, module in modules.items()}
        return {name: (first[name], seconds(infer, *module)) for name, module in modules.items()}


def one_run(is_stock, modules, seed, alone):
    order, times = random.Random(seed).sample(list(modules.items()), len(modules)), {}
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for part in batched(order, 1 if alone else len(order)):
            warm_up = list(cases(WARM_UP).values())
            times |= processes.submit(in_turn, is_stock, warm_up, dict(part)).result()
    return [times[name] for name in modules]


def compare(title, modules, alone, runs=5):
    seeds = range(1 if alone else runs)
    times = [[one_run(side, modules, seed, alone) for side in (True, False)] for seed in seeds]
    stock, solved = 1e3 * np.median(times, axis=0)
    print(f"\n{title:28}{'first sight':>30}{'again':>30}")
    print(f"{'':28}" + f"{'stock ms':>10}{'tilesat ms':>12}{'ratio':>8}" * 2)
    for name, *sides in zip(modules, stock, solved, strict=True):
        cells = (f"{a:10.1f}{b:12.1f}{a / b:8.2f}" for a, b in zip(*sides, strict=True))
        print(f"{name:28}{''.join(cells)}")
    means = map(statistics.geometric_mean, (stock / solved).T)
    print(f"{'geometric mean':28}{''.join(f'{mean:30.2f}' for mean in means)}", flush=True)


def cases(names):
    return {name: (module_of(name), CASES[name].arch) for name in names}


def incomplete():
    print(f"\n{'incomplete (stock fails)':34}{'first ms':>10}{'warm ms':>12}")
    for name, (text, arch) in cases(names_in("incomplete")).items():
        first = seconds(layout_inference.infer_layout, text, arch)
        print(f"{name:34}{1e3 * first:10.1f}{1e3 * ours(text, arch):12.1f}", flush=True)


def growth(hook):
    print(f"\n{'growth':34}{'ops':>10}{'ms':>12}{'peak MiB':>10}")
    for steps in (120, 1200):
        name = f"unrolled_attention_{steps}"
        if name not in CASES:
            scaling.unrolled_attention(steps)
        text, arch = cases([name])[name]
        taken = ours(text, arch, runs=2)
        hook.results.clear()
        tracemalloc.start()
        seconds(layout_inference.infer_layout, text, arch)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        print(f"{name:34}{hook.results[-1].stats['ops']:10}{1e3 * taken:12.1f}{peak:10.1f}")


UNROLLED = ("unrolled_attention_120", "unrolled_rows_40")
SECTIONS = {
    "realistic": lambda _, alone: compare("realistic", cases(names_in("realistic")), alone),
    "incomplete": lambda *_: incomplete(),
    "shipped": lambda _, alone: compare("shipped", shipped_modules(), alone),
    "unrolled": lambda _, alone: compare("unrolled", cases(UNROLLED), alone, runs=1),
    "growth": lambda hook, _: growth(hook),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--alone", action="store_true", help="a new process for each module")
    asked = parser.parse_args()
    with hooked() as installed:
        for section in asked.sections or SECTIONS:
            SECTIONS[section](installed, asked.alone)
