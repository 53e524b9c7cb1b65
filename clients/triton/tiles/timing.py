"""Times a config as its author asks, with a brief timer wherever Triton's own would be used.

That one takes a tenth of a second for any kernel. Libraries wrap it, and get it from the driver.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from triton.runtime import driver

from ...hook import Hook, is_patched
from ..autotuning import jit
from ..stages import setting
from .binding import Bound, Call

_brief: ContextVar[Callable[..., Any] | None] = ContextVar("brief", default=None)
_QUANTILES = 0.5, 0.2, 0.8


def _benchmarker(own: Callable[[], Any]) -> Any:
    return _brief.get() or own()


class Timer:
    def __init__(self, hook: Hook, call: Call, device: Any) -> None:
        self._call, self._device = call, device
        self.is_brief = False
        """Whether ours has been used."""
        own = getattr(driver.active, "get_benchmarker", None)
        if own and not is_patched(own):
            hook.patch(driver.active, "get_benchmarker", _benchmarker)

    def _launch(self, config: Any, bound: Bound, compiled: Any) -> None:
        """On the program's own arguments and with its hooks, as Triton's autotuner does."""
        autotuner, named = self._call.autotuner, self._call.by_name(config)
        if config.pre_hook:
            config.pre_hook(named)
        autotuner.pre_hook(named)
        try:
            jit.launch(bound.grid, compiled, bound.arguments)
        except Exception as error:
            autotuner.post_hook(named, exception=error)
            raise
        autotuner.post_hook(named, exception=None)

    def _briefly(self, samples: int, launch: Any, quantiles: Any = None, **_: Any) -> Any:
        self.is_brief = True
        launch()
        [milliseconds] = self._device.milliseconds([launch], samples)
        return [milliseconds] * len(quantiles) if quantiles else milliseconds

    def milliseconds(self, config: Any, bound: Bound, compiled: Any, samples: int) -> float:
        launch = partial(self._launch, config, bound, compiled)
        with setting(_brief, brief := partial(self._briefly, samples)):
            taken = (self._call.autotuner._do_bench or brief)(launch, quantiles=_QUANTILES)
        return float(taken[0] if isinstance(taken, Sequence) else taken)
