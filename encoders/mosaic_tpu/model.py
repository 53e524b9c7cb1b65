"""Menus as a Problem. One variable picks an op's choice, and its other layouts follow from it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from ...solver.problem import Assignment, Relation, Variable, domain, relation
from ..builder import Builder
from ..encoding import Subject
from ..ir.graph import Value
from . import buffers
from .candidates import Choice, Menu, Space
from .costs import can_convert, flat_work, op_work, relayout_work
from .flow import Merge, Step
from .layouts import Form, Layout, Shape, Tiles
from .targets import PRICES

type Stated = dict[Step, tuple[tuple[Any, ...], Layout | None]]
"""What a module's attributes say that each op takes and gives."""

_RESULT = -1


def _part(choice: Choice, port: int) -> Any:
    return choice.plan.result if port == _RESULT else choice.takes[port]


def _follows(key: Hashable, layout: Hashable, menu: Menu, port: int) -> bool:
    choice = menu.choices.get(key)
    return choice is None or _part(choice, port) == layout


class Model(Builder):
    def __init__(self, space: Space, stated: Stated | None, tilings_are_stocks: bool) -> None:
        super().__init__(space.flow.weight, PRICES[space.flow.chip.name])
        self.space, self._stated = space, stated
        self._tilings_are_stocks = tilings_are_stocks
        self.values: dict[Value, Variable] = {}
        self.scratch: dict[Value, Variable] = {}
        self.ports: dict[Step, list[Variable]] = {}
        self._slices: dict[Hashable, Variable] = {}
        for node in space.flow.nodes:
            if isinstance(node, Merge):
                self._merge(node)
            else:
                self._step(node)
        self._conversions()

    @property
    def baseline(self) -> Assignment | None:
        """Every domain starts with stock's layout. There is none if stock refuses the module."""
        if self.space.stock.refused:
            return None
        return [candidates.values[0] for candidates in self.problem.domains]

    def choices(self, assignment: Assignment) -> dict[Step, Choice]:
        return {
            step: menu.choices[assignment[self.ports[step][0]] if self.ports[step] else None]
            for step, menu in self.space.menus.items()
        }

    def _variable(self, candidates: list[Any], subject: Subject) -> Variable:
        variable = self.problem.variable(domain(tuple(candidates)))
        self.subjects[variable] = subject
        return variable

    def _accept_only(self, step: Step, variable: Variable, accepted: Iterable[Hashable]) -> None:
        transfer = step.transfer
        message = transfer.refusal or transfer.message
        self.one_of(step.op, variable, tuple(accepted), transfer.name, message, transfer.annotation)

    def _follow(self, step: Step, key: Variable, variable: Variable, port: int) -> None:
        holds = relation(_follows, self.space.menus[step], port)
        self.require(step.op, (key, variable), holds, step.transfer.name, step.transfer.message)

    def _bill(self, step: Step, variable: Variable, work: Relation) -> None:
        vector = step.operands[0] if step.operands else step.result
        assert vector
        message = f"`{step.op.name}` on {vector.type}"
        self.charge(step.op, variable, work, step.transfer.name, message)

    def _said(self, step: Step, port: int) -> list[Any]:
        if self._stated is None:
            return []
        takes, result = self._stated[step]
        return [result if port == _RESULT else takes[port]]

    def _merge(self, merge: Merge) -> None:
        said = [layout for edge in merge.edges for layout in self._said(edge, 0)]
        value = merge.values[-1]
        variable = self._variable([*self.space.pool(value), *said], Subject(value))
        self.values.update(dict.fromkeys(merge.values, variable))
        for edge in merge.edges:
            self.ports[edge] = [variable]
        self._hold_to_inference(merge.edges[0], variable, said[:1] == [self.space.pool(value)[0]])

    def _hold_to_inference(self, step: Step, variable: Variable, agrees: bool) -> None:
        """A stated layout is only an attribute: it is true if the module's pins bring it about."""
        if self._stated is not None and not agrees:
            inferred = self.problem.domains[variable].values[0]
            message = f"with the pins that the module has, libtpu will use {inferred} here"
            self.one_of(step.op, variable, (inferred,), "pin.missing", message)

    def _buffer(self, buffer: Value) -> Variable:
        if buffer not in self.scratch:
            tilings = list(buffers.tilings(buffer, self.space.flow.chip))
            self.scratch[buffer] = variable = self._variable(tilings, Subject(buffer))
            if buffers.stated_tiles(buffer.type) and not self._tilings_are_stocks:
                message = f"the scratch buffer is declared as {tilings[0]}"
                self.one_of(
                    buffer.owner, variable, (tilings[0],), "scratch.declared", message, True
                )
        return self.scratch[buffer]

    def _key(self, step: Step, menu: Menu) -> Variable:
        """The variable that picks the choice: how the op takes its first operand, or its buffer."""
        if not step.operands:
            assert step.transfer.buffer
            return self._buffer(step.transfer.buffer)
        keys = [*(menu.choices or self.space.pool(step.operands[0])), *self._said(step, 0)]
        subject = Subject(step.operands[0], step.op)
        if step.transfer.kind != "slice" or step.pinned or self._stated is not None:
            return self._variable(keys, subject)
        # All slices of a value cut the same registers, so one relayout serves them all.
        shared = (step.operands[0], tuple(keys))
        if shared not in self._slices:
            self._slices[shared] = self._variable(keys, subject)
        return self._slices[shared]

    def _follower(self, step: Step, key: Variable, port: int, subject: Subject) -> Variable:
        menu = self.space.menus[step]
        layouts = [_part(choice, port) for choice in menu.choices.values()]
        if layouts == list(menu.choices) != [] and self._stated is None and step.transfer.pointwise:
            if port == _RESULT:
                self.subjects[key] = subject
            return key
        if not layouts:
            layouts = [self.space.stock.layouts[subject.value]]
        variable = self._variable([*layouts, *self._said(step, port)], subject)
        if len(self.problem.domains[variable]) > 1:
            self._follow(step, key, variable, port)
        return variable

    def _fixed(self, step: Step, menu: Menu) -> None:
        """An op with no operands, and so no choice."""
        self.ports[step] = []
        if step.result is None:
            return
        choice = menu.choices.get(None)
        layout = self.space.stock.layouts[step.result]
        variable = self._variable([layout, *self._said(step, _RESULT)], Subject(step.result))
        self.values[step.result] = variable
        if choice is None:
            self._accept_only(step, variable, ())
            return
        if self._stated is not None:
            self.one_of(step.op, variable, (layout,), step.transfer.name, step.transfer.message)
        if any(choice.work):
            self._bill(step, variable, relation(flat_work, choice.work))

    def _step(self, step: Step) -> None:
        menu, buffer = self.space.menus[step], step.transfer.buffer
        if not step.operands and not buffer:
            self._fixed(step, menu)
            return
        key = self._key(step, menu)
        self.ports[step] = ports = [key]
        if any(k not in menu.choices for k in self.problem.domains[key].values):
            self._accept_only(step, key, menu.choices)
        for port, value in enumerate(step.operands[1:], 1):
            ports.append(self._follower(step, key, port, Subject(value, step.op)))
        if buffer and step.operands:
            self._follow(step, key, self._buffer(buffer), len(ports))
        if step.result:
            self.values[step.result] = self._follower(step, key, _RESULT, Subject(step.result))
        if any(any(choice.work) for choice in menu.choices.values()):
            self._bill(step, key, relation(op_work, menu))
        if stock := self.space.stock_choices[step]:
            said = menu.choices.get(self._said(step, 0)[0]) if self._stated else None
            self._hold_to_inference(step, key, said is None or said.plan[:2] == stock.plan[:2])

    def _conversions(self) -> None:
        space, domains, chip = self.space, self.problem.domains, self.space.flow.chip
        uses: defaultdict[tuple[Value, bool], list[tuple[Step, int]]] = defaultdict(list)
        for step in space.flow.steps:
            widths = {value.type.bits for value in step.operands}
            for number, value in enumerate(step.operands):
                uses[value, value.type.bits == 1 and len(widths) > 1].append((step, number))
        for (value, adapts), users in uses.items():
            source, form = self.values[value], Form.of(value.type)
            had = domains[source].values[0]
            wanted = dict.fromkeys(domains[self.ports[s][n]].values[0] for s, n in users)
            stocks = tuple((had, x) for x in wanted if not can_convert(had, x, form, adapts, chip))
            work = relation(relayout_work, form, _distinct(value), adapts, chip, stocks)
            for step, number in users:
                use = self.ports[step][number]
                if number in step.pinned and space.stock_choices[step]:
                    message = f"a pin asks for {step.pinned[number]}"
                    self.one_of(step.op, use, domains[use].values[:1], "pin.written", message, True)
                is_free = len(domains[source]) == 1 and had.is_splat
                if use != source and not is_free:
                    message = f"relayout of {value.type} for `{step.op.name}`"
                    self.convert(step.op, (source, use), work, "relayout", message)

    def keep_stock_before_sums(self) -> None:
        """A sum keeps its order only as far as our model of stock is right."""
        sums = [
            s for s in self.space.flow.steps if s.transfer.order or s.transfer.kind == "unknown"
        ]
        message = "with bitwise, what leads to a sum keeps libtpu's own layouts"
        self._keep_stock_before(sums, "bitwise", message)

    def keep_stock_before_narrow_masks(self) -> None:
        """A pin gives a mask 32 bits, and Mosaic may be unable to change the width of a 1-D one."""

        def is_1d_mask(value: Value) -> bool:
            return value.type.bits == 1 and len(value.type.shape) == 1

        steps = self.space.flow.steps
        met = ([*s.operands, s.result] if s.result else s.operands for s in steps)
        if any(any(map(is_1d_mask, xs)) and any(1 < x.type.bits < 32 for x in xs) for xs in met):
            users = [step for step in steps if any(map(is_1d_mask, step.operands))]
            message = "beside narrow numbers, a 1-D mask keeps libtpu's own layouts"
            self._keep_stock_before(users, "mask.narrow", message)

    def _keep_stock_before(self, steps: Iterable[Step], rule: str, message: str) -> None:
        """With no pin before a step, libtpu's forward pass comes to it as it would without us,
        whatever the model says."""
        flow = self.space.flow
        makers = {step.result: [step] for step in flow.steps if step.result}
        merges = (node for node in flow.nodes if isinstance(node, Merge))
        makers |= {value: merge.edges for merge in merges for value in merge.values}
        pending = list(steps)
        seen = set(pending)
        while pending:
            step = pending.pop()
            for port in self.ports[step]:
                self.one_of(step.op, port, self.problem.domains[port].values[:1], rule, message)
            earlier = [s for value in step.operands for s in makers.get(value, ()) if s not in seen]
            seen.update(earlier)
            pending += earlier

    def tilings(self, assignment: Assignment) -> dict[Value, Tiles]:
        return {buffer: assignment[variable] for buffer, variable in self.scratch.items()}

    def assignment(self, stated: Stated) -> Assignment:
        layouts = [candidates.values[0] for candidates in self.problem.domains]
        for step, (takes, result) in stated.items():
            for variable, layout in zip(self.ports[step], takes, strict=False):
                layouts[variable] = layout
            if step.result:
                layouts[self.values[step.result]] = result
        return layouts


def _distinct(value: Value) -> Shape:
    op, shape = value.owner, value.type.shape
    if value.is_argument or op.name != "vector.broadcast":
        return shape
    before = op.operands[0].type.shape
    return (1,) * (len(shape) - len(before)) + before
