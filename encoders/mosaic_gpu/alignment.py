"""Transfers at a dynamic offset: what they may assume of its alignment.

A GPU traps on a vector that is not aligned to its size, and the lowering checks nothing. So a
transfer relies only on what is proved of its offset, unless an annotation or an instruction leaves
it no such layout. It then relies on the least that it can, which is no more than stock does.
"""

from collections.abc import Callable
from itertools import product

from ...solver.problem import relation
from ...solver.search.presolve import Network, simplify
from ..ir.graph import Op
from .layouts import Layout
from .model import Model
from .refs import PLAIN, Transforms
from .rules.memory import cheapest, wish_of
from .transfers import Site, is_proved_aligned


def _assumed(layout: Layout, transforms: Transforms, site: Site, wish: bool | None) -> int:
    found = cheapest(layout, transforms, site, wish)
    return found.assumes if found else 0


def _assumes_at_most(
    layout: Layout, transforms: Transforms, site: Site, wish: bool | None, most: int
) -> bool:
    return _assumed(layout, transforms, site, wish) <= most


def _dictated(m: Model, ops: list[Op]) -> dict[Op, int]:
    """The least that each can assume, in the layouts that the other constraints leave it."""
    terms = [constraint[:2] for constraint in m.problem.constraints]
    simplified = simplify(Network(dict(enumerate(m.problem.domains)), terms)) if ops else None
    if simplified is None:
        return {}
    (network, names), least = simplified, {}
    for op in ops:
        layout, buffer, site = m.transfers[op]
        buffers = (PLAIN,) if buffer is None else network.domains[names[buffer]].values
        pairs = product(network.domains[names[layout]].values, buffers)
        ways = (cheapest(*pair, site, site.shared and wish_of(op)) for pair in pairs)
        least[op] = min((way.assumes for way in ways if way), default=0)
    return least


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
