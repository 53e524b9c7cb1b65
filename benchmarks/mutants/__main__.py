"""Mutates a seeded sample of the rules and the solver, and says which mutants the tests catch.

    python -m benchmarks.mutants --seed 1 --count 120

A first run surveys which test runs which line. The files on disk never change, so a test that
solves in another process catches nothing, and the count is a lower bound.
"""

import argparse
import re
from collections import Counter

from testkit.harness.missing import ROOT

from .sample import AREAS, FILES, draw
from .survey import survey
from .trial import catcher, covering, within

TESTS = [
    "tests/solver/test_*.py",
    "tests/solver/search/test_*.py",
    "tests/solver/explain/test_*.py",
    "tests/encoders/**/test_*.py",
    "tests/service/explain/test_*.py",
    "tests/clients/test_mosaic_gpu.py",
    "tests/clients/triton/test_hook.py",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=120)
    parser.add_argument("--seconds", type=float, default=10, help="of tests for each mutant")
    parser.add_argument("--only", default="", help="a regex for the mutants to try")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="patterns of test files")
    options = parser.parse_args()
    test_files = sorted({file for pattern in options.tests for file in ROOT.glob(pattern)})
    tests = [test for file in test_files for test in survey(file)]
    tried, caught = Counter(), Counter()
    for drawn in draw(options.seed, options.count):
        if not re.search(options.only, str(drawn)):
            continue
        files = within(candidates := covering(drawn, tests), options.seconds)
        failure = files and catcher(drawn, files)
        tried[FILES[drawn.file]] += 1
        caught[FILES[drawn.file]] += bool(failure)
        ran = f"{sum(map(len, files.values()))} of the {len(candidates)} tests that reach it passed"
        print(f"{'caught' if failure else 'MISSED'} {drawn}\n       {failure or ran}", flush=True)
    for area in AREAS:
        print(f"{area}: {caught[area]} of {tried[area]}")
    print(f"seed {options.seed}: {caught.total()} of {tried.total()} caught")


if __name__ == "__main__":
    main()
