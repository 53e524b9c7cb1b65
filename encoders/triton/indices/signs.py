"""A lower bound for each integer, which tells where a signed division cannot round upward.

Arithmetic in 32 bits or more is taken not to overflow.
"""

from math import inf

from ...ir.graph import Value
from .flow import Flow, Origins, is_counter
from .values import FORWARDING, SHAPING

_SAME = FORWARDING | SHAPING | {"arith.extsi", "arith.index_cast"}
_WIDE, _HUGE = 32, 1 << 62


class Signs(Flow[float]):
    """With `ordinary`, no argument of the kernel is negative, nor any scalar that it divides by."""

    def __init__(self, origins: Origins, ordinary: bool) -> None:
        super().__init__(origins)
        self._ordinary = ordinary

    def takes_as_positive(self, divisor: Value) -> bool:
        """A scalar divisor is a count, which only a block beyond the grid would find negative."""
        return self._ordinary and not divisor.type.shape and self.origins[divisor].constant is None

    def unknown(self, value: Value) -> float:
        return -inf

    def joined(self, value: Value, earlier: float | None, sources: list[float]) -> float:
        least = sources[0] if is_counter(value) else min(sources)
        if earlier is None or least >= earlier:
            return least if earlier is None else earlier
        return 0 if least >= 0 else -inf

    def computed(self, value: Value, operands: list[float]) -> float:
        op = value.owner
        if (number := self.origins[value].constant) is not None:
            return number
        if value.is_argument:
            return 0 if self._ordinary and op.name == "tt.func" else -inf
        if op.name in _SAME:
            return -1 if op.name == "arith.extsi" and op.operands[0].type.bits == 1 else operands[0]
        match op.name.partition(".")[2], operands:
            case "make_range", _:
                return op.integer("start")
            case "get_program_id" | "extui" | "absi", _:
                return 0
            case "get_num_programs", _:
                return 1
            case "poison", _:
                return _HUGE
            case "select", (_, a, b):
                return min(a, b)
            case "trunci", (a,) if value.type.bits >= _WIDE:
                return a
            case name, (a, b):
                return self._binary(name, value, a, b)
        return -inf

    def _binary(self, name: str, value: Value, a: float, b: float) -> float:
        right, wide = value.owner.operands[1], value.type.bits >= _WIDE
        is_constant = self.origins[right].constant is not None
        match name:
            case "maxsi":
                return max(a, b)
            case "minsi":
                return min(a, b)
            case "addi" if wide:
                return a + b
            case "subi" if wide and is_constant:
                return a - b
            case "muli" if wide and min(a, b) >= 0:
                return min(a * b, _HUGE)
            case "shli" if wide and a >= 0:
                return a
            case "divsi" if a >= 0 and (b >= 0 or self.takes_as_positive(right)):
                return 0
            case "remsi" | "shrsi" | "shrui" | "divui" if a >= 0:
                return 0
            case "andi" | "minui" | "remui" if max(a, b) >= 0:
                return 0
            case "ori" | "xori" | "maxui" if min(a, b) >= 0:
                return 0
        return -inf
