"""Answers `triton.autotune` when it asks for its configs' times.

Its keys, pruning, resets and caches stay its own. It asks for one config after another, and the
first question gets all the answers. The winner's compilation is then handed to the program.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from importlib import import_module
from time import perf_counter
from typing import Any, NamedTuple

import triton
from triton import knobs
from triton.runtime import Autotuner, Heuristics, JITFunction
from triton.runtime.errors import OutOfResources

from ....service.reports import MOST_CONFIGS, ConfigReport, KernelReport, Tuning
from ...errors import drop_frames
from ...hook import warn
from .. import loading
from ..autotuning import jit
from ..autotuning.backlog import finished, progress
from ..autotuning.tuner import Tuner
from ..stages import setting
from . import shrinking, tasks
from .binding import Bound, Call, Specialisation, bind, is_binding
from .candidate import Candidate
from .pool import Pool
from .race import Race, label_of
from .tasks import Declined

_handed_over: ContextVar[Any] = ContextVar("handed_over", default=None)


class _Arguments(dict[str, Any]):
    """An autotuner's `nargs`, which last as long as its call, with the configs left by pruning."""

    configs: Sequence[Any] = ()
    times: dict[Any, float] | None = None
    """Empty if Triton is to time them."""


class _Choice(NamedTuple):
    configs: list[ConfigReport]
    is_earlier: bool
    seconds: float
    will_be_tuned: bool


def _is_plain(autotuner: Any, configs: Sequence[Any]) -> bool:
    """Whether the kernel goes to Triton's compiler as it is, and that compiles alike elsewhere."""
    function, stages = autotuner.fn, knobs.runtime.add_stages_inspection_hook
    while isinstance(function, Heuristics):
        function = function.fn
    while hasattr(stages, "tilesat_original"):
        stages = stages.tilesat_original
    compilation = knobs.compilation
    changes = compilation.override, compilation.dump_ir, compilation.instrumentation_mode
    return (
        isinstance(function, JITFunction)
        and type(autotuner).prune_configs is Autotuner.prune_configs
        and not (stages or any(changes) or knobs.cache.manager_class)
        and not any(config.ir_override for config in configs)
        and import_module("triton.runtime._async_compile").active_mode.get() is None
    )


def _instead(compile_kernel: Any, *arguments: Any, **named: Any) -> Any:
    return _handed_over.get() or compile_kernel(*arguments, **named)


