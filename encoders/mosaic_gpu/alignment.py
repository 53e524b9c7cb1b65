"""Transfers at a dynamic offset: what they may assume of its alignment.

A GPU traps on a vector that is not aligned to its size, and the lowering checks nothing. So a
transfer relies only on what is proved of its offset, unless an annotation or an instruction leaves
it no such layout. It then relies on the least that it can, which is no more than stock does.
"""

from collections.abc import Callable
from itertools import product

from ...solver.problem import relation
from ...solver.search.presolve import Network, simplify
from ...solver.search.tables import intersection
from ..ir.graph import Op
from .layouts import Layout
from .model import Model
from .refs import PLAIN, Transforms
from .rules.memory import cheapest, wish_of
from .transfers import Site, is_proved_aligned


def _assumes_at_most(
    layout: Layout, transforms: Transforms, site: Site, wish: bool | None, most: int
) -> bool:
    found = cheapest(layout, transforms, site, wish)
    return found is None or found.assumes <= most


def _dictated(m: Model, ops: list[Op]) -> dict[Op, int]:
    """The least that each can assume, in the layouts that the other constraints leave it. If they
    conflict already, what the author's own layouts assume: the fault then lies elsewhere."""
    domains = dict(enumerate(m.problem.domains))
    terms = [constraint[:2] for constraint in m.problem.constraints]
    simplified = simplify(Network(domains, terms)) if ops else None
    if simplified:
        domains = {variable: simplified[0].domains[n] for variable, n in simplified[1].items()}
    allowed = {}
    for op in ops:
        layout, buffer, site = m.transfers[op]
        layouts = domains[layout] if simplified else intersection(domains[layout], m.pool.demanded)
        pairs = product(layouts.values, (PLAIN,) if buffer is None else domains[buffer].values)
        ways = (cheapest(*pair, site, site.shared and wish_of(op)) for pair in pairs)
        allowed[op] = (min if simplified else max)((w.assumes for w in ways if w), default=0)
    return allowed


def require_alignment(m: Model, is_tied: Callable[[Op], bool]) -> None:
    """`is_tied` says whether an annotation or an instruction has a say in a transfer's layout."""
    doubtful = [op for op, (_, _, site) in m.transfers.items() if not is_proved_aligned(site)]
    allowed = _dictated(m, list(filter(is_tied, doubtful)))
    message = (
        "a vector must be aligned to its size, and this offset is not known to be;"
        " pl.multiple_of can vouch for a dynamic index"
    )
    for op in doubtful:
        (layout, buffer, site), most = m.transfers[op], allowed.get(op, 0)
        if buffer is None:
            holds = relation(_assumes_at_most, PLAIN, site, False, most)
            m.require(op, layout, holds, "transfer.aligned", message)
        else:
            holds = relation(_assumes_at_most, site, wish_of(op), most)
            m.require(op, (layout, buffer), holds, "transfer.aligned", message)
