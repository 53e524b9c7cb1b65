"""Fits the additive cost's weights. A kernel is an array with a row for each form: its time, then
its work."""

import numpy as np

from tilesat.encoders.triton import targets
from tilesat.encoders.triton.targets import Work

OVERLAPS = (1, 1.5, 2, 3, 4)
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
PULL, OUTLIER = 1e-4, 0.03
"""The pull is for each kernel."""
FLOOR = np.isin(Work._fields, targets.FLOOR)


def predicted(work, weights, overlap):
    floor, rest = work @ (weights * FLOOR), work @ (weights * ~FLOOR)
    return (floor**overlap + rest**overlap) ** (1 / overlap)


def _fit(kernels, overlap):
    """Robust least squares on the log of each time over its kernel's mean (Gauss-Newton)."""
    rows = np.concatenate([kernel[:, : 1 + len(PRIOR)] for kernel in kernels])
    times, work, sizes = rows[:, 0], rows[:, 1:], np.array(list(map(len, kernels)))
    pull = PULL * len(kernels)

    def centred(values):
        means = np.add.reduceat(values, np.cumsum(sizes) - sizes).T / sizes
        return values - np.repeat(means.T, sizes, axis=0)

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
        curvature = trusted @ slopes + pull * np.eye(len(logs))
        logs += np.linalg.solve(curvature, trusted @ errors - pull * (logs - np.log(PRIOR))) / 2
    return np.abs(errors).mean(), overlap, (100 * weights / Work(*weights).traffic).round(2)


def fit(kernels):
    """The mean error, the overlap and the weights."""
    return min((_fit(kernels, overlap) for overlap in OVERLAPS), key=lambda fitted: fitted[0])
