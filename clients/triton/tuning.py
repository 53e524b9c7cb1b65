"""Tuning by measurement: time a kernel's best few layouts, keep the fastest, and remember it."""

import copy
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import inf
from statistics import median
from typing import Any

from ...service.schemas import Alternative, Result
from ..errors import drop_frames
from ..hook import OnError, cause_of, warn
from .autotuning import jit
from .autotuning.copies import Copies, Run, arrays_of
from .autotuning.search import UNREPEATABLE
from .stages import Exchange, TritonHook, shown, with_loads_once

FORMAT = 1
ROUNDS = 3
"""Each answer is timed this many times, in turn with the others."""
NOISE = 0.01
"""An answer must be this much faster than stock's to replace it."""
_SAMPLES = 12
_RECORD = "tilesat-tuning.json"

type Timer = Callable[[Callable[[], Any]], float]


@dataclass(frozen=True)
class Timing:
    cost: int
    """As the model predicts it."""
    milliseconds: float
    """Infinite if it does not run, or computes something else."""
    stock: bool
    chosen: bool


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _copies(arguments: Sequence[Any], exact: bool, has_timer: bool) -> Copies | str:
    """Or why there can be none."""
    arrays = arrays_of(arguments)
    if arrays and all(hasattr(array, "untyped_storage") for array in arrays):
        device = import_module(".autotuning.sandbox", __package__)
        if device.is_capturing():
            return "its first launch is being captured in a CUDA graph"
        made: Copies | str = device.obstacle(arrays) or device.Sandbox(arguments, exact)
        return made
    if has_timer and all(hasattr(array, "clone") for array in arrays):
        return Copies(arguments)
    return "arrays that are not torch's need `clone` and `copy_`, and a `do_bench`"


def _runs(
    answers: Sequence[Alternative], build: Callable[[str], Any], grid: Any, copies: Copies
) -> dict[int, Run]:
    """Of the answers that fit the chip and agree with the first that does. That is stock's, unless
    stock has none or gets the kernel wrong, when it is not among them."""
    runs: dict[int, Run] = {}
    order = sorted(range(len(answers)), key=lambda number: not answers[number].stock)
    for number in order:
        try:
            run = partial(jit.launch, grid, jit.loaded(build(answers[number].module)))
        except Exception as error:
            if not runs and number == order[-1]:
                raise
            drop_frames(error)
            continue
        if not runs:
            copies.learn(run)
        if not runs or copies.agrees(run):
            runs[number] = run
    return dict(sorted(runs.items()))


