"""Triton's cache on disk: which solver's answers it holds, and where a fallback goes instead."""

import hashlib
from contextlib import suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ...service.calls import rules_version
from ..client import Client
from ..hook import Hook

_NOTE = "tilesat-rules.txt"

fallen_back: set[str] = set()
"""The hashes of this process's kernels that tilesat failed to lay out."""


def _entry(name: str) -> tuple[str, Any]:
    key = hashlib.sha256(name.encode()).hexdigest()
    return key, import_module("triton.runtime.cache").get_cache_manager(key)


class Rules(NamedTuple):
    """The version of whatever solves."""

    version: str
    is_guess: bool = False


def rules_of(client: Client) -> Rules:
    """A server's is noted in the cache, and so shipped with it, for when the server is away."""
    if client.server is None:
        return Rules(rules_version())
    about = client.about_server()
    rules = Rules(about.rules) if about else Rules(rules_version(), is_guess=True)
    with suppress(OSError):  # A shipped cache may be read-only.
        _, entry = _entry(client.server)
        noted = Path(path).read_text() if (path := entry.get_file(_NOTE)) else None
        if about and noted != about.rules:
            entry.put(about.rules, _NOTE, binary=False)
        elif noted is not None:
            return rules._replace(version=noted)
    return rules


class Destination:
    """Stands for the entry in which Triton stores one compilation."""

    _latest: ContextVar["Destination | None"] = ContextVar("destination", default=None)

    def __init__(self, entry: Any) -> None:
        self._entry = entry
        self._latest.set(self)

    @classmethod
    def claim(cls) -> "Destination | None":
        """That of the compilation which starts now. A program that runs the stages has none."""
        latest = cls._latest.get()
        cls._latest.set(None)
        return latest

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def divert(self, metadata: dict[str, Any]) -> None:
        """To an entry that is never looked up. Another rank may be filling ours at this moment,
        and Inductor finds a binary by its kernel's hash, so the hash changes too."""
        metadata["hash"], self._entry = _entry(f"{metadata['hash']} fallen back")
        fallen_back.add(metadata["hash"])


def _with_its_own_hash(original: Any, kernel: Any, *arguments: Any, **named: Any) -> None:
    original(kernel, *arguments, **named)
    if getattr(kernel.metadata, "hash", None) in fallen_back:
        kernel.hash = kernel.metadata.hash


def allow_diversions(hook: Hook) -> None:
    compiler = import_module("triton.compiler.compiler")
    hook.patch(compiler, "get_cache_manager", lambda original, key: Destination(original(key)))
    hook.patch(compiler.CompiledKernel, "__init__", _with_its_own_hash)
