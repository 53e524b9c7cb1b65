"""Hardware facts and cost weights, as data.

A vendor other than NVIDIA is a package beside this file. Importing it registers its encodings and
its rules, and its `target(name)` returns a Target or raises InputError.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module, resources
from operator import mul
from typing import NamedTuple

from ...solver.layouts.banks import NVIDIA, BankModel, Traffic
from ...solver.layouts.linear import LinearLayout
from ..errors import InputError


class Work(NamedTuple):
    """What one warp does. A target's weights are a Work too: the price of one of each."""

    arithmetic: float = 0
    """Instructions on registers."""
    loads: float = 0
    """Instructions that read global memory."""
    load_lines: float = 0
    """Cache lines that they touch, counted anew for each instruction."""
    load_sectors: float = 0
    stores: float = 0
    store_lines: float = 0
    store_sectors: float = 0
    shuffles: float = 0
    barriers: float = 0
    shared_accesses: float = 0
    """Instructions that read or write shared memory."""
    wavefronts: float = 0
    """Passes through shared memory's banks."""
    crowding: float = 0
    """Registers of a thread that one value takes beyond a comfortable number."""
    traffic: float = 0
    """Sectors that must move whatever the layouts. It and those below set the margin's scale."""
    cached: float = 0
    """Those sectors of a matrix kernel's reads, which many blocks share through the L2 cache."""
    matrix: float = 0
    """Thousands of multiply-adds on the matrix units."""


FLOOR = ("traffic", "cached", "matrix")
"""The work that no layout changes."""


@dataclass(frozen=True, eq=False)
class Target:
    """Hashed by identity: make each one once."""

    name: str
    vendor: str
    lanes: int
    banks: BankModel
    shared_bytes: int
    """The most that one block can have."""
    weights: Work
    margin: float
    """The share of stock's predicted time that an answer must save to replace it."""
    overlap: float = 1
    """How well the rest of the work hides behind the `FLOOR`: the predicted time is
    the p-norm of the two, for this p. 1 is their sum."""
    capability: int = 0
    """NVIDIA's compute capability, such as 90."""
    vector_bytes: int = 16
    sector_bytes: int = 32
    line_bytes: int = 128
    adds_exchanges: bool = True
    """Whether an answer may move data between threads at places where Triton's does not."""
    transposed_read: Callable[[LinearLayout, int], Traffic | None] | None = None
    """A transposing read of shared memory, given a warp's offsets and an element's bits."""

    def predicted(self, work: Work) -> float:
        """A time, in the units of cost."""
        floor = sum(getattr(work, kind) * getattr(self.weights, kind) for kind in FLOOR)
        rest = max(sum(map(mul, work, self.weights)) - floor, 0)
        return float((floor**self.overlap + rest**self.overlap) ** (1 / self.overlap))


_SHARED_KIB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_SHARED_KIB_OTHERWISE = 99


@cache
def _nvidia(capability: int) -> Target:
    fitted = json.loads(resources.files(__package__).joinpath("weights.json").read_bytes())
    return Target(
        name=f"sm_{capability}{'a' if capability >= 90 else ''}",
        vendor="nvidia",
        lanes=32,
        banks=NVIDIA,
        shared_bytes=_SHARED_KIB.get(capability, _SHARED_KIB_OTHERWISE) << 10,
        weights=Work(**fitted["weights"]),
        margin=fitted["margin"],
        overlap=fitted["overlap"],
        capability=capability,
    )


def find_target(name: str) -> Target:
    """By any of its names: `sm_90a`, `SM_90`, `cuda:90`, `gfx942`, `hip:gfx942`."""
    plain = name.strip().lower()
    if number := re.fullmatch(r"(?:sm_?|cuda:)((?:[7-9]|1[0-2])\d)[af]?", plain):
        return _nvidia(int(number[1]))
    if plain.removeprefix("hip:").startswith("gfx"):
        found: Target = import_module(".amd", __package__).target(plain.removeprefix("hip:"))
        return found
    raise InputError(
        "unknown_target", f"{name!r} is not a target of Triton's: try sm_90a, sm_100a or gfx942"
    )
