"""Fits the prices in encoders/mosaic_tpu/targets.py to the bundles that libtpu schedules.

Each loop-free test kernel is compiled in stock's layouts, in ours and in a few drawn by lot. The
differences within a kernel, relative to its size, are fitted by robust least squares. The ten
ordinary kernels are left out. Nothing runs on a TPU.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS
from testkit.kernels.mosaic_tpu.dumps import encode
from testkit.kernels.mosaic_tpu.environment import PYTHON
from testkit.kernels.mosaic_tpu.sampling import module_with, sample_answers
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler
from tilesat.encoders.mosaic_tpu.targets import CHIPS, PRICES, Work
from tilesat.encoders.prices import repriced
from tilesat.solver.search import optimize
from tilesat.solver.verify import total_cost

KINDS = len(Work())
UNIT_PRICES = [Work(*row) for row in np.eye(KINDS, dtype=int).tolist()]
PRIOR = np.array(Work(25, 100, 33, 75, 25, 20, 25, 60, 150, 200, 200, 100, 300, 500))
"""Rough issue rates. Kinds that few kernels vary stay near them, and no move becomes free."""

PRIOR_WEIGHT = 0.12
OUTLIER = 0.1
"""Errors past this share of a schedule, such as a spill that starts or stops, count linearly."""


def measure(compiler, chip, samples):
    """For each kernel, rows of its work by kind and then its bundles. Stock's row is first."""
    tables = []
    for case in (KERNELS | OPERATIONS).values():
        [kernel] = case.kernels(chip)
        encoding = encode(kernel.bytecode, chip)
        flow = encoding.flow
        if encoding.baseline is None or any(flow.weight(step.op) > 1 for step in flow.steps):
            continue
        best = optimize.solve(encoding.problem, incumbent=encoding.baseline).assignment
        answers = [encoding.baseline, best, *sample_answers(encoding, samples)]
        rows = []
        for answer in dict.fromkeys(map(tuple, answers)):
            module = module_with(kernel.bytecode, encoding, answer)
            if bundles := compiler.compile(kernel.with_module(module).call(), chip).bundles:
                work = [total_cost(repriced(encoding.problem, u), answer) for u in UNIT_PRICES]
                rows.append([*work, bundles])
        if len(rows) > 1:
            tables.append(rows)
    return tables


def differences(tables):
    centred = [(t - t.mean(axis=0)) / t[:, -1].mean() for t in map(np.array, tables)]
    rows = np.concatenate(centred)
    return rows[:, :-1] / 100, rows[:, -1]


def fit(tables):
    work, bundles = differences(tables)

    def errors(logs):
        softened = (work @ (PRIOR * np.exp(logs)) - bundles) / OUTLIER
        softened = np.sign(softened) * np.sqrt(2 * np.sqrt(1 + softened**2) - 2)
        return np.concatenate([OUTLIER * softened, PRIOR_WEIGHT * logs])

    prices = PRIOR * np.exp(least_squares(errors, np.zeros(KINDS)).x)
    return Work(*map(round, prices))


def explained(tables, prices):
    """R squared, with each kernel priced by its own entry in `prices`."""
    parts = [differences([table]) for table in tables]
    errors = sum(((w @ p - b) ** 2).sum() for (w, b), p in zip(parts, prices, strict=True))
    return 1 - errors / sum((b**2).sum() for _, b in parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", nargs="+", default=["v5e"], choices=CHIPS)
    parser.add_argument("--samples", type=int, default=3, help="8 made the prices in use")
    parser.add_argument("--save", type=Path, help="a folder for the measurements, as JSON")
    arguments = parser.parse_args()
    compiler = Compiler(PYTHON)
    for chip in arguments.chips:
        tables = measure(compiler, chip, arguments.samples)
        if arguments.save:
            (arguments.save / f"{chip}.json").write_text(json.dumps(tables))
        held_out = [fit(tables[:n] + tables[n + 1 :]) for n in range(len(tables))]
        print(f"{chip}: {sum(map(len, tables))} schedules of {len(tables)} kernels")
        print(f"  fitted {fit(tables)}")
        print(f"  R2, each kernel priced by a fit to the others: {explained(tables, held_out):.2f}")
        print(f"  R2 of the prices in use: {explained(tables, [PRICES[chip]] * len(tables)):.2f}")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
