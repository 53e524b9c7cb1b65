"""Rewrites of loops and branches: what they hand on travels as words."""

from functools import partial

from ...ir import control
from ...ir.edits import SetType
from ...ir.graph import Op, Value
from ...ir.script import Vector, vector_type
from .emitting import WORD, Emitter, rewriter, vector_of

BRANCHING = (*control.LOOPS, "scf.if")


def is_awkward(value: Value) -> bool:
    """Where paths disagree, Mosaic falls back to a layout that only numbers in rows can have."""
    return value.type.kind == "vector" and (len(value.type.shape) < 2 or value.type.bits == 1)


def _first_to_see(value: Value) -> Op:
    if not value.is_argument:
        return value.owner.following
    blocks = (block for region in value.owner.regions for block in region)
    return next(block.ops[0] for block in blocks if value in block.arguments)


def _receive(e: Emitter, value: Value) -> None:
    kind = value.type
    words = Vector(value.id, (1,) * (2 - len(kind.shape)) + kind.shape, WORD)
    e.before = _first_to_see(value)
    e.script.edits.append(SetType(value.id, vector_type(words.shape, WORD)))
    e.script.replace(value, e.from_words(e.view(words, kind.shape), kind.element).id)


def _send(e: Emitter, edge: control.Edge) -> None:
    e.before = edge.op
    e.script.set_operand(*edge, e.words(vector_of(edge.value)).id)


@rewriter(*BRANCHING)
def carry(op: Op, e: Emitter) -> None:
    for values, edges in control.merges(op):
        if is_awkward(values[0]) and values[0].type.element != "index":
            for value in values:
                _receive(e, value)
            e.last_steps += [partial(_send, e, edge) for edge in edges]
