"""A few bits become a 16-bit float with no conversion, two at a time, and exactly.

The instruction that converts an integer takes one element, and is among the slowest. But with the
field in its mantissa, the float 2**mantissa is that much larger, so the difference of two such
floats is that of their fields: a weight less its zero point.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...solver.problem import Assignment
from ..ir.edits import Insert
from ..ir.graph import Op, Value
from . import costs, ways
from .attributes import Layout, is_tensor, with_layout
from .effects import ASSEMBLY
from .indices.values import FORWARDING, SHAPING
from .model import PRODUCTS, Model


class _Format(NamedTuple):
    bias: int
    """The float whose mantissa counts in ones."""
    pattern: int
    """Its bits."""
    since: int
    """The capability from which pairs are added and multiplied."""


_FORMATS = {"f16": _Format(1 << 10, 0x6400, 80), "bf16": _Format(1 << 7, 0x4300, 90)}
_MOVING = FORWARDING | SHAPING
_CONVERSIONS = ("arith.sitofp", "arith.uitofp")
_NUMBER = re.compile(r"dense<(-?\d+(?:\.\d*e[+-]\d+)?)> :")

type _Term = Value | int


def _whole_number(value: Value) -> int | None:
    """Of a constant that has one in every element."""
    is_constant = value.owner.name == "arith.constant"
    number = _NUMBER.match(value.owner.attributes["value"]) if is_constant else None
    return int(float(number[1])) if number and float(number[1]).is_integer() else None


def _unmoved(value: Value) -> Value:
    while not value.is_argument and value.owner.name in _MOVING:
        value = value.owner.operands[0]
    return value


def _greatest(value: Value) -> int | None:
    """If each element is a whole number from 0 up to it, with a sign or without."""
    op = (value := _unmoved(value)).owner
    bound = _whole_number(value)
    if op.name == "arith.andi":
        bound = _whole_number(op.operands[1])
    elif op.name == "arith.shrui" and (places := _whole_number(op.operands[1]) or 0) > 0:
        bound = (_greatest(op.operands[0]) or (1 << value.type.bits) - 1) >> places
    elif op.name in ("arith.extui", "arith.extsi", *_CONVERSIONS) and value.type.bits >= 16:
        bound = _greatest(op.operands[0])
        if value.type.element in _FORMATS and (bound or 0) >= _FORMATS[value.type.element].bias:
            return None
    return bound if bound is not None and bound >= 0 else None


def _only_feeds_dots(value: Value) -> bool:
    """So no sum takes it, with which LLVM might fuse a product."""
    return all(
        _only_feeds_dots(user.result)
        if user.name in _MOVING
        else user.name in (*PRODUCTS, ways.ALLOCATION)
        for user, _ in value.uses
    )


class _NotExactError(Exception):
    pass


class Unpacking:
    """Of one op's result. `at_hand` has a value's id, if it is in `layout` with no conversion."""

    def __init__(
        self, op: Op, layout: Layout, at_hand: Callable[[Value], int | None], ids: Iterator[int]
    ) -> None:
        self._op, self._layout, self._at_hand, self._ids = op, layout, at_hand, ids
        self._element = op.result.type.element
        self._format = _FORMATS[self._element]
        self.edits: list[Insert] = []
        self.passed = [op]
        """The ops whose work it does, last first."""
        self.result = self._rewritten()

    def _type(self, element: str) -> str:
        return with_layout(replace(self._op.result.type, element=element), self._layout)

    def _put(self, name: str, operands: list[int], element: str, **attributes: str) -> int:
        at, results = self._op.index, {(new := next(self._ids)): self._type(element)}
        self.edits.append(Insert(at, at, name, operands, results, attributes))
        return new

    def _id(self, value: Value) -> int:
        if (found := self._at_hand(value)) is None:
            raise _NotExactError
        return found

    def _is_made_by(self, value: Value, *names: str) -> bool:
        if found := value.owner.name in names and self._at_hand(value) is not None:
            self.passed.append(value.owner)
        return found

    def _narrowed(self, value: Value) -> int:
        if value.type.element == self._element:
            return self._id(value)
        if value.type.element != "f32":
            raise _NotExactError
        return self._put("arith.truncf", [self._id(value)], self._element)

    def _biased(self, term: _Term) -> int:
        bias, pattern, _ = self._format
        bound = term if isinstance(term, int) else _greatest(term)
        if bound is None or not 0 <= bound < bias:
            raise _NotExactError
        if isinstance(term, int) or _whole_number(term) is not None:
            value = f"dense<{bias + bound}.0> : {self._type(self._element)}"
            return self._put("arith.constant", [], self._element, value=value)
        if self._is_made_by(term, *_CONVERSIONS):
            return self._biased(term.owner.operands[0])
        if term.type.element[0] != "i":
            return self._put("arith.addf", [self._narrowed(term), self._biased(0)], self._element)
        mask = 0xFFFF
        if self._is_made_by(term, "arith.andi"):
            term, mask = term.owner.operands[0], bound
        halves = self._id(term)
        if term.type.bits != 16:
            resizing = "arith.trunci" if term.type.bits > 16 else "arith.extui"
            halves = self._put(resizing, [halves], "i16")
        # LLVM would mask each half apart, before it packs the two.
        both = ", ".join(f"{half * 0x10001:#x}" for half in (mask, pattern))
        text = {"asm_string": f'"lop3.b32 $0, $1, {both}, 0xea;"', "constraints": '"=r,r"'}
        packing = {"packed_element": "2 : i32", "pure": "true"}
        return self._put(ASSEMBLY, [halves], self._element, **text, **packing)

    def _terms(self, op: Op) -> tuple[_Term, _Term]:
        """`op` yields the first less the second."""
        first = op.operands[0]
        if op.name == "arith.subf":
            return first, op.operands[1]
        if op.name == "arith.sitofp" and self._is_made_by(first, "arith.subi"):
            return first.owner.operands[0], first.owner.operands[1]
        if op.name == "arith.sitofp" and self._is_made_by(first, "arith.addi"):
            if (number := _whole_number(first.owner.operands[1])) is None or number > 0:
                raise _NotExactError
            return first.owner.operands[0], -number
        return first, 0

    def _difference(self, op: Op) -> int:
        return self._put("arith.subf", list(map(self._biased, self._terms(op))), self._element)

    def _rewritten(self) -> int:
        op = self._op
        if op.name != "arith.truncf":
            return self._difference(op)
        product = op.operands[0]
        if not (product.type.element == "f32" and self._is_made_by(product, "arith.mulf")):
            raise _NotExactError
        # A product of two 16-bit floats is exact in f32, so it is rounded once either way.
        for weight, scale in (product.owner.operands, product.owner.operands[::-1]):
            widening = _unmoved(scale).owner
            if (
                widening.name == "arith.extf"
                and widening.operands[0].type.element == self._element
                and _only_feeds_dots(op.result)
                and self._is_made_by(weight, "arith.subf", *_CONVERSIONS)
            ):
                factors = [self._difference(weight.owner), self._narrowed(scale)]
                return self._put("arith.mulf", factors, self._element)
        raise _NotExactError


def unpackings(
    m: Model,
    assignment: Assignment,
    at_hand: Callable[[Layout, Value], int | None],
    ids: Iterator[int],
) -> Iterator[Unpacking]:
    """In loops of dots, last to first."""
    passed = set[Op]()
    for op in reversed(m.graph.ops if m.chooses_ways else []):
        if op.name not in ("arith.truncf", "arith.subf", *_CONVERSIONS) or op in passed:
            continue
        kind, value = _FORMATS.get(op.result.type.element), op.result
        if not (kind and is_tensor(value) and value in m.values and m.streams_operands(op)):
            continue
        held = costs.held(layout := assignment[m.values[value]], value.type.shape)
        if m.target.capability >= kind.since and held and held.elements > 1:
            with suppress(_NotExactError):
                found = Unpacking(op, layout, partial(at_hand, layout), ids)
                passed.update(found.passed)
                yield found