class TunedKernel:
    """Launched like the kernel that it wraps. `timings` has those of the latest tuning."""

    def __init__(
        self,
        fn: Any,
        key: Sequence[str],
        restore_value: Sequence[str],
        reset_to_zero: Sequence[str],
        timer: Timer | None,
        new_hook: Callable[..., TritonHook],
    ) -> None:
        self._interpreted = type(fn).__name__ == "InterpretedFunction"
        if not (self._interpreted or hasattr(fn, "device_caches")):
            raise TypeError("put @tune directly above @triton.jit or @gluon.jit")
        if unknown := {*key, *restore_value, *reset_to_zero}.difference(fn.arg_names):
            raise ValueError(f"{fn.__name__} has no argument named {min(unknown)!r}")
        self.fn, self.timings = fn, list[Timing]()
        self._key, self._zeroed, self._timer = key, reset_to_zero, timer
        self._new_hook, self._settings = new_hook, new_hook()
        self._kernels: dict[tuple[Any, bool], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "fn"), name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self.run, grid=grid, warmup=False)

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        if warmup or self._interpreted:
            return self.fn.run(*args, grid=grid, warmup=warmup, **kwargs)
        named = dict(zip(self.fn.arg_names, args, strict=False)) | kwargs
        values = (named.get(name) for name in self._key)
        key = tuple([tuple(v.shape) if hasattr(v, "shape") else v for v in values])  # type: ignore[union-attr]
        entry = key, self._settings.bitwise
        kernel = self._kernels.get(entry) or self._kernels.setdefault(entry, self._copy(key))
        kernel.launched_with = grid, named
        try:
            return kernel.run(*args, grid=grid, warmup=False, **kwargs)
        finally:
            kernel.launched_with = None

    def _copy(self, key: tuple[Any, ...]) -> Any:
        """The kernel with a cache of its own, on which each miss is tuned."""
        kernel = copy.copy(self.fn)
        kernel.device_caches = defaultdict(kernel.create_binder)
        kernel._do_compile = partial(self._compile, kernel, key, kernel._do_compile)
        return kernel

    def _compile(self, kernel: Any, key: Any, compile_stock: Any, *arguments: Any) -> Any:
        from triton.runtime import driver
        from triton.runtime.cache import get_cache_manager

        def build(name: str, exchange: Exchange) -> Any:
            """Compiles, and leaves the result where the next launch finds it."""
            with self._new_hook(exchange, _digest(name)).attach():
                return compile_stock(*arguments)

        def build_module(module: str | None) -> Any:
            return build(str(module), lambda _: module)

        def build_on_trial(module: str) -> Any:
            compiled = build_module(module)
            kernel.device_caches[driver.active.get_current_device()][0].pop(arguments[0], None)
            return compiled

        grid, named = kernel.launched_with
        compiler = partial(compile_stock, *arguments)
        if (text := shown(compiler)) is None:
            return build_module(None)
        with self._new_hook() as hook:
            devices = driver.active.get_device_interface()
            device = devices.get_device_name() if hasattr(devices, "get_device_name") else ""
            cache = get_cache_manager(_digest(FORMAT, hook.key, text, key, device))
            if path := cache.get_file(_RECORD):
                with open(path, encoding="utf-8") as file:
                    record = json.load(file)
                self.timings = [Timing(**timing) for timing in record["timings"]]
                return build_module(record["module"])
            result = hook.solve(text)
        self.timings = []
        if result is None:
            return build_module(None)
        warps = jit.options_among(arguments).num_warps
        answers = partial(with_loads_once, self._settings, compiler, warps, result)
        if (module := self._fastest(answers, build_on_trial, grid, named)) is None:
            # With no choice to make, stock has no answer, or a wrong one.
            return build_module(None if result.choice else result.module)
        record = {"module": module, "timings": [vars(timing) for timing in self.timings]}
        cache.put(json.dumps(record), _RECORD, binary=False)
        return build_module(module)

    def _fastest(
        self,
        solved: Callable[[], Result],
        build: Callable[[str], Any],
        grid: Any,
        named: dict[str, Any],
    ) -> str | None:
        """That answer's module. None, with a warning, if the kernel cannot be tuned."""
        try:
            times = self._time(result := solved(), build, grid, named)
        except Exception as error:
            if self._settings.on_error == "raise":
                raise
            times = cause_of(error)
            drop_frames(error)
        if isinstance(times, str):
            warn(f"{self.fn.__name__} runs untuned: {times}")
            return None
        answers = result.alternatives
        best = min(times, key=lambda n: times[n] * (1 - NOISE * answers[n].stock))
        self.timings = [
            Timing(answer.cost, times.get(n, inf), answer.stock, n == best)
            for n, answer in enumerate(answers)
        ]
        return answers[best].module

    def _time(
        self, result: Result, build: Callable[[str], Any], grid: Any, named: dict[str, Any]
    ) -> dict[int, float] | str:
        """Each right answer's milliseconds, or why there are none."""
        bound = {p.name: named.get(p.name, p.default) for p in self.fn.params}
        for name in self._zeroed:
            bound[name].zero_()
        if not result.stats["repeatable"]:
            return UNREPEATABLE
        copies: Any = _copies([*bound.values()], self._settings.bitwise, bool(self._timer))
        if isinstance(copies, str):
            return copies
        runs = _runs(result.alternatives, build, grid(bound) if callable(grid) else grid, copies)
        rounds = [
            [self._timer(partial(copies.launch, run)) for run in runs.values()]
            if self._timer
            else copies.milliseconds([*runs.values()], _SAMPLES)
            for _ in range(ROUNDS)
        ]
        return dict(zip(runs, map(median, zip(*rounds, strict=True)), strict=True))


def tune(
    key: Sequence[str] = (),
    *,
    alternatives: int = 8,
    restore_value: Sequence[str] = (),
    reset_to_zero: Sequence[str] = (),
    do_bench: Timer | None = None,
    url: str | None = None,
    on_error: OnError = "stock",
    **options: Any,
) -> Callable[[Any], TunedKernel]:
    """A decorator for `triton.jit` and `gluon.jit` kernels, in the manner of `triton.autotune`.

    The first launch with new values of the arguments named in `key` runs the kernel many times, on
    copies of all its tensors, so `restore_value` adds nothing. It zeroes those in `reset_to_zero`.
    """
    if alternatives < 1:
        raise ValueError(f"tuning needs at least one alternative, not {alternatives}")
    settings = partial(TritonHook, url, on_error, {**options, "alternatives": alternatives})
    settings()  # Bad options are refused now, not at the first launch.
    return lambda fn: TunedKernel(fn, key, restore_value, reset_to_zero, do_bench, settings)
