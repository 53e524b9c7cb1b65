"""A program that has Triton turn a file from its cache into generic TTGIR, on standard output.

    python -m tilesat.encoders.triton.convert [ARCH LANES OPTIONS] < FILE

With a target the file is TTIR, and Triton's own pipeline lowers it first. It is a program because
Triton aborts on some input, and writes its diagnostics to the process's standard error.
"""

import ctypes
import json
import os
import signal
import sys
from typing import Any

from ..dialects import is_ttgir
from ..ir.strings import code_of
from . import bridge
from .authorship import has_authors_marks

PARSED = "tilesat: parsed"
"""Said on standard error, so that a failure after it is known to be the lowering's."""
_SET_PARENT_DEATH_SIGNAL = 1
_WRITTEN = 10


def _end_with_parent() -> None:
    """A worker is killed when its time is up, and cannot then end this process itself."""
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _loaded(text: str) -> Any:
    from triton._C.libtriton import amd, ir, nvidia

    context = ir.context()
    for dialects in (ir, nvidia, amd):
        dialects.load_dialects(context)
    return bridge.load(text, context)


def _is_written(text: str) -> bool:
    """Asked in a child, so that a pass which aborts on the module does not make it unreadable."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == _WRITTEN
    try:
        _end_with_parent()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        os._exit(_WRITTEN if has_authors_marks(_loaded(text), text) else 0)
    finally:
        os._exit(0)


def main(arch: str = "", lanes: str = "", options: str = "{}") -> None:
    _end_with_parent()
    text = sys.stdin.buffer.read().decode()
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler import make_backend

    has_open_layouts = "#gluon." in code_of(text)
    gluon = has_open_layouts or (is_ttgir(text) and _is_written(text))
    module = _loaded(text)
    print(PARSED, file=sys.stderr, flush=True)
    if has_open_layouts:
        bridge.prepare_gluon(module)
    elif arch:
        kind = ("cuda", int(arch)) if arch.isdigit() else ("hip", arch)
        backend = make_backend(GPUTarget(*kind, int(lanes)))
        module, _ = bridge.lowered(module, backend, json.loads(options), Language.TRITON)
    sys.stdout.buffer.write(bridge.generic_form(module, gluon=gluon, role=bridge.READER).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
