"""What the analyses read off a value or an op."""

import re
from functools import lru_cache

from ...ir.graph import Op, Value, element_bits, split_commas

HINTS = ("contiguity", "divisibility", "constancy")
"""As attributes, each after `tt.`, they replace whatever Triton would have worked out."""
FORWARDING = frozenset(["ttg.convert_layout", "gluon.set_auto_layout"])
SHAPING = frozenset(["tt.splat", "tt.expand_dims", "tt.broadcast", "tt.trans", "tt.reshape"])
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

_INTEGER = re.compile(r"(?:dense<)?(?:(-?\d+)>? :|(true|false)\b)")


def constant_integer(op: Op) -> int | None:
    """Of a constant that is a scalar, or has that integer in every element."""
    if number := _INTEGER.match(op.attributes["value"]):
        return int(number[1] or number[2] == "true")
    return None


@lru_cache(1 << 6)
def _pointee_bits(element: str) -> int:
    pointer = re.fullmatch(r"!tt\.ptr<([^,>]*).*", element)
    return max(element_bits(pointer[1] if pointer else element), 8)


def pointee_bits(value: Value) -> int:
    return _pointee_bits(value.type.element)


def is_pointer(value: Value) -> bool:
    return value.type.element.startswith("!tt.ptr")


def is_integral(value: Value) -> bool:
    return value.type.element.startswith(("i", "!tt.ptr"))


def unit(value: Value) -> int:
    """What one step adds: for a pointer, the bytes of what it points to."""
    return pointee_bits(value) // 8 if is_pointer(value) else 1


@lru_cache(1 << 4)
def _each_argument(attributes: str) -> list[str]:
    return split_commas(attributes[1:-1])


def hints(value: Value) -> dict[str, str]:
    """An argument's come from the launch, which checks them. An op's are its author's word."""
    op = value.owner
    if not value.is_argument:
        present = [name for name in op.attributes if name.startswith("tt.")]
        return {name[3:]: op.attributes[name] for name in present if name[3:] in HINTS}
    if op.name != "tt.func" or value not in op.regions[0][0].arguments:
        return {}
    attributes = _each_argument(op.attributes.get("arg_attrs", "[]"))
    own = attributes[value.position] if value.position < len(attributes) else ""
    return dict(re.findall(rf"tt\.({'|'.join(HINTS)}) = ([^:]*) :", own))
