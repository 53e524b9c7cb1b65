"""Lowers all of an autotuner's configs, and compiles and times those that may win."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.errors import OutOfResources, PTXASError

from ....encoders.triton.prediction.launch import Forecast, Launch
from ....service.reports import ConfigReport, Fate
from ...errors import drop_frames
from ..autotuning.tuner import Tuner
from .binding import Bound, Call, Specialisation, bind
from .candidate import Candidate
from .odds import ERROR, Odds
from .pool import Pool
from .sources import FrontEnd
from .tasks import Declined
from .timing import Timer

_FIRST_SAMPLES, _LAST_SAMPLES, _FINALISTS = 5, 12, 4
_NEAR = 1.04
"""Configs this near the best on their first samples are timed again, in turn."""
_FITTED_FOR = 90
"""On any other chip, the predictions are trusted half as far."""
_LEAST_MILLISECONDS = 1e-6


def label_of(config: Any) -> str:
    settings = (pair for pair in config.all_kwargs().items() if pair != ("num_ctas", 1))
    return ", ".join(f"{name}={value}" for name, value in settings)[:1000]


@dataclass(eq=False)
class Trial:
    config: Any
    bound: Bound
    candidate: Candidate
    launch: Launch
    work: Future[Any] | None = None
    """Its lowering or, once it has a forecast, its compilation."""
    forecast: Forecast | None = None
    milliseconds: float | None = None
    fate: Fate = "predicted_slower"
    reason: str | None = None

    @property
    def is_open(self) -> bool:
        return self.fate == "predicted_slower"

    def drop(self, fate: Fate, reason: str | None) -> None:
        self.fate, self.reason = fate, reason

    def report(self) -> ConfigReport:
        forecast = None if self.fate == "does_not_fit" else self.forecast
        return ConfigReport(
            label=label_of(self.config),
            fate=self.fate,
            reason=self.reason and self.reason[:4000],
            predicted_milliseconds=1e3 * forecast.seconds if forecast else None,
            milliseconds=self.milliseconds,
        )


def _build_launcher(kernel: Specialisation, metadata: dict[str, Any]) -> None:
    """Triton 3.6 has gcc build one for each signature. It is cached before this fails."""
    with suppress(Exception):
        driver.active.launcher_cls(kernel.source, SimpleNamespace(**metadata))


class Race:
    def __init__(
        self, tuner: Tuner, call: Call, pool: Pool, candidate: Callable[[Specialisation], Candidate]
    ) -> None:
        self._call, self._pool, self._candidate = call, pool, candidate
        self._device, self._timer = tuner.device, Timer(tuner.hook, call, tuner.device)
        self.front_end, self.trials = FrontEnd(), list[Trial]()
        self._modules: dict[Hashable, Trial] = {}
        self._builder: threading.Thread | None = None

    def _enter(self, config: Any) -> None:
        bound, device = bind(self._call, config), self._device
        sizes = device.touched_bytes(bound.arguments), device.processors()
        launch = Launch(bound.grid, bound.integers, *sizes, getattr(config, "maxnreg", None))
        self.trials.append(trial := Trial(config, bound, self._candidate(bound.kernel), launch))
        try:
            trial.work = trial.candidate.look(self.front_end, launch)
        except CompileTimeAssertionFailure as error:
            # The error's own text quotes the source, and reports go to the server.
            trial.drop("failed", f"a static_assert fails: {error.error_message}")
            drop_frames(error)
        except Exception as error:
            raise Declined(str(error)) from None

    def _judge(self, trial: Trial, looked: Future[Any]) -> None:
        lowered, forecast = trial.candidate.lowered, trial.forecast = looked.result()
        kernel = trial.bound.kernel
        if not self._builder:
            self._builder = threading.Thread(
                target=_build_launcher, args=[kernel, lowered.metadata]
            )
            self._builder.start()
        options = repr(vars(kernel.options) | {"num_stages": None})
        module = lowered.text, options, trial.launch, trial.bound.floats, trial.config.pre_hook
        if forecast.cannot_fit:
            trial.drop("does_not_fit", forecast.overflow)
        elif (first := self._modules.setdefault(module, trial)) is not trial:
            trial.drop("repeat", f"it has the module of {label_of(first.config)}")

    def _milliseconds(self, trial: Trial, samples: int) -> float:
        compiled = trial.candidate.forms.loaded(trial.candidate.stock)
        taken = self._timer.milliseconds(trial.config, trial.bound, compiled, samples)
        return max(taken, _LEAST_MILLISECONDS)

    def _time(self, trial: Trial, compiling: Future[Any]) -> None:
        if self._builder:
            self._builder.join()
        try:
            compiling.result()  # What has aborted a worker must not be tried again here.
            milliseconds = self._milliseconds(trial, _FIRST_SAMPLES)
        except (OutOfResources, PTXASError) as error:
            overflow = trial.forecast and trial.forecast.overflow
            fate: Fate = "does_not_fit" if isinstance(error, OutOfResources) else "failed"
            trial.drop(fate, overflow or str(error))
            drop_frames(error)
            return
        except Exception as error:
            raise Declined(str(error)) from None
        if math.isfinite(milliseconds):
            trial.fate, trial.milliseconds = "timed", milliseconds
        else:
            trial.drop("failed", "its `do_bench` gave no time")

    def _fastest(self) -> list[Trial]:
        timed = [trial for trial in self.trials if trial.milliseconds]
        return sorted(timed, key=lambda trial: trial.milliseconds or 0)

    def _promising(self, odds: Odds) -> list[Trial]:
        running = {n: t for n, t in enumerate(self.trials) if t.is_open or t.milliseconds}
        predicted = {n: 1e3 * t.forecast.seconds for n, t in running.items() if t.forecast}
        measured = {n: t.milliseconds for n, t in running.items() if t.milliseconds}
        return [self.trials[number] for number in odds.promising(predicted, measured)]

    def _collect(self) -> None:
        for trial in self.trials:
            if (work := trial.work) and work.done():
                trial.work = None
                (self._time if trial.forecast else self._judge)(trial, work)

    def _has_news(self) -> bool:
        return any(trial.work and trial.work.done() for trial in self.trials)

    def _keep_busy(self, hopeful: Sequence[Trial]) -> None:
        for trial in hopeful:
            if trial.work is None and self._pool.idle > 0 and not self._has_news():
                trial.work = trial.candidate.start_compiling()
        if not self._has_news():
            self._solve_ahead([*self._fastest()[:1], *hopeful])

    def _solve_ahead(self, trials: Sequence[Trial]) -> None:
        """On the cores that no config needs."""
        for trial in trials:
            if self._pool.idle > 0:
                trial.candidate.start_solving()

    def _confirmed(self, fastest: list[Trial]) -> Trial:
        """The luckiest of many would win on its first samples."""
        reach = _NEAR * (fastest[0].milliseconds or 0)
        finalists = [trial for trial in fastest[:_FINALISTS] if (trial.milliseconds or 0) <= reach]
        if len(finalists) > 1 and self._timer.is_brief:
            self._solve_ahead(finalists)
            times = dict.fromkeys(finalists, 0.0)
            for trial in (*finalists, *reversed(finalists)):
                times[trial] += self._milliseconds(trial, _LAST_SAMPLES) / 2
            for trial, milliseconds in times.items():
                trial.milliseconds = milliseconds
        return min(finalists, key=lambda trial: trial.milliseconds or 0)

    def reports(self) -> list[ConfigReport]:
        return [trial.report() for trial in self.trials]

    def winner(self, configs: Sequence[Any]) -> Trial | None:
        """None if no config runs. One whose odds have gone meanwhile is not waited for."""
        for config in configs:
            self._enter(config)
        is_fitted = self.trials[0].bound.kernel.target.arch == _FITTED_FOR
        odds = Odds([config.all_kwargs() for config in configs], ERROR * (1 if is_fitted else 2))
        while True:
            self._collect()
            self._keep_busy(hopeful := self._promising(odds))
            if not hopeful and all(trial.forecast or not trial.is_open for trial in self.trials):
                break
            own = [trial.work for trial in self.trials if trial.work]
            wait({*own, *self._pool.unfinished}, return_when=FIRST_COMPLETED)
        if not (fastest := self._fastest()):
            return None
        winner = self._confirmed(fastest)
        winner.fate = "chosen"
        return winner
