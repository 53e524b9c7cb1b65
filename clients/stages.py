"""The hook in Triton's compiler: a wrapper around its `ttgir` stage, and part of its cache keys."""

import hashlib
import json
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from ..encoders.triton import bridge
from .errors import NoAnswer
from .hook import Hook, OnError

type Stage = Callable[[Any, dict[str, Any]], Any]
type Exchange = Callable[[str], str | None]
"""From a module in generic form to the one to compile instead, or to None for stock's."""

_attached: list["TritonHook"] = []
_private: ContextVar["TritonHook | None"] = ContextVar("private", default=None)


@cache
def _sources_digest() -> str:
    """Another tilesat may answer differently, so its kernels are cached apart."""
    root, digest = Path(bridge.__file__).parent, hashlib.sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.json")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class TritonHook(Hook):
    """Of the hooks that are attached at one time, only the latest acts.

    One with its own `exchange`, cached under `name`, acts only in the thread that attached it.
    """

    def __init__(
        self,
        url: str | None,
        on_error: OnError,
        options: dict[str, Any],
        exchange: Exchange | None = None,
        name: str = "",
    ) -> None:
        super().__init__("triton", url, on_error, **options)
        settings = [_sources_digest(), self.client.url, on_error, self.options, name]
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        self.key = f"tilesat-{digest.hexdigest()[:24]}"
        self._exchange = exchange

    def attach(self) -> Self:
        from triton import knobs

        if self._exchange is None:
            _attached.append(self)
            self.undo.callback(_attached.remove, self)
        else:
            self.undo.callback(_private.reset, _private.set(self))
        self._patch(knobs.runtime, "add_stages_inspection_hook", self._inspect)
        compiler = import_module("triton.compiler.compiler")
        if "add_stages_inspection_hook" not in compiler.compile.__code__.co_names:
            # Triton 3.6 leaves the hook out of the keys of its caches, on disk and in memory.
            self._patch(compiler, "get_cache_key", self._keyed)
            self._patch(import_module("triton.runtime.jit"), "compute_cache_key", self._keyed)
        return self

    def _patch(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """Replaces `owner.name` by `wrapper`, which is given the original first."""
        original = getattr(owner, name)
        setattr(owner, name, patched := partial(wrapper, original))

        def restore() -> None:
            # If something was installed on top, this stays under it, and does nothing.
            if getattr(owner, name) is patched:
                setattr(owner, name, original)

        self.undo.callback(restore)

    @property
    def _acts(self) -> bool:
        return (_private.get() or (_attached and _attached[-1])) is self

    def _keyed(self, original: Callable[..., str], *arguments: Any, **named: Any) -> str:
        return original(*arguments, **named) + (self.key if self._acts else "")

    def _inspect(self, earlier: Any, *arguments: Any) -> tuple[str, str] | None:
        """Triton passes a compilation's stages or, in 3.9, nothing, to ask for a cache key."""
        if not arguments:
            key, digest = earlier() if earlier else ("", "")
            return (key + self.key, digest + self.key) if self._acts else (key, digest)
        if earlier:
            earlier(*arguments)
        _, stages, _, language, _ = arguments
        if self._acts and "ttgir" in stages:
            stage = self._gluon_stage if language.name == "GLUON" else self._triton_stage
            stages["ttgir"] = partial(stage, stages["ttgir"])
        return None

    def _triton_stage(self, stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        """No layout pass follows the final TTGIR, and it holds stock's answer to beat."""
        return self._solved(stock(module, metadata), module.context, gluon=False)

    def _gluon_stage(self, stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        bridge.prepare_gluon(module)
        return stock(self._solved(module, module.context, gluon=True), metadata)

    def _solved(self, module: Any, context: Any, gluon: bool) -> Any:
        text = bridge.generic_form(module, gluon=gluon)
        if self._exchange is None:
            result = self.solve(text)
            answer = None if result is None else result.module
        else:
            answer = self._exchange(text)
        if answer is not None:
            try:
                return bridge.load(answer, context)
            except RuntimeError as error:
                self.give_up(NoAnswer(f"Triton rejects the layouts that were found: {error}"))
        return bridge.load(text, context)
