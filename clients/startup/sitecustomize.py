"""Runs at the start of every Python under `tilesat run`, and so imports next to nothing.

A compiler is hooked just after the program imports it. Importing it any sooner would put
`XLA_FLAGS` and the like, which programs set in their first lines, too late.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any


def _hook(package: str) -> None:
    arguments = json.loads(os.environ["TILESAT_RUN"])
    try:
        import_module("tilesat.clients.hook").install(package=package, **arguments)
    except Exception as error:
        if arguments["on_error"] == "raise":
            raise RuntimeError(f"tilesat cannot hook {package} in {sys.executable}") from error
        cause = f"{type(error).__name__}: {error}"
        print(f"tilesat: {package} runs unhooked in {sys.executable} ({cause})", file=sys.stderr)


class _Watcher:
    """Finds a compiler as Python would, and hooks it once its package has run."""

    def __init__(self) -> None:
        self._waiting = {"jax", "triton"}
        self._finding: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None or spec.origin is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ in self._waiting:
                self._waiting.discard(name)
                _hook(name)

        loader.exec_module = execute_and_hook
        return spec


def _run_shadowed() -> None:
    """The environment may have a sitecustomize of its own."""
    here = os.path.dirname(os.path.realpath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.realpath(folder) != here]
    if (spec := PathFinder.find_spec("sitecustomize", elsewhere)) and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if "TILESAT_RUN" in os.environ:
        sys.meta_path.insert(0, _Watcher())
    _run_shadowed()
