"""Arithmetic on constants, which a Gluon module still holds."""

import operator
from collections.abc import Callable

from ...ir.graph import Value
from .values import PREDICATES


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SIGNED: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": lambda a, b: a << b % 64,
    "shrsi": lambda a, b: a >> b % 64,
    "divsi": lambda a, b: b and _truncated(a, b),
    "remsi": lambda a, b: b and a - b * _truncated(a, b),
    "minsi": min,
    "maxsi": max,
    "extsi": int,
    "trunci": int,
}


def evaluated(value: Value, numbers: list[int]) -> int | None:
    """Of constant operands. A Boolean is 0 or 1, and any other integer is signed."""
    op, bits = value.owner, value.type.bits
    name, source_bits = op.name.removeprefix("arith."), op.operands[0].type.bits
    predicate = PREDICATES[op.integer("predicate")] if name == "cmpi" else ""
    if name.endswith("ui") or predicate.startswith("u"):
        numbers = [number % (1 << source_bits) for number in numbers]
    elif source_bits == 1:
        numbers = [-number for number in numbers]
    if predicate:
        return int(getattr(operator, predicate[-2:])(*numbers))
    if (function := _SIGNED.get(name.replace("ui", "si"))) is None:
        return None
    number, half = function(*numbers), 1 << bits - 1
    return number & 1 if bits == 1 else (number + half) % (2 * half) - half
