"""The hook for `triton.jit`, `gluon.jit` and the kernels that `torch.compile` generates.

    with tilesat.clients.triton.install(on_error="raise") as hook:
        kernel[grid](...)

For Triton it re-solves the final TTGIR. For Gluon it resolves AutoLayout, before stock would.
"""

from functools import partial
from typing import Any

from . import inductor
from .hook import Hook, OnError
from .stages import TritonHook
from .tuning import tune

__all__ = ["install", "tune"]


def install(url: str | None = None, on_error: OnError = "stock", **options: Any) -> Hook:
    """Kernels that are launched from now on go through tilesat, whatever Triton's caches hold."""
    hook = TritonHook(url, on_error, options).attach()
    inductor.follow(hook, hook.key, partial(install, url, on_error, **options))
    return hook
