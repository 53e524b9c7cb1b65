"""Pallas Mosaic GPU kernels with references. `case.build()(*case.inputs())` runs one.

Groups, by what stock inference does: "realistic" (ordinary kernels), "incomplete" (it misses a
legal assignment; `witness` names the same kernel with one hint), "hinted" (those witnesses),
"missing_rule", "scaling", "costly", "unsat", and "crash" (the lowering rejects its answer).
"""

from . import failing, incomplete, scaling, streaming, tensor_cores
from .cases import BLACKWELL, CASES, HOPPER, Case

__all__ = [
    "BLACKWELL",
    "CASES",
    "HOPPER",
    "Case",
    "failing",
    "incomplete",
    "names_in",
    "scaling",
    "streaming",
    "tensor_cores",
]


def names_in(*groups, arch=None):
    return [n for n, case in CASES.items() if case.group in groups and arch in (None, case.arch)]
