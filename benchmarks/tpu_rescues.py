"""What becomes of kernels drawn by lot under the hook, by the kind of op that is refused first.

Runs on Mosaic's open passes or, with --libtpu, on libtpu. Each kernel is judged for each chip.
"""

import argparse
import os
import tempfile
from collections import Counter

from testkit.kernels.mosaic_tpu.awkward import awkward
from testkit.kernels.mosaic_tpu.environment import PYTHON
from testkit.oracles.mosaic_tpu.open_passes import OpenPasses
from testkit.oracles.mosaic_tpu.verdicts import GOOD, Verdict, judge
from tilesat.clients.mosaic_tpu.libtpu.compiler import REGISTERS, Compiler
from tilesat.encoders.mosaic_tpu.targets import CHIPS


def report(verdicts):
    refused = [verdict for verdict in verdicts if verdict.kind]
    print("compiled:", dict(Counter(verdict.outcome for verdict in verdicts if not verdict.kind)))
    print("| First refused | Refused | Rescued | Explained | Neither |\n|---|---|---|---|---|")
    for kind, count in [*Counter(v.kind for v in refused).most_common(), ("all", len(refused))]:
        outcomes = Counter(v.outcome for v in refused if kind in (v.kind, "all"))
        rescued, explained = outcomes["rescued"], outcomes["explained"]
        print(f"| `{kind}` | {count} | {rescued} | {explained} | {count - rescued - explained} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=200_000, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--chips", nargs="+", default=["v5e", "v6e"], choices=CHIPS)
    parser.add_argument("--libtpu", action="store_true")
    arguments, verdicts = parser.parse_args(), {}
    compiler = Compiler(PYTHON, [REGISTERS]) if arguments.libtpu else OpenPasses(None, [REGISTERS])
    with tempfile.TemporaryDirectory() as os.environ["TILESAT_DATA_DIR"]:
        for seed in range(arguments.first, arguments.first + arguments.count):
            case = awkward(seed)
            for chip in arguments.chips:
                try:
                    verdict = judge(case, chip, compiler, alternatives=2)
                except Exception as error:  # It counts against us.
                    verdict = Verdict("not judged", "error", repr(error))
                verdicts[seed, chip] = verdict
                if verdict.outcome not in GOOD:
                    print(f"{seed} on {chip}: {verdict.outcome}: {verdict.detail:.200}", flush=True)
    for chip in arguments.chips:
        counts = Counter(v.outcome for (_, judged), v in verdicts.items() if judged == chip)
        print(f"{chip}: {dict(counts)}")
    report(list(verdicts.values()))


if __name__ == "__main__":
    main()
