"""Fits the weights of Triton's cost model to times measured on a GPU.

    python benchmarks/triton_fit.py                    fit the recorded times, and cross-validate
    python benchmarks/triton_fit.py --write            and replace the product's weights
    python benchmarks/triton_fit.py --measure FILE     on an H100 or H200: time modules into FILE
    python benchmarks/triton_fit.py --record FILE      count those modules' work, and record it

None of the kernels that triton_kernels.py times is among those fitted on.
"""

import argparse
import json
import lzma
from functools import partial
from pathlib import Path

import numpy as np
from triton_gpu import timing
from triton_gpu.training import training_cases

from tilesat.encoders.encoding import Wishes
from tilesat.encoders.source import Limits
from tilesat.encoders.triton import encoder, targets
from tilesat.encoders.triton.costs import total_work
from tilesat.encoders.triton.targets import Work

RECORD = Path(__file__).parent / "triton_gpu" / "timings.json"
WEIGHTS = Path(encoder.__file__).with_name("weights.json")
ANSWERS, REPEATS, FOLDS = 10, 24, 5
OVERLAPS = (1, 1.5, 2, 3, 4)
MARGINS = np.arange(0, 0.16, 0.01)
SLOWER = 0.98
"""The margin is the least at which no more than `RISK` of the kernels fall below this speed."""
RISK = 0.01

# Cycles of one multiprocessor, by the hardware's rates. The fit starts here and is pulled back
# gently, which settles the weights that the data says little about.
PRIOR = np.array(
    Work(
        arithmetic=0.25,
        loads=1,
        load_lines=0.5,
        load_sectors=0.125,
        stores=1,
        store_lines=0.5,
        store_sectors=0.5,
        shuffles=1,
        barriers=2,
        shared_accesses=0.5,
        wavefronts=1,
        crowding=0.25,
        traffic=2,
        cached=0.7,
        matrix=0.4,
    )
)
PULL, OUTLIER = 0.01, 0.03
FLOOR = np.isin(Work._fields, targets.FLOOR)


def measure(cases, path, answers=ANSWERS):
    found = timing.alternatives_of(cases, answers)
    import torch

    kernels = {}
    for name, alternatives in found.items():
        case = cases[name]
        problem = case.problem()
        compiled = [timing.compile_module(case, answer.module) for answer in alternatives]
        times = timing.microseconds([partial(case.launch, problem, k) for k in compiled], REPEATS)
        kernels[name] = [
            {"module": answer.module, "stock": answer.stock, "us": us, "regs": kernel.n_regs}
            for answer, kernel, us in zip(alternatives, compiled, times, strict=True)
        ]
    data = {"gpu": torch.cuda.get_device_name(), "kernels": kernels}
    Path(path).write_bytes(lzma.compress(json.dumps(data).encode(), preset=1))


def work_of(module):
    graph = encoder.parse(module, "<module>", None).graph(Limits())
    encoding = encoder.encode(graph, Wishes(checking=True))
    return [float(f"{amount:.5g}") for amount in total_work(encoding.problem, encoding.stated())]


def record(path):
    """One line a kernel. Each answer is its microseconds, then its work. Stock's is first."""
    data = json.loads(lzma.decompress(Path(path).read_bytes()))
    lines = [f'"gpu": "{data["gpu"]}"', f'"work": {json.dumps(Work._fields)}']
    for name, answers in data["kernels"].items():
        answers.sort(key=lambda answer: not answer["stock"])
        rows = [[round(answer["us"], 2), *work_of(answer["module"])] for answer in answers]
        lines.append(f'"{name}": {json.dumps(rows, separators=(",", ":")).replace(".0,", ",")}')
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def predicted(work, weights, overlap):
    floor, rest = work @ (weights * FLOOR), work @ (weights * ~FLOOR)
    return (floor**overlap + rest**overlap) ** (1 / overlap)


