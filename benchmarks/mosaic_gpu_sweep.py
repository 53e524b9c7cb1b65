"""Compiles generated kernels with tilesat and with stock, and runs ours, emulated or on a GPU.

Exits with 1 if stock compiles a kernel that tilesat does not, if the lowering rejects one of our
answers, or if one computes a wrong result.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import sys
import warnings
from collections import Counter, defaultdict

import pebble

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

BLOCKS_ON_A_GPU = 64
"""Each is another chance for its warpgroups to race."""


class OutOfTime(BaseException):
    pass


@contextlib.contextmanager
def cpu_limit(seconds):
    def expire(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def with_stock(text, seconds):
    from testkit.kernels.mosaic_gpu.lowering import lower_annotated, stock_answer
    from tilesat.clients import Client

    try:
        with cpu_limit(seconds):
            answer = stock_answer(text)
        lower_annotated(answer)
    except OutOfTime:
        return "out of time"
    except Exception:
        return "fails"
    report = Client().check(answer, cache=False)
    return f"illegal ({report.conflict.constraints[0].rule})" if report.conflict else "compiles"


def outcome(case, module, options):
    import numpy as np

    from testkit.kernels.mosaic_gpu.lowering import lower_annotated
    from testkit.oracles.mosaic_gpu import emulate
    from tilesat.clients import mosaic_gpu

    inputs = case.inputs()
    expected = case.expected(inputs)
    if options.run:
        with mosaic_gpu.install(on_error="raise", repair=options.repair):
            actual = case.build()(*inputs)
    else:
        (actual,) = emulate(
            lower_annotated(module), inputs, [] if options.warpgroups else [expected]
        )
    is_right = np.array_equal(np.asarray(actual, np.float32), expected.astype(np.float32))
    return "right" if is_right else "WRONG"


def attempt(seed, options):
    import jax

    from testkit.kernels.mosaic_gpu.families import reached
    from testkit.kernels.mosaic_gpu.generator import generate
    from testkit.kernels.mosaic_gpu.lowering import modules_of
    from testkit.kernels.mosaic_gpu.warpgroups import generate_team
    from tilesat.clients import Client, LayoutConflict

    warnings.simplefilter("ignore")
    blocks = BLOCKS_ON_A_GPU if options.run else 1
    case = generate_team(seed, blocks) if options.warpgroups else generate(seed)
    detail, pairs = "", set()
    try:
        (text,) = modules_of(case.build(), jax.eval_shape(case.inputs))
    except Exception as error:
        return "not traced", "-", repr(error)[:100], pairs
    try:
        result = Client().solve(text, repair=options.repair)
        pairs = reached(result.module)
        ours = outcome(case, result.module, options)
    except LayoutConflict as conflict:
        ours = "unsat"
        detail = " ".join(step.rule for step in conflict.result.conflict.constraints)
    except Exception as error:
        ours, detail = "REJECTED", repr(error)[:300]
        if "CUDA_ERROR" in detail:  # The context is lost, and so would every later kernel be.
            print(seed, detail, flush=True)
            os._exit(1)
    if options.run or options.repair:
        return ours, "-", detail, pairs
    patience = options.stock_seconds * (5 if ours == "unsat" else 1)
    stock = with_stock(text, patience)
    return "LOST" if (ours, stock) == ("unsat", "compiles") else ours, stock, detail, pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--run", action="store_true", help="run on the GPU, instead of stock")
    parser.add_argument(
        "--warpgroups", action="store_true", help="one to three, with atomics and dynamic offsets"
    )
    parser.add_argument("--repair", action="store_true", default=None, help="even against hints")
    parser.add_argument("--stock-seconds", type=float, default=1.0, help="5x where we find unsat")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    outcomes, families = Counter(), defaultdict(set)
    seeds = range(options.first, options.first + options.count)
    with pebble.ProcessPool(options.jobs, context=multiprocessing.get_context("spawn")) as pool:
        futures = [pool.schedule(attempt, [seed, options], timeout=120) for seed in seeds]
        for seed, future in zip(seeds, futures, strict=True):
            try:
                ours, stock, detail, pairs = future.result()
            except Exception as error:
                ours, stock, detail, pairs = "CRASHED", "-", repr(error), set()
            outcomes[ours, stock] += 1
            if outcomes.total() % 250 == 0:
                print(f"after {outcomes.total()}: {dict(outcomes)}", flush=True)
            for rule, family in pairs:
                families[rule].add(family)
            if ours.isupper() or (options.verbose and (detail or "illegal" in stock)):
                print(f"seed {seed}: tilesat {ours}, stock {stock}: {detail}", flush=True)
    for rule, found in sorted(families.items()):
        print(f"{rule:22}{' '.join(sorted(found))}")
    for (ours, stock), count in sorted(outcomes.items()):
        print(f"{count:6}  tilesat {ours}, stock {stock}")
    return any(ours.isupper() for ours, _ in outcomes)


if __name__ == "__main__":
    sys.exit(main())
