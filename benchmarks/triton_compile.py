"""What the hook adds to Triton's cold compile time. Needs no GPU.

    python -m benchmarks.triton_compile [--repeats N] [NAME...]

Each kernel is compiled in a forked child with empty caches, Triton's and tilesat's, and the hook's
default options. The child first compiles two unrelated kernels, which pays for imports and for
copying pages. Times are CPU seconds, ptxas included.
"""

import argparse
import os
import resource
import tempfile
import time
from contextlib import nullcontext
from statistics import geometric_mean

from testkit.kernels.triton import CASES
from testkit.kernels.triton.generated import generated
from tilesat.clients import triton

from .scaling.meter import in_child

OPENERS = (3, 9)
"""Seeds of generated kernels, of which one keeps its layouts and one changes."""


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_to_compile(cases, hooked):
    taken = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TRITON_CACHE_DIR": folder, "TILESAT_DATA_DIR": f"{folder}/tilesat"}
        with triton.install(on_error="raise") if hooked else nullcontext():
            for case in cases:
                start = cpu_seconds()
                case.compile()
                taken.append(cpu_seconds() - start)
    return taken


def after_openers(names, hooked):
    cases = [*map(generated, OPENERS), *[CASES[name] for name in names]]
    return seconds_to_compile(cases, hooked)[len(OPENERS) :]


def least(names, repeats):
    """For each kernel of one child, stock's least time and the hook's."""
    runs = [[in_child(after_openers, names, hooked) for hooked in (0, 1)] for _ in range(repeats)]
    return zip(
        *(map(min, zip(*side, strict=True)) for side in zip(*runs, strict=True)), strict=True
    )


def main(names, repeats):
    openers = list(map(generated, OPENERS))
    stock = [sum(seconds_to_compile(openers, hooked=False)) for _ in range(2)]
    added = sum(seconds_to_compile(openers, hooked=True)) - stock[1]
    print(f"the first two kernels of a process, imports included, take {added:.2f} s more\n")
    names = names or [name for name, case in CASES.items() if case.build and not case.fn.is_gluon()]
    print(f"{'kernel':20}{'stock':>9}{'hooked':>9}{'alone':>8}{'in turn':>9}")
    ratios = []
    for name, (before, after) in zip(names, least(names, repeats), strict=True):
        [(stock, hooked)] = least([name], repeats)
        ratios.append((hooked / stock, after / before))
        times = f"{stock * 1e3:6.0f} ms{hooked * 1e3:6.0f} ms"
        print(f"{name:20}{times}{ratios[-1][0]:7.2f}x{ratios[-1][1]:8.2f}x", flush=True)
    alone, in_turn = map(geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':38}{alone:7.2f}x{in_turn:8.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    main(given.names, given.repeats)
