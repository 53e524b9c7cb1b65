"""Which of an autotuner's configs may still beat the best that has been timed.

A prediction errs alike for configs that are alike. So its errors are taken for a Gaussian process
over the configs, and each measurement corrects the predictions of those near it.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

WORTH_COMPILING = 0.004
"""The least share of the kernel's time that a config is expected to save."""
ERROR = 0.25
"""Of a prediction beside its list's others, as a standard deviation of its logarithm."""
_FIRST_REACH = 0.5
"""Until one is timed: how far behind the best a prediction may be, as a logarithm."""
_LIKENESS = 6
"""Errors have little in common across more doublings of a block than this."""
_DOUBLING = {"num_warps": 2.0, "num_stages": 0.5}
"""In those of a block."""
_NOISE, _NORMAL = 0.01, NormalDist()


def _distance(name: str, left: Any, right: Any) -> float:
    if not all(type(value) is int and value > 0 for value in (left, right)):
        return float(left != right)
    return _DOUBLING.get(name, 1) * abs(math.log2(left / right))


class Odds:
    """Configs are given as their settings by name, and go by their place among those."""

    def __init__(self, settings: Sequence[Mapping[str, Any]], error: float = ERROR) -> None:
        self._settings, self._error = settings, error
        self._columns: dict[int, list[float]] = {}

    def _covariances(self, timed: int) -> list[float]:
        """All share one more error, of any size."""
        if timed not in self._columns:
            mine = self._settings[timed]
            distances = (
                sum(_distance(name, mine.get(name), other.get(name)) for name in {*mine, *other})
                for other in self._settings
            )
            self._columns[timed] = [
                1 + self._error**2 * math.exp(-d / _LIKENESS) for d in distances
            ]
        return self._columns[timed]

    def promising(self, predicted: Mapping[int, float], measured: Mapping[int, float]) -> list[int]:
        """Of those with a prediction and no measurement, the likeliest first."""
        waiting = [config for config in predicted if config not in measured]
        if not measured:
            reach = min(predicted.values(), default=0) * math.exp(_FIRST_REACH)
            return sorted((c for c in waiting if predicted[c] <= reach), key=predicted.__getitem__)
        timed = list(measured)
        columns = np.array([self._covariances(config) for config in timed])
        among = columns[:, timed] + _NOISE**2 * np.eye(len(timed))
        weights = np.linalg.solve(among, columns[:, waiting])
        errors = np.log([measured[config] / predicted[config] for config in timed])
        expected = np.log([predicted[config] for config in waiting]) + errors @ weights
        variances = 1 + self._error**2 - (weights * columns[:, waiting]).sum(0)
        spreads = np.sqrt(variances.clip(min=_NOISE**2))
        leads = (math.log(min(measured.values())) - expected) / spreads
        savings = {
            config: spread * (lead * _NORMAL.cdf(lead) + _NORMAL.pdf(lead))
            for config, lead, spread in zip(waiting, leads, spreads, strict=True)
        }
        worthwhile = (config for config in waiting if savings[config] >= WORTH_COMPILING)
        return sorted(worthwhile, key=lambda config: -savings[config])