def fit(kernels, overlap):
    """Robust least squares on the logarithm of each time over its kernel's mean, by Gauss-Newton.

    Returns the weights and the mean error.
    """
    rows = np.concatenate(kernels)
    times, work = rows[:, 0], rows[:, 1:]
    owner = np.repeat(np.eye(len(kernels)), [len(kernel) for kernel in kernels], axis=0)

    def centred(values):
        return values - owner @ (owner / owner.sum(0)).T.dot(values)

    logs = np.log(PRIOR)
    for _ in range(60):
        weights = np.exp(logs)
        time = predicted(work, weights, overlap)[:, None]
        parts = np.where(
            FLOOR, (work @ (weights * FLOOR))[:, None], (work @ (weights * ~FLOOR))[:, None]
        )
        slopes = centred(work * weights * parts ** (overlap - 1) / time**overlap)
        errors = centred(np.log(times / time[:, 0]))
        trusted = slopes.T / np.hypot(1, errors / OUTLIER)
        curvature = trusted @ slopes + PULL * np.eye(len(logs))
        logs += np.linalg.solve(curvature, trusted @ errors - PULL * (logs - np.log(PRIOR))) / 2
    return 100 * weights / Work(*weights).traffic, np.abs(errors).mean()


def choices(kernels, weights, overlap):
    """For each kernel, the model's predictions, and its favourite's predicted gain and speed-up."""
    for kernel in kernels:
        costs, times = predicted(kernel[:, 1:], weights, overlap), kernel[:, 0]
        yield costs, 1 - costs.min() / costs[0], times[0] / times[costs.argmin()]


def report(write):
    data = json.loads(RECORD.read_text())
    gpu, names = data.pop("gpu"), data.pop("work")
    if tuple(names) != Work._fields:
        raise SystemExit("the kinds of work have changed: measure and record again")
    kernels = [np.array(rows) for rows in data.values()]
    overlap = min(OVERLAPS, key=lambda overlap: fit(kernels, overlap)[1])
    weights, error = fit(kernels, overlap)
    print(f"{sum(map(len, kernels))} answers of {len(kernels)} kernels, timed on an {gpu}")
    print(f"overlap {overlap}, mean error {error:.1%} of a time relative to its kernel's others")
    unseen, held_out = [], []
    for fold in range(FOLDS):
        others = [kernel for n, kernel in enumerate(kernels) if n % FOLDS != fold]
        held_out += kernels[fold::FOLDS]
        unseen += choices(kernels[fold::FOLDS], fit(others, overlap)[0], overlap)
    costs, gains, speeds = zip(*unseen, strict=True)
    print(f"\non kernels left out of the fit, in {FOLDS} folds:")
    for least in (0.02, 0.05, 0.1):
        right, total = timing.agreement(zip(costs, [k[:, 0] for k in held_out], strict=True), least)
        print(f"  {right / total:.0%} of {total} pairs {least:.0%} or more apart are in order")
    outcomes = {margin: np.where(np.array(gains) > margin, speeds, 1) for margin in MARGINS}
    margin = next((m for m in MARGINS if (outcomes[m] < SLOWER).mean() <= RISK), MARGINS[-1])
    for tried in dict.fromkeys([0, margin]):
        mean, slower = np.exp(np.log(outcomes[tried]).mean()), (outcomes[tried] < SLOWER).sum()
        worst = outcomes[tried].min()
        print(f"  margin {tried:.0%}: {mean:.3f}x, worst {worst:.2f}x, {slower} below {SLOWER}x")
    best = np.exp(np.mean([np.log(kernel[0, 0] / kernel[:, 0].min()) for kernel in kernels]))
    print(f"  the fastest of each kernel's answers: {best:.3f}x\n")
    fitted = {"version": 1, "gpu": gpu, "margin": round(float(margin), 2), "overlap": overlap}
    fitted["weights"] = dict(zip(Work._fields, weights.round(2).tolist(), strict=True))
    print(text := json.dumps(fitted, indent=2))
    if write:
        WEIGHTS.write_text(text + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--measure", metavar="FILE")
    parser.add_argument("--record", metavar="FILE")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.measure:
        measure(training_cases(), arguments.measure)
    else:
        if arguments.record:
            record(arguments.record)
        report(arguments.write)
