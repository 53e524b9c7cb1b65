"""The search for the cheapest of all invertible linear layouts of a buffer.

It asks Z3 for a layout in which every access has its lowest conceivable price. Each refusal comes
with a core, some accesses of which one must pay more. Trying the combinations that no core rules
out, cheapest first, makes the first answer an optimum.
"""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import z3

from ..budget import Budget
from .access import Access, Price, total
from .banks import BankModel
from .formula import Formula
from .shared import SharedLayout, Tile

type _Levels = tuple[int, ...]
"""For each access, an index into its prices."""
type _Core = list[tuple[int, int]]
"""Pairs of an access and a level. At least one of these accesses must go above its level."""


@dataclass(frozen=True, slots=True)
class Outcome:
    layout: SharedLayout | None
    bound: int | None
    """No layout takes fewer wavefronts. None if no layout gives every access its vector."""


class _OutOfBudget(Exception):
    pass


class _Search:
    def __init__(self, formula: Formula, budget: Budget) -> None:
        self.formula, self.budget = formula, budget
        self.context = z3.Context()
        # The default solver's preprocessing takes several times as long as this one's search.
        self.solver = z3.SimpleSolver(self.context)
        self.solver.set("relevancy", 0)
        self.flags: dict[tuple[int, int], z3.BoolRef] = {}
        self.cores: list[_Core] = list(formula.evident_cores())
        self.model: z3.ModelRef | None = None
        self.lowest = (0,) * len(formula.prices)
        self.highest = tuple(len(prices) - 1 for prices in formula.prices)
        self.bound = self.price(self.lowest).wavefronts

    def price(self, levels: _Levels) -> Price:
        return total(prices[i] for prices, i in zip(self.formula.prices, levels, strict=True))

    def obstacle(self, levels: _Levels) -> _Core | None:
        """Why these levels are out of reach. If they are not, `model` now reaches them."""
        if self.budget.exhausted:
            raise _OutOfBudget
        for core in self.cores:
            if all(levels[a] <= level for a, level in core):
                return core
        for key in enumerate(levels):
            if key not in self.flags:
                self.flags[key] = z3.Bool(self.formula.level(*key), self.context)
        if text := self.formula.flush():
            self.solver.from_string(text)
        answer = self.budget.check(self.solver, *(self.flags[key] for key in enumerate(levels)))
        if answer == z3.sat:
            self.model = self.solver.model()
            return None
        if answer != z3.unsat:
            raise _OutOfBudget
        blamed = {flag.get_id() for flag in self.solver.unsat_core()}
        core = [key for key in enumerate(levels) if self.flags[key].get_id() in blamed]
        self.cores = sorted([*self.cores, core], key=len)
        return core

    def layout(self) -> SharedLayout | None:
        if self.model is None:
            return None
        packed = z3.parse_smt2_string(self.formula.answer, ctx=self.context)[0].arg(0)
        return self.formula.layout(self.model.eval(packed, model_completion=True).as_long())

    def loosest(self, levels: _Levels) -> _Levels:
        """The highest levels that have the same wavefronts: any number of instructions will do."""
        return tuple(
            bisect_right(prices, prices[level].wavefronts, key=lambda price: price.wavefronts) - 1
            for prices, level in zip(self.formula.prices, levels, strict=True)
        )

    def descend(self) -> _Levels | None:
        """Some reachable levels, found greedily, so that a search cut short has an answer."""
        levels = self.lowest
        while (core := self.obstacle(self.loosest(levels))) is not None:
            steps = [_with(levels, a, level + 1) for a, level in core if level < self.highest[a]]
            if not steps:
                return None
            levels = min(steps, key=self.price)
        return self.loosest(levels)

    def improve(self, best: _Levels, loosen: Callable[[_Levels], _Levels]) -> _Levels:
        """Splits the levels that no core rules out into boxes, and opens the cheapest."""
        boxes, limit = [(self.price(self.lowest), self.lowest, self.highest)], self.price(best)
        while boxes and boxes[0][0] < limit:
            price, low, high = heapq.heappop(boxes)
            self.bound = max(self.bound, price.wavefronts)
            if (core := self.obstacle(loosen(low))) is None:
                return loosen(low)
            for a, level in core:
                if level < high[a]:
                    raised = _with(low, a, level + 1)
                    heapq.heappush(boxes, (self.price(raised), raised, high))
                    high = _with(high, a, level)
        self.bound = limit.wavefronts
        return best


def _with(levels: _Levels, a: int, level: int) -> _Levels:
    return (*levels[:a], level, *levels[a + 1 :])


def search(tile: Tile, accesses: Sequence[Access], model: BankModel, budget: Budget) -> Outcome:
    state = _Search(Formula(tile, accesses, model), budget)
    with suppress(_OutOfBudget):
        if state.obstacle(state.lowest) is not None:
            if (levels := state.descend()) is None:
                return Outcome(None, None)
            # Wavefronts alone come first: there are far fewer such levels to rule out.
            levels = state.improve(levels, state.loosest)
            state.improve(levels, lambda exact: exact)
    return Outcome(state.layout(), state.bound)
