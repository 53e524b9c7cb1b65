"""The forms of one kernel: stock's layouts or one of the solver's answers, at some sizes."""

import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ....encoders.ir.strings import code_of
from ....service.schemas import Result
from ..stages import TritonHook, with_loads_once
from .backlog import Steps

ANSWERS = 8
"""Unless the hook was given `alternatives`."""
_COMBINES = re.compile(r'"tt\.(reduce|scan)"')


class Sizes(NamedTuple):
    warps: int
    blocks: tuple[tuple[str, int], ...] = ()
    """Those that the kernel's generator leaves open, by name."""

    @property
    def share(self) -> float:
        """Of a block's elements, for each warp."""
        return math.prod(size for _, size in self.blocks) / self.warps

    def scaled(self, factors: Sequence[float]) -> "Sizes":
        """The warps by the first factor, and the blocks by the others."""
        pairs = zip(self.blocks, factors[1:], strict=True)
        blocks = tuple((name, int(size * factor)) for (name, size), factor in pairs)
        return Sizes(int(self.warps * factors[0]), blocks)

    def __str__(self) -> str:
        blocks = "".join(f", {name} {size}" for name, size in self.blocks)
        return f"{self.warps} warp{'s' * (self.warps > 1)}{blocks}"


class Form(NamedTuple):
    sizes: Sizes
    answer: int | None = None
    """Its place among the alternatives of the solve for these sizes. None for stock's layouts."""

    def __str__(self) -> str:
        return f"{'stock' if self.answer is None else f'answer {self.answer}'}, {self.sizes}"


class Workers(NamedTuple):
    """Other processes. In threads, a third of a compilation holds Python's lock."""

    submit: Callable[..., Future[Any]]
    compiler: Callable[[Sizes], Callable[[], Any]]
    """Gives a task that does what `Kernel.compile` does. It and its result must pickle."""


@dataclass(frozen=True)
class Kernel:
    """As the program would launch it, after any autotuning of its own."""

    key: str
    """Of its report."""
    sizes: Sizes
    compile: Callable[[Sizes], Any]
    """Through Triton's compiler, in any thread."""
    load: Callable[[Any], Any]
    """Makes what `compile` returned ready to launch, in the program's thread."""
    launch: Callable[[Any, Sequence[Any]], object]
    aliased: bool = False
    """Whether two of this launch's arguments share memory."""
    generated: bool = False
    """Whether its generator, which knows what it reads again, would itself try other warps."""
    sums: bool = False
    """Whether its generator made it of a reduction, whose order its blocks decide."""
    configuration: str = ""
    allows: Callable[[Sizes], bool] = lambda _: True
    """Whether its generator wrote it for these sizes too."""
    running: Any = None
    """The form that the program has loaded, if its generator would itself time it on copies."""
    workers: Workers | None = None
    answers: int = ANSWERS
    least_gain: float = 0
    """Its answers are compiled only if one is predicted to be this many times as fast as stock."""
    text: str = ""
    """Stock's module at these sizes, if it is known before anything is compiled."""
    forms: "Forms | None" = None
    """Those that were begun when its config was chosen."""


type _Compiled = Future[tuple[Any, str]]
"""A form, and its module if that is stock's."""


def _compile(
    compiler: Callable[[], Any], key: str, module: str | None, shown: Future[str] | None = None
) -> tuple[Any, str]:
    def exchange(text: str) -> str | None:
        if shown:
            shown.set_result(text)
        return module

    with TritonHook(None, "raise", {}, exchange, f"{key}\0{module}").attach() as private:
        return compiler(), private.stock_text


