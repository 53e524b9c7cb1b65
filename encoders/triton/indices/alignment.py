"""Contiguity and alignment: what is true of the integers and pointers that address memory.

A run may wrap round, in a narrow type or as an unsigned number, but never inside a stretch that its
divisibility aligns. Constant strides are followed too, which tell how many sectors a warp touches,
and so are the kernel arguments that each pointer comes from.
"""

from math import gcd

from ...ir.graph import Value
from .flow import Origins
from .runs import ANY, Axis, Facts, Runs, every, power, reshaped, weaker
from .signs import Signs
from .values import PREDICATES, is_pointer, unit


def _add(a: Axis, b: Axis, unit: int = 1) -> Axis:
    run = max(gcd(a.contiguity, b.constancy), gcd(a.constancy, b.contiguity))
    stride = None if a.stride is None or b.stride is None else a.stride + b.stride
    divisibility = gcd(every(a, run, unit), every(b, run) * unit)
    if a.contiguity > 1 and b.contiguity > 1:
        divisibility = gcd(a.divisibility, b.divisibility * unit, 2 * unit)
    return Axis(run, min(divisibility, ANY), gcd(a.constancy, b.constancy), stride)


def offset(base: Facts, offsets: Facts, shape: tuple[int, ...], unit: int) -> Facts:
    """Of a scalar pointer plus a tensor of offsets, each of `unit` bytes."""
    spread = [Axis(1, base.axes[0].divisibility, size, 0) for size in shape]
    axes = [_add(a, b, unit) for a, b in zip(spread, offsets.axes, strict=False)]
    return Facts(tuple(axes), None, base.bases)


def _subtract(a: Axis, b: Axis) -> Axis:
    run, together = gcd(a.contiguity, b.constancy), gcd(a.contiguity, b.contiguity)
    stride = None if a.stride is None or b.stride is None else a.stride - b.stride
    divisibility = gcd(every(a, max(run, together)), every(b, max(run, together)))
    return Axis(run, divisibility, gcd(a.constancy, b.constancy), stride)


def _multiply(a: Axis, b: Axis, left: int | None, right: int | None) -> Axis:
    if 1 in (left, right):
        return a if right == 1 else b
    stride = 0 if a.stride == b.stride == 0 else None
    for axis, factor in ((a, right), (b, left)):
        if axis.stride is not None and factor is not None:
            stride = axis.stride * factor
    return Axis(1, min(every(a) * every(b), ANY), gcd(a.constancy, b.constancy), stride)


def _uncrossed(a: Axis, b: Axis) -> int:
    """The runs of `a` that never step over a multiple of `b`."""
    return gcd(a.contiguity, a.divisibility, b.constancy, every(b))


def _opaque(a: Axis, b: Axis, constancy: int = 1, divisibility: int = 1) -> Axis:
    stride = 0 if a.stride == b.stride == 0 else None
    return Axis(1, max(divisibility, 1), max(gcd(a.constancy, b.constancy), constancy), stride)


def _narrowed(axis: Axis, bits: int) -> Axis:
    run = min(axis.contiguity, 1 << bits - 1)
    return axis._replace(contiguity=run, divisibility=every(axis, run))


def _recast(axis: Axis, before: int, after: int) -> Axis:
    """Pointers to elements of another size are no longer neighbours."""
    steps = None if axis.stride is None else divmod(axis.stride * before, after)
    stride = steps[0] if steps and not steps[1] else None
    return axis if before == after else Axis(1, every(axis, 1, before), axis.constancy, stride)


