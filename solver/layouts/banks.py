"""Shared memory's banks, and how many wavefronts (passes through them) an access takes.

A bank serves one 4-byte word a wavefront, to any number of lanes. A wide access is served in
*phases*, a fixed group of lanes each, and only lanes of one phase can conflict.

>>> wavefronts([128 * lane for lane in range(32)], width=4)    # a column of a 32x32 f32 tile
32
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from . import gf2
from .linear import LANE, REGISTER, LinearLayout, offsets_in, widest_vector

WORD_BYTES = 4
WIDTHS = (1, 2, 4, 8, 16)
"""The bytes that one lane can move with one instruction."""


@dataclass(frozen=True, slots=True)
class Phases:
    """How one kind of instruction is served."""

    banks: int
    lanes: tuple[int, ...]
    """Two lanes are in one phase if their numbers differ by an XOR of some of these."""
    paired: tuple[int, ...] = ()
    """What `lanes` becomes when neighbouring lanes ask for the same address, if that helps."""


@dataclass(frozen=True, slots=True)
class BankModel:
    name: str
    lanes: int
    loads: tuple[Phases, Phases, Phases]
    """For up to 4, for 8 and for 16 bytes a lane."""
    stores: tuple[Phases, Phases, Phases]

    @property
    def most_banks(self) -> int:
        return max(phases.banks for phases in self.loads + self.stores)

    def phases(self, width: int, store: bool = False) -> Phases:
        if width not in WIDTHS:
            raise ValueError(f"a lane moves 1, 2, 4, 8 or 16 bytes at once, not {width}")
        return (self.stores if store else self.loads)[width // 8]


PAIRINGS = (1, 2)
"""Lanes are paired if each asks for the same address as `lane ^ p`, for one p of these."""

_8, _16, _32, _64 = (tuple(1 << bit for bit in range(bits)) for bits in (3, 4, 5, 6))
_IN_ORDER = Phases(32, _32), Phases(32, _16), Phases(32, _8)
# ds_read_b128 serves lanes 0-3 with 20-23; on CDNA4, with 12-15 and 24-27 as well.
_INTERLEAVED = Phases(32, _32), Phases(32, _16), Phases(32, (1, 2, 20))

NVIDIA = BankModel(
    "nvidia", 32, (Phases(32, _32), Phases(32, _16, _32), Phases(32, _8, _16)), _IN_ORDER
)
CDNA3 = BankModel("cdna3", 64, _INTERLEAVED, _IN_ORDER)
CDNA4 = BankModel(
    "cdna4", 64, (Phases(64, _64), Phases(64, _32), Phases(64, (1, 2, 12, 20))), _IN_ORDER
)
RDNA = BankModel("rdna", 32, _INTERLEAVED, _IN_ORDER)
RDNA4 = BankModel("rdna4", 32, _IN_ORDER, _IN_ORDER)
_WIDE_IN_ORDER = Phases(64, _32), Phases(64, _32), Phases(64, _16)
GFX1250 = BankModel("gfx1250", 32, _WIDE_IN_ORDER, _WIDE_IN_ORDER)

MODELS = {model.name: model for model in (NVIDIA, CDNA3, CDNA4, RDNA, RDNA4, GFX1250)}
_TARGETS = {
    r"(sm_?|cuda:)\d+[af]?": NVIDIA,
    r"gfx95\w": CDNA4,
    r"gfx9\w\w": CDNA3,
    r"gfx1[01]\w\w|rdna[123]": RDNA,
    r"gfx120\w": RDNA4,
    r"gfx125\w": GFX1250,
}


def bank_model(target: str) -> BankModel:
    """By its name, or by a target's: `sm_90a`, `gfx942`, `gfx950`, `gfx1100`."""
    name = target.strip().lower().removeprefix("hip:")
    if name in MODELS:
        return MODELS[name]
    for pattern, model in _TARGETS.items():
        if re.fullmatch(pattern, name.partition(":")[0] if name.startswith("gfx") else name):
            return model
    known = ", ".join(MODELS)
    raise ValueError(
        f"no bank model for {target!r}: use {known}, or a target like sm_90a or gfx942"
    )


@cache
def _groups(lanes: int, masks: tuple[int, ...]) -> list[tuple[int, ...]]:
    first = gf2.elements(masks)
    return sorted({tuple(sorted(lane ^ other for other in first)) for lane in range(lanes)})


