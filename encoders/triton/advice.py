"""Better swizzles for shared buffers: as candidates for `reswizzle`, and as advice from `check`."""

from collections.abc import Iterator

from ...solver.problem import Assignment, Variable
from ..encoding import Notice
from ..graph import Op
from . import buffers, costs
from .attributes import Layout, layout_of
from .model import Model


def _allocations(m: Model) -> Iterator[tuple[Op, Variable]]:
    for op in m.graph.ops:
        if op.name == "ttg.local_alloc" and buffers.in_shared_memory(op.result):
            yield op, m.given[op.result]


def _swizzles(m: Model, group: list[Variable], op: Op, buffer: Variable) -> tuple[Layout, ...]:
    """Of the tiles that are read and written: a buffer may be a stack of them."""
    stated = layout_of(op.result)
    views = _views(m, group, buffer, stated)
    rank = next((len(t.whole) for _, _, v, t in m.transfers if group[v] in views), 0)
    pinned = any(
        group[c.scope[0]] in views and c.origin.rule != "shared.written"
        for c in m.problem.constraints
        if len(c.scope) == 1
    )
    if pinned or not rank or "CGALayout" in stated.fields:
        return ()
    shape = op.result.type.shape[-rank:]
    first = buffers.fastest_axis(stated, shape)
    return () if first is None else buffers.swizzles(shape, max(op.result.type.bits, 8), first)


def _views(
    m: Model, group: list[Variable], buffer: Variable, layout: Layout
) -> dict[Variable, Layout]:
    """The layout of each view of a buffer that has `layout`."""
    views = {group[buffer]: layout}
    for source, result, step in m.links:
        if step and group[source] in views:
            views[group[result]] = step.forward(views[group[source]]) or m.stated[result]
    return views


def offer_swizzles(m: Model, group: list[Variable]) -> None:
    for op, buffer in _allocations(m):
        for layout in _swizzles(m, group, op, buffer):
            for view, viewed in _views(m, group, buffer, layout).items():
                m.offer(view, [viewed])


def _gluon(layout: Layout) -> str:
    numbers = f"vec={layout['vec']}, per_phase={layout['perPhase']}, max_phase={layout['maxPhase']}"
    return f"SwizzledSharedLayout({numbers}, order={list(layout['order'])})"


def bank_conflicts(m: Model, group: list[Variable], assignment: Assignment) -> Iterator[Notice]:
    for allocation, buffer in _allocations(m):
        views = _views(m, group, buffer, assignment[buffer])
        transfers = [transfer for transfer in m.transfers if group[transfer[2]] in views]

        def under(layout: Layout, buffer: Variable = buffer) -> Iterator[tuple[Op, int, int]]:
            """Each transfer, the ways of its conflict, and its price."""
            seen = _views(m, group, buffer, layout)
            for op, tensor, view, transfer in m.transfers:
                if group[view] in seen:
                    facts = assignment[tensor], seen[group[view]], transfer, m.target
                    found = buffers.traffic(*facts)
                    price = costs.price(buffers.shared_access(*facts), m.target.weights)
                    yield op, found.ways if found else 1, price * m.weight(op)

        now = list(under(assignment[buffer]))
        if all(ways == 1 for _, ways, _ in now):
            continue
        options = {s: list(under(s)) for s in _swizzles(m, group, allocation, buffer)}
        best = min(options, key=lambda s: sum(price for *_, price in options[s]), default=None)
        better = best and sum(p for *_, p in options[best]) < sum(p for *_, p in now)
        for number, (op, ways, _) in enumerate(now):
            if ways > 1:
                doing = "writing" if transfers[number][3].store else "reading"
                message = (
                    f"{doing} this buffer ({assignment[buffer]}) has {ways}-way bank conflicts: "
                    f"{ways - 1} more passes than one"
                )
                if best and better:
                    left = options[best][number][1]
                    outcome = "none" if left == 1 else f"{left}-way ones"
                    message += f"; {_gluon(best)} has {outcome}, and reswizzle=true applies it"
                yield Notice("bank_conflicts", message, op)
