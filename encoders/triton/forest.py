"""Fitted regression trees, as `benchmarks/triton_field/trees.py` writes them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Numbers = NDArray[np.float64]


class Forest:
    """A tree is its nodes, each before its left subtree. A leaf's `feature` is -1, and its `number`
    is its answer. Any other node's is the threshold above which `right` follows."""

    def __init__(self, trees: list[dict[str, Any]]) -> None:
        sizes = [len(tree["feature"]) for tree in trees]
        self._roots = np.cumsum([0, *sizes[:-1]])
        self._feature, self._number, right = (
            np.concatenate([tree[name] for tree in trees])
            for name in ("feature", "number", "right")
        )
        self._right = right + np.arange(len(right))

    def answers(self, inputs: Numbers) -> Numbers:
        """A row for each row of the inputs, and a column for each tree."""
        count, width = inputs.shape
        nodes, flat = np.tile(self._roots, (count, 1)), inputs.ravel()
        starts = np.arange(0, count * width, width)[:, None]
        while (inner := (feature := self._feature.take(nodes)) >= 0).any():
            above = flat.take(starts + feature) > self._number.take(nodes)
            nodes = np.where(above, self._right.take(nodes), nodes + inner)
        found: Numbers = self._number[nodes]
        return found
