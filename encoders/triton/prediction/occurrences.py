"""How often each op runs in an average block of one launch.

Scalar integers are worked out for a sample of the grid's blocks, each on one trip of every loop.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.control import known_trips
from ...ir.graph import Block, Graph, Op, Value
from ..indices.folding import evaluated
from ..indices.values import constant_integer
from ..model import UNKNOWN_TRIPS

_SAMPLES = 12
_TYPICAL = 1024
"""Stands for a number that only memory knows, such as a sequence's length. Larger blocks then
still take fewer trips."""


class _Number(NamedTuple):
    value: int
    is_known: bool = True


_GUESS = _Number(_TYPICAL, False)


def _is_integer(value: Value) -> bool:
    return value.type.kind == "scalar" and value.type.element.startswith("i")


class _Sample:
    """One block of the grid."""

    def __init__(self, grid: Sequence[int], number: int, totals: dict[Op, float]) -> None:
        self._grid, self._totals, self._random = grid, totals, random.Random(number)
        # Each axis is covered evenly, and in an order of its own.
        shares = [(number * step % _SAMPLES + 0.5) / _SAMPLES for step in (1, 5, 7)]
        self._place = [int(share * size) for share, size in zip(shares, grid, strict=True)]
        self.numbers: dict[Value, _Number] = {}

    def _of(self, value: Value) -> _Number:
        return self.numbers.get(value, _GUESS)

    def _computed(self, op: Op) -> _Number:
        if op.name in ("tt.get_program_id", "tt.get_num_programs"):
            return _Number((self._place if "id" in op.name else self._grid)[op.integer("axis")])
        if op.name == "arith.constant":
            return _Number(constant_integer(op) or 0)
        given = [self._of(value) for value in op.operands]
        if not (op.name.startswith("arith.") and all(map(_is_integer, op.operands))):
            return _GUESS
        if op.name == "arith.select":
            return given[1 if given[0].value else 2]
        if op.name == "arith.subi" and not any(number.is_known for number in given):
            return _GUESS  # The distance between two offsets that were read.
        value = evaluated(op.result, [number.value for number in given])
        return _GUESS if value is None else _Number(value, all(n.is_known for n in given))

    def _odds(self, op: Op) -> float:
        condition = self._of(op.operands[0])
        return float(bool(condition.value)) if condition.is_known else 0.5

    def _trips(self, loop: Op) -> int:
        start, end, step = map(self._of, loop.operands[:3])
        trips = known_trips(loop, lambda value: self._of(value).value) or 0
        if not (trips or (start.is_known and end.is_known)):
            trips = max(_TYPICAL // (abs(step.value) or 1), 1)
        counter = start.value + step.value * self._random.randrange(max(trips, 1))
        self.numbers[loop.regions[0][0].arguments[0]] = start._replace(value=counter)
        return trips

    def _enter(self, op: Op, times: float) -> None:
        if op.name == "scf.for":
            factors: list[float] = [self._trips(op)]
        elif op.name == "scf.if":
            factors = [odds := self._odds(op), 1 - odds]
        else:
            factors = [UNKNOWN_TRIPS if op.name == "scf.while" else 1] * len(op.regions)
        for region, factor in zip(op.regions, factors, strict=True):
            self.walk(region, times * factor)
        if op.name == "scf.if" and op.results and odds != 0.5:
            yielded = op.regions[not odds][0].ops[-1].operands
            self.numbers.update(zip(op.results, map(self._of, yielded), strict=True))

    def walk(self, region: Sequence[Block], times: float) -> None:
        for place, block in enumerate(region):
            for op in block.ops:
                self._totals[op] += times
                if op.regions:
                    self._enter(op, times)
                elif len(op.results) == 1 and _is_integer(op.result):
                    self.numbers[op.result] = self._computed(op)
                elif op.name == "cf.cond_br" and region[place + 1].ops[0].name == "tt.return":
                    times *= 1 - self._odds(op)


def occurrences(graph: Graph, grid: Sequence[int], integers: Sequence[int]) -> dict[Op, float]:
    """`integers` are the kernel's integer arguments. If it has others, none is taken as known."""
    totals, module = defaultdict[Op, float](float), graph.ops[0]
    kernel = next(op for op in graph.ops if op.name == "tt.func")
    arguments = [*filter(_is_integer, kernel.regions[0][0].arguments)]
    for number in range(_SAMPLES):
        sample = _Sample((*grid, 1, 1)[:3], number, totals)
        if len(arguments) == len(integers):
            sample.numbers.update(zip(arguments, map(_Number, integers), strict=True))
        sample.walk(module.regions[0], 1 / _SAMPLES)
    return totals
