"""A program that has Triton turn a file from its cache into generic TTGIR, on standard output.

    python -m tilesat.encoders.triton.convert [ARCH LANES OPTIONS] < FILE

With a target the file is TTIR, and Triton's own pipeline lowers it first. It is a program because
Triton aborts on some input, and writes its diagnostics to the process's standard error.
"""

import ctypes
import json
import signal
import sys

from . import bridge

PARSED = "tilesat: parsed"
"""Said on standard error, so that a failure after it is known to be the lowering's."""
_SET_PARENT_DEATH_SIGNAL = 1


def main(arch: str = "", lanes: str = "", options: str = "{}") -> None:
    # A worker is killed when its time is up, and cannot then end this process itself.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    text = sys.stdin.buffer.read().decode()
    from triton._C.libtriton import amd, ir, nvidia
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler import make_backend

    context = ir.context()
    for dialects in (ir, nvidia, amd):
        dialects.load_dialects(context)
    module, gluon = bridge.load(text, context), "#gluon." in text
    print(PARSED, file=sys.stderr, flush=True)
    if gluon:
        bridge.prepare_gluon(module)
    elif arch:
        kind = ("cuda", int(arch)) if arch.isdigit() else ("hip", arch)
        backend, stages = make_backend(GPUTarget(*kind, int(lanes))), {}  # type: ignore[var-annotated]
        backend.add_stages(stages, backend.parse_options(json.loads(options)), Language.TRITON)
        for stage in ("ttir", "ttgir"):
            module = stages[stage](module, {})
        module.context = context
    sys.stdout.buffer.write(bridge.generic_form(module, gluon=gluon, role=bridge.READER).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
