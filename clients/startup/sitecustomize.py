"""Runs at the start of every Python under `tilesat run`, and so imports next to nothing.

A compiler is hooked just after the program imports it. Importing it any sooner would put
`XLA_FLAGS` and the like, which programs set in their first lines, too late.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
from contextlib import suppress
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


def _mark() -> mmap.mmap:
    """By this `tilesat run` tells a hooked process, or a fork of one, from any other."""
    with open(__file__, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _later_folders() -> list[str]:
    here = os.path.dirname(os.path.realpath(__file__))
    folders = list(dict.fromkeys(map(os.path.realpath, sys.path)))
    return folders[folders.index(here) + 1 :]


def _start() -> None:
    """The environment may have a sitecustomize of its own, which may hand over to this one in
    turn. Each time, the next that has not yet run is run."""
    state = vars(sys)
    if "_tilesat_folders" not in state:
        state["_tilesat_folders"] = iter(_later_folders())
        if "TILESAT_RUN" in os.environ:
            _watch()
            with suppress(OSError):
                state["_tilesat_mark"] = _mark()
    for folder in state["_tilesat_folders"]:
        if (spec := PathFinder.find_spec("sitecustomize", [folder])) and spec.loader:
            spec.loader.exec_module(module_from_spec(spec))
            break


if __name__ == "sitecustomize":
    _start()
