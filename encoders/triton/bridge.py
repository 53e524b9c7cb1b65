"""Moving modules between Triton's own MLIR and text that any other MLIR can read.

Triton is imported only inside the functions that need it.
"""

import re
import tempfile
from importlib import import_module
from typing import Any

from ..errors import InputError

LANGUAGE = "tilesat.language"
"""A module attribute: "gluon" means that the layouts in the module are its author's."""
RELEASE = "tilesat.triton"

_MARK = "zzgeneric"
_DEFINITION = re.compile(r"^[ \t]*(#\w+) = (?!loc\()(.*?)[ \t\r]*$", re.M)
_LONGEST_ALIAS = 1 << 13
_LONGEST_TEXT = 1 << 28


def inline_aliases(text: str) -> str:
    """Expands `#blocked` and its like, and leaves their lines empty.

    An MLIR without Triton's dialects keeps `#ttg.slice<{parent = #blocked}>` as a string, and
    would drop the alias that it names.
    """
    table: dict[str, str] = {}

    def expanded(text: str, longest: int) -> str:
        parts = re.split(r"(#(?!loc)\w+)(?![\w.<])", text)
        parts[1::2] = [table.get(name, name) for name in parts[1::2]]
        if sum(map(len, parts)) > longest:
            raise InputError("too_large", f"an alias expands past the limit of {longest} bytes")
        return "".join(parts)

    def define(definition: re.Match[str]) -> str:
        table[definition[1]] = expanded(definition[2], _LONGEST_ALIAS)
        return ""

    rest = _DEFINITION.sub(define, text)
    return expanded(rest, _LONGEST_TEXT) if table else text


def readable(text: str) -> str:
    """As Triton's parser wants it, which is not always as its printer wrote it."""
    if "ctaLayout" not in text:
        return text
    return str(import_module(".amd.spelling", __package__).readable(text))


def load(text: str, context: Any) -> Any:
    """Parses and verifies custom or generic form into one of Triton's contexts."""
    from triton._C.libtriton import ir

    with tempfile.NamedTemporaryFile("w", suffix=".mlir", encoding="utf-8") as file:
        file.write(readable(text))
        file.flush()
        module = ir.parse_mlir_module(file.name, context)
    module.context = context
    return module


def generic_form(module: Any, *, gluon: bool = False) -> str:
    """The module's text, marked with its language and with Triton's release. Spoils the module."""
    import triton
    from triton._C.libtriton import ir

    builder = ir.builder(module.context)
    module.set_attr(RELEASE, builder.get_string_attr(triton.__version__))
    if gluon:
        module.set_attr(LANGUAGE, builder.get_string_attr("gluon"))
    # Triton's bindings print only custom form, but MLIR falls back to the generic one for an op
    # that does not verify, and a module may have no attribute that lacks a dialect's prefix.
    module.set_attr(_MARK, builder.get_unit_attr())
    before, _, after = str(module).rpartition(f", {_MARK}}}")
    return readable(f"{before}}}{after}")


def prepare_gluon(module: Any) -> None:
    """The passes that stock runs before it resolves AutoLayout."""
    from triton._C.libtriton import ir, passes

    manager = ir.pass_manager(module.context)
    passes.gluon.add_inliner(manager)
    passes.gluon.add_infer_coalesced_encodings(manager)
    manager.run(module, "tilesat")
