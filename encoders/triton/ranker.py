"""Predicts how two answers' times compare, by trees that were fitted to real kernels.

The additive cost guides the search, but knows nothing of what hides behind what, nor of registers
and occupancy. `benchmarks/triton_fit.py` fits the trees, and writes ranker.json.
"""

import json
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from .features import NAMES
from .forest import Forest, Numbers
from .targets import FLOOR, Work

_KINDS = len(Work._fields)
_IS_FLOOR = np.isin(Work._fields, FLOOR)


def _described(answers: Numbers, prices: Numbers) -> tuple[Numbers, Numbers]:
    """What differs between a kernel's answers, and what they share. Ratios, as logarithms."""
    of = dict(zip(NAMES, answers.T, strict=True))
    paid = answers[:, :_KINDS] * prices
    floor, parts = paid[:, _IS_FLOOR].sum(1) + 1, paid[:, ~_IS_FLOOR].T
    rest = parts.sum(0) / floor
    own = [*(parts / floor + 0.02), rest + 0.02, np.cbrt(1 + rest**3)]
    own += [of["registers"] + 16, of["elements"], of["shared"] / of["warps"] + 256]
    for kind in ("load", "store"):
        pieces = of[f"{kind}_lines"], of[f"{kind}_sectors"]
        own += [(count + 1) / (of[f"{kind}s"] + 1) for count in pieces]
    common = [floor, of["warps"], of["trips"], 1 + (of["matrix"] > 0)]
    return np.log(own).T, np.log(common).T


def comparisons(answers: Numbers, base: Numbers, prices: Numbers) -> Numbers:
    """The trees' input for each answer, against one. Each is a row of `Features.numbers`."""
    own, common = _described(np.vstack([base, answers]), prices)
    return np.hstack([own[1:] - own[0], (own[1:] + own[0]) / 2, common[1:]])


class Ranker:
    def __init__(self, fitted: dict[str, Any]) -> None:
        self._caution: float = fitted["caution"]
        """How many of the trees' standard deviations are taken off a prediction."""
        self._threshold: float = fitted["threshold"]
        """The logarithm of the speed-up that must then be left."""
        self._prices = np.array(Work(**fitted["prices"]))
        self._forest = Forest(fitted["trees"])
        """Its answers are logarithms of speed-ups."""

    def rate(self, answers: Numbers, base: Numbers) -> tuple[Numbers, Numbers]:
        """Each answer's speed-up over `base`, and a score that is above 0 if it can be trusted."""
        gains = self._forest.answers(comparisons(answers, base, self._prices))
        gain, spread = gains.mean(1), gains.std(1)
        return np.exp(gain), gain - self._caution * spread - self._threshold


@cache
def fitted_ranker(name: str) -> Ranker:
    return Ranker(json.loads(resources.files(__package__).joinpath(name).read_bytes()))
