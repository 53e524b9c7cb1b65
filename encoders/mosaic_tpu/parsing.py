"""Reads a module as JAX emits it, as libtpu dumps it, or serialized."""

import re

from ..errors import InputError
from ..ir.mlir import Module
from ..ir.other_release import with_likely_cause

HAS_LAYOUTS = "libtpu refuses ops that carry layouts: give the module from before inference"

_SERIALIZED_OP = re.compile(r'"stable_mosaic\.\w+\.\w+"\(')
_PROPERTIES_AS_ATTRIBUTES = re.compile(r"^( *(?:%\S+ = )?tpu\.[^{\n]* )(\{\w+ = [^{}\n]*\})", re.M)
"""As JAX 0.11.2 and its libtpu print them. Later releases read them only within `<` and `>`."""


def parse(source: str | bytes, name: str, target: str | None) -> Module:
    # Layouts are attributes of a dialect that only libtpu has.
    if isinstance(source, bytes):
        module = Module.parse(source, name, foreign=True)
    else:
        module = _parse_text(source, name)
    if b"stable_mosaic\0" in source if isinstance(source, bytes) else _SERIALIZED_OP.search(source):
        module.run_passes("builtin.module(mosaic-serde{serialize=false})")
    return module


def _parse_text(text: str, name: str) -> Module:
    try:
        return _in_either_spelling(text, name)
    except InputError as error:
        if " = mosaic_tc.relayout " in text:
            raise InputError("has_layouts", HAS_LAYOUTS, error.location) from None
        raise with_likely_cause(error, text, "tpu", "the program's StableHLO") from None


def _in_either_spelling(text: str, name: str) -> Module:
    try:
        return Module.parse(text, name, foreign=True)
    except InputError as error:
        if not re.search("properties dictionary is missing|strict properties", error.detail):
            raise
    return Module.parse(_PROPERTIES_AS_ATTRIBUTES.sub(r"\1<\2>", text), name, foreign=True)
