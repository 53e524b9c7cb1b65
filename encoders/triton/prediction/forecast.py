"""What a kernel's TTGIR says of one launch, before LLVM has seen it."""

import numpy as np

from ...ir.source import Limits
from .. import encoder, footprint
from .durations import fitted_durations
from .launch import Forecast, Launch
from .occurrences import occurrences
from .workload import workload


def forecast(module: str, launch: Launch) -> Forecast:
    graph = encoder.parse(module, "<module>", None).graph(Limits())
    runs = occurrences(graph, launch.grid, launch.integers)
    m = encoder.stated_model(graph, runs.__getitem__)
    counted, stated = workload(m, runs, launch), list(m.stated)
    [seconds] = fitted_durations().seconds(np.array([counted.numbers()], float))
    overflow = footprint.overflow(m, stated)
    return Forecast(
        float(seconds),
        counted.features.shared,
        overflow[0] if overflow else None,
        bool(overflow) and footprint.cannot_fit(m, stated),
    )
