"""Keeps the order of a kernel's own accesses to one array.

Threads of a block run in no order but for barriers. A kernel that writes an array and also reads
it may be right only because the same thread makes both accesses, or because a conversion between
them happens to hold a barrier. New layouts must break neither.
"""

from collections import defaultdict

from ...solver.layouts.linear import LinearLayout
from ...solver.problem import Variable
from ..graph import Op
from .attributes import Layout
from .layouts import Shape, linear
from .model import Model
from .rules.memory import has_no_more_copies

_BARRIERS = ("gpu.barrier", "ttg.barrier")


def _threads(layout: Layout, shape: Shape) -> LinearLayout | None:
    found = linear(layout, shape)
    return found and found.canonical()


def _same_threads(left: Layout, right: Layout, shape: Shape) -> bool:
    return left is right or _threads(left, shape) == _threads(right, shape)


def keep_order(m: Model) -> Op | None:
    """Ties accesses that may meet. Returns one that forbids any change of layouts, if one does."""
    by_array: dict[int, list[tuple[Op, Variable | None, bool]]] = defaultdict(list)
    for op, variable, pointer, writes in m.accesses:
        for base in sorted(m.alignment.of(pointer).bases):
            by_array[base].append((op, variable, writes))
    for accesses in by_array.values():
        plain = [(op, writes) for op, _, writes in accesses if "atomic" not in op.name]
        if len(accesses) < 2 or not plain or not any(writes for _, _, writes in accesses):
            continue
        reads = any(not writes for _, writes in plain)
        if _tie(m, accesses, reads) > 1 and reads and not m.gluon:
            # Reads that all come first are ordered by the conversion between the two, which stays.
            written = next(op for op, _, writes in accesses if writes)
            reread = any(op.index > written.index for op, writes in plain if not writes)
            if reread and not any(op.name in _BARRIERS for op in m.graph.ops):
                return written
            message = "the array is both read and written, so the same threads go on doing each"
            for op, variable, _ in accesses:
                if variable is not None:
                    m.hold(op, variable, "order.kept", message)
    return None


def _tie(m: Model, accesses: list[tuple[Op, Variable | None, bool]], reads: bool) -> int:
    """Accesses that the same threads make stay so. Returns how many such sets there are."""
    first: dict[object, Variable | None] = {}
    for op, variable, _ in accesses:
        if variable is None:
            first[None] = None
            continue
        stated, shape = m.stated[variable], m.subjects[variable].value.type.shape
        other = first.setdefault((shape, _threads(stated, shape)), variable)
        # A Gluon author's own layouts come first, if the two cannot both be had.
        if m.gluon and (m.wide or not stated.is_auto):
            continue
        if other is not None and other != variable:
            message = "two accesses to one array, of which one writes, are made by the same threads"
            m.require(op, (other, variable), "order.threads", message, _same_threads, shape)
            m.relate(other, variable)
        if reads and not m.gluon:
            message = "the array is also written, so no second thread may read an element of it"
            m.require(op, (variable,), "order.copies", message, has_no_more_copies, stated, shape)
    return len(first)