def wavefronts(
    addresses: Sequence[int | None],
    width: int,
    model: BankModel = NVIDIA,
    *,
    store: bool = False,
    matrix: bool = False,
) -> int:
    """Of one instruction, in which lane i moves `width` bytes at the byte `addresses[i]`.

    Lanes with None, or past the end of the list, are idle. `matrix` is for ldmatrix and stmatrix,
    whose lanes give the addresses of 16-byte rows and are never paired.
    """
    phases = model.phases(width, store)
    if len(addresses) > model.lanes:
        raise ValueError(f"{model.name} has {model.lanes} lanes, not {len(addresses)}")
    active = {lane: address for lane, address in enumerate(addresses) if address is not None}
    for lane, address in active.items():
        if address % width:
            raise ValueError(f"lane {lane}: the address {address} is not aligned to {width} bytes")
    masks = phases.lanes
    if phases.paired and not matrix:
        for pairing in PAIRINGS:
            if all(active.get(lane ^ pairing, at) == at for lane, at in active.items()):
                masks = phases.paired
    # Aligned vectors meet in all of their banks or in none, so each counts as one wide word.
    unit = max(width, WORD_BYTES)
    slots, total = phases.banks * WORD_BYTES // unit, 0
    for group in _groups(model.lanes, masks):
        words = {active[lane] // unit for lane in group if lane in active}
        total += max(Counter([word % slots for word in words]).values(), default=0)
    return total


def ideal_wavefronts(width: int, model: BankModel = NVIDIA, *, store: bool = False) -> int:
    """Of one instruction whose lanes all move different bytes, with no conflict."""
    return model.lanes >> len(model.phases(width, store).lanes)


@dataclass(frozen=True, slots=True)
class Traffic:
    """What it takes one warp to move all of its registers."""

    width: int
    """Bytes a lane moves with each instruction."""
    instructions: int
    phases: int
    """Of each instruction."""
    ways: int
    """Wavefronts of each phase: 1 with no conflict."""

    @property
    def wavefronts(self) -> int:
        return self.instructions * self.phases * self.ways

    @property
    def conflicts(self) -> int:
        """Wavefronts of each phase beyond the first, which is what Triton's counter reports."""
        return self.ways - 1


def phase_bases(
    lanes: Sequence[int], width: int, model: BankModel, store: bool = False, matrix: bool = False
) -> list[int]:
    """Given the images of a warp's lane bits, those that span what one phase touches."""
    if 1 << len(lanes) > model.lanes:
        raise ValueError(f"{model.name} has {model.lanes} lanes, not {1 << len(lanes)}")
    phases = model.phases(width, store)
    paired = phases.paired and not matrix and 0 in lanes[: len(PAIRINGS)]
    masks = phases.paired if paired else phases.lanes
    return [gf2.apply(lanes, mask) for mask in masks if not mask >> len(lanes)]


def traffic(
    layout: LinearLayout,
    memory: LinearLayout,
    element_bits: int,
    model: BankModel = NVIDIA,
    *,
    store: bool = False,
    vector: int | None = None,
    matrix: bool = False,
) -> Traffic:
    """Of moving a tensor between `layout` (registers and lanes) and `memory` (`offset`).

    `vector` is the elements a lane moves at once: by default the most that both layouts allow.
    """
    gf2.log2(element_bits, "an element's width in bits")
    widest = min(widest_vector(layout, memory), max(WIDTHS[-1] * 8 // element_bits, 1))
    vector = widest if vector is None else vector
    if 1 << gf2.log2(vector, "a vector's length") > widest:
        raise ValueError(f"these layouts allow vectors of {widest} elements, not {vector}")
    offsets = offsets_in(layout, memory)
    registers, lanes = offsets.columns(REGISTER), offsets.columns(LANE)
    return offset_traffic(
        1 << gf2.rank(registers), lanes, vector, element_bits, model, store, matrix
    )


def offset_traffic(
    registers: int,
    lanes: Sequence[int],
    vector: int,
    element_bits: int,
    model: BankModel,
    store: bool = False,
    matrix: bool = False,
) -> Traffic:
    """`traffic`, given the elements a lane holds and the offset of each lane basis."""
    width = max(vector * element_bits // 8, 1)
    unit = max(width, WORD_BYTES)
    bases = phase_bases(lanes, width, model, store, matrix)
    words = [offset * element_bits // 8 // unit for offset in bases]
    slots = model.phases(width, store).banks * WORD_BYTES // unit
    return Traffic(
        width,
        instructions=registers // vector,
        phases=1 << len(lanes) - len(bases),
        ways=1 << gf2.rank(words) - gf2.rank([word % slots for word in words]),
    )
