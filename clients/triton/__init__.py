"""The hook for `triton.jit`, `gluon.jit` and the kernels that `torch.compile` generates.

    with tilesat.clients.triton.install(on_error="raise") as hook:
        kernel[grid](...)

For Triton it re-solves the final TTGIR. For Gluon it resolves AutoLayout, before stock would.
"""

from importlib import import_module
from typing import Any

from ..hook import Hook, OnError
from . import inductor
from .autotuning import inductor as tuned_inductor
from .autotuning import jit as tuned_jit
from .autotuning.tuner import Tuner
from .stages import TritonHook
from .tuning import tune

__all__ = ["install", "tune"]


def install(
    url: str | None = None, on_error: OnError = "stock", *, tune: bool = False, **options: Any
) -> Hook:
    """Kernels that are launched from now on go through tilesat, whatever Triton's caches hold.

    With `tune`, a kernel's first launch times a few of its forms on copies of its arguments,
    and `triton.autotune` compiles only those of its configs that may win.
    """
    hook = TritonHook(url, on_error, options)

    def attach() -> None:
        inductor.follow(hook.attach())
        if tune:
            tuner = Tuner(hook)
            tuned_jit.attach(tuner)
            import_module(".tiles.takeover", __package__).attach(tuner)
            tuned_inductor.attach(tuner)

    return hook.hook_into("triton", attach)
