"""Runs the open passes under jaxlib 0.8.1. A script, which answers as libtpu's child does."""

import json
import os
import re
import resource
import sys
from pathlib import Path

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.passmanager import PassManager
from jaxlib.mosaic.python import tpu

_CANONICAL = "canonicalize-mosaic-simplify"
_INFERRED = "relayout-insertion"
_REGISTERS = "apply-vector-layout-simplify"
_TIDY = "canonicalize,cse"
_FREE = ("constant", "erase_memref_layout", "func", "module", "return")


def _parse(text):
    context, registry = ir.Context(), ir.DialectRegistry()
    context.enable_multithreading(False)
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    tpu.register_dialect(context)
    context.allow_unregistered_dialects = True
    return ir.Module.parse(text, context)


def _run(module, *passes):
    # Printing a pipeline traps on the tiling flags of tpu-infer-memref-layout.
    PassManager.parse(f"builtin.module({','.join(passes)})", module.context).run(module.operation)


def _serialized(module):
    """The form that a newer jaxlib can bring up to date."""
    copy = _parse(module.operation.get_asm(print_generic_op_form=True))
    _run(copy, "mosaic-serde{serialize=true}")
    return copy.operation.get_asm(print_generic_op_form=True)


def _compile(text, generation, wanted):
    def step(name, options=""):
        return f"func.func({name}{{hardware-generation={generation} {options}}})"

    module, mxu, stages = _parse(text), 128 if generation < 6 else 256, {}
    sizes = f"mxu-contracting-size={mxu} mxu-noncontracting-size={mxu} max-sublanes-in-scratch=72"
    _run(module, "mosaic-serde{serialize=false}")
    try:
        _run(module, step("pre-canonicalization-optimization"), step("tpu-infer-memref-layout"))
        _run(module, _TIDY, step("tpu-canonicalize-mosaic"), _TIDY)
        if _CANONICAL in wanted:
            stages[_CANONICAL] = _serialized(module)
        _run(module, step("tpu-infer-vector-layout"))
        if _INFERRED in wanted:
            stages[_INFERRED] = module.operation.get_asm()
        _run(module, step("tpu-relayout-insertion"), step("tpu-apply-vector-layout", sizes), _TIDY)
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        message = f"Mosaic failed to compile TPU kernel: {first.message}"
        return {"error": f"{message}\n\nat location: {first.location}", "stages": stages}
    registers = module.operation.get_asm(print_generic_op_form=True)
    names = re.findall(r'"\w+\.([\w.]+)"\(', registers)
    if _REGISTERS in wanted:
        stages[_REGISTERS] = registers
    return {"bundles": sum(name not in _FREE for name in names), "stages": stages}


def main():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Path(sys.argv[1], "loaded").touch()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        answer = _compile(request["module"], request["generation"], request["stages"])
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
