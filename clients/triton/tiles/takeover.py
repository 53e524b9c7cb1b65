"""Answers `triton.autotune` when it asks for its configs' times.

Its keys, pruning, resets and caches stay its own. It asks for one config after another, and the
first question gets all the answers.
"""

import math
import multiprocessing
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

import triton
from triton import knobs
from triton.runtime import Autotuner, Heuristics, JITFunction, _async_compile
from triton.runtime.errors import OutOfResources

from ....service.reports import MOST_CONFIGS, ConfigReport, Tuning
from ...errors import drop_frames
from ...hook import unpatched, warn
from ..autotuning import jit
from ..autotuning.backlog import progress
from ..autotuning.tuner import Tuner
from . import shrinking, tasks
from .binding import Bound, Call, bind
from .handover import Choice, Handover
from .pool import Pool
from .race import Race, Trial, label_of
from .tasks import Declined

_UNTIMED_MILLISECONDS = 1e9
"""Of a winner that only our layouts make fit."""


class _Arguments(dict[str, Any]):
    """An autotuner's `nargs`, which last as long as its call, with the configs left by pruning."""

    configs: Sequence[Any] = ()
    times: dict[Any, float] | None = None
    """Empty if Triton is to time them."""


def _pruned(prune: Any, autotuner: Any, *arguments: Any, **named: Any) -> Any:
    configs = prune(autotuner, *arguments, **named)
    if isinstance(autotuner.nargs, dict) and isinstance(configs, Sequence):
        autotuner.nargs = _Arguments(autotuner.nargs)
        autotuner.nargs.configs = configs
    return configs


def _is_plain(autotuner: Any, configs: Sequence[Any]) -> bool:
    """Whether the kernel goes to Triton's compiler as it is, and that compiles alike elsewhere."""
    function, stages = autotuner.fn, unpatched(knobs.runtime.add_stages_inspection_hook)
    while isinstance(function, Heuristics):
        function = function.fn
    compilation = knobs.compilation
    changes = compilation.override, compilation.dump_ir, compilation.instrumentation_mode
    return (
        isinstance(function, JITFunction)
        and type(autotuner).prune_configs is Autotuner.prune_configs
        and not (stages or any(changes) or knobs.cache.manager_class)
        and not any(config.ir_override for config in configs)
        and _async_compile.active_mode.get() is None
    )


def _times(configs: Sequence[Any], winner: Any, reports: list[ConfigReport]) -> dict[Any, float]:
    """Infinite for those that were not timed, and least for the winner."""
    known = {report.label: report.milliseconds for report in reports}
    best = known.get(label_of(winner)) or _UNTIMED_MILLISECONDS
    above = math.nextafter(best, math.inf)
    return {c: max(known.get(label_of(c)) or math.inf, above) for c in configs} | {winner: best}


