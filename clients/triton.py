"""The hook for `triton.jit`, `gluon.jit` and the kernels that `torch.compile` generates.

    with tilesat.clients.triton.install(on_error="raise") as hook:
        kernel[grid](...)

For Triton it re-solves the final TTGIR. For Gluon it resolves AutoLayout, before stock would.
"""

import hashlib
import json
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ..encoders.triton import bridge
from .errors import NoAnswer
from .hook import Hook, OnError

type Stage = Callable[[Any, dict[str, Any]], Any]
type Exchange = Callable[[str], str | None]
"""From a module in generic form to the one to compile instead, or None for stock's."""

override: ContextVar[tuple[str, Exchange] | None] = ContextVar("override", default=None)
"""While set, stands in for the solver, under its own cache key. This is how kernels are tuned."""

_installed: list["TritonHook"] = []


@cache
def _sources_digest() -> str:
    """Another tilesat may answer differently, so its kernels are cached apart."""
    root, digest = Path(bridge.__file__).parent, hashlib.sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.json")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class TritonHook(Hook):
    """Of hooks that are installed at once, only the latest solves."""

    def __init__(self, url: str | None, on_error: OnError, **options: Any) -> None:
        super().__init__("triton", url, on_error, **options)
        settings = json.dumps(
            [_sources_digest(), self.client.url, on_error, self.options], sort_keys=True
        )
        self.key = f"tilesat-{hashlib.sha256(settings.encode()).hexdigest()[:16]}"

    def exchange(self, text: str) -> str | None:
        result = self.solve(text)
        return result and result.module

    def wrap(self, stock: Stage, gluon: bool) -> Stage:
        def solved(module: Any, metadata: dict[str, Any]) -> Any:
            context = module.context
            text = bridge.generic_form(module, gluon=gluon)
            replaced = override.get()
            answer = replaced[1](text) if replaced else self.exchange(text)
            try:
                if answer is not None:
                    return bridge.load(answer, context)
            except RuntimeError as error:
                self.give_up(NoAnswer(f"Triton rejects the layouts that were found: {error}"))
            return bridge.load(text, context)

        def stage(module: Any, metadata: dict[str, Any]) -> Any:
            if gluon:
                bridge.prepare_gluon(module)
                return stock(solved(module, metadata), metadata)
            return solved(stock(module, metadata), metadata)

        return stage


def current_key() -> str:
    if not _installed:
        return ""
    replaced = override.get()
    return _installed[-1].key + (replaced[0] if replaced else "")


def _stages_hook(hook: TritonHook, earlier: Any, *arguments: Any) -> Any:
    """Triton calls it with a compilation's stages and, since 3.7, with nothing for a cache key."""
    if not arguments:
        key, digest = earlier() if earlier else ("", "")
        own = current_key() if hook in _installed[-1:] else ""
        return key + own, digest + own
    if earlier:
        earlier(*arguments)
    _, stages, _, language, _ = arguments
    if hook in _installed[-1:] and "ttgir" in stages:
        stages["ttgir"] = hook.wrap(stages["ttgir"], language.name == "GLUON")
    return None


def _patch(hook: Hook, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces `owner.name` by `wrapper`, which gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, patched := partial(wrapper, original))

    def restore() -> None:
        # If something was installed on top, this stays under it, and does nothing.
        if getattr(owner, name) is patched:
            setattr(owner, name, original)

    hook.undo.callback(restore)


def install(url: str | None = None, on_error: OnError = "stock", **options: Any) -> TritonHook:
    """Kernels that are compiled from now on go through tilesat, whatever Triton's caches hold."""
    from triton import knobs

    hook = TritonHook(url, on_error, **options)
    _installed.append(hook)
    hook.undo.callback(_installed.remove, hook)
    _patch(hook, knobs.runtime, "add_stages_inspection_hook", partial(_stages_hook, hook))

    def keyed(original: Callable[..., str], *arguments: Any, **named: Any) -> str:
        return original(*arguments, **named) + (current_key() if hook in _installed[-1:] else "")

    compiler = import_module("triton.compiler.compiler")
    if "add_stages_inspection_hook" not in compiler.compile.__code__.co_names:
        # Triton 3.6 leaves the hook out of the keys of its caches, on disk and in memory.
        _patch(hook, compiler, "get_cache_key", keyed)
        _patch(hook, import_module("triton.runtime.jit"), "compute_cache_key", keyed)
    return hook
