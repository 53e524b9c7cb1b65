"""Our model of libtpu's layout inference: one forward pass, and two over a loop's body."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..ir.graph import Value
from . import buffers
from .flow import Flow, Item, Loop, Merge, Step
from .layouts import Form, Layout, Tiles, join, native
from .pins import pinned_layout
from .rules.transfer import Plan, plan_for

type Pins = dict[tuple[Step, int], Layout]

_MOST_FRESH_STARTS = 4
"""Each enclosing loop doubles the passes over a body. Past this, the last answer is the start."""


def merged(layouts: Sequence[Layout], merge: Merge) -> Layout | None:
    """Where paths disagree libtpu falls back to aligned tiles, or aborts if the vector is 1-D."""
    value = merge.values[0]
    form = Form(value.type.shape, layouts[0].bits)
    if common := layouts[0] if len(layouts) == 1 else join(layouts[0], layouts[1], form.shape):
        return common
    return native(form) if len(form.shape) > 1 or value.owner.name == "scf.while" else None


class Inference:
    """What libtpu would do with a module, given further `pins` and the scratch `tilings`."""

    def __init__(
        self, flow: Flow, pins: Pins | None = None, tilings: Mapping[Value, Tiles] | None = None
    ) -> None:
        self.flow, self.pins, self.tilings = flow, {} if pins is None else pins, tilings or {}
        self.layouts: dict[Value, Layout] = {}
        self.arrivals: dict[Step, tuple[Any, ...]] = {}
        self.plans: dict[Step, Plan | None] = {}
        self.refused: dict[Step, None] = {}
        """In either pass over a loop. The inference goes on as if the result were aligned."""
        self._starts: Counter[Loop] = Counter()

    def run(self, items: Sequence[Item] | None = None) -> "Inference":
        for item in self.flow.items if items is None else items:
            if isinstance(item, Step):
                self.step(item)
            elif isinstance(item, Merge):
                self.merge(item)
            else:
                self.loop(item)
        return self

    def arriving(self, step: Step) -> tuple[Any, ...]:
        layouts: list[Any] = []
        for number, value in enumerate(step.operands):
            layout = self.layouts[value]
            if pin := self.pins.get((step, number)) or step.pinned.get(number):
                layout = pinned_layout(layout, pin, Form.of(value.type))
            layouts.append(layout)
        if buffer := step.transfer.buffer:
            layouts.append(self.tilings.get(buffer) or buffers.tilings(buffer, self.flow.chip)[0])
        return tuple(layouts)

    def step(self, step: Step) -> None:
        self.arrivals[step] = self.arriving(step)
        self.plans[step] = plan = plan_for(step.transfer.infer, self.arrivals[step])
        if plan is None:
            self.refused[step] = None
        if step.result:
            self.layouts[step.result] = (plan and plan.result) or native(Form.of(step.result.type))

    def meeting(self, merge: Merge) -> Layout:
        layouts = [self.arriving(edge)[0] for edge in merge.edges]
        if common := merged(layouts, merge):
            return common
        self.refused[merge.edges[0]] = None
        return native(Form(merge.values[0].type.shape, layouts[0].bits))

    def settle(self, merge: Merge, layout: Layout) -> None:
        self.layouts.update(dict.fromkeys(merge.values, layout))
        for edge in merge.edges:
            self.arrivals[edge], self.plans[edge] = (layout,), Plan((layout,), None)

    def merge(self, merge: Merge) -> None:
        self.settle(merge, self.meeting(merge))

    def loop(self, loop: Loop) -> None:
        self._starts[loop] += 1
        if self._starts[loop] > _MOST_FRESH_STARTS:
            self.run(loop.body)
            return
        for carry in loop.carries:
            self.settle(carry, self.arriving(carry.edges[0])[0])
        self.run(loop.body)
        ends = {carry: self.meeting(carry) for carry in loop.carries}
        if any(layout != self.layouts[carry.values[0]] for carry, layout in ends.items()):
            for carry, layout in ends.items():
                self.settle(carry, layout)
            self.run(loop.body)
