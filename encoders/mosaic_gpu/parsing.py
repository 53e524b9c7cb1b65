"""Reads a module that any version of JAX wrote. The installed jaxlib may be another version, which
would refuse some of its ops, and strip or add properties of others without a word."""

import re

from ..errors import InputError
from ..ir.mlir import Module
from ..ir.other_release import with_likely_cause
from .custom_form import portable, with_generic_returns

_GENERIC = re.compile(r'"(builtin\.module|func\.func)"\(')
_PROPERTIES = re.compile(r'^ *(?:%[^"\n]* = )?("[\w.]+")\([^)\n]*\)(?: <\{(.*)\}>)?', re.M)
"""From the start of a line, since a named location, `"load"(#loc1)`, looks like an op too."""
_OTHER_VERSION = re.compile(
    r"unregistered operation|invalid properties|unknown attribute"
    r"|^'(mosaic_gpu|nvvm|nvgpu|gpu|llvm)\.[\w.]+' op "
)
"""The dialects that change from one release to the next. The others' errors are real."""
_VERIFIER = re.compile(r"'[\w.]+' op ")


def parse(source: str | bytes, name: str, target: str | None) -> Module:
    if isinstance(source, bytes):
        return Module.parse(source, name, dialects=["mosaic_gpu"])
    if _GENERIC.search(source):
        return _of_any_jax(source, name)
    try:
        return _custom(source, name)
    except InputError as error:
        raise with_likely_cause(error, source, "mosaic_gpu", "the generic form") from None


def _custom(text: str, name: str) -> Module:
    """Taken for another JAX's only if it fails to parse, so that our own's stay verified."""
    try:
        return _as_written(text, name)
    except InputError as error:
        if _VERIFIER.match(error.detail) or (respelled := portable(text)) == text:
            raise
    return _of_any_jax(respelled, name)


def _as_written(text: str, name: str) -> Module:
    """Unverified, if jaxlib changes an op's properties. Custom form may leave defaults to it."""
    module = Module.parse(text, name, dialects=["mosaic_gpu"])
    written, read = _properties(text), _properties(module.text(locations=False))
    kept = written == read if _GENERIC.search(text) else _each(written) <= _each(read)
    return module if kept else _unverified(text, name)


def _of_any_jax(text: str, name: str) -> Module:
    """Reads unverified what another version may allow, and a generic fragment with no gpu.launch,
    whatever its errors."""
    try:
        return _as_written(text, name)
    except InputError as error:
        is_fragment = _GENERIC.search(text) and '"gpu.launch"' not in text
        is_lenient = is_fragment and error.code != "unknown_dialect"
        if not (is_lenient or _OTHER_VERSION.search(error.detail)):
            raise
    return _unverified(text, name)


def _unverified(text: str, name: str) -> Module:
    return Module.parse(with_generic_returns(text), name, dialects=["mosaic_gpu"], verify=False)


def _properties(text: str) -> set[tuple[str, ...]]:
    """The names alone, since a value has several spellings."""
    found = set(_PROPERTIES.findall(text))
    return {(op, *re.findall(r"(?:^|, )([a-zA-Z_]\w*)(?= = |,|$)", rest)) for op, rest in found}


def _each(properties: set[tuple[str, ...]]) -> set[tuple[str, str]]:
    return {(op, name) for op, *names in properties for name in names}
