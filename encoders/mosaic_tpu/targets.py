"""The chips, and what moving a vector register costs on each."""

import re
from typing import NamedTuple

from ..errors import InputError

SUBLANES, LANES = 8, 128
"""A vector register holds 8 x 128 words of 32 bits, on every chip here."""

DEFAULT_CHIP = "v5e"

SUBLANE_GATHER_GENERATION = 5
"""Older chips cannot turn a vector that lies down the sublanes into one along the lanes."""


class Chip(NamedTuple):
    name: str
    generation: int
    device_kind: str
    topology: str


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("v4", 4, "TPU v4", "v4:2x2x1"),
        Chip("v5e", 5, "TPU v5 lite", "v5e:2x2"),
        Chip("v5p", 5, "TPU v5", "v5p:2x2x1"),
        Chip("v6e", 6, "TPU v6 lite", "v6e:2x2"),
        Chip("v7x", 7, "TPU7x", "tpu7x:2x2x1"),
    )
}


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removeprefix("tpu").removeprefix("v")


_SOLD_AS = {
    "v4": ("ct4p",),
    "v5e": ("v5litepod", "ct5l", "ct5lp"),
    "v5p": ("ct5p",),
    "v6e": ("trillium", "ct6e"),
    "v7x": ("ironwood", "v7"),
}
_SPELLINGS = {
    _plain(name): chip
    for chip in CHIPS.values()
    for name in (chip.name, chip.device_kind, *_SOLD_AS[chip.name])
}
_SLICE = re.compile(r"[ _:-](\d+(x\d+)*|(pod)?slice|device|(hightpu|standard)-\d+t)\s*$", re.I)
"""How Google Cloud's names say how many chips there are, which is nothing to a kernel."""


def chip_named(name: str) -> Chip:
    """Takes `v5e`, `TPU_V5E`, JAX's `TPU v5 lite` or Google Cloud's `v5litepod-8`."""
    if chip := _SPELLINGS.get(_plain(name)) or _SPELLINGS.get(_plain(_SLICE.sub("", name))):
        return chip
    known = ", ".join(CHIPS)
    raise InputError("unknown_target", f"{name!r} is not one of the TPU targets: {known}")


class Work(NamedTuple):
    """Vector registers that pass through each kind of instruction, or the price of one."""

    compute: int = 0
    transcendental: int = 0
    load: int = 0
    store: int = 0
    select: int = 0
    pack: int = 0
    sublane_shift: int = 0
    retile: int = 0
    lane_shift: int = 0
    lane_gather: int = 0
    lane_reduce: int = 0
    setup: int = 0
    """Not registers but relayouts: each that moves data builds its masks, and breaks a chain."""
    lane_wait: int = 0
    """Likewise: each that crosses lanes waits once for that unit."""
    memory_wait: int = 0
    """Likewise for each that older chips make by storing and loading again."""

    def plus(self, *others: "Work") -> "Work":
        return Work(*map(sum, zip(self, *others, strict=True)))


PRICES = {
    "v4": Work(38, 363, 22, 40, 87, 14, 115, 56, 123, 187, 220, 145, 201, 470),
    "v5e": Work(18, 133, 28, 56, 15, 17, 24, 16, 162, 187, 186, 48, 254, 537),
    "v5p": Work(21, 145, 28, 55, 16, 17, 24, 16, 157, 172, 194, 60, 277, 563),
    "v6e": Work(21, 45, 21, 34, 24, 8, 15, 15, 136, 113, 186, 49, 220, 300),
    "v7x": Work(21, 45, 21, 34, 24, 8, 12, 14, 143, 116, 184, 44, 205, 268),
}
"""Hundredths of a bundle, as fitted by benchmarks/tpu_cost_model.py."""

UNKNOWN_TRIP_COUNT = 8
HEAVIEST_LOOP_WEIGHT = 4096
