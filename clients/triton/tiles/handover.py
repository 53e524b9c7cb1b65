"""Gives the program what the race has compiled and solved of its winner, so that neither is done
again. Its layouts are then tuned at its launch, as any kernel's are."""

from concurrent.futures import wait
from contextlib import suppress
from contextvars import ContextVar
from time import perf_counter
from typing import Any, NamedTuple

from triton.runtime import driver

from ....service.reports import ConfigReport, KernelReport
from ...hook import is_patched
from .. import loading
from ..autotuning import jit
from ..autotuning.backlog import PATIENCE_SECONDS
from ..autotuning.tuner import Tuner
from ..stages import setting
from .binding import Bound, Specialisation, is_binding
from .candidate import Candidate, Submit

_ready: ContextVar[Any] = ContextVar("ready", default=None)


class Choice(NamedTuple):
    configs: list[ConfigReport]
    is_earlier: bool
    seconds: float


def _unless_ready(compile_kernel: Any, *arguments: Any, **named: Any) -> Any:
    return _ready.get() or compile_kernel(*arguments, **named)


class Handover:
    def __init__(self, tuner: Tuner, submit: Submit) -> None:
        self._tuner, self._hook, self._submit = tuner, tuner.hook, submit
        self._candidates: dict[object, Candidate] = {}
        self._expected: dict[object, tuple[Choice, bool]] = {}
        """With whether the launch's layouts will be tuned."""
        self._report_keys: dict[object, str] = {}

    def _place(self, kernel: Specialisation) -> object:
        device = driver.active.get_current_device()
        return self._hook.key, id(kernel.source.fn), kernel.identity, device

    def candidate(self, kernel: Specialisation) -> Candidate:
        new = Candidate(self._hook, kernel, self._submit)
        return self._candidates.setdefault(self._place(kernel), new)

    def expect(self, winner: Bound, choice: Choice) -> None:
        """The program launches it next, and compiles it unless it won for another key before."""
        if key := self._report_keys.get(place := self._place(winner.kernel)):
            self._report(key, choice)
            return
        device, arguments = self._tuner.device, winner.arguments
        is_sizeable = self._tuner.key("", arguments) is not None
        is_hindered = device.is_deterministic() or device.obstacle(arguments)
        self._expected[place] = choice, is_sizeable and not is_hindered

    def _report(self, key: str, choice: Choice) -> None:
        if report := self._hook.kernel(key):
            fields = {"configs": choice.configs, "configs_earlier": choice.is_earlier}
            self._hook.amend(key, seconds=report.seconds + choice.seconds, **fields)

    def _stock_form(self, candidate: Candidate, will_be_tuned: bool) -> Any:
        """If it is right, and the hook would keep it or tuning is about to replace it. None if the
        hook is to compile the kernel."""
        if candidate.is_gluon:
            return None
        start, forms, stock = perf_counter(), candidate.forms, candidate.stock
        for awaited in forms.solving([stock.sizes]):
            wait(awaited, PATIENCE_SECONDS)
        if not (result := forms.solved(stock.sizes)).choice or forms.miscompiles(stock):
            return None
        is_kept = result.choice.stock and not loading.may_pay(result)
        if not (is_kept or (will_be_tuned and result.stats["repeatable"])):
            return None
        compiled = candidate.own_copy()
        report = KernelReport.of(forms.text(stock.sizes), "triton", key=compiled.hash)
        fields = {"outcome": "kept", "seconds": perf_counter() - start}
        self._hook.record(report.solved(result).model_copy(update=fields))
        self._hook.accept(result)
        return compiled

    def do_compile(self, stock: Any, function: Any, *arguments: Any) -> Any:
        """In place of `JITFunction._do_compile`."""
        if is_binding.get():
            return Specialisation.of(function, *arguments)
        if not self._expected or self._hook.acting is not self._hook:
            return stock(function, *arguments)
        kernel = Specialisation.of(function, *arguments)
        if (place := self._place(kernel)) not in self._expected:
            return stock(function, *arguments)
        (choice, will_be_tuned), candidate = self._expected.pop(place), self.candidate(kernel)
        ready = None
        with suppress(Exception):  # The hook then meets the same failure, and answers for it.
            ready = self._stock_form(candidate, will_be_tuned)
        if not is_patched(function.compile):
            self._hook.patch(function, "compile", _unless_ready)
        with setting(_ready, ready):
            compiled = stock(function, *arguments)
        if compiled is not None:
            watch = jit.Watch(self._tuner, compiled, kernel.options, candidate.forms)
            compiled.launch_metadata, self._report_keys[place] = watch, compiled.hash
            self._report(compiled.hash, choice)
        return compiled
