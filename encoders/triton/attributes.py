"""Triton's encoding attributes, as they are spelled.

>>> rows = parse_layout("#ttg.slice<{dim = 1, parent = #gluon.auto_encoding}>")
>>> rows.name, rows["dim"], rows["parent"].is_auto
('ttg.slice', 1, True)

Triton's verifier compares spellings, so candidates are spellings too. What one means is its linear
form, in layouts.py.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from ..ir.graph import Type, Value, split_commas

_ATTRIBUTE = re.compile(r"#([\w.]+)(?:<(.*)>)?", re.DOTALL)
_PADDED = re.compile(r"\[([^\]]*)\]\s*(\{.*\})", re.DOTALL)
_ALIGNED = re.compile(r"(\{.*\}),\s*alignment\s*=\s*(\d{1,18})", re.DOTALL)
_NUMBERS = re.compile(r"\[\d{1,18}(?:, \d{1,18})*\]")
_AUTO = ("gluon.auto_encoding", "gluon.coalesced_encoding")

SHORT_NAMES: dict[str, Callable[["Layout"], str]] = {}
"""How each kind of layout prints for people. The default is its name and its fields."""
_BASES = r"\[(?:\[[\d, ]*\](?:, )?)*\]"
DETAILS = re.compile(
    rf"(?: at (?P<tile_bases>{_BASES}), (?P<warp_bases>{_BASES}))?(?: (?P<bits>\d\d)-bit)?"
    rf"(?: blocks (?P<blocks>{_BASES}))?"
)
"""What a short name ends with where its counts alone would fit several layouts."""


class Layout:
    """One spelling of an encoding. Made by `parse_layout` or `layout`, and hashed by identity.

    A field is an int, a bool, a str, a tuple, a dict or a Layout.
    """

    __slots__ = ("__weakref__", "fields", "is_auto", "name", "text")

    def __init__(self, name: str, fields: Mapping[str, Any], text: str) -> None:
        self.name, self.fields, self.text = name, fields, text
        parent = fields.get("parent")
        self.is_auto: bool = name in _AUTO or (isinstance(parent, Layout) and parent.is_auto)
        """Whether Gluon's author left it to be inferred."""

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def get(self, field: str, default: Any = None) -> Any:
        return self.fields.get(field, default)

    def __repr__(self) -> str:
        return self.text

    def __str__(self) -> str:
        try:
            return SHORT_NAMES[self.name](self)
        except (KeyError, TypeError):
            fields = ", ".join(f"{k}={_spelled(v, str)}" for k, v in self.fields.items())
            kind = self.name.partition(".")[2] or self.name
            return f"{kind}({fields})" if fields else kind


_INTERNED: WeakValueDictionary[str, Layout] = WeakValueDictionary()


def _is_flat(value: tuple[Any, ...] | list[Any]) -> bool:
    return {int}.issuperset(map(type, value))


def _spelled(value: Any, nested: Callable[[Layout], str] = repr) -> str:
    if isinstance(value, (tuple, list)):
        if _is_flat(value):
            return str(list(value))
        return f"[{', '.join([_spelled(item, nested) for item in value])}]"
    if isinstance(value, dict):
        return f"{{{', '.join([f'{k} = {_spelled(v, nested)}' for k, v in value.items()])}}}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return nested(value) if isinstance(value, Layout) else str(value)


def _frozen(value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return value
    return tuple(value if _is_flat(value) else map(_frozen, value))


def interned(name: str, fields: Mapping[str, Any], text: str) -> Layout:
    return _INTERNED.setdefault(text, Layout(name, fields, text))


def layout(name: str, **fields: Any) -> Layout:
    """`#name<{fields}>`. Give the fields in the order in which Triton prints them."""
    frozen = {key: _frozen(value) for key, value in fields.items()}
    return interned(name, frozen, f"#{name}<{_spelled(fields)}>")


def _fields(text: str) -> dict[str, Any]:
    entries = [entry.partition("=") for entry in split_commas(text)]
    return {key.strip(): _value(value.strip()) for key, _, value in entries}


def _value(text: str) -> Any:
    if _NUMBERS.fullmatch(text):
        return tuple(map(int, text[1:-1].split(",")))
    if text.startswith("["):
        return tuple(map(_value, split_commas(text[1:-1])))
    if text.startswith("{"):
        return _fields(text[1:-1])
    if text.startswith("#"):
        return parse_layout(text)
    if text in ("true", "false"):
        return text == "true"
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text


@lru_cache(1 << 12)
def parse_layout(text: str) -> Layout:
    """Never fails: what is not understood becomes a layout that has no linear form."""
    found = _ATTRIBUTE.fullmatch(text)
    name, body = (found[1], (found[2] or "").strip()) if found else (text, "")
    if body.startswith("{") and body.endswith("}"):
        return layout(name, **{k: v for k, v in _fields(body[1:-1]).items() if k != "name"})
    if padded := _PADDED.fullmatch(body):
        pairs = re.findall(r"(\d{1,18})\s*:\s*\+(\d{1,18})", padded[1])
        fields = {"padding": tuple((int(a), int(b)) for a, b in pairs), **_value(padded[2])}
    elif aligned := _ALIGNED.fullmatch(body):
        fields = {**_value(aligned[1]), "alignment": int(aligned[2])}
    else:
        fields = _fields(body)
    return interned(name, fields, text)


AUTO = parse_layout("#gluon.auto_encoding")
IN_REGISTERS = parse_layout("#tilesat.in_registers")
"""In place of a buffer's layout: the tile does not pass through that buffer."""


def is_tensor(value: Value) -> bool:
    return value.type.kind == "tensor"


def is_buffer(value: Value) -> bool:
    return value.type.kind == "!ttg.memdesc"


def layout_of(value: Value) -> Layout:
    """What the type of a tensor or a buffer says."""
    parameters = value.type.parameters
    return parse_layout(parameters[0]) if parameters else AUTO


def with_layout(old: Type, new: Layout) -> str:
    """The text of a tensor's or a buffer's type under another layout."""
    sizes = "".join(f"{size}x" for size in old.shape)
    return f"{old.kind}<{', '.join([sizes + old.element, new.text, *old.parameters[1:]])}>"
