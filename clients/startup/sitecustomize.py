"""Runs at the start of every Python under `tilesat run`, and so imports next to nothing.

A compiler is hooked just after the program imports it. Importing it any sooner would put
`XLA_FLAGS` and the like, which programs set in their first lines, too late.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType


def _unhooked(package: str, error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}"
    print(f"tilesat: {package} runs unhooked in {sys.executable} ({cause})", file=sys.stderr)


def _hook(compiler: ModuleType) -> None:
    arguments, package = json.loads(os.environ["TILESAT_RUN"]), compiler.__name__
    try:
        import_module("tilesat.clients.hook").install(package=package, **arguments)
    except Exception as error:
        if arguments["on_error"] == "raise":
            raise RuntimeError(f"tilesat cannot hook {package} in {sys.executable}") from error
        _unhooked(package, error)


def _watch() -> None:
    for package in ("jax", "triton"):
        try:
            import_module("wrapt").register_post_import_hook(_hook, package)
        except Exception as error:  # The program may start a Python that lacks tilesat.
            if find_spec(package):
                _unhooked(package, error)


def _run_shadowed() -> None:
    """The environment may have a sitecustomize of its own."""
    here = os.path.dirname(os.path.realpath(__file__))
    elsewhere = [folder for folder in sys.path if os.path.realpath(folder) != here]
    if (spec := PathFinder.find_spec("sitecustomize", elsewhere)) and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if "TILESAT_RUN" in os.environ:
        _watch()
    _run_shadowed()
