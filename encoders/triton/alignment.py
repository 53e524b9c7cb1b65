"""Contiguity and alignment: what is known of the integers and pointers that address memory.

Triton moves a vector only where its own analysis proves it contiguous and aligned, so this one
proves the same things. It also follows constant strides, which tell how many sectors a warp
touches, and the kernel arguments that each pointer comes from.
"""

import re
from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from ..ir.control import sources
from ..ir.graph import Op, Value, element_bits, split_commas

_ANY = 1 << 30
"""The divisibility of zero."""
UNKNOWN_BASE = -1


class Axis(NamedTuple):
    contiguity: int = 1
    """Values count up by one element in runs of this length."""
    divisibility: int = 1
    """Of the first value of each run. In bytes, for pointers."""
    constancy: int = 1
    """Values repeat in runs of this length."""
    stride: int | None = None
    """The step between all neighbours, in elements, if it is one known number."""


class Facts(NamedTuple):
    axes: tuple[Axis, ...]
    """A scalar has one."""
    constant: int | None = None
    bases: frozenset[int] = frozenset()
    """The ids of the arguments that a pointer may be derived from."""


def constant_integer(op: Op) -> int | None:
    """Of a constant that is a scalar, or has that integer in every element."""
    number = re.match(r"(?:dense<)?(-?\d+)>? :", op.attributes["value"])
    return int(number[1]) if number else None


def pointee_bits(value: Value) -> int:
    pointer = re.fullmatch(r"!tt\.ptr<([^,>]*).*", value.type.element)
    return max(element_bits(pointer[1] if pointer else value.type.element), 8)


def is_pointer(value: Value) -> bool:
    return value.type.element.startswith("!tt.ptr")


def is_integral(value: Value) -> bool:
    return value.type.element.startswith(("i", "!tt.ptr"))


def _unknown(value: Value) -> Facts:
    bases = frozenset([UNKNOWN_BASE] if is_pointer(value) else [])
    return Facts((Axis(),) * max(len(value.type.shape), 1), None, bases)


def _power(number: int) -> int:
    return min(number & -number, _ANY) or _ANY


def _every(axis: Axis, run: int = 1, unit: int = 1) -> int:
    """The divisibility of each `run`th value."""
    return axis.divisibility if axis.contiguity <= run else gcd(axis.divisibility, run * unit)


def _sum(a: Axis, b: Axis, sign: int = 1, unit: int = 1) -> Axis:
    run = max(gcd(a.contiguity, b.constancy), gcd(a.constancy, b.contiguity) if sign > 0 else 1)
    stride = None if a.stride is None or b.stride is None else a.stride + sign * b.stride
    divisibility = gcd(_every(a, run, unit), _every(b, run) * unit)
    return Axis(run, divisibility, gcd(a.constancy, b.constancy), stride)


def _product(a: Axis, b: Axis, left: int | None, right: int | None) -> Axis:
    if 1 in (left, right):
        return a if right == 1 else b
    stride = 0 if a.stride == b.stride == 0 else None
    for axis, factor in ((a, right), (b, left)):
        if axis.stride is not None and factor is not None:
            stride = axis.stride * factor
    return Axis(1, min(_every(a) * _every(b), _ANY), gcd(a.constancy, b.constancy), stride)


def _uncrossed(a: Axis, b: Axis) -> int:
    """The runs of `a` that never step over a multiple of `b`."""
    return gcd(a.contiguity, a.divisibility, b.constancy, _every(b))


def _opaque(a: Axis, b: Axis, constancy: int = 1) -> Axis:
    stride = 0 if a.stride == b.stride == 0 else None
    return Axis(1, 1, max(gcd(a.constancy, b.constancy), constancy), stride)


