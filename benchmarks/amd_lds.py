"""LDS instructions and barriers on AMD, under stock Triton and under tilesat. Needs no GPU.

    python -m benchmarks.amd_lds [--all]

These are counts in the assembly, not times. `--all` retargets every Triton kernel of the tests.
"""

import os
import sys
import tempfile
import warnings

from testkit.kernels.triton import CASES
from testkit.oracles.amd.assembly import CHIPS, CORPUS, count, stock_and_solved


def main(everything):
    cases = CORPUS
    if everything:
        names = [n for n, case in CASES.items() if case.build and not case.fn.is_gluon()]
        cases = [(name, chip) for name in names for chip in CHIPS]
    print(f"{'kernel':22}{'chip':9}{'LDS':>12}{'barriers':>12}{'global accesses':>18}")
    worse = 0
    for name, chip in cases:
        before, after = map(count, stock_and_solved(CASES[name], chip)[:2])
        lds, barriers, accesses = (
            f"{old} -> {new}" for old, new in zip(before, after, strict=True)
        )
        print(f"{name:22}{chip:9}{lds:>12}{barriers:>12}{accesses:>18}", flush=True)
        worse += after.lds > before.lds or after.barriers > before.barriers
    print(f"{worse} of {len(cases)} have more LDS instructions or barriers than stock")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        main("--all" in sys.argv[1:])
