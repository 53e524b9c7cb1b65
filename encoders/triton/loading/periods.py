"""For how many trips of its loop a load reads the same addresses, as a group's scale does."""

from functools import cache
from math import gcd
from typing import NamedTuple

from ...ir.graph import Op, Value
from ..effects import only_computes
from ..indices.alignment import Alignment
from ..indices.flow import is_counter
from ..indices.runs import every
from ..indices.values import SHAPING
from .repeats import is_invariant, progression
from .sampling import DIVIDING, WIDE


class _Drift(NamedTuple):
    """On trip t each element is `step * t`, plus up to `slack`, plus a multiple of some modulus.
    None of the three is negative."""

    step: int
    slack: int


class Periods:
    """Of the values in one `for` loop."""

    def __init__(self, loop: Op, facts: Alignment) -> None:
        self._loop, self._facts = loop, facts
        self._period, self._drift = cache(self._find_period), cache(self._find_drift)

    def of(self, load: Op) -> int:
        """Its operands change only on the trips that this divides, or never if it is 0."""
        return gcd(*map(self._period, load.operands))

    def _number(self, value: Value) -> int:
        """A positive constant, or else 0."""
        return max(self._facts.origins[value].constant or 0, 0)

    def _find_period(self, value: Value) -> int:
        op = value.owner
        if is_invariant(value, self._loop):
            return 0
        if value.is_argument or op.regions or not only_computes(op):
            return 1
        if op.name in DIVIDING and (number := self._number(op.operands[1])) > 0:
            divisor = 1 << min(number, 64) if "shr" in op.name else number
            drift = self._drift(op.operands[0], divisor)
            if drift and drift.slack < drift.step and divisor % drift.step == 0:
                return divisor // drift.step
        return gcd(*map(self._period, op.operands))

    def _find_drift(self, value: Value, modulus: int) -> _Drift | None:
        op, facts = value.owner, self._facts
        if value.type.bits < WIDE:
            return None
        if is_invariant(value, self._loop) and facts.signs.of(value) >= 0:
            if max(map(every, facts.of(value).axes)) % modulus == 0:
                return _Drift(0, 0)
            if (number := facts.origins[value].constant) is not None:
                return _Drift(0, number % modulus)
            if op.name == "tt.make_range":
                return _Drift(0, op.integer("end") - 1)
        if op is self._loop:
            return self._advancing(value, modulus)
        if op.name in SHAPING or op.name == "arith.extsi":
            return self._drift(op.operands[0], modulus)
        if op.name == "arith.addi":
            a, b = (self._drift(operand, modulus) for operand in op.operands)
            return a and b and _Drift(a.step + b.step, a.slack + b.slack)
        if op.name == "arith.muli" and (factor := self._number(op.operands[1])):
            drift = self._drift(op.operands[0], modulus // gcd(modulus, factor))
            return drift and _Drift(drift.step * factor, drift.slack * factor)
        return None

    def _advancing(self, value: Value, modulus: int) -> _Drift | None:
        """The loop's counter, or what it carries."""
        first, _, stride = self._loop.operands[:3]
        if not (carried := (first, [stride]) if is_counter(value) else progression(value)):
            return None
        start, steps = self._drift(carried[0], modulus), list(map(self._number, carried[1]))
        return _Drift(sum(steps), start.slack) if start and all(steps) else None
