"""Fits the ranker's trees, with scikit-learn. A kernel is an array with a row for each form: its
time, then its `Features.numbers`. Stock's form is first."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from tilesat.encoders.triton.ranker import comparisons
from tilesat.encoders.triton.targets import Work

TREES, LEAVES = 40, 300
CAUTION, THRESHOLD = 0.35, 0.025
OTHER_PAIRS = 0.3
"""What a pair weighs in which neither form is stock's."""
LARGEST_GAIN = 0.5
"""As a logarithm. A form that spills can be ten times as slow, and would outweigh the rest."""


def as_data(tree):
    nodes = {"feature": [], "number": [], "right": []}

    def visit(node):
        here, inner = len(nodes["right"]), tree.children_left[node] >= 0
        nodes["feature"].append(int(tree.feature[node]) if inner else -1)
        nodes["number"].append(round(tree.threshold[node] if inner else tree.value[node, 0, 0], 4))
        nodes["right"].append(0)
        if inner:
            visit(tree.children_left[node])
            nodes["right"][here] = len(nodes["right"]) - here
            visit(tree.children_right[node])

    visit(0)
    return nodes


def fit(kernels, prices):
    """What ranker.json holds. Every form of a kernel is compared with every other."""
    inputs, gains, weights = [], [], []
    for kernel in kernels:
        for number, base in enumerate(kernel):
            others = np.delete(kernel, number, 0)
            inputs.append(comparisons(others[:, 1:], base[1:], prices))
            gains.append(np.log(base[0] / others[:, 0]).clip(-LARGEST_GAIN, LARGEST_GAIN))
            weights.append(np.full(len(others), OTHER_PAIRS if number else 1.0))
    forest = ExtraTreesRegressor(
        TREES,
        max_leaf_nodes=LEAVES,
        min_samples_leaf=8,
        max_features=0.4,
        random_state=0,
        n_jobs=-1,
    ).fit(*map(np.concatenate, (inputs, gains, weights)))
    return {
        "version": 1,
        "caution": CAUTION,
        "threshold": THRESHOLD,
        "prices": dict(zip(Work._fields, prices.tolist(), strict=True)),
        "trees": [as_data(estimator.tree_) for estimator in forest.estimators_],
    }
