"""The hook for JAX's Mosaic GPU."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest import mock

from ..service.schemas import Options
from .errors import InputError, LayoutConflict
from .hook import Hook, OnError

if TYPE_CHECKING:
    from ..encoders.mlir import Module


class _StockWorded(LayoutConflict):
    """Callers of `mosaic.gpu.infer_layout`, Pallas among them, know a conflict by this sentence."""

    def __str__(self) -> str:
        return f"Failed to infer a possible set of layouts.\n{super().__str__()}"


def _solve_in_place(hook: Hook, module: "Module", target: str | None) -> bool:
    asked = {name for name, value in hook.options.items() if (name, value) != ("cache", False)}
    if hook.client.url is not None or not asked <= {"repair", "timeout_s"}:
        return False
    from ..service.live import solve_in_place

    with suppress(InputError):  # The engine will say it again, and `on_error` then applies.
        if result := solve_in_place(module, "mosaic_gpu", target, Options(**hook.options)):
            hook.accept(result)
            return True
    return False


def _infer_layout(hook: Hook, stock: Any, module: Any, **arguments: Any) -> None:
    from ..encoders.mlir import Module

    live, arch = Module(module), arguments.get("arch")
    target = f"sm_{arch[0]}{arch[1]}" if arch else None
    if _solve_in_place(hook, live, target):
        return
    result = hook.solve(live.text(), target, edits=True)
    if result is None:
        stock(module, **arguments)
    else:
        live.apply(result.edits or ())


def _infer_layout_in_stock_words(hook: Hook, stock: Any, module: Any, **arguments: Any) -> None:
    try:
        _infer_layout(hook, stock, module, **arguments)
    except LayoutConflict as conflict:
        raise _StockWorded(*conflict.args) from None


def install(url: str | None = None, on_error: OnError = "stock", **options: Any) -> Hook:
    """Replaces Mosaic GPU's layout inference, for every kernel that JAX lowers from now on."""
    import jax
    from jax.experimental.mosaic import gpu
    from jax.experimental.mosaic.gpu import layout_inference

    hook = Hook("mosaic_gpu", url, on_error, **options)
    # Kernels that JAX has already lowered would otherwise keep their old layouts.
    jax.clear_caches()
    hook.undo.callback(jax.clear_caches)
    for holder, infer in ((layout_inference, _infer_layout), (gpu, _infer_layout_in_stock_words)):
        replacement = partial(infer, hook, holder.infer_layout)
        hook.undo.enter_context(mock.patch.object(holder, "infer_layout", replacement))
    return hook