class Takeover:
    def __init__(self, tuner: Tuner) -> None:
        self._tuner, self._hook = tuner, tuner.hook
        self._pool: Pool | None = None
        self.handover = Handover(tuner, lambda *call: self.pool.submit(*call))

    @property
    def pool(self) -> Pool:
        if not (self._pool and self._pool.is_usable):
            self._pool = Pool(tasks.warm_up)
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def prepare(self, construct: Any, *arguments: Any, **named: Any) -> None:
        """Around `Autotuner.__init__`. The pool's imports take seconds, in which the program can
        go on with its own."""
        construct(*arguments, **named)
        is_tuned = len(arguments[0].configs) > 1 and self._hook.acting is self._hook
        if is_tuned and not (self._pool or multiprocessing.current_process().daemon):
            with suppress(OSError):  # The first tuning tries again, and says so.
                self.pool.grow()

    def bench(self, stock: Any, autotuner: Any, *arguments: Any, config: Any, **named: Any) -> Any:
        """In place of `Autotuner._bench`."""
        given = autotuner.nargs
        if isinstance(given, _Arguments) and given.times is None:
            given.times, configs = {}, given.configs
            if config in configs[:1] and self._tuner.can_tune:
                given.times = self._guarded(Call(autotuner, arguments, named), configs)
        if (time := (getattr(given, "times", None) or {}).get(config)) is None:
            return stock(autotuner, *arguments, config=config, **named)
        return [time] * 3

    def _guarded(self, call: Call, configs: Sequence[Any]) -> dict[Any, float]:
        with self._tuner.guarded("Triton's own autotuner runs", passing=(OutOfResources,)):
            try:
                if _is_plain(call.autotuner, configs):
                    name = call.autotuner.base_fn.__name__
                    with progress(f"tilesat: choosing a config of {name}"):
                        return self._choose(call, configs)
            except Declined as error:
                drop_frames(error)
        return {}

    def _key(self, call: Call, configs: Sequence[Any]) -> str:
        """As the autotuner's own, with what else decides whether a config compiles and is fast."""
        first, named = bind(call, configs[0]), call.by_name(configs[0])
        values = [named.get(name) for name in call.autotuner.keys]
        keys = [getattr(value, "shape", value) for value in values]
        source = first.kernel.identity, keys, list(map(label_of, configs))
        return self._tuner.key_of(source, self._tuner.device.touched_bytes(first.arguments))

    def _choose(self, call: Call, configs: Sequence[Any]) -> dict[Any, float]:
        start, key = perf_counter(), self._key(call, configs)
        known = self._tuner.remembered(key)
        if known and (recalled := self._recalled(call, configs, known)):
            (winner, bound), reports, is_earlier = recalled, known.configs, True
        else:
            trial, reports = self._raced(call, configs, key)
            winner, bound, is_earlier = trial.config, trial.bound, False
        self.handover.expect(bound, Choice(reports, is_earlier, perf_counter() - start))
        return _times(configs, winner, reports)

    def _recalled(
        self, call: Call, configs: Sequence[Any], known: Tuning
    ) -> tuple[Any, Bound] | None:
        """The config that won elsewhere, if it is one of this program's own and runs here."""
        for config in (config for config in configs if label_of(config) == known.configuration):
            candidate = self.handover.candidate((bound := bind(call, config)).kernel)
            try:
                candidate.forms.loaded(candidate.stock)
            except Exception as error:
                drop_frames(error)
            else:
                return config, bound
        return None

    def _raced(
        self, call: Call, configs: Sequence[Any], key: str
    ) -> tuple[Trial, list[ConfigReport]]:
        self.pool.grow()
        race = Race(self._tuner, call, self.pool, self.handover.candidate)
        if (winner := race.winner(configs)) is None:
            return self._smallest(call, race), race.reports()
        reports, warps = race.reports(), winner.bound.kernel.options.num_warps
        kept = sorted(reports, key=lambda report: report.milliseconds is None)[:MOST_CONFIGS]
        tuning = Tuning(configuration=label_of(winner.config), warps=warps, configs=kept)
        self._tuner.remember(key, tuning)
        return winner, reports

    def _smallest(self, call: Call, race: Race) -> Trial:
        """With stock's layouts no config runs. Ours may make the smallest fit."""
        unfit = [trial for trial in race.trials if trial.fate == "does_not_fit"]
        if not unfit:
            raise Declined("no config compiles")
        trial = min(unfit, key=lambda trial: trial.forecast.shared if trial.forecast else 0)
        source, target, options = trial.bound.kernel
        compiled = triton.compile(source, target, vars(options))
        try:
            jit.loaded(compiled)
        except OutOfResources as error:
            name, label = call.autotuner.base_fn.__name__, label_of(trial.config)
            message = f"no config of {name} fits. With the smallest ({label}), {trial.reason}"
            if fix := shrinking.advice(trial, race.front_end, self.pool):
                message += f"\nfix: {fix}"
            self._hook.amend(
                compiled.hash, outcome="failed", reason=message, configs=race.reports()
            )
            warn(message)
            error.add_note(f"tilesat: {message}")
            raise
        trial.fate, trial.reason = "chosen", "it fits only with tilesat's layouts"
        return trial


def attach(tuner: Tuner) -> None:
    takeover, hook = Takeover(tuner), tuner.hook
    hook.undo.callback(takeover.close)
    hook.patch(Autotuner, "__init__", takeover.prepare)
    hook.patch(Autotuner, "prune_configs", _pruned)
    hook.patch(Autotuner, "_bench", takeover.bench)
    hook.patch(JITFunction, "_do_compile", takeover.handover.do_compile)
