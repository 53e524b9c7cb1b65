"""The hook for JAX's Mosaic GPU."""

from typing import Any
from unittest import mock

from .hook import Hook, OnError


def install(url: str | None = None, on_error: OnError = "stock", **options: Any) -> Hook:
    """Replaces Mosaic GPU's layout inference, for every kernel that JAX lowers from now on."""
    import jax
    from jax.experimental.mosaic import gpu
    from jax.experimental.mosaic.gpu import layout_inference

    from ..encoders.mlir import Module

    hook = Hook("mosaic_gpu", url, on_error, **options)
    stock = layout_inference.infer_layout

    def infer_layout(module: Any, **arguments: Any) -> None:
        live = Module(module)
        result = hook.solve(live.text(), edits=True)
        if result is None:
            stock(module, **arguments)
        else:
            live.apply(result.edits or ())

    # Kernels that JAX has already lowered would otherwise keep their old layouts.
    jax.clear_caches()
    hook.undo.callback(jax.clear_caches)
    for holder in (layout_inference, gpu):
        hook.undo.enter_context(mock.patch.object(holder, "infer_layout", infer_layout))
    return hook
