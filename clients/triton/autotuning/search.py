"""Which forms of a kernel to time, and which one wins.

The search walks from the program's sizes to faster neighbours, with stock's layouts, which need no
solve. The fastest sizes then get the solver's answers. Each round's forms compile side by side.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ....service.reports import Timing
from ...errors import drop_frames
from .backlog import Steps
from .copies import Run
from .forms import Form, Forms, Kernel, Sizes

if TYPE_CHECKING:
    from .sandbox import Sandbox

type Move = tuple[float, ...]
"""Factors for the warps and for each block."""

NOISE, NOISE_MILLISECONDS = 0.015, 0.0002
"""A form must be faster than stock's by both to replace it."""
MOST_THREADS = 1024
UNREPEATABLE = "it has effects beyond its arguments, or waits for other blocks"
_FIRST_SAMPLES, _LAST_SAMPLES, _FINALISTS = 5, 12, 3
_WORTH_A_STEP = 0.96
"""The walk goes on from sizes that take this share of the time."""
_WITHIN_REACH = 1.1
"""Stock at other sizes must be this near its best time for their answers to be compiled."""
_AT_THE_LIMIT = (0.85, 1.08)
"""Times over what memory needs. Below these, the launch cannot be touching all of its arguments."""
_LEAPS: dict[int, list[Move]] = {
    0: [(0.25,), (4,)],
    1: [(0.5, 0.5), (1, 4)],
    2: [(0.5, 1, 0.5), (1, 0.5, 2), (1, 2, 0.5)],
}
"""By the number of blocks: moves that often pay where each half of them does not."""


class _Effort(NamedTuple):
    moves: list[Move]
    steps: int
    answers: int
    other_sizes: int
    """How many get their own answers."""


def _effort(sizes: Sizes, milliseconds: float, at_the_limit: bool = False) -> _Effort:
    """Some 5 us of any time are the launch's, which no form changes."""
    count = 1 + len(sizes.blocks)
    singles: list[Move] = [
        tuple(factor if place == moved else 1 for place in range(count))
        for moved in range(count)
        for factor in (0.5, 2)
    ]
    if milliseconds < 0.007:
        return _Effort([] if at_the_limit else singles[:2], 0, 1, 0)
    leaps = _LEAPS.get(len(sizes.blocks), [])
    if at_the_limit:
        return _Effort(leaps, 0, 0, 0)
    moves = [*singles, *leaps]
    return _Effort(moves, 1, 2, 2) if milliseconds < 0.015 else _Effort(moves, 3, 3, 3)


def _well_formed(sizes: Sizes, kernel: Kernel) -> bool:
    blocks = dict(sizes.blocks)
    return (
        blocks.keys() == dict(kernel.sizes.blocks).keys()
        and all(size.bit_count() == 1 for size in (sizes.warps, *blocks.values()))
        and kernel.allows(sizes)
    )


def may_have(sizes: Sizes, kernel: Kernel, forms: Forms) -> bool:
    """Whether the kernel computes the same at these sizes. One that comes back to an address may
    rely on which thread does so."""
    if sizes == kernel.sizes:
        return True
    if forms.fixes_order():
        return False
    facts = forms.solved(kernel.sizes).stats
    threads = sizes.warps * facts["lanes"]
    if facts["fixed_warps"] or threads > MOST_THREADS or not _well_formed(sizes, kernel):
        return False
    # Threads beyond the elements would only hold copies.
    spreads = sizes.blocks == kernel.sizes.blocks and sizes.warps > kernel.sizes.warps
    if spreads and threads > facts["largest_access"]:
        return False
    if not kernel.generated:
        # One warp needs no barrier between any two accesses, even in a later launch in place.
        in_step = kernel.sizes.warps == 1
        return not (in_step or facts["barriers"] or facts["revisits"] or kernel.aliased)
    # More threads than its generator chose have raced in spite of its barriers.
    return not facts["barriers"] or (
        sizes.warps <= kernel.sizes.warps and sizes.share >= kernel.sizes.share
    )


