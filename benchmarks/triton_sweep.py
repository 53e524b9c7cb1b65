"""Runs our best answers for irregular Triton and Gluon kernels on the emulator. Needs no GPU.

Exits with 1 if a kernel has no answer, or one that Triton rejects or computes wrongly.
"""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from functools import partial
from itertools import product

import pebble
import triton

from testkit.harness.triton_forms import verdicts
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.irregular import Irregular
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.staged import Staged

GENERATORS = {"Triton": Irregular, "Gluon": partial(Irregular, gluon=True), "staged": Staged}


def attempt(seed, kind, answers):
    program, name = GENERATORS[kind](seed), f"irregular_{seed}"
    try:
        lowered(as_case(program, name, blocks=2))
    except RuntimeError:
        return ["kernels that Triton fails on before tilesat sees them"]
    found = verdicts(program, name, answers, reswizzle=kind == "staged" and seed % 2 == 1)
    return ["exact answers" if exact else "WRONG" for exact in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="kernels of each kind")
    parser.add_argument("--answers", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    kernels = list(product(range(options.first, options.first + options.count), GENERATORS))
    outcomes = Counter()
    with pebble.ProcessPool(options.jobs, context=multiprocessing.get_context("spawn")) as pool:
        futures = [pool.schedule(attempt, [*k, options.answers], timeout=120) for k in kernels]
        for (seed, kind), future in zip(kernels, futures, strict=True):
            error = future.exception()
            outcomes.update(found := ["FAILED"] if error else future.result())
            if any(map(str.isupper, found)):
                print(f"seed {seed}, {kind}: {error or found!s:.300}", flush=True)
    print(f"Triton {triton.__version__}: {dict(outcomes)}")
    return any(map(str.isupper, outcomes))


if __name__ == "__main__":
    sys.exit(main())
