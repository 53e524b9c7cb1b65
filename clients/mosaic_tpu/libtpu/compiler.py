"""The parent's side of the child that runs libtpu."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Self

from ....encoders.mosaic_tpu.targets import chip_named
from .child import LOADED

COVERED_VERSIONS = ("0.0.48",)
"""Pins rest on undocumented behaviour. The tests have seen it in these; others run canaries."""

REGISTERS = "apply-vector-layout-simplify"
"""The stage after which a module is in single registers, and can be simulated."""

PYTHON_VARIABLE = "TILESAT_LIBTPU_PYTHON"

_CRASHES = (-signal.SIGABRT, -signal.SIGSEGV, -signal.SIGILL, -signal.SIGFPE, -signal.SIGTRAP)
_PRINT_VERSION = "from importlib.metadata import version; print(version('libtpu'))"

type Array = tuple[tuple[int, ...], str]


@dataclass(frozen=True)
class Call:
    """A `tpu_custom_call`: its backend config, which holds the kernel, and its arrays."""

    config: str
    operands: Sequence[Array]
    results: Sequence[Array]
    aliases: Sequence[tuple[int, int]] = ()
    side_effects: bool = False


@dataclass(frozen=True)
class Schedule:
    """`bundles` is the length of the kernel's VLIW program, and None if there is an `error`."""

    bundles: int | None = None
    error: str | None = None
    stages: dict[str, str] = field(default_factory=dict)
    transient: bool = False
    """The error says nothing of the kernel: the child ran out of time, or could not load libtpu."""


@cache
def libtpu_version(python: str) -> str | None:
    """Read from the package's metadata, without loading it."""
    if python == sys.executable:
        try:
            return metadata.version("libtpu")
        except metadata.PackageNotFoundError:
            return None
    try:
        asked = subprocess.run([python, "-P", "-c", _PRINT_VERSION], capture_output=True, text=True)
    except OSError:
        return None
    return asked.stdout.strip() or None


class Compiler:
    """Starts its child when first asked, and again after the child has died.

    `python` is the interpreter of an environment that has jax and libtpu. `stages` names the
    Mosaic passes after which the module is wanted back.
    """

    script = Path(__file__).with_name("child.py")

    def __init__(
        self, python: str | None = None, stages: Sequence[str] = (), timeout_s: float = 300
    ) -> None:
        self.python = python or os.environ.get(PYTHON_VARIABLE) or sys.executable
        self._stages, self._timeout_s = list(stages), timeout_s
        self._child: subprocess.Popen[str] | None = None
        self._resources, self._lock = ExitStack(), threading.Lock()
        weakref.finalize(self, self._resources.close)

    @property
    def version(self) -> str | None:
        return libtpu_version(self.python)

    def dumping(self, *stages: str) -> Self:
        """The same compiler in another child, which hands these stages back."""
        return type(self)(self.python, stages, self._timeout_s)

    def compile(self, call: Call, chip: str) -> Schedule:
        return self._ask(asdict(call) | {"topology": chip_named(chip).topology})

    def _ask(self, request: dict[str, Any]) -> Schedule:
        request = request | {"stages": self._stages}
        with self._lock:
            child = self._child or self._start()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                print(json.dumps(request), file=child.stdin, flush=True)
            if not select.select([child.stdout], [], [], self._timeout_s)[0]:
                self.close()
                return Schedule(
                    error=f"libtpu took more than {self._timeout_s:g} s", transient=True
                )
            if not (line := child.stdout.readline()):
                log = self._log.read_text(errors="replace")
                last_words = re.sub(r"(?m)^\s*@ .*\n", "", log)[-2000:]  # without stack frames
                with suppress(subprocess.TimeoutExpired):  # Or our own signal would hide its.
                    child.wait(5)
                crashed = child.returncode in _CRASHES and self._log.with_name(LOADED).exists()
                self.close()
                error = f"libtpu's process ended ({child.returncode}): {last_words}"
                return Schedule(error=error, transient=not crashed)
        answer = json.loads(line)
        if "bundles" not in answer and "error" not in answer:
            answer |= {"error": "libtpu wrote no schedule", "transient": True}
        return Schedule(**answer)

    def _start(self) -> subprocess.Popen[str]:
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="tilesat-tpu-"))
        self._log = Path(folder, "log")
        # -I keeps out PYTHONPATH, by which `tilesat run` would install the hooks there too.
        command = [self.python, "-I", str(self.script), folder, *["--stages"][: len(self._stages)]]
        with self._log.open("w") as log:
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self._resources.callback(_stop, self._child)
        return self._child

    def close(self) -> None:
        self._resources.close()
        self._child = None


def _stop(child: subprocess.Popen[str]) -> None:
    child.kill()
    with suppress(BrokenPipeError), child:
        pass
