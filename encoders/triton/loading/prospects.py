"""What a solve tells a hook about rewriting: whether it may pay, and what must not get worse."""

from typing import Any

from ....solver.problem import Assignment
from ....solver.verify import total_cost
from ...ir.graph import Op
from ...prices import price
from .. import costs
from ..attributes import layout_of
from ..indices.sites import relied_bits
from ..layouts import axis_mask
from ..model import PRODUCTS, Model
from ..targets import Work
from .rewrite import is_tile

_LEAST_SHARE = 0.1
"""Of stock's cost. For less, a second lowering is not worth its time."""
_WAIT = 2
"""In loads. An int4 matmul's times on an H100, written both ways at four block sizes, give 1.8."""


def _work(m: Model, op: Op, answer: Assignment) -> Work:
    variable = m.accesses[op].variable
    assert variable is not None
    return costs.global_access(answer[variable], m.patterns[op], m.target)


def _repeating_cost(m: Model, stock: Assignment) -> int:
    products, total = [op for op in m.graph.ops if op.name in PRODUCTS], 0
    for op, pattern in m.patterns.items():
        access, repeats = m.accesses[op], 0 in list(costs.distances(pattern).values())[1:]
        if repeats and not access.writes and is_tile(access.addresses, products):
            total += m.weight(op) * price(_work(m, op, stock), m.target.weights)
    return total


def _waiting_cost(m: Model, answer: Assignment) -> int:
    """Of the loads in loops of dots that are not pipelined, beyond what `cost` has for them."""
    waited = [op for op in m.patterns if op.name == "tt.load" and m.streams_operands(op)]
    loads = sum(m.weight(op) * _work(m, op, answer).loads for op in waited)
    return round(_WAIT * loads * m.target.weights.loads)


def _trusted(m: Model) -> dict[str, int]:
    """Along how many bits the module's own layouts rely on each belief that is not proved.

    A belief goes by what another lowering leaves alike: its op, its axis, and the kernel's
    arguments behind it. A load may shrink, and its copy may become asynchronous.
    """
    trusted: dict[str, int] = {}
    for site, _, runs, bits, _ in m.audit.doubts:
        shape, access = site.value.type.shape, m.accesses.get(site.op)
        relied = bits & relied_bits(layout_of(site.value), shape, runs, site.is_access)
        behind = m.alignment.origins.behind(site.value)
        arguments = [v.position for v in behind if v.is_argument and v.owner.name == "tt.func"]
        kind = f"{site.op.name} {site.value.type}"
        if access:
            kind = "write" if access.writes else "read"
            arguments = [v.position for v in behind if v.id in m.alignment.of(access.pointer).bases]
        for axis in range(len(shape)):
            if count := (relied & axis_mask(shape, axis)).bit_count():
                name = f"{kind} of {arguments} along {axis}"
                trusted[name] = max(trusted.get(name, 0), count)
    return trusted


def prospects(m: Model, stock: Assignment, answer: Assignment) -> dict[str, Any]:
    """For the `stats` of a Triton kernel with dots, whose own layouts are right."""
    if not m.chooses_ways or m.mends or all(op.name not in PRODUCTS for op in m.graph.ops):
        return {}
    pays = _repeating_cost(m, stock) > _LEAST_SHARE * total_cost(m.problem, stock)
    return {
        "repeats_addresses": pays and not m.wishes.bitwise,
        "waiting_cost": _waiting_cost(m, answer),
        "trusted": _trusted(m),
    }
