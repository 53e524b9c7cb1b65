"""The fewest pins that lead libtpu's forward pass to the layouts that we chose."""

from ...solver.problem import Assignment
from .flow import Loop, Merge, Step
from .inference import Inference, merged
from .layouts import Layout
from .model import Model
from .rules.transfer import plan_for


class _Pinning(Inference):
    """Infers as libtpu does, and adds pins wherever that is about to part from the answer."""

    def __init__(self, model: Model, assignment: Assignment) -> None:
        super().__init__(model.space.flow, {}, model.tilings(assignment))
        self._choices = model.choices(assignment)
        self._wanted = {value: assignment[v] for value, v in model.values.items()}

    def step(self, step: Step) -> None:
        choice, own = self._choices[step], self.arriving(step)
        astray = [n for n in range(len(step.operands)) if own[n] != choice.takes[n]]
        moving = [n for n in astray if not own[n].is_splat]
        for numbers in ([], *[[n] for n in moving], moving, astray):
            for number in astray:
                self.pins.pop((step, number), None)
            self.pins.update({(step, number): choice.takes[number] for number in numbers})
            plan = plan_for(step.transfer.infer, self.arriving(step))
            if plan and plan[:2] == choice.plan[:2]:
                break
        super().step(step)

    def _pin(self, edge: Step, layout: Layout) -> None:
        if self.arriving(edge)[0] != layout:
            self.pins[edge, 0] = layout

    def merge(self, merge: Merge) -> None:
        wanted = self._wanted[merge.values[0]]
        for edge in merge.edges:
            if merged([self.arriving(each)[0] for each in merge.edges], merge) != wanted:
                self._pin(edge, wanted)
        super().merge(merge)

    def loop(self, loop: Loop) -> None:
        wanted = {carry: self._wanted[carry.values[0]] for carry in loop.carries}
        for carry, layout in wanted.items():
            self.settle(carry, layout)
        self.run(loop.body)
        for carry, layout in wanted.items():
            back = carry.edges[1]
            if merged([layout, self.arriving(back)[0]], carry) != layout:
                self._pin(back, layout)
        unaided = Inference(self.flow, self.pins, self.tilings)
        unaided.layouts = dict(self.layouts)
        unaided.loop(loop)
        reached = {carry: unaided.layouts[carry.values[0]] for carry in wanted}
        if unaided.refused or reached != wanted:
            for carry, layout in wanted.items():
                self._pin(carry.edges[0], layout)


def place_pins(model: Model, assignment: Assignment) -> Inference:
    """The pins, in a fresh inference that shows what they bring about."""
    if model.baseline is not None and list(assignment) == model.baseline:
        return model.space.stock
    pinning = _Pinning(model, assignment).run()
    return Inference(pinning.flow, pinning.pins, pinning.tilings).run()
