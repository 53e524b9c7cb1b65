"""Moving modules between Triton's own MLIR and text that any other MLIR can read.

Triton is imported only inside the functions that need it.
"""

import re
from importlib import import_module
from typing import Any

from ..errors import InputError
from ..ir.memory_file import memory_file
from ..ir.strings import STRING_OR_COMMENT, rewritten

LANGUAGE = "tilesat.language"
"""A module attribute: "gluon" means that the layouts in the module are its author's, and
"triton" that they are not."""
RELEASE = "tilesat.triton"
"""A module attribute: the version of Triton that will compile the module."""
READER = "tilesat.read_by"
"""A module attribute: the version that made a file generic, which another may have written."""
STAND_IN = "tilesat.stand_in"
"""An op's attribute: its results' layouts stand in for AutoLayout, which Gluon would refuse."""
MULTIPLY_ADDS = "tilesat.dot_fma"
"""A dot's attribute: its author left its layouts open, and asked for the vector units."""

_MARK = "zzgeneric"
_DEFINITION = re.compile(r"^[ \t]*(#\w+) = (?!loc\()(.*?)[ \t\r]*$", re.M)
_ALIAS_OR_STRING = re.compile(rf"(#(?!loc)\w++(?![.<])|{STRING_OR_COMMENT.pattern})")
_LONGEST_ALIAS = 1 << 13
_LONGEST_TEXT = 1 << 28


def inline_aliases(text: str) -> str:
    """Expands `#blocked` and its like, and leaves their lines empty.

    An MLIR without Triton's dialects keeps `#ttg.slice<{parent = #blocked}>` as a string, and
    would drop the alias that it names.
    """
    table: dict[str, str] = {}

    def expanded(text: str, longest: int) -> str:
        parts = _ALIAS_OR_STRING.split(text)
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
    return rewritten(text, import_module(".amd.spelling", __package__).readable)


def load(text: str, context: Any) -> Any:
    """Parses and verifies custom or generic form into one of Triton's contexts."""
    from triton._C.libtriton import ir

    with memory_file() as (file, path):
        file.write(readable(text).encode())
        file.flush()
        module = ir.parse_mlir_module(path, context)
    module.context = context
    return module


def generic_form(module: Any, *, gluon: bool = False, role: str = RELEASE) -> str:
    """The module's text, marked with its language and with this Triton's version in its `role`."""
    import triton
    from triton._C.libtriton import ir

    if not (name := module.get_entry_func_name()):
        raise ValueError("it has no public function")
    builder = ir.builder(module.context)
    module.set_attr(role, builder.get_string_attr(triton.__version__))
    if gluon:
        module.set_attr(LANGUAGE, builder.get_string_attr("gluon"))
    # Triton's bindings print only custom form, but MLIR falls back to the generic one for a module
    # that does not verify. They cannot remove an attribute, so one that is there is spoiled.
    entry = module.get_function(name)
    entry.set_attr("sym_visibility", builder.get_string_attr(_MARK))
    try:
        return readable(str(module).replace(f'visibility = "{_MARK}"', 'visibility = "public"'))
    finally:
        entry.set_attr("sym_visibility", builder.get_string_attr("public"))


def lowered(
    module: Any, backend: Any, options: dict[str, Any], language: Any
) -> tuple[Any, dict[str, Any]]:
    """Through Triton's stages as far as TTGIR, with the metadata that they add."""
    context, stages, metadata = module.context, dict[str, Any](), dict[str, Any]()
    backend.add_stages(stages, backend.parse_options(options), language)
    for name in (name for name in ("ttir", "ttgir") if name in stages):
        module = stages[name](module, metadata)
        module.context = context
    return module, metadata


def prepare_gluon(module: Any) -> None:
    """The passes that stock runs before it resolves AutoLayout."""
    from triton._C.libtriton import ir, passes

    manager = ir.pass_manager(module.context)
    passes.gluon.add_inliner(manager)
    passes.gluon.add_infer_coalesced_encodings(manager)
    manager.run(module, "tilesat")
