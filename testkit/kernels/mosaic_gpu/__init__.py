"""Pallas Mosaic GPU kernels with references. `case.build()(*case.inputs())` runs one.

Groups, by what stock inference does: "realistic" (ordinary kernels), "incomplete" (it misses a
legal assignment; `witness` names the same kernel with one hint), "hinted" (those witnesses),
"missing_rule", "scaling", "costly", "unsat", "crash" (the lowering rejects its answer), "trap" (the
lowering accepts layouts that go wrong on the GPU) and "repair".
"""

from . import failing, incomplete, scaling, streaming, tensor_cores, traps
from .cases import BLACKWELL, CASES, HOPPER, Case

__all__ = [
    "BLACKWELL",
    "CASES",
    "HOPPER",
    "REPAIRABLE",
    "Case",
    "failing",
    "incomplete",
    "names_in",
    "scaling",
    "solvable",
    "streaming",
    "tensor_cores",
    "traps",
]

_RESCUED = ("reduce_uniform", "softmax_from_gmem")
REPAIRABLE = [
    "conflicting_casts",
    "column_sum_along_rows",
    "chained_int8",
    "strided_reduction",
    "misaligned_register_slice",
    "misaligned_tiles",
    "two_warpgroups",
]


def names_in(*groups, arch=None):
    return [n for n, case in CASES.items() if case.group in groups and arch in (None, case.arch)]


def solvable(arch=None):
    """Every kernel that needs no repair, but for the longest unrolled ones."""
    groups = ("realistic", "incomplete", "hinted", "missing_rule", "costly", "trap", "scaling")
    crashes = [n for n in names_in("crash", arch=arch) if CASES[n].witness or n in _RESCUED]
    return [n for n in names_in(*groups, arch=arch) if not n.endswith(("_40", "_120"))] + crashes
