"""Runs along an axis: the facts that Triton's AxisInfo keeps, and how shapes pass them on."""

import re
from abc import abstractmethod
from functools import lru_cache, reduce
from math import gcd, prod
from typing import NamedTuple

from ...ir.control import known_trips
from ...ir.graph import Op, Value
from .flow import Flow, is_counter
from .folding import evaluated
from .values import FORWARDING, is_pointer, unit

ANY = 1 << 30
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


POISON = Axis(ANY, ANY, ANY)
"""Nothing reads it, so all may be said of it."""


def power(number: int) -> int:
    return min(number & -number, ANY) or ANY


def every(axis: Axis, run: int = 1, unit: int = 1) -> int:
    """The divisibility of each `run`th value."""
    return axis.divisibility if axis.contiguity <= run else gcd(axis.divisibility, run * unit)


def weaker(a: Axis, b: Axis, within: int = ANY, unit: int = 1) -> Axis:
    """What holds of a choice between two values that is the same for runs of `within`."""
    run = gcd(a.contiguity, b.contiguity, within)
    divisors = [ANY if axis == POISON else every(axis, run, unit) for axis in (a, b)]
    stride = a.stride if a.stride == b.stride and within == ANY else None
    return Axis(run, gcd(*divisors), gcd(a.constancy, b.constancy, within), stride)


@lru_cache(1 << 6)
def _unknown(rank: int, is_pointer: bool) -> Facts:
    return Facts((Axis(),) * max(rank, 1), None, frozenset([UNKNOWN_BASE] if is_pointer else []))


@lru_cache(1 << 10)
def _uniform(shape: tuple[int, ...], divisibility: int, constant: int | None) -> Facts:
    return Facts(tuple([Axis(1, divisibility, n, 0) for n in shape or (1,)]), constant)


def reshaped(value: Value, source: Facts) -> Facts:
    """Each bit of an element's index does to the value what it did before."""
    counting, repeating, step = dict[int, Axis](), set[int](), unit(value)
    old, new = value.owner.operands[0].type.shape, value.type.shape
    for number, axis in enumerate(source.axes):
        first = prod(old[number + 1 :])
        counting[first] = axis if old[number] > 1 else counting.get(first, axis)
        repeating.update(
            first << bit for bit in range(min(axis.constancy, old[number]).bit_length() - 1)
        )
    common = _common_divisor(source)
    axes = []
    for number, size in enumerate(new):
        first, constancy = prod(new[number + 1 :]), 1
        while constancy < size and first * constancy in repeating:
            constancy *= 2
        before = counting.get(first, Axis())
        run = min(before.contiguity, size)
        axes.append(Axis(run, max(every(before, run, step), common), constancy))
    return source._replace(axes=tuple(axes))


def _common_divisor(facts: Facts) -> int:
    return max([axis.divisibility for axis in facts.axes if axis.contiguity == 1], default=1)


def _shared(facts: Facts) -> Facts:
    common = _common_divisor(facts)
    if all(axis.divisibility >= common for axis in facts.axes):
        return facts
    axes = [axis._replace(divisibility=max(axis.divisibility, common)) for axis in facts.axes]
    return facts._replace(axes=tuple(axes))


@lru_cache(1 << 8)
def _hinted(facts: Facts, *hints: tuple[str, str]) -> Facts:
    for name, text in hints:
        numbers = [power(int(n)) for n in re.findall(r"\d+", text.partition(" :")[0])]
        if len(numbers) in (1, len(facts.axes)):
            pairs = zip(facts.axes, numbers * len(facts.axes), strict=False)
            facts = facts._replace(axes=tuple([a._replace(**{name: n}) for a, n in pairs]))
    return facts


