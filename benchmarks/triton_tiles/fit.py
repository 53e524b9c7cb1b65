"""Fits the prediction of a launch's seconds to recorded times. Needs scikit-learn, and no GPU.

python -m benchmarks.triton_tiles.fit            fit, and judge on kernels that are left out
python -m benchmarks.triton_tiles.fit --write    and replace the product's constants and trees
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.optimize import least_squares
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.triton_field.counting import compact
from benchmarks.triton_field.trees import as_data
from tilesat.clients.triton.tiles.odds import Odds
from tilesat.encoders.triton.prediction import durations
from tilesat.encoders.triton.prediction.durations import Constants, Durations, estimated
from tilesat.encoders.triton.prediction.workload import NAMES

TIMINGS = Path(__file__).with_name("timings.jsonl")
"""The names of the numbers, then a line for each launch. A config has two times in microseconds
and its `Workload.numbers`. The first ones are the author's list, and have `settings`."""
FOLDS, TREES, LEAVES, CORES, LONG_LIST = 6, 40, 500, 4, 12


def fit(launches):
    """What durations.json holds. What counts is each config's time beside its launch's others,
    and most for the fastest."""
    rows = np.vstack([launch["configs"] for launch in launches])
    seconds, numbers = rows[:, :2].mean(1) / 1e6, rows[:, 2:]
    group = np.repeat(range(len(launches)), [len(launch["configs"]) for launch in launches])
    kernels = [launch["kernel"] for launch in launches]
    crowd = np.bincount(group) * np.array(list(map(kernels.count, kernels)))
    fastest = np.array([seconds[group == number].min() for number in range(len(launches))])
    weights = (fastest[group] / seconds) ** 2 / np.sqrt(crowd[group])
    weights /= weights.mean()

    def centred(errors):
        return errors - (np.bincount(group, errors * weights) / np.bincount(group, weights))[group]

    def misfit(moves):
        pulls = moves - 1
        errors = np.log(estimated(numbers, moved(moves))[0] / seconds)
        return np.concatenate([*(np.sqrt(weights) * [centred(errors), errors / 4]), 0.3 * pulls])

    def moved(moves):
        return Constants(*np.multiply(Constants(), np.exp(moves - 1)))

    start = np.ones(len(Constants._fields))
    best = least_squares(misfit, start, loss="soft_l1", f_scale=0.1, diff_step=0.03, max_nfev=40)
    constants = Constants(*(float(f"{value:.4g}") for value in moved(best.x)))
    formula, facts = estimated(numbers, constants)
    forest = ExtraTreesRegressor(
        TREES, max_leaf_nodes=LEAVES, min_samples_leaf=4, max_features=0.35, random_state=0
    ).fit(facts, centred(np.log(seconds / formula)), weights)
    trees = [as_data(estimator.tree_) for estimator in forest.estimators_]
    return {"version": 1, "constants": constants._asdict(), "trees": trees}


def searched(settings, predicted, times):
    """The configs that the search times, if it gets their times in the order of their starts."""
    odds, measured, started = Odds(settings), {}, []
    while True:
        hopeful = odds.promising(dict(enumerate(predicted)), measured)
        started += [config for config in hopeful if config not in started][: CORES - len(started)]
        if not set(started) & set(hopeful):
            return list(measured)
        config = started.pop(0)
        measured[config] = times[config]


def judge(launches):
    """One of a config's times picks, and the other judges."""
    kernels = sorted({launch["kernel"] for launch in launches})
    speeds, ops, errors, timed = defaultdict(list), defaultdict(int), [], np.zeros(2)
    for unseen in (kernels[fold::FOLDS] for fold in range(FOLDS)):
        model = Durations(fit([launch for launch in launches if launch["kernel"] not in unseen]))
        for launch in (launch for launch in launches if launch["kernel"] in unseen):
            listed = np.array(launch["configs"][: len(launch["settings"])])
            (first, second), predicted = listed.T[:2], 1e6 * model.seconds(listed[:, 2:])
            errors += [*abs(np.log(predicted / second))]
            choices = {f"the best {n}": np.argsort(predicted)[:n] for n in (1, 3, 5, 8)}
            choices["the search"] = searched(launch["settings"], predicted, first)
            took = {name: second[min(some, key=first.item)] for name, some in choices.items()}
            ops[launch["op"]] += np.array([second[first.argmin()], took["the search"]])
            if len(listed) >= LONG_LIST:
                timed += len(choices["the search"]), len(listed)
                for name, microseconds in took.items():
                    speeds[name].append(second[first.argmin()] / microseconds)
    print(f"{len(errors)} listed configs of {len(kernels)} kernels that the fit has not seen:")
    print(f"  half of the predictions are within {np.expm1(np.median(errors)):.0%}")
    print(f"speed beside timing all, on {len(speeds['the search'])} lists of {LONG_LIST} or more:")
    speeds[f"the search, on {len(ops)} whole ops"] = [all_ / ours for all_, ours in ops.values()]
    for name, each in speeds.items():
        print(f"  {name}: {geometric_mean(each):.3f}x, at worst {min(each):.2f}x")
    print(f"  the search times {timed[0]:.0f} of those lists' {timed[1]:.0f} configs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--write", action="store_true")
    writes = parser.parse_args().write
    names, *recorded = map(json.loads, TIMINGS.read_text().splitlines())
    if tuple(names) != NAMES:
        raise SystemExit("the kinds of work have changed: record the times again")
    if writes:
        Path(durations.__file__).with_suffix(".json").write_text(compact(fit(recorded)) + "\n")
    judge(recorded)
