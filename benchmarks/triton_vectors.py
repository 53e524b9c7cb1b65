"""Holds the vector widths that tilesat expects against those that Triton emits. Needs no GPU.

python -m benchmarks.triton_vectors ~/.triton/cache

Compiles each .ttgir under the folder for sm_90. Exits with 1 if Triton is ever the wider.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import triton

from testkit.kernels.triton.case import TARGETS
from testkit.kernels.triton.lowering import context
from testkit.oracles.vectors import compared
from tilesat.encoders.triton import bridge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", default="*.ttgir", help="a pattern for the files")
    options = parser.parse_args()
    paths, places = sorted(options.folder.rglob(options.names)), Counter()
    for path in paths:
        ptx = triton.compile(str(path), target=TARGETS["sm_90"]).asm["ptx"]
        module = bridge.generic_form(bridge.load(path.read_text(), context()))
        for at, (ours, theirs) in compared(module, ptx).items():
            verdict = (
                "alike" if ours == theirs else "narrower" if max(ours) >= max(theirs) else "wider"
            )
            places[verdict] += 1
            if ours != theirs:
                print(f"{path}: at {at} we expect {ours} bytes, and Triton moves {theirs}")
    print(f"{len(paths)} kernels. Places by how Triton's accesses compare: {dict(places)}")
    return "wider" in places


if __name__ == "__main__":
    sys.exit(main())
