"""Respells the ops whose custom form differs between releases of JAX, for any jaxlib to read.

JAX dumps in custom form. Up to 0.11.2 an op's properties stand among its attributes, as in
`{a = 1 : i32}`, and from 0.12 apart and without types, as in `<a = 1>`. Each release refuses the
other's. Every op stays on its line, which is its location in a dump that has none.
"""

import re

from ..ir.graph import split_commas

_CHANGED_OP = re.compile(
    r"(?<= = )(?P<name>mosaic_gpu\.(?:layout_cast|broadcast_in_dim|vector_concat|tmem_alloc)) ?\w*"
    r"\((?P<operands>[^:()\n]*) : (?P<types>[^()\n]*)\)"
    r"(?: <(?P<properties>(?:[^{}()\n-]|-\d)*)>)?(?: \{(?P<attributes>[^{}\n]*)\})?"
    r"(?: -> (?P<result>\w+<[^{}()\n]*>))?(?= loc\(|[ \t]*+$)",
    re.M,
)
_RETURN = re.compile(
    r"(?<= )mosaic_gpu\.return(?P<attributes> \{[^{}\n]*\})?"
    r"(?: (?P<operands>%[%\w#, ]*) : (?P<types>[^{}()\n]*?[\w>]))?(?= loc\(|[ \t]*+$)",
    re.M,
)


def _typed(entry: str) -> str:
    name, _, value = entry.partition(" = ")
    if value.startswith("["):
        value = f"array<i64: {value[1:-1]}>" if value != "[]" else "array<i64>"
    elif value.isdecimal():
        value = f"{value} : i32"
    return f"{name} = {value}"


def _generic(op: re.Match[str]) -> str:
    entries = [_typed(entry) for entry in split_commas(op["properties"] or "")]
    attributes = ", ".join(filter(None, [*entries, op["attributes"]]))
    signature = f"({op['types']}) -> {op['result'] or op['types']}"
    return f'"{op["name"]}"({op["operands"]}) {{{attributes}}} : {signature}'


def portable(text: str) -> str:
    return _CHANGED_OP.sub(_generic, text)


def with_generic_returns(text: str) -> str:
    """A return checks its parent, so it must go unverified when the parent does."""
    return _RETURN.sub(r'"mosaic_gpu.return"(\g<operands>)\g<attributes> : (\g<types>) -> ()', text)
