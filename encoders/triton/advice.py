"""Better swizzles for shared buffers: as candidates for `reswizzle`, and as advice from `check`."""

from collections.abc import Iterator

from ...solver.problem import Assignment, Variable
from ..encoding import Notice
from ..ir.graph import Op
from ..prices import price
from . import buffers
from .attributes import Layout, layout_of
from .constructors import as_python
from .model import Model


class _Allocation:
    """A shared buffer, with the views of it and the transfers through them."""

    def __init__(self, m: Model, group: list[Variable], op: Op) -> None:
        self._m, self._group, self._op = m, group, op
        self.variable = m.values[op.result]
        self._groups, self._steps = {group[self.variable]}, []
        for source, result, step in m.links:
            if step and group[source] in self._groups:
                self._groups.add(group[result])
                self._steps.append((source, result, step))
        self.transfers = [found for found in m.transfers if group[found[2]] in self._groups]

    def views(self, layout: Layout) -> dict[Variable, Layout]:
        """The layout of each view, if the buffer has `layout`."""
        views = {self._group[self.variable]: layout}
        for source, result, step in self._steps:
            viewed = step.forward(views[self._group[source]])
            views[self._group[result]] = viewed or self._m.stated[result]
        return views

    def swizzles(self) -> tuple[Layout, ...]:
        """Of the tiles that are read and written: a buffer may be a stack of them."""
        m, kind, stated = self._m, self._op.result.type, layout_of(self._op.result)
        rank = next((len(transfer.whole) for *_, transfer in self.transfers), 0)
        pinned = any(
            m.graph.ops[c.origin.op].name != "ttg.local_alloc"
            for c in m.problem.constraints
            if len(c.scope) == 1 and self._group[c.scope[0]] in self._groups
        )
        if pinned or not rank or "CGALayout" in stated.fields:
            return ()
        shape = kind.shape[-rank:]
        first = buffers.fastest_axis(stated, shape)
        return () if first is None else buffers.swizzles(shape, max(kind.bits, 8), first)

    def traffic(self, assignment: Assignment, layout: Layout) -> Iterator[tuple[Op, int, int]]:
        """Each transfer, the ways of its conflict, and its price."""
        m, views = self._m, self.views(layout)
        for op, tensor, view, transfer in self.transfers:
            facts = assignment[tensor], views[self._group[view]], transfer, m.target
            found = buffers.traffic(*facts)
            each = price(buffers.shared_access(*facts), m.target.weights)
            yield op, found.ways if found else 1, each * m.weight(op)


def _allocations(m: Model, group: list[Variable]) -> Iterator[_Allocation]:
    for op in m.graph.ops:
        if op.name == "ttg.local_alloc" and buffers.in_shared_memory(op.result):
            yield _Allocation(m, group, op)


def offer_swizzles(m: Model, group: list[Variable]) -> None:
    for buffer in _allocations(m, group):
        stated = m.stated[buffer.variable]
        # Offsets are spelled out to avoid conflicts that every swizzle would bring back.
        if stated.name == "ttg.shared_linear" and all(
            ways == 1 for _, ways, _ in buffer.traffic([*m.stated], stated)
        ):
            continue
        for layout in buffer.swizzles():
            for view, viewed in buffer.views(layout).items():
                m.add_candidates(view, [viewed])


def bank_conflicts(m: Model, group: list[Variable], assignment: Assignment) -> Iterator[Notice]:
    for buffer in _allocations(m, group):
        layout = assignment[buffer.variable]
        now = list(buffer.traffic(assignment, layout))
        if all(ways == 1 for _, ways, _ in now):
            continue
        options = {s: list(buffer.traffic(assignment, s)) for s in buffer.swizzles()}
        best = min(options, key=lambda s: sum(p for *_, p in options[s]), default=None)
        better = best and sum(p for *_, p in options[best]) < sum(p for *_, p in now)
        for number, (op, ways, _) in enumerate(now):
            if ways > 1:
                doing = "writing" if buffer.transfers[number][3].store else "reading"
                message = (
                    f"{doing} this buffer ({layout}) has {ways}-way bank conflicts: "
                    f"{ways - 1} more passes than one"
                )
                if best and better:
                    left = options[best][number][1]
                    outcome = "none" if left == 1 else f"{left}-way ones"
                    message += f"; {as_python(best)} has {outcome}, and reswizzle=true applies it"
                yield Notice("bank_conflicts", message, op)
