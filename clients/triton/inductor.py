"""What `torch.compile` needs beyond Triton's hook: its caches, its workers and its exact modes.

Nothing here imports torch. Each patch is applied when its module is imported, if it ever is.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from wrapt import register_post_import_hook

from ...service.reports import KernelReport
from ...service.schemas import Result
from ..client import Client
from ..hook import Hook, OnError, warn
from .caches import Rules, fallen_back
from .stages import TritonHook, attached_tag, standing_aside

_hooks: WeakValueDictionary[str, Hook] = WeakValueDictionary()


def _deliver(hook: str, results: list[Result], kernels: list[KernelReport]) -> None:
    if found := _hooks.get(hook):
        found.absorb(results, kernels)


class _Parcel:
    """Rides back from a worker on the compiled kernel. Unpickling it delivers its results."""

    def __init__(self, hook: str, solved: Hook) -> None:
        self._contents = hook, solved.results, list(solved.kernels)

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, self._contents


class _Orders(NamedTuple):
    """What a worker needs to install a hook's like."""

    hook: str
    url: str | None
    on_error: OnError
    options: dict[str, Any]
    rules: Rules


class _Dispatch:
    """Pickles with each task, and tells its worker what torch's switches are by then."""

    def __init__(self, hook: TritonHook, name: str) -> None:
        self._hook, self._name = hook, name

    def __call__(self) -> _Orders:
        hook = self._hook
        options = hook.options | {"bitwise": hook.bitwise}
        return _Orders(self._name, hook.client.url, hook.on_error, options, hook.rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_Orders, *self())


@lru_cache(1)
def _workers_client(hook: str, url: str | None) -> Client:
    """One for all of a hook's kernels, so that it remembers a server that is down."""
    return Client(url)


def _in_worker(
    dispatch: Callable[[], _Orders], compile_kernel: Any, *arguments: Any, **named: Any
) -> Any:
    orders = dispatch()
    hook = TritonHook(orders.url, orders.on_error, orders.options)
    hook.client, hook.rules = _workers_client(orders.hook, orders.url), orders.rules
    with hook.hook_into("triton", lambda: follow(hook.attach())):
        outcome = compile_kernel(*arguments, **named)
    if outcome and outcome[0] is not None:
        outcome[0].tilesat_results = _Parcel(orders.hook, hook)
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


def _stamped(hook: TritonHook, original: Any, *arguments: Any, **named: Any) -> Any:
    """Inductor stores compiled kernels inside its graphs, where Triton's key no longer shows."""
    compiled = original(*arguments, **named)
    with suppress(AttributeError):  # With no stamp it is only compiled again.
        compiled.tilesat_key = "" if compiled.kernel.hash in fallen_back else hook.key
    return compiled


def _load_ours(hook: TritonHook, original: Any, stored: Any) -> Any:
    """Of a graph from a cache or a saved artefact. Inductor compiles the kernels that are left
    out from their source: stock's, a fallback, or an earlier server's."""

    def is_ours(entry: Any) -> bool:
        return all(hook.takes(getattr(r, "tilesat_key", "")) for r in entry.kernel.compile_results)

    return original(list(filter(is_ours, stored)) if stored and hook.acting is hook else stored)


def _load_package(hook: Hook, original: Any, *arguments: Any, **named: Any) -> Any:
    reason = "an AOTInductor package runs the kernels that it was built with"
    name = "aoti_load_package"
    hook.record(KernelReport(name=name, compiler="triton", outcome="passed_by", reason=reason))
    warn(f"kernels passed the hook by: {reason}")
    return original(*arguments, **named)


@cache
def _tag_caches(config: Any) -> None:
    """Keeps our graphs from a run without tilesat. The tag is added as it is read: one that is
    assigned holds in a single thread, and only until the program assigns its own."""

    def read(module: Any, name: str) -> Any:
        if name != "cache_key_tag":
            return plain.__getattribute__(module, name)
        own = vars(module)[name] if name in vars(module) else plain.__getattr__(module, name)
        return own.removesuffix(tag := attached_tag()) + tag

    plain: Any = type(config)
    tagged = type(plain.__name__, (plain,), {"__getattribute__": read})
    ModuleType.__setattr__(config, "__class__", tagged)


def follow(hook: TritonHook) -> None:
    """Until `hook` is uninstalled."""
    _hooks[name := uuid4().hex] = hook
    patches: list[ExitStack] = [hook.undo.enter_context(ExitStack())]
    hook.undo.callback(patches.clear)
    hook.undo.callback(_forget_kernels)
    _forget_kernels()

    def hook_workers(module: Any) -> None:
        for stack in patches if hasattr(module, "_worker_compile_triton") else ():
            task = partial(_in_worker, _Dispatch(hook, name), module._worker_compile_triton)
            stack.callback(setattr, module, "_worker_compile_triton", module._worker_compile_triton)
            module._worker_compile_triton = task

    def patch(holder: str, function: str, wrapper: Callable[..., Any], module: Any) -> None:
        owner = getattr(module, holder, None) if holder else module
        if patches and hasattr(owner, function):
            hook.patch(owner, function, partial(wrapper, hook))

    for module, holder, function, wrapper in (
        (".runtime.triton_heuristics", "CachingAutotuner", "_precompile_config", _precompile),
        (".runtime.triton_heuristics", "CachingAutotuner", "_precompile_config", _stamped),
        (".triton_bundler", "TritonBundler", "load_autotuners", _load_ours),
        ("", "", "aoti_load_package", _load_package),
    ):
        patcher = partial(patch, holder, function, wrapper)
        register_post_import_hook(patcher, f"torch._inductor{module}")
    register_post_import_hook(_tag_caches, "torch.compiler.config")
    register_post_import_hook(hook_workers, "torch._inductor.async_compile")
