"""One kernel compiled by stock and under the hook, with no costly stage run twice on one input."""

import re
import warnings
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend

from testkit.kernels.triton.lowering import context
from tilesat.clients.triton import install
from tilesat.encoders.triton import bridge

MODES = {"stock": None, "hook": {}, "bitwise": {"bitwise": True}}
"""With the hook's options."""
_NO_SECTIONS = bytes(64)
"""An ELF header, in which the hook finds no spill."""
_OUR_ATTRIBUTES = re.compile(r', tilesat\.\w+ = "[^"]*"|tilesat\.\w+ = "[^"]*", ')


def in_mode(mode):
    """A context that gives its hook, or None for stock."""
    options = MODES[mode]
    return nullcontext() if options is None else install(on_error="raise", cache=False, **options)


class Binary(NamedTuple):
    ttgir: str
    ptx: str
    cubin: bytes
    metadata: dict
    mended: bool


class Compilations:
    """Unless it `assembles`, there is no cubin, and so the hook vetoes no answer for its spills."""

    def __init__(self, case, capability, assembles):
        self._source, self._gluon, self._assembles = case.source(), case.fn.is_gluon(), assembles
        self._target = GPUTarget("cuda", capability, 32)
        self._backend = make_backend(self._target)
        self._options = self._backend.parse_options(case.options)
        self._outputs = {}
        self.given = None
        """The front end's module, as text, once it has got that far."""

    def _remembered(self, name, stage, source, metadata):
        text = source if isinstance(source, str) else _OUR_ATTRIBUTES.sub("", source.str_nodebug())
        if (name, text) not in self._outputs:
            self._outputs[name, text] = stage(source, added := dict(metadata)), added
        output, added = self._outputs[name, text]
        metadata.update(added)
        return output

    def _stages(self):
        self._backend.add_stages(stages := {}, self._options, self._source.language)
        if not self._assembles:
            stages["cubin"] = lambda ptx, metadata: _NO_SECTIONS
        for name in ("llir", "ptx", "cubin"):
            stages[name] = partial(self._remembered, name, stages[name])
        return stages

    def _module(self, home):
        if self.given is not None:
            return bridge.load(self.given, home)
        functions = self._backend.get_codegen_implementation(self._options)
        modules = self._backend.get_module_map()
        module = self._source.make_ir(self._target, self._options, functions, modules, home)
        module.context, self.given = home, str(module)
        return module

    def compile(self, mode):
        stages, metadata = self._stages(), {"hash": mode, **vars(self._options)}
        module = self._module(home := context())
        with in_mode(mode) as hook, warnings.catch_warnings(action="ignore"):
            if hook:
                given = stages, self._options, self._source.language, self._target.arch
                knobs.runtime.add_stages_inspection_hook(self._backend, *given)
            for name in ("ttgir",) if self._gluon else ("ttir", "ttgir"):
                module.context = home
                module = stages[name](module, metadata)
            module.context, ttgir = home, str(module)
            ptx = stages["ptx"](stages["llir"](module, metadata), metadata)
            mended = bool(hook) and any(w.code == "mended" for w in hook.results[0].warnings)
            return Binary(ttgir, ptx, stages["cubin"](ptx, metadata), metadata, mended)
