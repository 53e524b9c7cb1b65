"""One specialisation that a config leads to. It outlasts a tuning, for other keys to use."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cached_property, partial
from typing import Any

import triton
from triton.compiler import CompiledKernel

from ....encoders.triton import bridge
from ....encoders.triton.prediction.launch import Forecast, Launch
from ..autotuning import jit
from ..autotuning.forms import Form, Forms, Kernel, Sizes, Workers
from ..stages import TritonHook
from .binding import Specialisation
from .sources import FrontEnd, Lowered, Source, Stored, stored
from .tasks import Declined, look_at

type Submit = Callable[..., Future[Any]]

_ANSWERS, _LEAST_GAIN = 4, 1.02
"""Compiling answers takes as long as choosing the config did, so it must look worth while."""


class _Here(Executor):
    """For the little that the pool does not do."""

    def submit(self, task: Any, /, *arguments: Any, **named: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(task(*arguments, **named))
        except Exception as error:
            future.set_exception(error)
        return future


class Candidate:
    def __init__(self, hook: TritonHook, kernel: Specialisation, submit: Submit) -> None:
        self._hook, self.kernel, self._submit = hook, kernel, submit
        self.stock = Form(Sizes(kernel.options.num_warps))
        self.is_gluon = bool(kernel.source.fn.is_gluon())
        self.lowered: Lowered | None = None
        self._source: Source | None = None
        self._workers: Workers | None = None

    def look(self, front_end: FrontEnd, launch: Launch) -> Future[tuple[Lowered, Forecast]]:
        """Raises what Triton's front end does."""
        source = self._source = self._source or front_end.source(*self.kernel)
        if bridge.STAND_IN in source.text:
            raise Declined("Triton alone cannot take its AutoLayout")
        self._workers = Workers(self._submit, lambda _: partial(source.compiled, self._shortcut))
        return self._submit(look_at, source, self.lowered, launch)

    @property
    def _shortcut(self) -> Lowered | None:
        """Gluon's layouts are solved before it is lowered."""
        return None if self.is_gluon else self.lowered

    def _compile(self, _: Sizes) -> Stored:
        source, target, options = self.kernel
        return stored(triton.compile(source, target, vars(options)))

    def _load(self, made: Stored) -> Any:
        return jit.loaded(CompiledKernel(self.kernel.source, *made))

    @cached_property
    def forms(self) -> Forms:
        """They are compiled in the pool if it has lowered the kernel, and otherwise here."""
        text = self._shortcut.text if self._shortcut else ""
        given = self.stock.sizes, self._compile, self._load, partial(jit.launch, ())
        kernel = Kernel(
            "", *given, workers=self._workers, answers=_ANSWERS, least_gain=_LEAST_GAIN, text=text
        )
        return Forms(self._hook, kernel, _Here())

    def start_compiling(self) -> Future[Any]:
        sent = self.forms.start([self.stock])
        return sent[0] if sent else _Here().submit(bool)

    def start_solving(self) -> None:
        if self._workers and self._shortcut:
            self.forms.ask(self._workers, self.stock.sizes)

    def own_copy(self) -> Any:
        """Of stock's form, for the program."""
        return CompiledKernel(self.kernel.source, *stored(self.forms.loaded(self.stock)))
