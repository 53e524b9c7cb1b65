"""What the hook adds to Triton's cold compile time. Needs no GPU.

    python -m benchmarks.triton_compile [--repeats N]

Each compilation runs in a forked child with empty caches, Triton's and tilesat's, after both have
been imported and used once on another kernel. Times are CPU seconds, ptxas included.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from statistics import geometric_mean

from testkit.kernels.triton import CASES
from testkit.kernels.triton.generated import generated
from tilesat.clients import triton
from tilesat.clients.triton import stages


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compile_once(case, hooked):
    """The whole compilation, and the part of it spent in the solver."""
    inside, solved = [], stages.TritonHook.ask

    def timed(*arguments, **named):
        start = cpu_seconds()
        module = solved(*arguments, **named)
        inside.append(cpu_seconds() - start)
        return module

    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        stages.TritonHook.ask = timed
        hook = triton.install(on_error="raise", cache=False) if hooked else None
        start = cpu_seconds()
        case.compile()
        whole = cpu_seconds() - start
        if hook:
            hook.uninstall()
        stages.TritonHook.ask = solved
    return whole, sum(inside)


def compile_named(name, hooked):
    # The first compilation after a fork pays for copying pages.
    compile_once(generated(3), hooked=True)
    return compile_once(CASES[name], hooked)


def in_child(name, hooked):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(compile_named, (name, hooked))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    _, first = compile_once(generated(3), hooked=True)
    print(f"the first solve of a process, imports included: {first:.2f} s\n")
    print(f"{'kernel':20}{'stock':>9}{'hook':>9}{'added':>8}{'whole':>8}")
    added, wholes = [], []
    for name, case in CASES.items():
        if case.build and not case.fn.is_gluon():
            runs = [(in_child(name, False)[0], *in_child(name, True)) for _ in range(repeats)]
            stock, whole, hook = map(min, zip(*runs, strict=True))
            added.append(1 + hook / stock)
            wholes.append(whole / stock)
            times = f"{stock * 1e3:6.0f} ms{hook * 1e3:6.0f} ms"
            print(f"{name:20}{times}{hook / stock:8.1%}{whole / stock:7.2f}x")
    print(f"{'geometric mean':38}{geometric_mean(added) - 1:8.1%}{geometric_mean(wholes):7.2f}x")


if __name__ == "__main__":
    main()
