"""Which answer to compile: stock's stays unless another fits as well, and is clearly faster.

Most kernels wait on memory, and what layouts save then hides behind that wait. The model's errors
do not hide, so a small predicted gain is as likely to be a loss.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...solver.budget import Budget
from ...solver.problem import Assignment, Variable
from ...solver.verify import total_cost
from ..encoding import Choice
from ..nvidia import REGISTER_FILE
from . import footprint
from .alternatives import Rivals, varied
from .annotate import ordering_work
from .costs import added
from .features import Counter, Features
from .model import Model
from .ranker import fitted_ranker

TRIALS, RANKED = 32, 12
"""For each way of converting, and how many of their answers are rated."""
_MOST_REGISTERS = 256
_FAR_TOO_MANY_REGISTERS = 4 * _MOST_REGISTERS
"""Beyond it the model has little to go by, and LLVM may take minutes where stock takes seconds."""


class _Rated(NamedTuple):
    answer: Assignment
    features: Features
    speedup: float
    score: float
    """Above 0 if the answer is worth the risk."""


class Chooser:
    """Weighs answers against one, `stock`."""

    def __init__(self, m: Model, group: list[Variable], stock: Assignment) -> None:
        self._m, self._stock = m, stock
        self._counter, self._rivals = Counter(m), Rivals(m, group)
        self._base = self._counter.of(stock)

    def _rate(self, found: Sequence[tuple[Assignment, Features]]) -> list[_Rated]:
        target, works = self._m.target, [features.work for _, features in found]
        if target.ranker and found:
            numbers = np.array([features.numbers() for _, features in found])
            gains, scores = fitted_ranker(target.ranker).rate(
                numbers, np.array(self._base.numbers())
            )
        else:
            before = target.predicted(self._base.work) + 1
            gains = np.array([before / (target.predicted(work) + 1) for work in works])
            scores = 1 - 1 / gains - target.margin
        figures = zip(found, gains.tolist(), scores.tolist(), strict=True)
        return [_Rated(*each, gain, score) for each, gain, score in figures]

    def _counted(self, answers: Sequence[Assignment]) -> list[_Rated]:
        return self._rate([(answer, self._counter.of(answer)) for answer in answers])

    def _with_barriers(self, rated: _Rated) -> _Rated:
        extra = ordering_work(self._m, rated.answer)
        if not any(extra):
            return rated
        work = added(rated.features.work, extra)
        return self._rate([(rated.answer, rated.features._replace(work=work))])[0]

    def veto(self, ours: Features) -> str | None:
        """Why an answer must not replace stock's, whatever its speed."""
        m, stock = self._m, self._base
        if ours.shared <= m.target.shared_bytes < stock.shared:
            return None
        # The registers of a kernel with dots leave room for half the warps at most.
        if ours.shared > max(stock.shared, footprint.allowance(m, 2 if stock.work.matrix else 1)):
            return f"ours take {ours.shared:,} bytes of shared memory, and they {stock.shared:,}"
        # Addresses and the assembler's own values take about as many registers again.
        room = min(REGISTER_FILE // (ours.warps * m.target.lanes), _MOST_REGISTERS) // 2
        accesses = [f.work.loads + f.work.stores for f in (ours, stock)]
        worse = ours.registers > stock.registers or accesses[0] > 2 * accesses[1]
        if (ours.registers >= room and worse) or ours.registers > _FAR_TOO_MANY_REGISTERS:
            return f"ours might spill, with {ours.registers} registers of values in each thread"
        return None

    def choose(self, best: Assignment, budget: Budget) -> Choice:
        m, stock = self._m, self._stock
        known = [stock] if list(best) == list(stock) else [stock, best]
        overflows = self._base.shared > m.target.shared_bytes
        answers = known[1:]
        if overflows:
            answers += self._rivals.anywhere(known, budget)
        elif m.target.ranker and answers:
            below = total_cost(m.problem, stock)
            answers += self._rivals.near(known, budget, TRIALS, below)[:RANKED]
        counted = self._counted(answers)
        allowed = [rated for rated in counted if not self.veto(rated.features)]
        allowed.sort(key=lambda rated: -rated.score)
        for rated in allowed:
            if overflows and rated.features.shared <= m.target.shared_bytes:
                message = f"Triton's own layouts need {self._base.shared:,} bytes of shared memory"
                return Choice(rated.answer, "fits", f"{message}, and ours fit", rated.speedup)
        reswizzled = any(best[buffer] is not stock[buffer] for _, _, buffer, _ in m.transfers)
        if m.wishes.reswizzle and reswizzled and not self.veto(counted[0].features):
            return Choice(best, "faster", "its buffers are swizzled anew", counted[0].speedup)
        for rated in allowed:
            if rated.score > 0 and (rated := self._with_barriers(rated)).score > 0:
                message = f"predicted to be {rated.speedup:.2f}x as fast as Triton's own"
                return Choice(rated.answer, "faster", message, rated.speedup)
        if len(known) == 1:
            return Choice(stock, "cheapest", "no layouts cost less than Triton's own", 1.0)
        cheapest = counted[0]
        if objection := self.veto(cheapest.features):
            return Choice(stock, "veto", f"Triton's own layouts stay: {objection}", 1.0)
        message = (
            f"Triton's own layouts stay: the cheapest are predicted to be {cheapest.speedup:.2f}x "
            "as fast, which is within the model's error"
        )
        return Choice(stock, "margin", message, 1.0)

    def speedup(self, answer: Assignment) -> float:
        if list(answer) == list(self._stock):
            return 1.0
        return self._with_barriers(self._counted([answer])[0]).speedup

    def alternatives(self, first: Assignment, count: int, budget: Budget) -> list[Assignment]:
        """`first`, then by cost: stock's, and those that are predicted to be the fastest."""
        m, stock = self._m, self._stock
        known = [first] if list(stock) == list(first) else [first, stock]
        if count <= len(known):
            return known[:count]
        found = self._rivals.near(known, budget, 3 * TRIALS)[: 4 * RANKED]
        if len(known) + len(found) < 2 * count:
            found += self._rivals.anywhere([*known, *found], budget)[: 2 * RANKED]
        rated = [r for r in self._counted(found) if m.gluon or not self.veto(r.features)]
        rated = [*self._counted(known), *sorted(rated, key=lambda r: -r.speedup)]
        places = varied(m.target, (r.features.work for r in rated), len(known), count)
        rest = [rated[place].answer for place in places[1:]]
        return [first, *sorted(rest, key=lambda answer: total_cost(m.problem, answer))]
