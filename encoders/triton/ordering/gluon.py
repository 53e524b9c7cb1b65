"""Gluon's barriers are its author's, so accesses to one array go on being made by one thread."""

from collections import defaultdict

from ....solver.problem import Variable, relation
from ...ir.graph import Op
from ..attributes import Layout
from ..layouts import Shape, owners
from ..model import Model


def _same_threads(left: Layout, right: Layout, shape: Shape) -> bool:
    return left is right or owners(left, shape) == owners(right, shape)


def tie_open_accesses(m: Model) -> None:
    """The author's own layouts come first if the two cannot both be had, as on a second try."""
    if m.wide:
        return
    written = {
        base for a in m.accesses.values() if a.writes for base in m.alignment.of(a.pointer).bases
    }
    alike: dict[tuple[int, int, Shape], list[tuple[Op, Variable]]] = defaultdict(list)
    for op, access in m.accesses.items():
        if access.variable is not None and m.stated[access.variable].is_auto:
            for base in sorted(m.alignment.of(access.pointer).bases & written):
                # Partitions of other sizes have other threads, whatever their layouts.
                alike[base, m.warps(op), access.addresses.type.shape].append((op, access.variable))
    message = "two accesses to one array, of which one writes, are made by the same threads"
    for (*_, shape), accesses in alike.items():
        if not all("atomic" in op.name for op, _ in accesses):
            (_, first), *others = accesses
            for op, variable in others:
                m.require(
                    op, (first, variable), relation(_same_threads, shape), "order.threads", message
                )
                m.relate(first, variable)
