"""What the ranker knows of one answer: its work, and what it takes of a processor."""

from itertools import accumulate
from typing import NamedTuple

from ...solver.problem import Assignment
from ..ir.control import LOOPS
from . import costs, footprint
from .attributes import is_tensor
from .model import Model
from .targets import Work


class Features(NamedTuple):
    work: Work
    """Of one warp."""
    warps: int
    registers: int
    """The most words of tensors that a thread holds at one time, without its addresses."""
    elements: int
    """The most that a thread holds of one tensor."""
    shared: int
    """Bytes."""
    trips: int
    """Of the innermost loop, all told."""

    def numbers(self) -> list[float]:
        return [*self.work, *self[1:]]


NAMES = (*Work._fields, *Features._fields[1:])


class Counter:
    """Counts the features of one module's answers."""

    def __init__(self, m: Model) -> None:
        self._m = m
        self._trips = max((m.weight(access) for access in m.accesses), default=1)
        self._lives: list[tuple[int, int, int, tuple[int, ...], int]] = []
        ends = {op: op.end for op in m.graph.ops if op.name in LOOPS}
        for value, variable in m.values.items():
            if is_tensor(value) and value.uses and not m.clones.is_index(value):
                born, last = value.owner.index, 0
                for user, _ in value.uses:
                    around = [ends[op] for op in user.ancestors() if op in ends and op.index > born]
                    last = max(last, user.index, *around)
                if not value.is_argument:
                    born = ends.get(value.owner, born)
                self._lives.append((born, last, variable, value.type.shape, value.type.bits))

    def of(self, assignment: Assignment) -> Features:
        m, most = self._m, 1
        changes = [0] * len(m.graph.ops)
        for born, last, variable, shape, bits in self._lives:
            if held := costs.held(assignment[variable], shape):
                most, words = max(most, held.elements), -(-held.elements * max(bits, 8) // 32)
                changes[born] += words
                changes[last] -= words
        return Features(
            costs.total_work(m.problem, assignment),
            m.warps(m.graph.ops[-1]),
            max(accumulate(changes)),
            most,
            footprint.shared_bytes(m, assignment),
            self._trips,
        )