class Runs(Flow[Facts]):
    """What is true and what Triton believes differ only in `arithmetic`, and in `either`."""

    @abstractmethod
    def arithmetic(self, name: str, value: Value, operands: list[Facts]) -> list[Axis] | None: ...

    @abstractmethod
    def either(self, a: Axis, b: Axis, unit: int) -> Axis:
        """Of a choice between two whole tensors."""

    def counts_trips(self) -> bool:
        return True

    def shares_divisibility(self) -> bool:
        return True

    def hints(self, value: Value) -> dict[str, str]:
        return self.origins[value].hints

    def unknown(self, value: Value) -> Facts:
        return _unknown(len(value.type.shape), is_pointer(value))

    def _join(self, a: Facts, b: Facts, unit: int) -> Facts:
        axes = tuple([self.either(x, y, unit) for x, y in zip(a.axes, b.axes, strict=False)])
        return Facts(axes, a.constant if a.constant == b.constant else None, a.bases | b.bases)

    def joined(self, value: Value, earlier: Facts | None, sources: list[Facts]) -> Facts:
        step = unit(value)
        if not value.is_argument and self.counts_trips() and known_trips(value.owner):
            return sources[-1]
        facts = reduce(lambda a, b: self._join(a, b, step), sources, earlier or sources[0])
        # A loop's counter is its start plus some steps, and is neither of them.
        return facts._replace(constant=None) if is_counter(value) else facts

    def computed(self, value: Value, operands: list[Facts]) -> Facts:
        op = value.owner
        facts = None if value.is_argument else self._result(op, value, operands)
        if facts is None or len(facts.axes) != max(len(value.type.shape), 1):
            facts = self.unknown(value)
            if is_pointer(value) and value.is_argument and op.name == "tt.func":
                facts = facts._replace(bases=frozenset([value.id]))
            elif is_pointer(value) and op.name != "tt.load" and any(f.bases for f in operands):
                facts = facts._replace(bases=frozenset().union(*[f.bases for f in operands]))
        facts = _hinted(facts, *hints.items()) if (hints := self.hints(value)) else facts
        return _shared(facts) if len(facts.axes) > 1 and self.shares_divisibility() else facts

    def _result(self, op: Op, value: Value, operands: list[Facts]) -> Facts | None:
        name, shape = op.name, value.type.shape
        if (number := self.origins[value].constant) is not None:
            return _uniform(shape, power(number), number)
        if name == "tt.make_range":
            return Facts((Axis(shape[0], power(op.integer("start")), 1, 1),))
        if name == "ub.poison":
            return Facts((POISON,) * max(len(shape), 1))
        if not operands:
            return None
        first = operands[0]
        if name in FORWARDING:
            return first
        if name == "tt.splat":
            spread = _uniform(shape, first.axes[0].divisibility, first.constant)
            return spread._replace(bases=first.bases) if first.bases else spread
        if name == "tt.expand_dims":
            at, step = op.integer("axis"), unit(value)
            new = Axis(1, gcd(*[every(axis, 1, step) for axis in first.axes]), 1, 0)
            return first._replace(axes=(*first.axes[:at], new, *first.axes[at:]))
        if name == "tt.broadcast":
            sizes = zip(first.axes, op.operands[0].type.shape, shape, strict=True)
            axes = [a if old == new else Axis(1, a.divisibility, new, 0) for a, old, new in sizes]
            return first._replace(axes=tuple(axes))
        if name == "tt.trans":
            return first._replace(axes=tuple([first.axes[axis] for axis in op.integers("order")]))
        if name == "arith.select" and first.constant is not None:
            return operands[2 - first.constant]
        if name == "arith.select" and not op.operands[0].type.shape:
            return self._join(operands[1], operands[2], unit(value))
        numbers = [facts.constant for facts in operands if facts.constant is not None]
        if len(numbers) == len(operands) and (number := evaluated(value, numbers)) is not None:
            return _uniform(shape, power(number), number)
        if (found := self.arithmetic(name.partition(".")[2], value, operands)) is None:
            return None
        if name == "tt.load" or not is_pointer(value):
            return Facts(tuple(found), None, self.unknown(value).bases)
        return Facts(tuple(found), None, frozenset().union(*[f.bases for f in operands]))
