"""How well our model predicts libtpu's own layouts, and how long a solve takes.

The dumps are made with libtpu, or read from a folder with canonical/ and stock/ in it: the modules
from before and after inference, under the same file names.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from testkit.kernels.mosaic_tpu import KERNELS, shipped
from testkit.kernels.mosaic_tpu.dumps import CANONICAL, INFERRED, predictions
from testkit.kernels.mosaic_tpu.environment import PYTHON
from testkit.oracles.mosaic_tpu.recording import dumps_in
from tilesat.clients import Client
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler
from tilesat.encoders.mosaic_tpu import encoder
from tilesat.encoders.mosaic_tpu.targets import CHIPS


def compiled_dumps(kernels, chip):
    compiler = Compiler(PYTHON, (CANONICAL, INFERRED))
    for kernel in kernels:
        stages = compiler.compile(kernel.call(), chip).stages
        yield stages[CANONICAL], stages[INFERRED]


def report_predictions(dumps, chip):
    modules = [predictions(*pair, chip) for pair in dumps]
    values = [value for module in modules for value in module]
    wrong = Counter(value for value in values if value[1] != value[2])
    right = len(values) - wrong.total()
    print(f"{len(modules)} modules: {right} of {len(values)} layouts ({right / len(values):.2%})")
    for (op, ours, theirs), count in wrong.most_common(10):
        print(f"  {count} x {op}: predicted {ours}, libtpu has {theirs}")


def report_speed(kernels, chip):
    """Each module is solved once, from text to text, after a small one has warmed the imports."""
    client, times = Client(), []
    client.solve(kernels[0].bytecode, chip, cache=False)
    for kernel in kernels:
        text = encoder.parse(kernel.bytecode, kernel.name, chip).text()
        wall, cpu = time.perf_counter(), time.process_time()
        result = client.solve(text, chip, cache=False)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        times.append((result.stats["ops"], kernel.name, result.status, wall, cpu))
    for ops, name, status, wall, cpu in sorted(times, reverse=True)[:3]:
        print(f"{name:.40}: {ops} ops, {status} in {wall:.2f} s ({cpu:.2f} s of CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="?", type=Path)
    parser.add_argument("--chip", default="v5e", choices=CHIPS)
    arguments = parser.parse_args()
    chip, cases = arguments.chip, (KERNELS | shipped.CASES).values()
    kernels = [kernel for case in cases for kernel in case.kernels(chip)]
    report_speed(kernels, chip)
    folder = arguments.dumps
    report_predictions(dumps_in(folder).values() if folder else compiled_dumps(kernels, chip), chip)


if __name__ == "__main__":
    main()