def _has_result(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and not future.exception()


def _ask(url: str | None, options: dict[str, Any], text: str) -> Result:
    return TritonHook(url, "raise", options).ask(text)


class Forms:
    """Compiles them side by side, each once. What a worker fails to do is done here."""

    def __init__(self, hook: TritonHook, kernel: Kernel, pool: Executor) -> None:
        self._hook, self._kernel, self._pool = hook, kernel, pool
        self.bitwise = hook.bitwise
        """A worker's torch does not know the program's mode, so each solve is told."""
        self.count: int = hook.options.get("alternatives") or kernel.answers
        self._options: dict[str, Any] = hook.options | {
            "alternatives": self.count,
            "bitwise": self.bitwise,
        }
        self._sent: dict[Form, _Compiled] = {}
        self._compiled: dict[Form, _Compiled] = {}
        self._shown: dict[Form, Future[str]] = {}
        self._asked: dict[Sizes, Future[Result]] = {}
        self._loaded: dict[Form, Any] = {}
        self.results: dict[Sizes, Result] = {}
        report = hook.kernel(kernel.key)
        kept = report and report.outcome == "kept" and not report.timings
        self.runs_stock = bool(kernel.running and kept)
        """Whether stock's form is the program's own, and need not be waited for."""
        if self.runs_stock:
            self._loaded[Form(kernel.sizes)] = kernel.running
        changed = report and report.outcome == "changed" and not report.timings
        self._running_cost = report.cost if report and changed and kernel.running else None
        """Of the answer that the hook has compiled already, which a solve gives first."""

    def _needed(self, form: Form) -> _Compiled:
        if form not in self._compiled:
            self._shown[form] = Future()
            if not ((future := self._sent.get(form)) and _has_result(future)):
                job = partial(self._kernel.compile, form.sizes), self._hook.key, self.module(form)
                future = self._pool.submit(_compile, *job, self._shown[form])
            self._compiled[form] = future
        return self._compiled[form]

    def start(self, forms: Sequence[Form]) -> list[_Compiled]:
        """Returns the workers' part of it."""
        for form in forms:
            if form.answer is not None and form in self._loaded:
                continue
            if not (workers := self._kernel.workers):
                self._needed(form)
            elif form not in self._sent:
                job = workers.compiler(form.sizes), self._hook.key, self.module(form)
                self._sent[form] = workers.submit(_compile, *job)
        return [self._sent[form] for form in forms if form in self._sent]

    def module(self, form: Form) -> str | None:
        if form.answer is None:
            return None
        return self.solved(form.sizes).alternatives[form.answer].module

    def _is_known(self, sizes: Sizes) -> bool:
        return bool(self._kernel.text) and sizes == self._kernel.sizes

    def text(self, sizes: Sizes) -> str:
        """Stock's module. It is known long before its binary, unless Triton's cache has both."""
        if self._is_known(sizes):
            return self._kernel.text
        compiled, shown = self._needed(form := Form(sizes)), self._shown[form]
        either: list[Future[Any]] = [shown, compiled]
        wait(either, return_when=FIRST_COMPLETED)
        return shown.result() if shown.done() else compiled.result()[1]

    def solved(self, sizes: Sizes) -> Result:
        if sizes not in self.results:
            self._note(sizes, self._hook.ask(self.text(sizes), **self._options))
        return self.results[sizes]

    def _note(self, sizes: Sizes, written: Result) -> None:
        given = self._hook, partial(self._kernel.compile, sizes), sizes.warps
        self.results[sizes] = with_loads_once(*given, written, **self._options)
        is_running = sizes == self._kernel.sizes and written.cost == self._running_cost
        if is_running and self.results[sizes] is written and not written.alternatives[0].stock:
            self._loaded[Form(sizes, 0)] = self._kernel.running

    def solving(self, wanted: Sequence[Sizes]) -> Steps[None]:
        """Spares `solved` its work, if there are workers."""
        if workers := self._kernel.workers:
            unsolved = [sizes for sizes in wanted if sizes not in self.results]
            yield self.start([Form(sizes) for sizes in unsolved if not self._is_known(sizes)])
            yield (asked := [self.ask(workers, sizes) for sizes in unsolved])
            for sizes, future in zip(unsolved, asked, strict=True):
                if _has_result(future):
                    self._note(sizes, future.result())

    def ask(self, workers: Workers, sizes: Sizes) -> Future[Result]:
        if sizes not in self._asked:
            question = self._hook.client.url, self._options, self.text(sizes)
            self._asked[sizes] = workers.submit(_ask, *question)
        return self._asked[sizes]

    def miscompiles(self, form: Form) -> bool:
        """Whether it has stock's layouts, and Triton gets the kernel wrong with those."""
        warnings = self.solved(form.sizes).warnings if form.answer is None else ()
        return any(warning.code in ("illegal_input", "mended") for warning in warnings)

    def fixes_order(self) -> bool:
        """Whether the bits must be stock's, and other sizes would sum in another order."""
        if not self.bitwise:
            return False
        return self._kernel.sums or bool(_COMBINES.search(code_of(self.text(self._kernel.sizes))))

    def promising(self, compiled: Sequence[Sizes], count: int) -> Steps[list[Form]]:
        """Starts on the answers that are predicted to be the fastest, for each of these sizes."""
        yield from self.solving(compiled)
        found: list[Form] = []
        for sizes, result in zip(compiled, self._pool.map(self.solved, compiled), strict=True):
            answers = result.alternatives
            ours = [number for number, answer in enumerate(answers) if not answer.stock]
            speeds = [answer.speedup or 0 for answer in answers]
            best = sorted(ours, key=speeds.__getitem__, reverse=True)[:count]
            if best and speeds[best[0]] >= self._kernel.least_gain:
                found += [Form(sizes, number) for number in best]
            self.start(found)
        return found

    def cost(self, form: Form) -> int | None:
        result = self.results.get(form.sizes)
        if result is None or form.answer is None:
            return result.baseline_cost if result else None
        return result.alternatives[form.answer].cost

    def loaded(self, form: Form) -> Any:
        if form not in self._loaded:
            self._loaded[form] = self._kernel.load(self._needed(form).result()[0])
        return self._loaded[form]
