"""The layout of a shared buffer that takes its readers and writers the fewest wavefronts.

>>> from tilesat.solver.layouts.distributed import spread
>>> rows, columns = (spread((32, 32), 1, axis, axis, lanes=32, warps=1) for axis in (1, 0))
>>> accesses = [Access(rows, store=True, vector=1), Access(columns, vector=1)]
>>> best = synthesize((32, 32), 32, accesses)
>>> best.layout.kind, best.layout.parameters, best.wavefronts, best.proved
('cute', (5, 0, 5), 64, True)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ..budget import Budget
from .access import Access, Cost, Price, ideal_cost, measure, total
from .banks import NVIDIA, WIDTHS, WORD_BYTES, BankModel
from .gf2 import log2
from .shared import FAMILIES, SharedLayout, Tile, cute_family, plain
from .tidy import tidy

__all__ = ["Access", "NoLayout", "Synthesis", "synthesize"]


class NoLayout(ValueError):
    """No layout of the family lets every access use the vector that it asks for."""


@dataclass(frozen=True, slots=True)
class Synthesis:
    layout: SharedLayout
    costs: tuple[Cost, ...]
    """Of each access."""
    wavefronts: int
    """Their weighted sum."""
    lower_bound: int
    """No layout of the family takes fewer."""

    @property
    def proved(self) -> bool:
        return self.wavefronts == self.lower_bound


def synthesize(
    shape: Sequence[int],
    element_bits: int,
    accesses: Sequence[Access],
    family: str = "linear",
    model: BankModel = NVIDIA,
    *,
    order: Sequence[int] | None = None,
    budget: Budget | None = None,
) -> Synthesis:
    """Fewest wavefronts first, then fewest instructions.

    `family` is `linear`, for any invertible map, or one of `shared.FAMILIES`. `order` lists the
    axes, fastest first, before the swizzle; it does not restrict `linear`. If the budget runs out,
    the result is the best found, or else a TimeoutError.
    """
    tile = Tile.of(shape, element_bits, order)
    _validate(tile, accesses, model)
    if family != "linear" and family not in FAMILIES:
        raise ValueError(f"no family named {family!r}: use linear, {', '.join(FAMILIES)}")
    budget = budget or Budget(10.0)
    if family == "linear" and tile.bits:
        layout, bound = _any_linear(tile, accesses, model, budget)
    elif family == "linear":
        layout, bound = plain(tile), None
    else:
        layout, bound = _cheapest_member(tile, accesses, model, family, budget), None
    if layout is None:
        raise NoLayout(
            f"no {family} layout gives every access its vector: "
            "the vectors must all run through the same neighbours in memory"
        )
    costs = _costs(accesses, layout, model)
    price = total(access.price(cost) for access, cost in zip(accesses, costs, strict=True))
    return Synthesis(layout, costs, price.wavefronts, bound or price.wavefronts)


def _costs(accesses: Sequence[Access], layout: SharedLayout, model: BankModel) -> tuple[Cost, ...]:
    costs = tuple(filter(None, (measure(access, layout, model) for access in accesses)))
    assert len(costs) == len(accesses), "the search broke up a vector"
    return costs


def _validate(tile: Tile, accesses: Sequence[Access], model: BankModel) -> None:
    if not accesses:
        raise ValueError("give at least one access that reads or writes the tile")
    for number, access in enumerate(accesses, 1):
        if access.layout.shape != tile.shape:
            raise ValueError(f"access {number} has shape {access.layout.shape}, not {tile.shape}")
        if (lanes := 1 << len(access.lanes)) > model.lanes:
            raise ValueError(f"access {number} has {lanes} lanes; {model.name} has {model.lanes}")
        if (access.vector or 1) * tile.element_bits > WIDTHS[-1] * 8:
            raise ValueError(f"access {number}: a vector of {access.vector} is over 16 bytes")


def _any_linear(
    tile: Tile, accesses: Sequence[Access], model: BankModel, budget: Budget
) -> tuple[SharedLayout | None, int | None]:
    from .synthesis import search  # Only this family needs Z3.

    outcome, contest = search(tile, accesses, model, budget), _Contest(tile, accesses, model)
    if outcome.bound is None:
        return None, None
    line_bits, vector = log2(model.most_banks * WORD_BYTES * 8 // tile.element_bits), 1
    if outcome.layout:
        contest.enter(outcome.layout)
        vector = max(cost.vector for cost in _costs(accesses, outcome.layout, model))
    # A layout with a name is easier to use, so one that is as cheap as Z3's is preferred.
    for member in chain(FAMILIES["tma"](tile), cute_family(tile, range(log2(vector), line_bits))):
        if contest.enter(member) and contest.price and contest.price.wavefronts == outcome.bound:
            break
    if contest.best is None:
        raise TimeoutError("the search ran out of time before it found a layout")
    if contest.best.kind != "linear":
        return contest.best, outcome.bound
    return tidy(contest.best, line_bits, contest.enter), outcome.bound


class _Contest:
    """Keeps the cheapest layout entered. A tie goes to the first that has a name, or the last."""

    def __init__(self, tile: Tile, accesses: Sequence[Access], model: BankModel) -> None:
        def floor(access: Access) -> Price:
            bits = tile.element_bits
            return min(
                access.price(ideal_cost(access, v, bits, model)) for v in access.vectors(bits)
            )

        self._floors, self._model = [(access, floor(access)) for access in accesses], model
        self.floor = total(price for _, price in self._floors)
        self.best: SharedLayout | None = None
        self.price: Price | None = None

    def enter(self, layout: SharedLayout) -> bool:
        """Whether it took the lead."""
        wavefronts, instructions = self.floor
        for position, (access, floor) in enumerate(self._floors):
            if cost := measure(access, layout, self._model):
                wavefronts += access.weight * cost.wavefronts - floor.wavefronts
                instructions += access.weight * cost.instructions - floor.instructions
            if not cost or (self.price and (wavefronts, instructions) > self.price):
                # The access that ruled out this layout will probably rule out the next.
                self._floors.insert(0, self._floors.pop(position))
                return False
        if (wavefronts, instructions) == self.price and self.best and self.best.kind != "linear":
            return False
        self.best, self.price = layout, Price(wavefronts, instructions)
        return True


def _cheapest_member(
    tile: Tile, accesses: Sequence[Access], model: BankModel, family: str, budget: Budget
) -> SharedLayout | None:
    """A consumer's family has a few hundred members at most, so trying each is the proof."""
    contest, fits = _Contest(tile, accesses, model), False
    for member in FAMILIES[family](tile):
        fits = True
        if member.kind == "padding" and budget.expired:
            raise TimeoutError("the search ran out of time before it had tried every padding")
        if contest.enter(member) and contest.price == contest.floor:
            break
    if not fits:
        rows = "8 rows" if family == "wgmma" else "rows"
        raise NoLayout(f"{family} needs {rows} of at least 16 bytes, which {tile.shape} lacks")
    return contest.best
