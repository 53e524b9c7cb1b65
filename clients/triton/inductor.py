"""What `torch.compile` needs beyond Triton's hook: its caches, its workers and its exact modes.

Nothing here imports torch. Each patch is applied when its module is imported, if it ever is.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from wrapt import register_post_import_hook

from ...service.reports import KernelReport
from ...service.schemas import Result
from ..hook import Hook
from .stages import TritonHook, standing_aside

_hooks: WeakValueDictionary[int, Hook] = WeakValueDictionary()


def _deliver(hook: int, results: list[Result], kernels: list[KernelReport]) -> None:
    if found := _hooks.get(hook):
        found.absorb(results, kernels)


class _Parcel:
    """Rides back from a worker on the compiled kernel. Unpickling it delivers its results."""

    def __init__(self, hook: int, solved: Hook) -> None:
        self._contents = hook, solved.results, list(solved.kernels)

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, self._contents


class _Installer:
    """Pickles with each task, and tells its worker what torch's switches are by then."""

    def __init__(self, hook: TritonHook, install: Callable[..., Hook]) -> None:
        self._hook, self._install = hook, install

    def __call__(self) -> Hook:
        return self._install()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (partial(self._install, bitwise=self._hook.bitwise),)


def _in_worker(
    install: Callable[[], Hook], hook: int, compile_kernel: Any, *arguments: Any, **named: Any
) -> Any:
    with install() as installed:
        outcome = compile_kernel(*arguments, **named)
    if outcome and outcome[0] is not None:
        outcome[0].tilesat_results = _Parcel(hook, installed)
    return outcome


def may_sum(autotuner: Any) -> bool:
    return bool(autotuner.heuristic_type.name != "POINTWISE")


def sums_in_fixed_order(autotuner: Any) -> bool:
    """Whether Inductor has promised the same bits at every batch size, or those of eager mode."""
    meta = autotuner.inductor_meta
    promised = meta.get("batch_invariant") or "strict_reduction_rblock" in meta
    return bool(promised) and may_sum(autotuner)


def _precompile(hook: Hook, original: Any, autotuner: Any, *arguments: Any, **named: Any) -> Any:
    if not sums_in_fixed_order(autotuner):
        return original(autotuner, *arguments, **named)
    with standing_aside():
        compiled = original(autotuner, *arguments, **named)
    with suppress(Exception):  # A report is never worth a build.
        report = KernelReport(
            key=compiled.kernel.hash,
            name=compiled.kernel.name,
            compiler="triton",
            outcome="passed_by",
            reason="Inductor fixes the order of its sums",
        )
        hook.record(report)
    return compiled


def _forget_kernels() -> None:
    """Inductor keeps the modules that it generated, compiled kernels included, by their source."""
    if codecache := sys.modules.get("torch._inductor.codecache"):
        codecache.PyCodeCache.cache_clear()


def follow(hook: TritonHook, install: Callable[..., Hook]) -> None:
    """Until `hook` is uninstalled. `install`, which must pickle, installs its like in a worker."""
    _hooks[id(hook)] = hook
    patches: list[ExitStack] = [hook.undo.enter_context(ExitStack())]
    hook.undo.callback(patches.clear)
    hook.undo.callback(_forget_kernels)
    _forget_kernels()

    def tag_caches(config: Any) -> None:
        for stack in patches if hasattr(config, "cache_key_tag") else ():
            stack.callback(setattr, config, "cache_key_tag", config.cache_key_tag)
            config.cache_key_tag += hook.key

    def hook_workers(module: Any) -> None:
        for stack in patches if hasattr(module, "_worker_compile_triton") else ():
            task = partial(
                _in_worker, _Installer(hook, install), id(hook), module._worker_compile_triton
            )
            stack.callback(setattr, module, "_worker_compile_triton", module._worker_compile_triton)
            module._worker_compile_triton = task

    def keep_orders(module: Any) -> None:
        autotuner = getattr(module, "CachingAutotuner", None)
        if patches and hasattr(autotuner, "_precompile_config"):
            hook.patch(autotuner, "_precompile_config", partial(_precompile, hook))

    register_post_import_hook(keep_orders, "torch._inductor.runtime.triton_heuristics")
    register_post_import_hook(tag_caches, "torch.compiler.config")
    register_post_import_hook(hook_workers, "torch._inductor.async_compile")
