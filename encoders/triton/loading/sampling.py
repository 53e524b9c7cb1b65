"""Index arithmetic, computed again for only every nth element along each axis.

Triton must still see that the addresses count up. So a division goes down to the range that it
divides: every second of `(start + arange(32)) // 2` is `start // 2 + arange(16)`.
"""

from collections.abc import Iterator, Mapping
from math import gcd

from ...ir.edits import Carry, Insert
from ...ir.graph import Op, Value
from ..effects import only_computes
from ..indices.alignment import Alignment, is_splat
from ..indices.runs import every, power
from ..indices.values import PREDICATES, is_pointer
from ..layouts import Shape
from .repeats import progression

WIDE = 32
"""Narrower integers may wrap round, so that a sum's quotient is not that of its terms."""
DIVIDING = ("arith.divsi", "arith.divui", "arith.shrsi", "arith.shrui")
_SPREADING = ("tt.splat", "tt.expand_dims", "tt.broadcast", "tt.trans")
_LINEAR = ("arith.addi", "arith.subi", "arith.extsi")
_ELEMENTWISE = ("arith.", "tt.addptr", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int")


class UnsampledError(Exception):
    """The value comes of an op that cannot be made for fewer elements."""


def type_of(shape: Shape, element: str) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{element}>" if shape else element


def unhinted(op: Op) -> dict[str, str]:
    """What its author promised of the whole tensor is not true of a sample."""
    return {name: text for name, text in op.attributes.items() if not name.startswith("tt.")}


def thinned(shape: Shape, steps: Shape) -> Shape:
    return tuple(size // step for size, step in zip(shape, steps, strict=True))


def _operand_steps(op: Op, steps: Shape) -> Shape:
    """Of an op that spreads or turns its operand."""
    if op.name == "tt.expand_dims":
        return steps[: op.integer("axis")] + steps[op.integer("axis") + 1 :]
    if op.name == "tt.trans":
        return tuple(steps[op.integers("order").index(axis)] for axis in range(len(steps)))
    return tuple(map(min, steps, op.operands[0].type.shape))


class Sampler:
    """Its ops stand before `place`. Values are given by their ids."""

    def __init__(self, facts: Alignment, place: Op, ids: Iterator[int]) -> None:
        self._facts, self._place, self._ids = facts, place, ids
        self._made: dict[tuple[Value, Shape, int], int] = {}
        self.edits: list[Insert | Carry] = []

    def put(
        self, name: str, operands: list[int], kind: str, attributes: Mapping[str, str] | None = None
    ) -> int:
        at, new = self._place.index, next(self._ids)
        self.edits.append(Insert(at, at, name, operands, {new: kind}, dict(attributes or {})))
        return new

    def _number(self, number: int, kind: str) -> int:
        value = f"dense<{number}>" if kind.startswith("tensor") else number
        return self.put("arith.constant", [], kind, {"value": f"{value} : {kind}"})

    def _by(self, name: str, operand: int, number: int, kind: str) -> int:
        """A product, a quotient, or the remainder of a division by more than 1."""
        return (
            operand if number == 1 else self.put(name, [operand, self._number(number, kind)], kind)
        )

    def _divisor(self, value: Value, steps: Shape, signed: bool = True) -> int:
        """Of every sampled element. 1 where dividing it as a signed number might be wrong."""
        if value.type.bits < WIDE or is_pointer(value):
            return 1
        if not signed and self._facts.signs.of(value) < 0:
            return 1
        return max(map(every, self._facts.of(value).axes, steps or (1,)))

    def of(self, value: Value, steps: Shape, over: int = 1) -> int:
        """The elements at multiples of `steps`, divided by `over`, which divides them all."""
        key = value, steps, over
        if key not in self._made:
            is_there = value.is_argument or value.owner.index < self._place.index
            is_whole = is_there and over == 1 and max(steps, default=1) == 1
            self._made[key] = value.id if is_whole else self._sample(*key)
        return self._made[key]

    def _sample(self, value: Value, steps: Shape, over: int) -> int:
        op, shape = value.owner, thinned(value.type.shape, steps)
        kind = type_of(shape, value.type.element)
        if (number := self._facts.origins[value].constant) is not None and over > 1:
            return self._number(number // over, kind)
        if is_splat(value) and shape:
            text = op.attributes["value"].partition(" : tensor<")[0]
            return self.put(op.name, [], kind, {"value": f"{text} : {kind}"})
        if op.name == "tt.make_range" and steps[0] % over == 0 == op.integer("start") % over:
            bounds = {"start": "0 : i32", "end": f"{shape[0]} : i32"}
            spread = self._by(
                "arith.muli", self.put(op.name, [], kind, bounds), steps[0] // over, kind
            )
            return self.put(
                "arith.addi", [spread, self._number(op.integer("start") // over, kind)], kind
            )
        if op.name in _SPREADING:
            source = self.of(op.operands[0], _operand_steps(op, steps), over)
            return self.put(op.name, [source], kind, unhinted(op))
        carried = progression(value)
        parts = (carried[0], *carried[1]) if carried else op.operands
        is_linear = bool(shape) and (carried is not None or op.name in _LINEAR)
        if over > 1 and not (is_linear and all(self._divisor(v, steps) >= over for v in parts)):
            return self._by("arith.divsi", self.of(value, steps), over, kind)
        if carried:
            return self._advanced(value, *carried, steps, over)
        if op.regions or not only_computes(op) or (shape and not op.name.startswith(_ELEMENTWISE)):
            raise UnsampledError(op.name)
        if op.name == "arith.constant" and shape:
            raise UnsampledError(op.name)
        if shape and (simpler := self._simplified(op, steps, kind)) is not None:
            return simpler
        operands = [self.of(v, steps if v.type.shape else (), over) for v in op.operands]
        return self.put(op.name, operands, kind, unhinted(op))

    def _simplified(self, op: Op, steps: Shape, kind: str) -> int | None:
        """A quotient, a remainder or a comparison, with the steps' factor taken out of it."""
        if len(op.operands) != 2:
            return None
        left, right = op.operands
        if op.name == "arith.cmpi":
            signed = PREDICATES[op.integer("predicate")][0] != "u"
            over = gcd(max(steps), *[self._divisor(v, steps, signed) for v in op.operands])
            return self.put(
                op.name, [self.of(v, steps, over) for v in op.operands], kind, unhinted(op)
            )
        number = self._facts.of(right).constant
        if number is None or not 0 < number < 1 << WIDE - 1:
            return None
        known = self._divisor(left, steps, signed=op.name.endswith("si"))
        if op.name in ("arith.remsi", "arith.remui") and known % number == 0:
            return self._number(0, kind)
        if op.name not in DIVIDING:
            return None
        if "shr" in op.name:
            places = min(known.bit_length() - 1, number)
            rest = self._number(number - places, kind)
            return self.put(op.name, [self.of(left, steps, 1 << places), rest], kind)
        over = gcd(known, power(number))
        return self._by(op.name, self.of(left, steps, over), number // over, kind)

    def _trips(self, loop: Op) -> int:
        """So far. The counter's range may be wider than a signed number of its type."""
        counter, (first, _, stride) = loop.regions[0][0].arguments[0], loop.operands[:3]
        passed = self.put("arith.subi", [counter.id, first.id], counter.type.text)
        return self.put("arith.divui", [passed, stride.id], counter.type.text)

    def reloaded(self, load: Op, operands: list[int], shape: Shape, period: int) -> int:
        """`load` on the first trip and after each `period`. Between them, its last result."""
        loop = next(load.ancestors())
        counted, truths = loop.operands[0].type.text, type_of(shape, "i1")
        phase = self._by("arith.remui", self._trips(loop), period, counted)
        equal = {"predicate": f"{PREDICATES.index('eq')} : i64"}
        is_due = self.put("arith.cmpi", [phase, self._number(0, counted)], "i1", equal)
        mask = is_due = self.put("tt.splat", [is_due], truths)
        kind = type_of(shape, element := load.result.type.element)
        start, last, new = (next(self._ids) for _ in range(3))
        zeros = {"value": f"dense<0{'.0' * ('f' in element)}> : {kind}"}
        self.edits += [
            Insert(loop.index, load.index, "arith.constant", [], {start: kind}, zeros),
            Carry(loop.index, start, last, new, dict(loop.attributes)),
        ]
        if len(operands) > 1:
            mask = self.put("arith.andi", [operands[1], is_due], truths)
            # Triton gives zeros where a load names no `other`.
            last = self.put("arith.select", [is_due, (*operands, start)[2], last], kind)
        attributes = unhinted(load) | {"operandSegmentSizes": "array<i32: 1, 1, 1>"}
        given = [operands[0], mask, last]
        self.edits.append(Insert(load.index, load.index, load.name, given, {new: kind}, attributes))
        return new

    def _advanced(
        self, value: Value, start: Value, additions: list[Value], steps: Shape, over: int
    ) -> int:
        """What a loop carries, as its start plus the trips so far times each step."""
        loop, shape = value.owner, thinned(value.type.shape, steps)
        element = "i64" if is_pointer(value) else value.type.element
        kind, so_far = type_of(shape, element), self._trips(loop)
        trips = self.put("tt.splat", [self._cast(so_far, loop.operands[0], (), element)], kind)
        total, adding = (
            self.of(start, steps, over),
            "tt.addptr" if is_pointer(value) else "arith.addi",
        )
        for step in additions:
            each = self._cast(self.of(step, steps, over), step, shape, element)
            moved = self.put("arith.muli", [each, trips], kind)
            total = self.put(adding, [total, moved], type_of(shape, value.type.element))
        return total

    def _cast(self, operand: int, like: Value, shape: Shape, element: str) -> int:
        if like.type.element == element:
            return operand
        name = "arith.extsi" if like.type.bits < int(element[1:]) else "arith.trunci"
        return self.put(name, [operand], type_of(shape, element))
