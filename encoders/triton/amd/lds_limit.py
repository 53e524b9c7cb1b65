"""Keeps each op of a Triton kernel to the LDS instructions and barriers that stock gave it.

AMD's weights were never fitted, so they may choose among savings but not trade one for a loss.
"""

from typing import Any

from ....solver.problem import Relation, relation
from ...ir.graph import Op
from ...prices import Priced
from .. import costs
from ..attributes import Layout
from ..conversions import relayout
from ..layouts import Shape, axis_mask
from ..model import CONVERT, RULES, Model, rule
from ..rules.reductions import words
from ..targets import Work

_DPP_BITS = 4
"""Within 16 lanes a reduction exchanges values in the vector unit, not through LDS."""


def _beyond_dpp(layout: Layout, whole: Relation, shape: Shape, axis: int, words: int) -> Work:
    work: Work = whole(layout)
    mine = costs.held(layout, shape)
    if mine is None:
        return work
    mask = axis_mask(shape, axis)
    along = [bool(lane & mask) for lane in mine.lanes]
    results = mine.elements >> costs.along(mine.registers, mask)
    # So does one over a whole wave.
    return work._replace(shuffles=0 if all(along) else results * words * sum(along[_DPP_BITS:]))


def _conversion(source: Layout, result: Layout, shape: Shape, bits: int) -> Work:
    return relayout(source, result, shape, bits).work


def _is_within(*arguments: Any) -> bool:
    *layouts, count, stock = arguments
    mine, theirs = count(*layouts), count(*stock)
    lds = [work.shared_accesses + work.shuffles for work in (mine, theirs)]
    return bool(lds[0] <= lds[1] and mine.barriers <= theirs.barriers)


@rule("tt.reduce", "tt.scan", "tt.gather", CONVERT, vendor="amd")
def within_stock(op: Op, m: Model) -> None:
    known = len(m.problem.costs)
    RULES[op.name](op, m)
    if m.gluon or m.wishes.repair:
        return
    counted = [
        (c.scope, c.amount.work) for c in m.problem.costs[known:] if isinstance(c.amount, Priced)
    ]
    if op.name == "tt.reduce":
        facts = op.operands[0].type.shape, op.integer("axis"), words(op)
        counted = [(scope, relation(_beyond_dpp, work, *facts)) for scope, work in counted]
    if op.name == CONVERT and op.operands[0] in m.values:
        pair, tensor = (m.values[op.operands[0]], m.values[op.result]), op.result.type
        counted.append((pair, relation(_conversion, tensor.shape, tensor.bits)))
    message = f"on AMD `{op.name}` takes no more LDS instructions or barriers than under stock"
    for scope, count in counted:
        stock = tuple(m.stated[variable] for variable in scope)
        m.require(op, scope, relation(_is_within, count, stock), "amd.lds_limit", message)
