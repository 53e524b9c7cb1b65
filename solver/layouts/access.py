"""The readers and writers of a shared buffer, and what each costs in a given layout of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import gcd
from operator import or_
from typing import NamedTuple

from . import banks, gf2
from .linear import BLOCK, LANE, REGISTER, LinearLayout, vector_length
from .shared import SharedLayout

_MAX_KINDS_BITS = 12


@dataclass(frozen=True, slots=True)
class Cost:
    """Of one access, by all of its warps."""

    wavefronts: int
    instructions: int
    vector: int
    conflicts: int
    """The wavefronts that are due to bank conflicts."""


class Price(NamedTuple):
    """What the search minimises, weighted, in order of rank."""

    wavefronts: int
    instructions: int


def total(prices: Iterable[Price]) -> Price:
    return Price(*map(sum, zip(*prices, strict=True)))


@dataclass(frozen=True)
class Access:
    """Every warp loads, or stores, all the elements that `layout` gives it."""

    layout: LinearLayout
    store: bool = False
    vector: int | None = None
    """The elements that a lane must move at once. None leaves that to the search."""
    weight: int = 1
    """How often it runs, relative to the others."""
    other_forms: tuple[LinearLayout, ...] | None = None
    """Of an instruction that has no shorter vector, as ldmatrix: its other ways through a tile."""

    def __post_init__(self) -> None:
        if self.weight < 1:
            raise ValueError(f"an access's weight must be at least 1, not {self.weight}")
        if self.vector is not None and gf2.log2(self.vector, "a vector") > len(self.registers):
            held = 1 << len(self.registers)
            raise ValueError(f"a vector of {self.vector} is more than the {held} a thread holds")

    @cached_property
    def registers(self) -> tuple[int, ...]:
        return self.layout.compact().columns(REGISTER)

    @cached_property
    def lanes(self) -> tuple[int, ...]:
        return self.layout.columns(LANE)

    @cached_property
    def warps(self) -> tuple[int, ...]:
        names = [name for name in self.layout.inputs if name not in (REGISTER, LANE, BLOCK)]
        return tuple(column for name in names for column in self.layout.columns(name))

    def price(self, cost: Cost) -> Price:
        return Price(self.weight * cost.wavefronts, self.weight * cost.instructions)

    def vectors(self, element_bits: int) -> list[int]:
        """The lengths that it may use, shortest first."""
        if self.vector is not None:
            return [self.vector]
        widest = gf2.log2(banks.WIDTHS[-1] * 8 // element_bits)
        return [1 << bits for bits in range(min(widest, len(self.registers)) + 1)]


def _linear_cost(
    access: Access, lanes: list[int], vector: int, element_bits: int, model: banks.BankModel
) -> Cost:
    """Given the offset of each lane basis."""
    registers, warps = 1 << len(access.registers), 1 << len(access.warps)
    one = banks.offset_traffic(registers, lanes, vector, element_bits, model, access.store)
    extra = one.instructions * one.phases * one.conflicts
    return Cost(one.wavefronts * warps, one.instructions * warps, vector, extra * warps)


def ideal_cost(access: Access, vector: int, element_bits: int, model: banks.BankModel) -> Cost:
    """With no conflict: as if the lanes that differ were neighbours in memory."""
    return _linear_cost(access, [lane and 1 for lane in access.lanes], vector, element_bits, model)


def measure(access: Access, memory: SharedLayout, model: banks.BankModel) -> Cost | None:
    """With the best vector that it may use. None if the layout breaks up the one that it needs."""
    registers, lanes, warps = (
        [gf2.apply(memory.offsets, column) for column in columns]
        for columns in (access.registers, access.lanes, access.warps)
    )
    bits, padded = memory.tile.element_bits, memory.kind == "padding"
    widest = vector_length(registers, lanes + warps)
    if padded:
        widest = gcd(widest, *memory.parameters)
    costs: list[Cost] = []
    for vector in reversed(access.vectors(bits)):
        # A shorter vector can only help where the longer one has conflicts.
        if vector <= widest and (not costs or costs[-1].conflicts):
            costs.append(
                _padded_cost(access, memory, lanes, registers + warps, vector, model)
                if padded
                else _linear_cost(access, lanes, vector, bits, model)
            )
    return min(costs, key=lambda cost: (cost.wavefronts, cost.instructions), default=None)


def adapted(access: Access, memory: SharedLayout, model: banks.BankModel) -> tuple[Access, Cost]:
    """The access itself or, if the layout breaks up its vector, the one that does its work."""
    others = [replace(access, layout=form) for form in access.other_forms or ()]
    if access.other_forms is None:
        others = [replace(access, vector=None)]
    for each in (access, *others):
        if cost := measure(each, memory, model):
            return each, cost
    raise ValueError(
        "ldmatrix and stmatrix cannot use this layout: they move rows of 16 adjacent, aligned "
        "bytes, and transpose only 16-bit elements"
    )


def _padded_cost(
    access: Access,
    memory: SharedLayout,
    lanes: list[int],
    others: list[int],
    vector: int,
    model: banks.BankModel,
) -> Cost:
    """Padding is not linear, so instructions differ: this counts one of each kind."""
    bits, touched = memory.tile.element_bits, reduce(or_, lanes, 0)
    # Other bits only add whole words to every lane's address, which rotates the banks.
    if vector * bits < 32:
        touched |= sum(bit for bit in memory.offsets if memory.padded(bit) * bits % 32) & -vector
    kinds = gf2.echelon(offset & touched for offset in others)
    if len(kinds) > _MAX_KINDS_BITS:
        raise ValueError("an access's lanes XOR too many bits together to count it under padding")
    starts = gf2.elements(kinds)
    width, offsets = max(vector * bits // 8, 1), gf2.elements(lanes)
    counted = sum(
        banks.wavefronts(
            [memory.padded(start ^ offset) * bits // 8 for offset in offsets],
            width,
            model,
            store=access.store,
        )
        for start in starts
    )
    ideal = ideal_cost(access, vector, bits, model)
    wavefronts = counted * ideal.instructions // len(starts)
    return Cost(wavefronts, ideal.instructions, vector, wavefronts - ideal.wavefronts)
