"""A program that has Triton turn a file from its cache into generic TTGIR, on standard output.

    python -m tilesat.encoders.triton.convert FILE [ARCH LANES OPTIONS]

With a target the file is TTIR, and Triton's own pipeline lowers it first. It is a program because
Triton aborts on some input, and writes its diagnostics to the process's standard error.
"""

import json
import sys
from pathlib import Path

from . import bridge


def main(path: str, arch: str = "", lanes: str = "", options: str = "{}") -> None:
    from triton._C.libtriton import amd, ir, nvidia
    from triton.backends.compiler import GPUTarget, Language
    from triton.compiler import make_backend

    context = ir.context()
    for dialects in (ir, nvidia, amd):
        dialects.load_dialects(context)
    module = ir.parse_mlir_module(path, context)
    module.context = context
    gluon = "#gluon." in Path(path).read_text("utf-8")
    if gluon:
        bridge.prepare_gluon(module)
    elif arch:
        kind = ("cuda", int(arch)) if arch.isdigit() else ("hip", arch)
        backend, stages = make_backend(GPUTarget(*kind, int(lanes))), {}  # type: ignore[var-annotated]
        backend.add_stages(stages, backend.parse_options(json.loads(options)), Language.TRITON)
        for stage in ("ttir", "ttgir"):
            module = stages[stage](module, {})
        module.context = context
    sys.stdout.buffer.write(bridge.generic_form(module, gluon=gluon).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
