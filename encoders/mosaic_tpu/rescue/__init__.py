"""Ops that libtpu may refuse: why, and the same result from ops that it takes."""

from collections.abc import Iterable
from contextlib import suppress

from ...ir.edits import Edit, Erase
from ...ir.graph import Graph, Op
from ...ir.script import Script
from . import accesses, arithmetic, carries, movement
from .emitting import REWRITERS, Emitter, Inexpressible
from .limits import ANY_OP, limit_of

__all__ = ["accesses", "arithmetic", "carries", "movement", "rewrite"]


def rewrite(graph: Graph, ops: Iterable[Op]) -> list[Edit]:
    """Replaces each of `ops` that has an equivalent. The others stay."""
    script, emitters = Script(graph), []
    for op in sorted(ops, key=lambda op: op.index):
        if op.name in REWRITERS:
            with suppress(Inexpressible):
                emitter = Emitter(script, op, (limit_of(op) or ANY_OP).name)
                with emitter.all_or_nothing():
                    REWRITERS[op.name](op, emitter)
                emitters.append(emitter)
    for emitter in emitters:
        for step in emitter.last_steps:
            step()
    replaced = [emitter.at for emitter in reversed(emitters) if not emitter.at.regions]
    return [*script.edits, *[Erase(op.index) for op in replaced]]
