"""The parent's side of the child that runs libtpu."""

import json
import os
import re
import select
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

from ....encoders.mosaic_tpu.targets import chip_named

COVERED_VERSIONS = ("0.0.48",)
"""Pins rest on undocumented behaviour, so they are used only where the tests have seen it."""

PYTHON_VARIABLE = "TILESAT_LIBTPU_PYTHON"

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

    def compile(self, call: Call, chip: str) -> Schedule:
        request = asdict(call) | {"topology": chip_named(chip).topology, "stages": self._stages}
        with self._lock:
            child = self._child or self._start()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                print(json.dumps(request), file=child.stdin, flush=True)
            if not select.select([child.stdout], [], [], self._timeout_s)[0]:
                self.close()
                return Schedule(error=f"libtpu took more than {self._timeout_s:g} s")
            if not (line := child.stdout.readline()):
                log = self._log.read_text(errors="replace")
                last_words = re.sub(r"(?m)^\s*@ .*\n", "", log)[-2000:]  # without stack frames
                self.close()
                return Schedule(error=f"libtpu's process ended ({child.returncode}): {last_words}")
        answer = json.loads(line)
        if "bundles" not in answer:
            answer.setdefault("error", "libtpu wrote no schedule")
        return Schedule(**answer)

    def _start(self) -> subprocess.Popen[str]:
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="tilesat-tpu-"))
        self._log = Path(folder, "log")
        script = Path(__file__).with_name("child.py")
        # -I keeps out PYTHONPATH, by which `tilesat run` would install the hooks there too.
        command = [self.python, "-I", str(script), folder, *["--stages"][: len(self._stages)]]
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
