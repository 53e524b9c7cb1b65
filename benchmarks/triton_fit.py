"""Fits Triton's cost model and its ranker to times measured on a GPU. Needs scikit-learn.

python -m benchmarks.triton_fit                  fit the recorded times, and cross-validate
python -m benchmarks.triton_fit --write          and replace the product's weights and trees
python -m benchmarks.triton_fit --record FOLDER  first add what triton_models.py timed there
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.triton_field import trees, weights
from benchmarks.triton_field.counting import FIELD, OWN, compact, counted
from tilesat.encoders.triton import ranker
from tilesat.encoders.triton.targets import Work

PRODUCT = Path(ranker.__file__).parent
SLOWER, FOLDS = 0.97, 6


def workload(group):
    return group["kernel"].partition(".")[0]


def record(folder):
    """A workload that is recorded again replaces its earlier times."""
    new = counted(folder)
    old = map(json.loads, FIELD.read_text().splitlines()) if FIELD.exists() else []
    kept = [group for group in old if workload(group) not in set(map(workload, new))]
    FIELD.write_text("".join(f"{compact(group)}\n" for group in kept + new))


def forms(groups):
    return [np.array(group["forms"]) for group in groups]


def held_out_speeds(groups, prices):
    """For each kernel: what trees that never saw its workload choose, and its fastest form."""
    names = sorted(set(map(workload, groups)))
    for unseen in (names[fold::FOLDS] for fold in range(FOLDS)):
        seen = forms(group for group in groups if workload(group) not in unseen)
        model = ranker.Ranker(trees.fit(seen, prices))
        for kernel in forms(g for g in groups if workload(g) in unseen and g["launched"]):
            scores = model.rate(kernel[1:, 1:], kernel[0, 1:])[1]
            costs = kernel[:, 1 : 1 + len(prices)] @ prices
            scores[costs[1:] >= costs[0]] = 0
            chosen = 1 + scores.argmax() if scores.max() > 0 else 0
            yield kernel[0, 0] / kernel[chosen, 0], kernel[0, 0] / kernel[:, 0].min()


def report(write):
    groups = list(map(json.loads, FIELD.read_text().splitlines()))
    own = json.loads(OWN.read_text())
    del own["gpu"]
    if tuple(own.pop("work")) != Work._fields:
        raise SystemExit("the kinds of work have changed: measure and record again")
    kernels = [*forms(groups), *map(np.array, own.values())]
    error, overlap, prices = weights.fit(kernels)
    print(f"{sum(map(len, kernels))} forms in {len(kernels)} groups")
    print(f"the additive cost errs by {error:.1%} of a time relative to its group's others")
    fitted = {"version": 1, "overlap": overlap}
    fitted["weights"] = dict(zip(Work._fields, prices.tolist(), strict=True))
    print(text := json.dumps(fitted, indent=2))
    if write:
        (PRODUCT / "weights.json").write_text(text + "\n")
        (PRODUCT / "ranker.json").write_text(compact(trees.fit(forms(groups), prices)) + "\n")
    speeds, fastest = zip(*held_out_speeds(groups, prices), strict=True)
    slower = sum(speed < SLOWER for speed in speeds)
    print(f"the ranker, on {len(speeds)} kernels whose workloads it has not seen:")
    print(f"  {geometric_mean(speeds):.3f}x, worst {min(speeds):.2f}x, {slower} under {SLOWER}x")
    print(f"  the fastest of each kernel's forms: {geometric_mean(fastest):.3f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--record", metavar="FOLDER", type=Path)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.record)
    report(arguments.write)
