"""Hardware facts and cost weights, as data."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import resources
from operator import mul
from typing import NamedTuple

from ...solver.layouts.banks import NVIDIA, BankModel, Traffic
from ...solver.layouts.linear import LinearLayout
from ..nvidia import Chip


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
    """Sectors that must move whatever the layouts. It and those below set a gain's scale."""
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
    ranker: str | None = None
    """The file of trees that judge whether an answer is worth replacing stock's."""
    margin: float = 0
    """With no ranker: the share of stock's predicted time that an answer must save."""
    overlap: float = 1
    """How well the rest of the work hides behind the `FLOOR`: the predicted time is
    the p-norm of the two, for this p. 1 is their sum."""
    capability: int = 0
    """NVIDIA's compute capability, such as 90."""
    resident_warps: int = 64
    """The most that one processor holds."""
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


@cache
def nvidia_target(chip: Chip) -> Target:
    fitted = json.loads(resources.files(__package__).joinpath("weights.json").read_bytes())
    return Target(
        name=str(chip),
        vendor="nvidia",
        lanes=32,
        banks=NVIDIA,
        shared_bytes=chip.oversized_shared_bytes,
        weights=Work(**fitted["weights"]),
        ranker="ranker.json",
        overlap=fitted["overlap"],
        capability=chip.capability,
        resident_warps=chip.resident_warps,
    )
