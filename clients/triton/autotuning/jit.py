"""Catches the first sizeable launch of each kernel that `triton.jit` or `gluon.jit` compiles.

Triton asks a compiled kernel for its `launch_metadata` just before each launch, with the launch's
arguments. The kernel can still become another form then.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from ..stages import setting
from .forms import Forms, Kernel, Sizes
from .tuner import Tuner

_MOST_SMALL_LAUNCHES = 16
"""After this many that are too small to tune, a kernel is no longer watched."""

_autotuning = ContextVar("autotuning", default=False)


def _while_autotuning(bench: Any, *arguments: Any, **named: Any) -> Any:
    with setting(_autotuning, True):
        return bench(*arguments, **named)


def identity(source: Any, options: Any) -> tuple[str, ...]:
    """Of one specialisation of a kernel, on any machine and whichever layouts it has."""
    return import_module("triton").__version__, source.hash(), options.hash()


def loaded(compiled: Any) -> Any:
    compiled._init_handles()
    return compiled


def launch(grid: Sequence[int], compiled: Any, arguments: Sequence[Any]) -> None:
    compiled[(*grid, 1, 1)[:3]](*arguments)


def _become(compiled: Any, other: Any) -> None:
    """`other` takes the old form, and is kept: a CUDA graph may hold that form's module, which a
    kernel unloads when it is collected."""
    compiled.__dict__, other.__dict__ = other.__dict__, compiled.__dict__
    compiled.tilesat_replaced = other


def _until_in_place(
    tuner: Tuner, compiled: Any, own: Any, grid: Sequence[int], stream: Any, *arguments: Any
) -> Any:
    if tuner.withdraws(own.hash, arguments):
        _become(compiled, own)
    return type(compiled).launch_metadata(compiled, grid, stream, *arguments)


class Watch:
    """A kernel that comes with `forms` is one of its author's configs, and keeps its warps."""

    def __init__(
        self, tuner: Tuner, compiled: Any, options: Any, forms: Forms | None = None
    ) -> None:
        self._tuner, self._compiled, self._options = tuner, compiled, vars(options)
        self._identity, self._forms = identity(compiled.src, options), forms
        self._left = _MOST_SMALL_LAUNCHES

    def __call__(self, grid: Sequence[int], stream: Any, *arguments: Any) -> Any:
        compiled, tuner = self._compiled, self._tuner
        del compiled.launch_metadata
        winner = None
        with tuner.guarded():
            if _autotuning.get() or not tuner.can_tune:
                compiled.launch_metadata = self
            elif tuner.device.is_deterministic():
                # Whichever form wins by the clock, it may add in an order of its own.
                tuner.hook.amend(compiled.hash, reason="not tuned: torch is in deterministic mode")
            elif key := tuner.key(self._identity, arguments):
                winner = self._winner(key, grid, arguments)
            elif self._left:
                self._left -= 1
                compiled.launch_metadata = self
        if winner is not None:
            _become(compiled, winner)
            if compiled.metadata.num_warps != self._options["num_warps"]:
                compiled.launch_metadata = partial(_until_in_place, tuner, compiled, winner)
        return type(compiled).launch_metadata(compiled, grid, stream, *arguments)

    def _compile(self, sizes: Sizes) -> Any:
        import triton

        compiled, options = self._compiled, self._options | {"num_warps": sizes.warps}
        return triton.compile(compiled.src, target=compiled.metadata.target, options=options)

    def _winner(self, key: str, grid: Sequence[int], arguments: Sequence[Any]) -> Any:
        tuner = self._tuner
        kernel = Kernel(
            self._compiled.hash,
            Sizes(self._options["num_warps"]),
            self._compile,
            loaded,
            partial(launch, grid),
            aliased=tuner.device.are_aliased(arguments),
            allows=lambda _: self._forms is None,
            forms=self._forms,
        )
        known = tuner.remembered(key)
        return (known and tuner.replay(kernel, known)) or tuner.tune(
            kernel, key, tuner.sandbox(arguments)
        )


def options_among(arguments: Sequence[Any]) -> Any:
    """Of `JITFunction._do_compile`."""
    return next(given for given in arguments if hasattr(given, "num_warps"))


def _watched(tuner: Tuner, do_compile: Any, function: Any, *arguments: Any) -> Any:
    compiled = do_compile(function, *arguments)
    if type(compiled).__name__ == "CompiledKernel" and tuner.hook.acting is tuner.hook:
        compiled.launch_metadata = Watch(tuner, compiled, options_among(arguments))
    return compiled


def attach(tuner: Tuner) -> None:
    runtime = import_module("triton.runtime")
    tuner.hook.patch(runtime.JITFunction, "_do_compile", partial(_watched, tuner))
    tuner.hook.patch(runtime.Autotuner, "_bench", _while_autotuning)