class Takeover:
    def __init__(self, tuner: Tuner) -> None:
        self._tuner, self._hook = tuner, tuner.hook
        self._pool: Pool | None = None
        self._candidates: dict[object, Candidate] = {}
        self._chosen: dict[Candidate, _Choice] = {}

    @property
    def pool(self) -> Pool:
        if not (self._pool and self._pool.is_current):
            self.close()
            self._pool = Pool(tasks.warm_up)
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _submit(self, *call: Any) -> Any:
        return self.pool.submit(*call)

    def _place(self, kernel: Specialisation) -> object:
        device = triton.runtime.driver.active.get_current_device()
        return self._hook.key, id(kernel.source.fn), kernel.identity, device

    def _candidate(self, kernel: Specialisation) -> Candidate:
        candidate = Candidate(self._hook, kernel, self._submit)
        return self._candidates.setdefault(self._place(kernel), candidate)

    # Choosing

    def pruned(self, prune: Any, autotuner: Any, *arguments: Any, **named: Any) -> Any:
        configs = prune(autotuner, *arguments, **named)
        if isinstance(autotuner.nargs, dict):
            autotuner.nargs = _Arguments(autotuner.nargs)
            autotuner.nargs.configs = configs
        return configs

    def bench(self, stock: Any, autotuner: Any, *arguments: Any, config: Any, **named: Any) -> Any:
        given = autotuner.nargs
        if isinstance(given, _Arguments) and given.times is None:
            given.times = {}
            if self._tuner.can_tune:
                given.times = self._times(Call(autotuner, arguments, named), list(given.configs))
        if (time := (getattr(given, "times", None) or {}).get(config)) is None:
            return stock(autotuner, *arguments, config=config, **named)
        return [time] * 3

    def _times(self, call: Call, configs: list[Any]) -> dict[Any, float]:
        """Infinite for those that were not timed, and least for the winner."""
        refusal = None
        with self._tuner.guarded():
            try:
                if not _is_plain(call.autotuner, configs):
                    return {}
                with progress(f"tilesat: choosing a config of {call.autotuner.base_fn.__name__}"):
                    winner, reports = self._choose(call, configs)
            except Declined as error:
                drop_frames(error)
                return {}
            except OutOfResources as error:
                refusal = error
            else:
                times = {report.label: report.milliseconds or math.inf for report in reports}
                best = min(times.get(label_of(winner), math.inf), 1e9)
                above = math.nextafter(best, math.inf)
                found = {c: max(times.get(label_of(c), math.inf), above) for c in configs}
                return found | {winner: best}
        if refusal:
            raise refusal
        return {}

    def _key(self, call: Call, configs: list[Any]) -> str:
        """As the autotuner's own, with what else decides whether a config compiles and is fast."""
        first, named = bind(call, configs[0]), call.by_name(configs[0])
        values = [named.get(name) for name in call.autotuner.keys]
        keys = [getattr(value, "shape", value) for value in values]
        source = first.kernel.identity, keys, list(map(label_of, configs))
        return self._tuner.key_of(source, self._tuner.device.touched_bytes(first.arguments))

    def _choose(self, call: Call, configs: list[Any]) -> tuple[Any, list[ConfigReport]]:
        start, key = perf_counter(), self._key(call, configs)
        known = self._tuner.remembered(key)
        if known and (recalled := self._recalled(call, configs, known)):
            (winner, bound), reports = recalled, known.configs
        else:
            known = None
            self.pool.grow()
            race = Race(self._tuner, call, self.pool, self._candidate)
            trial, reports = race.winner(configs), [trial.report() for trial in race.trials]
            if trial is None:
                return self._smallest(call, race, reports), reports
            winner, bound = trial.config, trial.bound
            kept = sorted(reports, key=lambda report: report.milliseconds is None)[:MOST_CONFIGS]
            warps = bound.kernel.options.num_warps
            self._tuner.remember(
                key, Tuning(configuration=label_of(winner), warps=warps, configs=kept)
            )
        candidate, seconds = self._candidate(bound.kernel), perf_counter() - start
        choice = _Choice(reports, known is not None, seconds, self._will_be_tuned(bound))
        if candidate.report_key:
            self._report(candidate.report_key, choice)
        else:
            self._chosen[candidate] = choice
        return winner, reports

    def _recalled(self, call: Call, configs: list[Any], known: Tuning) -> tuple[Any, Bound] | None:
        """The config that won elsewhere, if it is one of this program's own and runs here."""
        for config in (config for config in configs if label_of(config) == known.configuration):
            candidate = self._candidate((bound := bind(call, config)).kernel)
            with suppress(Exception):
                candidate.forms.loaded(candidate.stock)
                return config, bound
        return None

    def _smallest(self, call: Call, race: Race, reports: list[ConfigReport]) -> Any:
        """With stock's layouts no config runs. Ours may make the smallest fit."""
        unfit = [trial for trial in race.trials if trial.fate == "does_not_fit"]
        if not unfit:
            raise Declined("no config compiles")
        trial = min(unfit, key=lambda trial: trial.forecast.shared if trial.forecast else 0)
        source, target, options = trial.bound.kernel
        compiled = triton.compile(source, target, vars(options))
        self._hook.amend(compiled.hash, configs=reports)
        try:
            jit.loaded(compiled)
        except OutOfResources as error:
            name, label = call.autotuner.base_fn.__name__, label_of(trial.config)
            message = f"no config of {name} fits. The smallest is {label}, and {trial.reason}"
            if fix := shrinking.advice(trial, race.front_end, self.pool):
                message += f"\nfix: {fix}"
            self._hook.amend(compiled.hash, outcome="failed", reason=message)
            warn(message)
            error.add_note(f"tilesat: {message}")
            raise
        return trial.config

    # Handing the winner over

    def _will_be_tuned(self, bound: Bound) -> bool:
        tuner, device = self._tuner, self._tuner.device
        is_sizeable = tuner.key("", bound.arguments) is not None
        return is_sizeable and not (device.is_deterministic() or device.obstacle(bound.arguments))

    def _report(self, key: str, choice: _Choice) -> None:
        if report := self._hook.kernel(key):
            fields = {"configs": choice.configs, "configs_earlier": choice.is_earlier}
            self._hook.amend(key, seconds=report.seconds + choice.seconds, **fields)

    def _stock_form(self, candidate: Candidate, choice: _Choice) -> Any:
        """If it is right, and the hook would keep it or tuning is about to replace it. None if the
        hook is to compile the kernel."""
        if candidate.is_gluon:
            return None
        start, forms, stock = perf_counter(), candidate.forms, candidate.stock
        finished(forms.solving([stock.sizes]))
        if not (result := forms.solved(stock.sizes)).choice or forms.miscompiles(stock):
            return None
        is_kept = result.choice.stock and not loading.may_pay(result)
        if not (is_kept or (choice.will_be_tuned and result.stats["repeatable"])):
            return None
        compiled = candidate.own_copy()
        report = KernelReport.of(forms.text(stock.sizes), "triton", key=compiled.hash)
        fields = {"outcome": "kept", "seconds": perf_counter() - start}
        self._hook.record(report.solved(result).model_copy(update=fields))
        self._hook.accept(result)
        return compiled

    def compiled(self, do_compile: Any, function: Any, *arguments: Any) -> Any:
        if is_binding.get():
            return Specialisation.of(function, *arguments)
        if not self._chosen or self._hook.acting is not self._hook:
            return do_compile(function, *arguments)
        kernel = Specialisation.of(function, *arguments)
        candidate = self._candidates.get(self._place(kernel))
        if not (candidate and (choice := self._chosen.pop(candidate, None))):
            return do_compile(function, *arguments)
        ready = None
        with suppress(Exception):  # The hook then meets the same failure, and answers for it.
            ready = self._stock_form(candidate, choice)
        if not hasattr(function.compile, "tilesat_original"):
            self._hook.patch(function, "compile", _instead)
        with setting(_handed_over, ready):
            compiled = do_compile(function, *arguments)
        if compiled is not None:
            watch = jit.Watch(self._tuner, compiled, kernel.options, candidate.forms)
            compiled.launch_metadata, candidate.report_key = watch, compiled.hash
            self._report(compiled.hash, choice)
        return compiled


def attach(tuner: Tuner) -> None:
    takeover, hook = Takeover(tuner), tuner.hook
    hook.undo.callback(takeover.close)
    hook.patch(Autotuner, "prune_configs", takeover.pruned)
    hook.patch(Autotuner, "_bench", takeover.bench)
    hook.patch(JITFunction, "_do_compile", takeover.compiled)
