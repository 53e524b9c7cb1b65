"""Triton's own layouts, the model's and the tuner's, on an H100 or H200, side by side.

    python -m benchmarks.triton_kernels

Every kernel that is timed has first been checked against its reference.
"""

import os
import tempfile
from functools import partial
from statistics import geometric_mean

from benchmarks.triton_gpu import timing
from testkit.kernels.triton import CASES
from tilesat.clients import triton

ALTERNATIVES, REPEATS = 12, 100
KERNELS = {name: case for name, case in CASES.items() if case.build and not case.fn.is_gluon()}


def solved(case, **options):
    with triton.install(on_error="raise", **options):
        return case.compile()


def tuned(case, problem, **options):
    tuner = triton.tune(alternatives=ALTERNATIVES, on_error="raise", **options)(case.fn)
    return tuner[problem.grid](*problem.args, **case.constexprs, **case.options)


def compile_ahead(name):
    """Fills Triton's cache. This tuning times nothing, and has another key than the real one."""
    case = CASES[name]
    case.compile()
    solved(case)
    tuned(case, case.problem(), key=case.fn.arg_names[:1], do_bench=lambda launch: 1.0)


def checked(case, problem, kernel):
    for output in problem.outputs:
        output.fill_(77)
    case.launch(problem, kernel)
    problem.check()
    return partial(case.launch, problem, kernel)


def main():
    import torch

    timing.in_parallel(compile_ahead, list(KERNELS))
    found = timing.alternatives_of(KERNELS, ALTERNATIVES)

    print(f"{torch.cuda.get_device_name()}\n")
    print(f"{'kernel':20}{'stock':>10}{'model':>8}{'tuned':>8}")
    ranked, speeds = [], []
    for name, case in KERNELS.items():
        problem, answers = case.problem(), found[name]
        # The decorator chooses by timings of its own, so its choice is timed afresh here.
        kernels = [case.compile(), solved(case), tuned(case, problem)]
        kernels += [timing.compile_module(case, answer.module) for answer in answers]
        launches = [checked(case, problem, kernel) for kernel in kernels]
        stock, model, best, *times = timing.microseconds(launches, REPEATS)
        ranked.append(([timing.cost_of(answer.module) for answer in answers], times))
        speeds.append((stock / model, stock / best))
        same = "  (the model keeps stock's)" * (kernels[0].asm["ptx"] == kernels[1].asm["ptx"])
        print(f"{name:20}{stock:7.1f} us{stock / model:7.2f}x{stock / best:7.2f}x{same}")
    for label, summary in (("geometric mean", geometric_mean), ("worst", min)):
        model, best = map(summary, zip(*speeds, strict=True))
        print(f"{label:30}{model:7.3f}x{best:7.3f}x")
    print()
    for least in (0.02, 0.05, 0.1):
        right, total = timing.agreement(ranked, least)
        print(f"{right / total:.0%} of {total} pairs {least:.0%} or more apart are in order")

    case = CASES["gluon_staged"]
    problem, kernels = case.problem(), [case.compile(), solved(case, reswizzle=True)]
    stock, best = timing.microseconds([checked(case, problem, k) for k in kernels], REPEATS)
    print(f"\ngluon_staged: {stock:.1f} us, and {stock / best:.2f}x with reswizzle")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # The tuner remembers its choices in Triton's cache.
        os.environ["TRITON_CACHE_DIR"] = folder
        main()
