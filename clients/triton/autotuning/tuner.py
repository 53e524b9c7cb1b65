"""One launch on its way to a form: from what is remembered, or else from a search."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from ....service.reports import KernelReport, Tuning
from ...errors import InputError, NoAnswer, drop_frames
from ...hook import cause_of, warn
from .. import cores
from ..stages import TritonHook
from .backlog import Backlog, Job, Steps
from .forms import Form, Forms, Kernel, Sizes
from .search import Search, may_have

if TYPE_CHECKING:
    from .sandbox import Sandbox

LEAST_BYTES = 1 << 19
"""A launch that touches less takes as long as any launch does."""
_MOST_COMPILERS = 12


class _Choice(NamedTuple):
    form: Form
    tuning: Tuning
    loaded: Any
    forms: Forms


class Tuner:
    def __init__(self, hook: TritonHook) -> None:
        self.hook, self._count = hook, 0
        self._untuned: dict[str, KernelReport] = {}

    @cached_property
    def device(self) -> Any:
        """The `sandbox` module. Only a program that has imported torch gets this far."""
        return import_module(".sandbox", __package__)

    @property
    def can_tune(self) -> bool:
        """Nothing but the program's own launches may enter a CUDA graph."""
        acts = self.hook.acting is self.hook and "torch" in sys.modules
        with self.guarded():
            return acts and not self.device.is_capturing()
        return False

    @contextmanager
    def guarded(
        self, upshot: str = "a kernel runs untuned", passing: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        """After a failure the kernel keeps the layouts that the hook gave it. Errors that are
        `passing` are the program's to see."""
        try:
            yield
        except Exception as error:
            if self.hook.on_error == "raise" or isinstance(error, passing):
                raise
            warn(f"{cause_of(error)}; {upshot}")
            drop_frames(error)

    def key(self, source: object, arguments: Sequence[Any]) -> str | None:
        """Launches within a factor of two in size share a tuning. None for one too small."""
        size = self.device.touched_bytes(arguments)
        return self.key_of(source, size) if size >= LEAST_BYTES else None

    def key_of(self, source: object, size: int) -> str:
        parts = self.hook.key, source, size.bit_length(), self.device.gpu_name()
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def remember(self, key: str, tuning: Tuning) -> None:
        if self.hook.options.get("cache", True):
            with suppress(InputError, NoAnswer):
                self.hook.client.remember_tuning(key, tuning)

    def remembered(self, key: str) -> Tuning | None:
        with suppress(InputError, NoAnswer):
            return self.hook.client.tuning(key) if self.hook.options.get("cache", True) else None
        return None

    def sandbox(self, arguments: Sequence[Any]) -> "Sandbox | str":
        """Copies of the arguments, or why there can be none."""
        device, exact = self.device, self.hook.bitwise
        made: Sandbox | str = device.obstacle(arguments) or device.Sandbox(arguments, exact)
        return made

    @contextmanager
    def _forms(self, kernel: Kernel) -> Iterator[Forms]:
        with ThreadPoolExecutor(min(len(cores.given()), _MOST_COMPILERS)) as pool:
            yield kernel.forms or Forms(self.hook, kernel, pool)

    def replay(self, kernel: Kernel, tuning: Tuning) -> Any:
        """The form that won elsewhere, loaded. None if the solver no longer vouches for it."""
        start = perf_counter()
        form = Form(Sizes(tuning.warps, tuple(sorted(tuning.blocks.items()))), tuning.answer)
        if not (kernel.forms and kernel.forms.count == tuning.alternatives):
            kernel = replace(kernel, forms=None, answers=tuning.alternatives)
        with self._forms(kernel) as forms:
            is_running = forms.runs_stock and form == Form(kernel.sizes)
            if not may_have(form.sizes, kernel, forms) or (
                not is_running and forms.miscompiles(form)
            ):
                return None
            if form.answer is not None:
                answers = forms.solved(form.sizes).alternatives
                if [answer.cost for answer in answers[form.answer :]][:1] != [tuning.cost]:
                    return None
            choice = _Choice(form, tuning, forms.loaded(form), forms)
        self._record(kernel, choice, perf_counter() - start, remembered=True)
        return choice.loaded

    def _search(self, kernel: Kernel, key: str, sandbox: "Sandbox | str") -> Steps[_Choice | str]:
        if isinstance(sandbox, str):
            return sandbox
        with self._forms(kernel) as forms:
            search = Search(kernel, forms, sandbox)
            if not isinstance(form := (yield from search.winner()), Form):
                return form
            tuning = Tuning(
                configuration=kernel.configuration,
                warps=form.sizes.warps,
                blocks=dict(form.sizes.blocks),
                answer=form.answer,
                alternatives=forms.count,
                cost=forms.cost(form),
                timings=search.timings(form),
            )
            self.remember(key, tuning)
            return _Choice(form, tuning, forms.loaded(form), forms)

    def job(
        self, kernel: Kernel, key: str, sandbox: "Sandbox | str", adopt: Callable[[Any], object]
    ) -> Job[Any]:
        """A search that ends by giving `adopt` the fastest form, if the kernel can be tuned."""

        def done(choice: _Choice | str, seconds: float) -> None:
            if isinstance(choice, str):
                self.hook.amend(kernel.key, reason=f"not tuned: {choice}")
            else:
                self._record(kernel, choice, seconds, remembered=False)
                adopt(choice.loaded)

        self._count += 1
        title = f"tilesat: tuning kernel {self._count}"
        held = 0 if isinstance(sandbox, str) else sandbox.held_bytes
        return Job(title, self._search(kernel, key, sandbox), done, held)

    def tune(self, kernel: Kernel, key: str, sandbox: "Sandbox | str") -> Any:
        """The fastest form, loaded. None if the kernel is not to be tuned."""
        backlog, winners = Backlog(), [None]
        backlog.jobs.append(self.job(kernel, key, sandbox, winners.append))
        backlog.work()
        return winners[-1]

    def withdraws(self, kernel: str, arguments: Sequence[Any]) -> bool:
        """Asked at each launch of a written kernel that won with other warps. In place, it may
        rely on which warp holds an element, and must go back to the form that it had."""
        with suppress(Exception):  # Arguments that cannot be placed may share memory too.
            if not self.device.are_aliased(arguments):
                return False
        reason = {"reason": "not tuned: it was later launched in place"}
        self.hook.record(self._untuned[kernel].model_copy(update=reason))
        return True

    def _record(self, kernel: Kernel, choice: _Choice, seconds: float, remembered: bool) -> None:
        form, tuning, _, forms = choice
        known = self.hook.kernel(kernel.key)
        report = known or KernelReport.of(forms.text(kernel.sizes), "triton", key=kernel.key)
        how = "by an earlier tuning" if remembered else f"of {len(tuning.timings)} that were timed"
        fields = {
            "outcome": "kept" if form == Form(kernel.sizes) else "changed",
            "reason": f"the fastest form {how}: {form}",
            "timings": tuning.timings,
            "tuned_earlier": remembered,
            "seconds": report.seconds + seconds,
        }
        if result := forms.results.get(kernel.sizes):
            report = report.solved(result)
        self._untuned[kernel.key] = report.model_copy(
            update={"seconds": fields["seconds"], "timings": [], "from_compiler_cache": False}
        )
        self.hook.record(report.model_copy(update=fields))
