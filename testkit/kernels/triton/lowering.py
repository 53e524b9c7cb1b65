"""A case's module as the hook would send it, without the time that a whole compilation takes."""

from triton._C.libtriton import ir
from triton.compiler import make_backend

from tilesat.encoders.triton import bridge

from .case import TARGETS


def context(target="sm_90"):
    made = ir.context()
    ir.load_dialects(made)
    make_backend(TARGETS[target]).load_dialects(made)
    return made


def lowered(case):
    """Final TTGIR for a Triton kernel, and a Gluon kernel with its AutoLayouts, in generic form."""
    target, source = TARGETS[case.target], case.source()
    backend, home, stages = make_backend(target), context(case.target), {}
    options = backend.parse_options(case.options)
    functions = backend.get_codegen_implementation(options)
    module = source.make_ir(target, options, functions, backend.get_module_map(), home)
    if case.fn.is_gluon():
        bridge.prepare_gluon(module)
    else:
        backend.add_stages(stages, options, source.language)
        module = stages["ttgir"](stages["ttir"](module, {}), {})
    return bridge.generic_form(module, gluon=case.fn.is_gluon())
