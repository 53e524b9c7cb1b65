"""What `torch.compile` needs beyond Triton's hook: its own caches, and its compile workers.

Nothing here imports torch. Each patch is applied when its module is imported, if it ever is.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from wrapt import register_post_import_hook

from ..service.schemas import Result
from .hook import Hook

_hooks: WeakValueDictionary[int, Hook] = WeakValueDictionary()


def _deliver(hook: int, results: list[Result]) -> None:
    if found := _hooks.get(hook):
        found.results += results


class _Parcel:
    """Rides back from a worker on the compiled kernel. Unpickling it delivers its results."""

    def __init__(self, hook: int, results: list[Result]) -> None:
        self._contents = hook, results

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, self._contents


def _in_worker(
    install: Callable[[], Hook], hook: int, compile_kernel: Any, *arguments: Any, **named: Any
) -> Any:
    with install() as installed:
        outcome = compile_kernel(*arguments, **named)
    if outcome and outcome[0] is not None:
        outcome[0].tilesat_results = _Parcel(hook, installed.results)
    return outcome


def _forget_kernels() -> None:
    """Inductor keeps the modules that it generated, compiled kernels included, by their source."""
    if codecache := sys.modules.get("torch._inductor.codecache"):
        codecache.PyCodeCache.cache_clear()


def follow(hook: Hook, key: str, install: Callable[[], Hook]) -> None:
    """Until `hook` is uninstalled. `install`, which must pickle, installs its like in a worker."""
    _hooks[id(hook)] = hook
    patches: list[ExitStack] = [hook.undo.enter_context(ExitStack())]
    hook.undo.callback(patches.clear)
    hook.undo.callback(_forget_kernels)
    _forget_kernels()

    def tag_caches(config: Any) -> None:
        for stack in patches if hasattr(config, "cache_key_tag") else ():
            stack.callback(setattr, config, "cache_key_tag", config.cache_key_tag)
            config.cache_key_tag += key

    def hook_workers(module: Any) -> None:
        for stack in patches:
            task = partial(_in_worker, install, id(hook), module._worker_compile_triton)
            stack.callback(setattr, module, "_worker_compile_triton", module._worker_compile_triton)
            module._worker_compile_triton = task

    register_post_import_hook(tag_caches, "torch.compiler.config")
    register_post_import_hook(hook_workers, "torch._inductor.async_compile")
