"""Asks libtpu which op it refuses, rewrites that op, and asks again."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ...encoders.ir.graph import Graph, Op
from ...encoders.ir.mlir import Module
from ...encoders.ir.source import Limits
from ...encoders.mosaic_tpu.parsing import parse
from ...encoders.mosaic_tpu.rescue import rewrite
from ...encoders.mosaic_tpu.rescue.limits import suspects
from ...encoders.mosaic_tpu.rescue.windows import ACCESSES
from .libtpu.calls import Kernel
from .libtpu.compiler import Schedule

MOST_ROUNDS = 8
"""Each costs a compile. The last rewrites every suspect."""

_NUMBERED = "tilesat-op"
_NUMBER = re.compile(rf'"{_NUMBERED}":(\d+)')


@dataclass(frozen=True)
class Refusal:
    op: Op | None
    """None if libtpu aborted, or named none."""
    message: str


def _is_copy(op: Op, of: Op) -> bool:
    """As an unrolled loop makes them."""
    types = ([value.type for value in (*each.operands, *each.results)] for each in (op, of))
    return op.frames == of.frames and next(types) == next(types)


def _upstream(op: Op) -> set[Op]:
    """The op and all that its operands come from, since they decide its layouts."""
    found, pending = {op}, [op]
    while pending:
        makers = {value.owner for value in pending.pop().operands} - found
        found |= makers
        pending += makers
    return found


class Rescue:
    def __init__(self, kernel: Kernel, compile_kernel: Callable[[Kernel], Schedule]) -> None:
        self._kernel, self._compile = kernel, compile_kernel
        self.refusals: list[Refusal] = []
        """Of the kernel as it is, and then of each attempt to mend it."""

    def _parse(self) -> Module:
        return parse(self._kernel.bytecode, self._kernel.name, None)

    @cached_property
    def graph(self) -> Graph:
        return self._parse().graph(Limits(ops=sys.maxsize))

    @cached_property
    def suspects(self) -> list[Op]:
        return suspects(self.graph)

    def _rewritten(self, ops: Iterable[Op], numbered: bool = False) -> str:
        """Several ops share a source line and some have none, so a trial gives each its number."""
        module = self._parse()
        if numbered:
            module.number_ops(_NUMBERED)
        module.apply(rewrite(self.graph, ops))
        return module.text()

    def _wider(self, blamed: Op | None) -> Iterator[Iterable[Op]]:
        if blamed is not None:
            yield [op for op in self.graph.ops if op.name == blamed.name and _is_copy(op, blamed)]
            if blamed.name == "tpu.memref_slice":  # Loads and stores can do without it.
                yield [
                    op for op in self.graph.ops if op.name in ACCESSES and blamed in _upstream(op)
                ]
            yield _upstream(blamed).intersection(self.suspects)
        yield self.suspects

    def trial(self, ops: Iterable[Op]) -> Refusal | None:
        """What libtpu refuses once `ops` are rewritten."""
        schedule = self._compile(self._kernel.with_module(self._rewritten(ops, numbered=True)))
        if schedule.error is None or schedule.transient:
            return None
        number = _NUMBER.search(schedule.error)
        op = self.graph.ops[int(number[1]) - 1] if number else None
        if op and op.name in ("scf.yield", "scf.condition"):
            op = op.parent
        return Refusal(op, schedule.error)

    def module(self) -> str | None:
        """The kernel with the fewest rewrites that libtpu accepts or, failing that, with all.
        None if there is nothing to rewrite."""
        chosen = set[Op]()
        while refusal := self.trial(chosen):
            self.refusals.append(refusal)
            blamed = refusal.op if len(self.refusals) < MOST_ROUNDS else None
            news = (set(ops) - chosen for ops in self._wider(blamed))
            more = next((ops for ops in news if rewrite(self.graph, ops)), None)
            if more is None:
                break
            chosen |= more
        return self._rewritten(chosen) if chosen else None
