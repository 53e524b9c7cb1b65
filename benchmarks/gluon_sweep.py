"""Holds our verdicts on generated Gluon kernels against Triton's lowering. Needs no GPU.

Exits with 1 if any count in capitals is not zero.
"""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import triton

import tilesat.encoders.triton.amd.ops
import tilesat.encoders.triton.encoder
import tilesat.service.engine  # noqa: F401 (or each compilation's process would import them)
from testkit.harness.gluon_lowering import verdict
from testkit.kernels.triton.hard_paths import FAMILIES, hard_path


def show(seed, names):
    draft = hard_path(seed, names)
    print(f"{draft.source}# {draft.target}, {draft.warps} warps, {draft.blocks} blocks")
    print(*verdict(seed, *names), sep=": ")


def sweep(seeds, names, jobs, verbose):
    counts = Counter()
    with ProcessPoolExecutor(jobs) as pool:
        found = pool.map(verdict, seeds, *map(repeat, names))
        for seed, (outcome, reason) in zip(seeds, found, strict=True):
            draft = hard_path(seed, names)
            counts[outcome, draft.family] += 1
            if outcome.isupper() or (verbose and reason):
                kind = f"{draft.family}, {draft.target}, {'open' if draft.is_open else 'written'}"
                print(f"{seed} ({kind}) {outcome}: {' '.join(reason.split()):.300}", flush=True)
    print(f"Triton {triton.__version__}: {len(seeds)} kernels")
    for outcome in sorted({outcome for outcome, _ in counts}):
        each = {name: counts[outcome, name] for name in names if counts[outcome, name]}
        print(f"{sum(each.values()):6} {outcome}: {each}")
    return any(outcome.isupper() for outcome, _ in counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*FAMILIES], help=", ".join(FAMILIES))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="print each refusal too")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one kernel and its verdict")
    given = parser.parse_args()
    if given.show is None:
        drawn = range(given.first, given.first + given.count)
        sys.exit(sweep(drawn, given.families, given.jobs, given.verbose))
    show(given.show, given.families)
