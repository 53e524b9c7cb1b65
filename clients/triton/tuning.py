"""Tuning by measurement: time a kernel's best few layouts, keep the fastest, and remember it."""

import copy
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

from ..hook import OnError
from .stages import Exchange, TritonHook

FORMAT = 1
ROUNDS = 3
"""Each answer is timed this many times, in turn with the others."""
NOISE = 0.01
"""An answer must be this much faster than stock's to replace it."""
_RECORD = "tilesat-tuning.json"

type Timer = Callable[[Callable[[], Any]], float]


@dataclass(frozen=True)
class Timing:
    cost: int
    """As the model predicts it."""
    milliseconds: float
    stock: bool
    chosen: bool


class _Intercepted(Exception):
    """Ends a compilation once it has shown the module that it would solve."""


def _intercept(text: str) -> str:
    raise _Intercepted(text)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _do_bench(launch: Callable[[], Any]) -> float:
    from triton.testing import do_bench

    return float(do_bench(launch, warmup=3, rep=15, return_mode="median"))


class TunedKernel:
    """Launched like the kernel that it wraps. `timings` has those of the latest tuning."""

    def __init__(
        self,
        fn: Any,
        key: Sequence[str],
        restore_value: Sequence[str],
        reset_to_zero: Sequence[str],
        timer: Timer,
        new_hook: Callable[..., TritonHook],
    ) -> None:
        if not hasattr(fn, "device_caches"):
            raise TypeError("put @tune directly above @triton.jit or @gluon.jit")
        if unknown := {*key, *restore_value, *reset_to_zero}.difference(fn.arg_names):
            raise ValueError(f"{fn.__name__} has no argument named {min(unknown)!r}")
        self.fn, self.timings = fn, list[Timing]()
        self._key, self._timer, self._new_hook = key, timer, new_hook
        self._restored, self._zeroed = restore_value, reset_to_zero
        self._copies: dict[tuple[Any, ...], Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "fn"), name)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return partial(self.run, grid=grid, warmup=False)

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        if warmup:
            return self.fn.run(*args, grid=grid, warmup=True, **kwargs)
        named = dict(zip(self.fn.arg_names, args, strict=False)) | kwargs
        values = (named.get(name) for name in self._key)
        key = tuple([tuple(v.shape) if hasattr(v, "shape") else v for v in values])  # type: ignore[union-attr]
        kernel = self._copies.get(key) or self._copies.setdefault(key, self._copy(key))
        kernel.launched_with = partial(kernel.run, *args, grid=grid, warmup=False, **kwargs), named
        try:
            return kernel.launched_with[0]()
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

        try:
            return build("never finished", _intercept)
        except _Intercepted as intercepted:
            (text,) = intercepted.args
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
        if result is None:
            return build_module(None)
        answers, (launch, named) = result.alternatives, kernel.launched_with
        with self._keeping(named):
            times = self._time(
                [partial(build_module, a.module) for a in answers], kernel, launch, arguments[0]
            )
        best = min(range(len(answers)), key=lambda n: times[n] * (1 - NOISE * answers[n].stock))
        self.timings = [Timing(a.cost, times[n], a.stock, n == best) for n, a in enumerate(answers)]
        record = {"module": answers[best].module, "timings": [vars(t) for t in self.timings]}
        cache.put(json.dumps(record), _RECORD, binary=False)
        return build_module(answers[best].module)

    def _time(
        self, builds: list[Callable[[], Any]], kernel: Any, launch: Callable[[], Any], entry: str
    ) -> list[float]:
        from triton.runtime import driver
        from triton.runtime.errors import OutOfResources, PTXASError

        compiled, times = {}, defaultdict[int, list[float]](list)
        cache = kernel.device_caches[driver.active.get_current_device()][0]
        try:
            for _ in range(ROUNDS):
                for number, build in enumerate(builds):
                    try:
                        if number not in compiled:
                            compiled[number] = build()
                        cache[entry] = compiled[number]
                        times[number].append(self._timer(launch))
                    except (OutOfResources, PTXASError):
                        times[number].append(float("inf"))
        finally:
            cache.pop(entry, None)
        return [median(times[number]) for number in range(len(builds))]

    @contextmanager
    def _keeping(self, named: dict[str, Any]) -> Iterator[None]:
        saved = {name: named[name].clone() for name in self._restored}
        try:
            yield
        finally:
            for name, tensor in saved.items():
                named[name].copy_(tensor)
            for name in self._zeroed:
                named[name].zero_()


def tune(
    key: Sequence[str] = (),
    *,
    alternatives: int = 8,
    restore_value: Sequence[str] = (),
    reset_to_zero: Sequence[str] = (),
    do_bench: Timer = _do_bench,
    url: str | None = None,
    on_error: OnError = "stock",
    **options: Any,
) -> Callable[[Any], TunedKernel]:
    """A decorator for `triton.jit` and `gluon.jit` kernels, in the manner of `triton.autotune`.

    The first launch with new values of the arguments named in `key` runs the kernel many times:
    name in `restore_value` or `reset_to_zero` the tensors that it updates in place.
    """
    if alternatives < 1:
        raise ValueError(f"tuning needs at least one alternative, not {alternatives}")
    settings = partial(TritonHook, url, on_error, {**options, "alternatives": alternatives})
    settings()  # Bad options are refused now, not at the first launch.
    return lambda fn: TunedKernel(fn, key, restore_value, reset_to_zero, do_bench, settings)