class Search:
    def __init__(self, kernel: Kernel, forms: Forms, sandbox: "Sandbox") -> None:
        self._kernel, self._forms, self._sandbox = kernel, forms, sandbox
        self._stock = Form(kernel.sizes)
        self._times: dict[Form, float] = {}
        self._dropped: list[Form] = []

    def _run(self, form: Form) -> Run:
        return partial(self._kernel.launch, self._forms.loaded(form))

    def _time(self, forms: Sequence[Form], samples: int) -> list[float]:
        times = self._sandbox.milliseconds(list(map(self._run, forms)), samples)
        self._times.update(zip(forms, times, strict=True))
        return times

    def _try(self, forms: Sequence[Form]) -> Steps[None]:
        yield self._forms.start(forms)
        for form in forms:
            try:
                if self._sandbox.agrees(self._run(form)):
                    continue
            except Exception as error:  # It does not compile, or is too large for the chip.
                drop_frames(error)
            self._dropped.append(form)
        if right := [form for form in forms if form not in self._dropped]:
            self._time(right, _FIRST_SAMPLES)

    def _fastest(self) -> list[Form]:
        return sorted(self._times, key=self._times.__getitem__)

    def _neighbours(self, sizes: Sizes, moves: Sequence[Move]) -> list[Form]:
        near = dict.fromkeys(Form(sizes.scaled(move)) for move in moves)
        return [
            form
            for form in near
            if form not in (*self._times, *self._dropped)
            and may_have(form.sizes, self._kernel, self._forms)
        ]

    def _is_at_the_limit(self, milliseconds: float) -> bool:
        least, most = _AT_THE_LIMIT
        return least < milliseconds / self._sandbox.least_milliseconds < most

    def _look_ahead(self) -> _Effort:
        """Times the program's own form, so that the first round can compile beside stock's."""
        kernel, sandbox = self._kernel, self._sandbox
        sandbox.learn(run := partial(kernel.launch, kernel.running))
        [milliseconds] = sandbox.milliseconds([run], _FIRST_SAMPLES)
        if self._forms.runs_stock:
            self._times[self._stock] = milliseconds
        at_the_limit = self._forms.runs_stock and self._is_at_the_limit(milliseconds)
        effort = _effort(kernel.sizes, milliseconds, at_the_limit)
        if effort.moves:
            fixed = self._forms.bitwise and kernel.sums
            near = [] if fixed else map(kernel.sizes.scaled, effort.moves)
            self._forms.start([self._stock, *(Form(s) for s in near if _well_formed(s, kernel))])
        return effort

    def _answers(self, effort: _Effort) -> Steps[list[Form]]:
        """For the fastest other sizes."""
        plain = [form for form in self._fastest() if form.answer is None]
        reach = _WITHIN_REACH * self._times[plain[0]]
        near = [form.sizes for form in plain if form != self._stock and self._times[form] < reach]
        return (yield from self._forms.promising(near[: effort.other_sizes], effort.answers - 1))

    def _walk(self, effort: _Effort) -> Steps[None]:
        here, moves = self._stock, effort.moves
        answers = yield from self._forms.promising([here.sizes], effort.answers)
        yield from self._try([*self._neighbours(here.sizes, moves), *answers])
        for _ in range(effort.steps):
            best = next(form for form in self._fastest() if form.answer is None)
            milliseconds = self._times[best]
            slow = milliseconds > _WORTH_A_STEP * self._times[here]
            if slow or self._is_at_the_limit(milliseconds):
                break
            # What helped once is also tried twice over.
            onward = [tuple(f * f for f in m) for m in moves if here.sizes.scaled(m) == best.sizes]
            yield from self._try(self._neighbours(best.sizes, [*moves, *onward]))
            here = best
        yield from self._try((yield from self._answers(effort)))

    def _confirmed(self) -> Steps[Form]:
        """The luckiest of many would win on its first samples, so the best are timed afresh, twice.
        Each is judged by its worse showing beside stock."""
        stock = self._stock
        hopeful = [form for form in self._fastest()[:_FINALISTS] if form != stock]
        if not hopeful:
            return stock
        finalists = [stock, *hopeful]
        rounds = [self._time(finalists, _LAST_SAMPLES) for _ in range(2)]
        self._times.update({f: (a + b) / 2 for f, a, b in zip(finalists, *rounds, strict=True)})
        worse = {f: max(times[n] / times[0] for times in rounds) for n, f in enumerate(finalists)}
        margin = max(NOISE, NOISE_MILLISECONDS / self._times[stock])
        finalists.sort(key=(worse | {stock: 1 - margin}).__getitem__)
        for form in finalists:
            yield from self._forms.solving([form.sizes])
            if not self._forms.miscompiles(form):
                return form
        return stock

    def winner(self) -> Steps[Form | str]:
        """Or why the kernel is not to be tuned."""
        effort = self._look_ahead() if self._kernel.running else None
        if effort and not effort.moves:
            return self._stock
        yield from self._forms.solving([self._kernel.sizes])
        if not self._forms.solved(self._kernel.sizes).stats["repeatable"]:
            return UNREPEATABLE
        if self._forms.miscompiles(self._stock):
            return "stock's form computes wrong numbers, and so can vouch for no other"
        if self._stock not in self._times:
            try:
                stock = self._run(self._stock)
            except Exception as error:  # Only our layouts make the kernel compile, or fit.
                drop_frames(error)
                return f"stock has no form to compare with ({error})"
            self._sandbox.learn(stock)
            self._time([self._stock], _FIRST_SAMPLES)
        yield from self._walk(effort or _effort(self._kernel.sizes, self._times[self._stock]))
        return (yield from self._confirmed())

    def timings(self, winner: Form) -> list[Timing]:
        """A cost is one block's, and so says nothing beside that of another size."""
        blocks = self._stock.sizes.blocks
        return [
            Timing(
                label=str(form),
                cost=self._forms.cost(form) if form.sizes.blocks == blocks else None,
                milliseconds=self._times.get(form),
                stock=form == self._stock,
                chosen=form == winner,
            )
            for form in (*self._times, *self._dropped)
        ]
