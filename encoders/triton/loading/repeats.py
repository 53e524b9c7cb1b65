"""Along which runs a load reads one address under one mask, in every launch."""

from math import prod

import numpy as np

from ...ir.control import sources
from ...ir.graph import Graph, Op, Value
from ..effects import only_computes
from ..indices.alignment import Alignment, is_splat
from ..indices.evaluation import Evaluation
from ..indices.flow import Origins, is_counter
from ..indices.proofs import Prover
from ..indices.sites import Site, run_bits
from ..layouts import Shape

_ADDING = ("tt.addptr", "arith.addi")


def is_invariant(value: Value, loop: Op) -> bool:
    inside, pending = set[Op](), [value.owner]
    while pending:
        if (op := pending.pop()) not in inside and loop.index <= op.index <= loop.end:
            inside.add(op)
            pending += [operand.owner for operand in op.operands]
    return all(only_computes(op) and not op.regions for op in inside)


def progression(value: Value) -> tuple[Value, list[Value]] | None:
    """Of what a `for` loop carries: its start, and what is added to it alike on each trip."""
    loop = value.owner
    is_carried = loop.name == "scf.for" and value.is_argument and not is_counter(value)
    if not (is_carried and (merged := sources(value))):
        return None
    start, last = merged
    steps = []
    while last is not value:
        if last.is_argument or last.owner.name not in _ADDING:
            return None
        last, step = last.owner.operands
        if not is_invariant(step, loop):
            last, step = step, last
        if not is_invariant(step, loop) or last.type != value.type:
            return None
        steps.append(step)
    return start, steps


class Repeats:
    """The quick analysis settles most. Z3 gets the runs that show only in one block's numbers."""

    def __init__(self, graph: Graph) -> None:
        self.facts = Alignment(Origins(graph), ordinary=False)
        self._evaluation = Evaluation(self.facts)
        self.prover = Prover([op for op in graph.ops if op.name == "llvm.intr.assume"])

    def of(self, load: Op) -> Shape:
        """For each axis, the length of the aligned runs."""
        runs = []
        for axis, run in enumerate(self._seen(load.operands[0])):
            while run > 1 and not all(self._holds(load, v, axis, run) for v in load.operands):
                run //= 2
            runs.append(run)
        return tuple(runs)

    def _seen(self, pointers: Value) -> list[int]:
        shape = pointers.type.shape
        runs = list(Site(pointers.owner, pointers).runs(self.facts))
        if exact := self._evaluation.addresses(pointers):
            for axis, size in enumerate(shape):
                lines = np.frombuffer(exact, np.uint32).reshape(prod(shape[:axis]), size, -1)
                changes = np.flatnonzero(np.diff(lines, axis=1).any((0, 2))) + 1
                runs[axis] = int(np.gcd.reduce(changes, initial=size))
        return runs

    def _holds(self, load: Op, value: Value, axis: int, run: int) -> bool:
        shape, site = value.type.shape, Site(load, value)
        if is_splat(value) or site.runs(self.facts)[axis] >= run:
            return True
        if carried := progression(value):
            return all(self._holds(load, part, axis, run) for part in (carried[0], *carried[1]))
        bits = run_bits(shape, tuple(run if a == axis else 1 for a in range(len(shape))))
        return self.prover.proves(site, bits, self.facts)
