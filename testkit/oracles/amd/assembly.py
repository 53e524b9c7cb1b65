"""What stock and tilesat each make of a kernel, counted in AMD's assembly."""

import re
from typing import NamedTuple

from testkit.kernels.triton import CASES
from tilesat.clients import triton

CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250")
RETARGETED = ("softmax", "layernorm_fwd", "layernorm_bwd", "transpose")
CORPUS = [
    *[(name, case.target) for name, case in CASES.items() if case.target in CHIPS],
    *[(name, chip) for name in RETARGETED for chip in CHIPS],
]


class Counts(NamedTuple):
    lds: int
    """Reads, writes and the shuffles that go through LDS."""
    barriers: int
    global_accesses: int


def count(compiled):
    patterns = r"ds_", r"s_barrier(?:_wait)?\s", r"(?:global|buffer)_(?:load|store|atomic)"
    return Counts(*[len(re.findall(rf"(?m)^\s+{p}", compiled.asm["amdgcn"])) for p in patterns])


def stock_and_solved(case, chip):
    """Needs an empty Triton cache, or the solver is not asked."""
    stock = case.compile(chip)
    with triton.install(on_error="raise") as hook:
        solved = case.compile(chip)
    (result,) = hook.results
    return stock, solved, result
