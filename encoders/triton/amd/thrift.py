"""Keeps each op of a Triton kernel to the LDS instructions and barriers that stock gave it.

AMD's weights were never fitted, so they may choose among savings but not trade one for a loss.
"""

from collections.abc import Hashable
from typing import Any

from ....solver.problem import Scope
from ...graph import Op
from .. import costs
from ..attributes import Layout
from ..layouts import Shape, axis_mask
from ..model import CONVERT, Model
from ..registry import rule, rule_for
from ..targets import Work

_DPP_BITS = 4
"""Within 16 lanes a reduction exchanges values in the vector unit, not through LDS."""


def _reduction(layout: Layout, shape: Shape, axis: int, words: int, *facts: Any) -> Work:
    work, mine = costs.reduction(layout, shape, axis, words, *facts), costs.held(layout, shape)
    if mine is None:
        return work
    mask = axis_mask(shape, axis)
    along = [bool(lane & mask) for lane in mine.lanes]
    results = mine.elements >> sum(bool(register & mask) for register in mine.registers)
    # So does one over a whole wave.
    return work._replace(shuffles=0 if all(along) else results * words * sum(along[_DPP_BITS:]))


def _conversion(source: Layout, result: Layout, shape: Shape, bits: int) -> Work:
    return costs.relayout(source, result, shape, bits).work


def _is_within(*arguments: Any) -> bool:
    *layouts, count, facts, stock = arguments
    mine, theirs = count(*layouts, *facts), count(*stock, *facts)
    lds = [work.shared_accesses + work.shuffles for work in (mine, theirs)]
    return bool(lds[0] <= lds[1] and mine.barriers <= theirs.barriers)


@rule("tt.reduce", "tt.scan", "tt.gather", CONVERT, vendor="amd")
def within_stock(op: Op, m: Model) -> None:
    anywhere, known = rule_for(op.name, None), len(m.problem.costs)
    assert anywhere is not None
    anywhere(op, m)
    if m.gluon or m.wishes.repair:
        return
    counted: list[tuple[Scope, Hashable, Hashable]] = []
    for cost in m.problem.costs[known:]:
        count, facts, _ = cost.amount.arguments
        counted.append((cost.scope, _reduction if count is costs.reduction else count, facts))
    if op.name == CONVERT and op.operands[0] in m.given:
        pair, tensor = (m.given[op.operands[0]], m.given[op.result]), op.result.type
        counted.append((pair, _conversion, (tensor.shape, tensor.bits)))
    message = f"on AMD `{op.name}` takes no more LDS instructions or barriers than under stock"
    for scope, count, facts in counted:
        stock = tuple(m.stated[variable] for variable in scope)
        m.require(op, scope, "amd.thrift", message, _is_within, count, facts, stock)