def _quotient(a: Axis, b: Axis, divisor: int | None) -> Axis:
    if divisor == 1:
        return a
    exact = divisor and divisor == _power(divisor)
    divisibility = max(_every(a) // divisor, 1) if divisor and exact else 1
    return _opaque(a, b, _uncrossed(a, b))._replace(divisibility=divisibility)


def _remainder(a: Axis, b: Axis) -> Axis:
    run = _uncrossed(a, b)
    return _opaque(a, b)._replace(contiguity=run, divisibility=gcd(_every(a, run), _every(b)))


def _either(a: Axis, b: Axis, within: int = _ANY, unit: int = 1) -> Axis:
    """A choice between two values that is the same for runs of `within`."""
    run = gcd(a.contiguity, b.contiguity, within)
    return Axis(
        run,
        gcd(_every(a, run, unit), _every(b, run, unit)),
        gcd(a.constancy, b.constancy, within),
        a.stride if a.stride == b.stride and within == _ANY else None,
    )


def _unit(value: Value) -> int:
    return pointee_bits(value) // 8 if is_pointer(value) else 1


def _join(a: Facts, b: Facts, unit: int) -> Facts:
    axes = tuple([_either(x, y, unit=unit) for x, y in zip(a.axes, b.axes, strict=False)])
    return Facts(axes, a.constant if a.constant == b.constant else None, a.bases | b.bases)


def _uniform(value: Value, divisibility: int, constant: int | None = None) -> Facts:
    return Facts(tuple([Axis(1, divisibility, n, 0) for n in value.type.shape or (1,)]), constant)


def offset(base: Facts, offsets: Facts, shape: tuple[int, ...], unit: int) -> Facts:
    """Of a scalar pointer plus a tensor of offsets, each of `unit` bytes."""
    spread = [Axis(1, base.axes[0].divisibility, size, 0) for size in shape]
    axes = [_sum(a, b, unit=unit) for a, b in zip(spread, offsets.axes, strict=False)]
    return Facts(tuple(axes), None, base.bases)


def _binary(op: Op, a: Facts, b: Facts) -> Facts | None:
    pairs = list(zip(a.axes, b.axes, strict=False))
    match op.name.partition(".")[2]:
        case "addi" | "addptr":
            unit = _unit(op.results[0])
            axes = [_sum(x, y, unit=unit) for x, y in pairs]
        case "subi":
            axes = [_sum(x, y, -1) for x, y in pairs]
        case "muli":
            axes = [_product(x, y, a.constant, b.constant) for x, y in pairs]
        case "shli" if b.constant is not None and 0 <= b.constant < 31:
            factor = 1 << b.constant
            axes = [_product(x, y._replace(divisibility=factor), None, factor) for x, y in pairs]
        case "divsi" | "divui":
            axes = [_quotient(x, y, b.constant) for x, y in pairs]
        case "remsi" | "remui":
            axes = [_remainder(x, y) for x, y in pairs]
        case "minsi" | "minui" | "maxsi" | "maxui":
            axes = [_either(x, y, min(x.contiguity, y.contiguity)) for x, y in pairs]
        case "cmpi" if op.integer("predicate") in _BELOW_OR_NOT:
            axes = [_opaque(x, y, _uncrossed(x, y)) for x, y in pairs]
        case "cmpi" if op.integer("predicate") in _ABOVE_OR_NOT:
            axes = [_opaque(x, y, _uncrossed(y, x)) for x, y in pairs]
        case "cmpi" | "andi" | "ori" | "xori" | "shli" | "shrsi" | "shrui":
            axes = [_opaque(x, y) for x, y in pairs]
        case _:
            return None
    return Facts(tuple(axes), None, a.bases)


_BELOW_OR_NOT = (2, 5, 6, 9)
"""arith.cmpi's slt, sge, ult and uge."""
_ABOVE_OR_NOT = (3, 4, 7, 8)
_UNCHANGED = frozenset(
    [
        "arith.extsi",
        "arith.extui",
        "arith.trunci",
        "arith.index_cast",
        "tt.bitcast",
        "ttg.convert_layout",
        "gluon.set_auto_layout",
    ]
)


def _transfer(op: Op, operands: list[Facts]) -> Facts | None:
    result, name = op.results[0], op.name
    shape = result.type.shape
    if name == "arith.constant":
        if (number := constant_integer(op)) is not None:
            return _uniform(result, _power(number), number)
        return _uniform(result, 1) if re.match(r"dense<\w+>", op.attributes["value"]) else None
    if name == "tt.make_range":
        return Facts((Axis(shape[0], _power(op.integer("start")), 1, 1),))
    if not operands:
        return None
    first = operands[0]
    if name in _UNCHANGED:
        return first if _unit(result) == _unit(op.operands[0]) else None
    if name == "tt.splat":
        uniform = _uniform(result, first.axes[0].divisibility, first.constant)
        return uniform._replace(bases=first.bases)
    if name == "tt.expand_dims":
        at, unit = op.integer("axis"), _unit(result)
        new = Axis(1, gcd(*[_every(axis, 1, unit) for axis in first.axes]), 1, 0)
        return first._replace(axes=(*first.axes[:at], new, *first.axes[at:]))
    if name == "tt.broadcast":
        sizes = zip(first.axes, op.operands[0].type.shape, shape, strict=True)
        axes = [
            axis if old == new else Axis(1, axis.divisibility, new, 0) for axis, old, new in sizes
        ]
        return first._replace(axes=tuple(axes))
    if name == "tt.trans":
        return first._replace(axes=tuple([first.axes[axis] for axis in op.integers("order")]))
    if name == "arith.select":
        _, a, b = operands
        if not op.operands[0].type.shape:
            return _join(a, b, _unit(result))
        choices = zip(first.axes, a.axes, b.axes, strict=True)
        axes = [_either(x, y, c.constancy, _unit(result)) for c, x, y in choices]
        return Facts(tuple(axes), None, a.bases | b.bases)
    if name == "tt.load":
        runs = [
            gcd(*[axis.constancy for axis in axes])
            for axes in zip(*[f.axes for f in operands], strict=False)
        ]
        return _unknown(result)._replace(axes=tuple([Axis(constancy=run) for run in runs]))
    return _binary(op, *operands) if len(operands) == 2 else None


def _hinted(facts: Facts, hints: Iterable[tuple[str, str]]) -> Facts:
    """Applies `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`."""
    for name, text in hints:
        numbers = [_power(int(n)) for n in re.findall(r"\d+", text.partition(" :")[0])]
        if len(numbers) in (1, len(facts.axes)):
            pairs = zip(facts.axes, numbers * len(facts.axes), strict=False)
            facts = facts._replace(axes=tuple([a._replace(**{name: n}) for a, n in pairs]))
    return facts


_HINTS = ("divisibility", "contiguity", "constancy")


def _argument(value: Value) -> Facts:
    facts = _unknown(value)
    if value.owner.name != "tt.func":
        return facts
    attributes = split_commas(value.owner.attributes.get("arg_attrs", "[]")[1:-1])
    own = attributes[value.position] if value.position < len(attributes) else ""
    facts = _hinted(facts, re.findall(r"tt\.(divisibility|contiguity|constancy) = ([^:]*) :", own))
    return facts._replace(bases=frozenset([value.id] if is_pointer(value) else []))


class Alignment:
    """Answers for one value at a time, and remembers what it learned on the way."""

    def __init__(self) -> None:
        self._known: dict[Value, Facts] = {}

    def of(self, value: Value) -> Facts:
        if value not in self._known:
            self._settle(self._inputs(value))
        return self._known.get(value) or _unknown(value)

    def _inputs(self, value: Value) -> list[tuple[Value, list[Value] | None]]:
        """The values behind `value` that are still unknown, each with its sources, in order."""
        found: dict[Value, list[Value] | None] = {}
        pending = [value]
        while pending:
            if (value := pending.pop()) not in found and value not in self._known:
                found[value] = merged = sources(value)
                computed = is_integral(value) and not value.is_argument
                pending += merged or (value.owner.operands if computed else ())
        return sorted(found.items(), key=lambda item: item[0].id)

    def _settle(self, values: list[tuple[Value, list[Value] | None]]) -> None:
        """Starts from what enters each loop, and weakens it until it holds on every trip."""
        known, changed = self._known, True
        looping = any(merged for _, merged in values)
        while changed:
            changed = False
            for value, merged in values:
                facts = self._merged(value, merged) if merged else self._computed(value)
                if facts is not None and facts != known.get(value):
                    known[value], changed = facts, looping

    def _merged(self, value: Value, merged: list[Value]) -> Facts | None:
        facts = self._known.get(value)
        for source in merged:
            if other := self._known.get(source):
                facts = other if facts is None else _join(facts, other, _unit(value))
        # A loop's counter is its start plus some steps, and is neither of them.
        counter = value.is_argument and value.owner.name == "scf.for" and not value.position
        return facts._replace(constant=None) if facts and counter else facts

    def _computed(self, value: Value) -> Facts | None:
        op = value.owner
        if value.is_argument:
            return _argument(value)
        facts = None
        if len(op.results) == 1 and is_integral(value):
            operands = [self._known.get(operand) for operand in op.operands]
            if None in operands:
                return None
            facts = _transfer(op, [known for known in operands if known])
        if facts is None or len(facts.axes) != max(len(value.type.shape), 1):
            pointers = [self._known.get(v) or _unknown(v) for v in op.operands if is_pointer(v)]
            facts = _unknown(value)
            if is_pointer(value) and op.name != "tt.load" and pointers:
                facts = facts._replace(bases=frozenset().union(*[p.bases for p in pointers]))
        attributes = op.attributes
        return _hinted(
            facts, [(n, attributes[f"tt.{n}"]) for n in _HINTS if f"tt.{n}" in attributes]
        )
