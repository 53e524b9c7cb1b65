"""Times the whole Mosaic GPU hook beside stock's `infer_layout`, on the same live modules.

In process, warm, with no result cache. Each figure is the least CPU time of a few runs.
"""

import argparse
import statistics
import time
import tracemalloc

from jax.experimental.mosaic.gpu import layout_inference

from testkit.kernels.mosaic_gpu import CASES, names_in, scaling
from testkit.kernels.mosaic_gpu.lowering import (
    STOCK_INFERENCE,
    as_argument,
    module_of,
    parsed,
    pretending,
)
from testkit.kernels.mosaic_gpu.shipped import shipped_modules
from tilesat.clients import mosaic_gpu


def seconds(infer, text, arch):
    with parsed(text) as module, pretending(arch):
        start = time.process_time()
        infer(module, arch=as_argument(arch))
        return time.process_time() - start


def ours(text, arch, runs=5):
    return min(seconds(layout_inference.infer_layout, text, arch) for _ in range(runs + 1))


def compare(title, modules, runs=3):
    print(f"\n{title:34}{'stock ms':>10}{'tilesat ms':>12}{'ratio':>8}")
    ratios = []
    for name, (text, arch) in modules.items():
        stock = min(seconds(STOCK_INFERENCE, text, arch) for _ in range(runs))
        solved = ours(text, arch)
        ratios.append(stock / solved)
        print(f"{name:34}{1e3 * stock:10.1f}{1e3 * solved:12.1f}{ratios[-1]:8.2f}", flush=True)
    print(f"{'geometric mean':56}{statistics.geometric_mean(ratios):8.2f}")


def cases(names):
    return {name: (module_of(name), CASES[name].arch) for name in names}


def incomplete(_):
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


SECTIONS = {
    "realistic": lambda _: compare("realistic", cases(names_in("realistic"))),
    "incomplete": incomplete,
    "shipped": lambda _: compare("shipped", shipped_modules()),
    "unrolled": lambda _: compare(
        "unrolled", cases(["unrolled_attention_120", "unrolled_rows_40"]), 1
    ),
    "growth": growth,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    with mosaic_gpu.install(on_error="raise", cache=False) as installed:
        for section in parser.parse_args().sections or SECTIONS:
            SECTIONS[section](installed)
