"""Runs tests in a fork, which has the compilers imported already and tilesat not yet."""

import contextlib
import importlib
import json
import os
import resource
import signal
import tempfile
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

from testkit.harness.missing import ROOT

_SLOW_TO_IMPORT = (
    "hypothesis.strategies",
    "jax.experimental.pallas.mosaic_gpu",
    "jax.experimental.pallas.tpu",
    "triton.experimental.gluon.language",
    "httpx",
    "pydantic_settings",
    "z3",
)
_MOST_BYTES = 8 << 30


def run_pytest(arguments, plugin):
    options = ["--disable-plugin-autoload", "-p", "no:cacheprovider", "--tb=line"]
    return pytest.main([*options, *arguments], [plugin])


def on_import(replace):
    """From now on a module runs `replace(file, code)` in place of its code."""
    get_code = SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda loader, name: replace(
        Path(loader.path).resolve(), get_code(loader, name)
    )


def forked(function, cpu_seconds):
    """What `function` returns, through JSON, or None if its process dies or runs out of time."""
    for name in _SLOW_TO_IMPORT:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        if (child := os.fork()) == 0:
            try:
                _isolate(folder, cpu_seconds)
                answer.write_text(json.dumps({"value": function()}))
            except BaseException:
                answer.write_text(json.dumps({"error": traceback.format_exc()}))
            finally:
                os._exit(0)
        try:
            os.waitpid(child, 0)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)
        outcome = json.loads(answer.read_text()) if answer.exists() else {}
    if "error" in outcome:
        raise RuntimeError(outcome["error"])
    return outcome.get("value")


def _isolate(folder, cpu_seconds):
    os.setsid()
    os.chdir(ROOT)
    # A kernel from Triton's cache would never reach the mutant.
    os.environ["TRITON_CACHE_DIR"] = os.environ["TMPDIR"] = tempfile.tempdir = folder
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