class Alignment(Runs):
    """With `ordinary`, also what follows from ordinary arguments and from the author's hints."""

    def __init__(self, origins: Origins, ordinary: bool) -> None:
        super().__init__(origins)
        self.signs, self._ordinary = Signs(origins, ordinary), ordinary
        self._certain_signs = Signs(origins, False) if ordinary else self.signs
        self.assumed = False
        """Whether anything that it has said so far needs `ordinary`."""

    def hints(self, value: Value) -> dict[str, str]:
        hints = super().hints(value)
        if value.is_argument or not hints:
            return hints
        self.assumed = self._ordinary
        return hints if self._ordinary else {}

    def either(self, a: Axis, b: Axis, unit: int) -> Axis:
        return weaker(a, b, unit=unit)

    def _even_runs(self, value: Value, pairs: list[tuple[Axis, Axis]]) -> list[int]:
        """Those with one quotient. Signed division rounds toward zero, which below zero puts each
        multiple of the divisor at the end of a run, and not at its start."""
        runs, dividend = [_uncrossed(x, y) for x, y in pairs], value.owner.operands[0]
        is_even = max(runs) == 1 or value.owner.name.endswith("ui") or self._is_natural(dividend)
        return runs if is_even else [1] * len(runs)

    def _is_natural(self, value: Value) -> bool:
        if self._certain_signs.of(value) >= 0:
            return True
        self.assumed |= (usually := self.signs.of(value) >= 0)
        return usually

    def _unwrapped(self, name: str, value: Value, facts: Facts) -> Facts:
        """As an op that reads `value` as a number sees it."""
        if all(axis.contiguity <= axis.divisibility for axis in facts.axes) or is_pointer(value):
            return facts
        if value.type.bits >= 32 and (not name.endswith("ui") or self._is_natural(value)):
            return facts
        axes = [a._replace(contiguity=min(a.contiguity, a.divisibility)) for a in facts.axes]
        return facts._replace(axes=tuple(axes))

    def arithmetic(self, name: str, value: Value, operands: list[Facts]) -> list[Axis] | None:
        op = value.owner
        if name.startswith(("ext", "min", "max", "addptr")):
            operands = [
                self._unwrapped(name, *each) for each in zip(op.operands, operands, strict=True)
            ]
        first = operands[0]
        match name:
            case "extsi" | "extui" | "index_cast":
                return list(first.axes)
            case "trunci":
                return [_narrowed(axis, value.type.bits) for axis in first.axes]
            case "bitcast" if op.name == "tt.bitcast":
                return [_recast(axis, unit(op.operands[0]), unit(value)) for axis in first.axes]
            case "reshape":
                return None if op.flag("allow_reorder") else list(reshaped(value, first).axes)
            case "select":
                choices = zip(*[facts.axes for facts in operands], strict=True)
                return [weaker(x, y, c.constancy, unit(value)) for c, x, y in choices]
            case "load":
                varying = [f for v, f in zip(op.operands, operands, strict=True) if not is_splat(v)]
                columns = zip(*[facts.axes for facts in (first, *varying)], strict=False)
                return [Axis(constancy=gcd(*[axis.constancy for axis in c])) for c in columns]
        return self._binary(name, value, *operands) if len(operands) == 2 else None

    def _binary(self, name: str, value: Value, a: Facts, b: Facts) -> list[Axis] | None:
        pairs, right = list(zip(a.axes, b.axes, strict=False)), b.constant
        shift = 1 << right if right is not None and 0 <= right < 31 else None
        match name:
            case "addi" | "addptr":
                step = unit(value)
                return [_add(x, y, step) for x, y in pairs]
            case "subi":
                return [_subtract(x, y) for x, y in pairs]
            case "muli":
                return [_multiply(x, y, a.constant, right) for x, y in pairs]
            case "shli":
                factors = [(x, y._replace(contiguity=1, divisibility=shift or 1)) for x, y in pairs]
                return [_multiply(x, y, None, shift) for x, y in factors]
            case "shrsi" | "shrui":
                # A shift rounds down, so aligned runs have one result below zero too.
                runs = zip(pairs, [gcd(*x[:2], shift or 1) for x, _ in pairs], strict=True)
                return [
                    x if shift == 1 else _opaque(x, y, n, every(x) // (shift or ANY))
                    for (x, y), n in runs
                ]
            case "divsi" | "divui":
                exact = abs(right) if right and abs(right) == power(right) else ANY
                exact = ANY if right and right < 0 and name == "divui" else exact
                runs = zip(pairs, self._even_runs(value, pairs), strict=True)
                return [
                    x if right == 1 else _opaque(x, y, n, every(x) // exact) for (x, y), n in runs
                ]
            case "remsi" | "remui":
                runs = zip(pairs, self._even_runs(value, pairs), strict=True)
                return [
                    _opaque(x, y, 1, gcd(every(x, n), every(y)))._replace(contiguity=n)
                    for (x, y), n in runs
                ]
            case "minsi" | "minui" | "maxsi" | "maxui":
                return [weaker(x, y)._replace(stride=_opaque(x, y).stride) for x, y in pairs]
            case "cmpi":
                order = PREDICATES[value.owner.integer("predicate")][-2:]
                if order in ("lt", "ge"):
                    return [_opaque(x, y, _uncrossed(x, y)) for x, y in pairs]
                return [
                    _opaque(x, y, _uncrossed(y, x) if order in ("gt", "le") else 1)
                    for x, y in pairs
                ]
            case "andi" | "ori" | "xori":
                return [_opaque(x, y) for x, y in pairs]
        return None


def is_splat(value: Value) -> bool:
    op = value.owner
    return op.name == "arith.constant" and not op.attributes["value"].startswith(
        ("dense<[", 'dense<"')
    )
