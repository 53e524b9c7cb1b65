"""What Triton's AxisInfo takes to be true of each value, whether it is or not.

Its lowering acts on nothing else. Some rules are false for some inputs, and each says where.
"""

from math import gcd

from ...ir.graph import Op, Value
from ..releases import Release
from .flow import Origins
from .runs import ANY, POISON, Axis, Facts, Runs, every, power, reshaped
from .values import PREDICATES, is_integral, is_pointer, unit


def _factor(axis: Axis) -> int:
    return axis.divisibility if axis.contiguity == 1 else 1


class Beliefs(Runs):
    """`stated` are facts that will be put on ops, as hints."""

    def __init__(
        self, origins: Origins, release: Release, stated: dict[Value, tuple[Axis, ...]]
    ) -> None:
        super().__init__(origins)
        self._release, self._stated = release, stated

    def computed(self, value: Value, operands: list[Facts]) -> Facts:
        facts = super().computed(value, operands)
        return facts._replace(axes=self._stated[value]) if value in self._stated else facts

    def counts_trips(self) -> bool:
        return self._release.counts_trips

    def shares_divisibility(self) -> bool:
        return self._release.shares_divisibility

    def either(self, a: Axis, b: Axis, unit: int) -> Axis:
        run, divisibility = gcd(a.contiguity, b.contiguity), gcd(a.divisibility, b.divisibility)
        if a.contiguity != b.contiguity and POISON.contiguity not in (a.contiguity, b.contiguity):
            divisibility = gcd(divisibility, run)
        return Axis(run, divisibility, gcd(a.constancy, b.constancy))

    def arithmetic(self, name: str, value: Value, operands: list[Facts]) -> list[Axis] | None:
        op, first, release = value.owner, operands[0], self._release
        match name:
            case "extsi" | "extui" | "trunci":  # False of a run that a narrow type cannot hold.
                return list(first.axes)
            case "bitcast" if op.name == "tt.bitcast":
                before = unit(op.operands[0])
                if before == unit(value) or not release.recasts_pointers:
                    return list(first.axes)
                return [Axis(1, every(axis, 1, before), axis.constancy) for axis in first.axes]
            case "reshape" if release.follows_reshapes:  # False if it may reorder.
                return list(reshaped(value, first).axes)
            case "select":
                choices = zip(*[facts.axes for facts in operands], strict=True)
                return [self._selected(*axes) for axes in choices]
            case "load":
                minded = operands if release.minds_other else operands[:2]
                columns = zip(*[facts.axes for facts in minded], strict=False)
                return [Axis(constancy=gcd(*[axis.constancy for axis in c])) for c in columns]
        if len(operands) != 2:
            return None
        a, b = operands
        sizes = zip(a.axes, b.axes, value.type.shape or (1,), strict=False)
        axes = [
            self._binary(name, value, x, y, size, a.constant, b.constant) for x, y, size in sizes
        ]
        return None if None in axes else [axis for axis in axes if axis]

    def _selected(self, condition: Axis, a: Axis, b: Axis) -> Axis:
        both = self.either(a, b, 1)
        run = gcd(both.contiguity, condition.constancy)
        divisibility = gcd(both.divisibility, run if self._release.aligns_selections else ANY)
        return Axis(run, divisibility, gcd(both.constancy, condition.constancy))

    def _sum(self, a: Axis, b: Axis, subtracts: bool, step: int) -> tuple[int, int]:
        run = max(
            gcd(a.contiguity, b.constancy), 1 if subtracts else gcd(a.constancy, b.contiguity)
        )
        divisibility = gcd(a.divisibility, min(b.divisibility * step, ANY))
        if not self._release.aligns_sums or a.contiguity == b.contiguity == 1:
            return run, divisibility
        if 1 in (a.contiguity, b.contiguity):
            return run, gcd(divisibility, run * step)
        cancels = subtracts and a.contiguity == b.contiguity
        return run, divisibility if cancels else gcd(divisibility, 2)

    def _binary(
        self,
        name: str,
        value: Value,
        a: Axis,
        b: Axis,
        size: int,
        left: int | None,
        right: int | None,
    ) -> Axis | None:
        constancy, release = gcd(a.constancy, b.constancy), self._release
        # False of a signed division below zero.
        whole = a.contiguity == size and b.constancy == size
        even = gcd(a.contiguity, a.divisibility, b.divisibility) if whole else 1
        match name:
            case "addi" | "addptr" | "subi":
                return Axis(*self._sum(a, b, name == "subi", unit(value)), constancy)
            case "muli" if 1 in (left, right):
                return (a if right == 1 else b)._replace(constancy=constancy)
            case "muli":
                return Axis(1, min(_factor(a) * _factor(b), ANY), constancy)
            case "divsi" | "divui" if right == 1 or left == 0:
                return a._replace(constancy=max(constancy, even))
            case "divsi" | "divui":
                exact = right if right and right == power(right) else ANY
                if release.reads_signs and right and -right == power(right) and name == "divsi":
                    exact = -right
                return Axis(1, max(_factor(a) // exact, 1), max(constancy, even))
            case "remsi" | "remui":
                divisibility = gcd(a.divisibility, b.divisibility)
                if release.aligns_remainders and max(a.contiguity, b.contiguity) > even:
                    divisibility = gcd(divisibility, even)
                elif not release.aligns_remainders and b.constancy == 1:
                    divisibility = 1
                return Axis(even, divisibility, constancy)
            case "shli" | "shrsi" | "shrui" if right == 0:
                return a._replace(constancy=constancy)
            case "shli" if right is None:
                return Axis(1, _factor(a) if release.aligns_shifts else a.divisibility, constancy)
            case "shli" if right:
                return Axis(1, min(_factor(a) << right % 64, ANY), constancy)
            case "shrsi" | "shrui":
                return Axis(1, max(_factor(a) >> right % 64, 1) if right else 1, constancy)
            case "minsi" | "minui" | "maxsi" | "maxui":
                return self.either(a, b, 1)
            case "cmpi":
                order = PREDICATES[value.owner.integer("predicate")][-2:]
                run, bound = (a, b) if order in ("lt", "ge") else (b, a)
                if order not in ("eq", "ne") and bound.constancy == size:
                    constancy = max(constancy, gcd(run.contiguity, a.divisibility, b.divisibility))
                return Axis(constancy=constancy)
            case "andi" | "ori" | "xori":
                return Axis(constancy=constancy)
        return None


_MISLEADING = tuple(f"arith.{n}" for n in ("subi", "divsi", "rem", "trunci", "shli", "select"))


def may_mislead(op: Op, true: Runs) -> bool:
    """Whether one of the rules for `op` can be false, however its operands are folded."""
    if len(op.results) != 1 or not (shape := op.result.type.shape):
        return False
    if op.name in ("arith.addi", "tt.addptr"):
        axes = zip(*[true.of(value).axes for value in op.operands], shape, strict=False)
        return any(max(a.constancy, b.constancy) < size for a, b, size in axes)
    if op.name == "tt.load":
        return len(op.operands) > 2 and op.operands[2].owner.name != "arith.constant"
    recasts = op.name == "tt.bitcast" and is_pointer(op.result)
    return recasts or (op.name.startswith(_MISLEADING) and is_integral(op.result))
