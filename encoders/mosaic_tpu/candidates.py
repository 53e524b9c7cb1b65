"""The search space: for each op, a short menu of the plans that pins can make libtpu pick.

Values of one shape that elementwise ops tie together share a pool of candidates: the layouts that
stock gives or demands of any of them, the plainest and most compact layouts of that shape, and
what the neighbouring pools lead to across slices, reshapes and broadcasts.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ...solver.budget import checkpoint
from ...solver.problem import CACHE_SIZE, Relation
from ..ir.graph import Value
from . import buffers
from .flow import Flow, Merge, Step
from .inference import Inference
from .layouts import MINOR, NO_DIMENSION, SECOND_MINOR, Form, Layout, dense_row, native
from .pins import pinned_layout
from .relayouts import keeps_data, relayout
from .rules.reshapes import RESHAPES
from .rules.transfer import Plan, plan_for
from .targets import LANES, SUBLANES, Work

POOL_SIZE = 10
"""Layouts added to a pool stop at this many. Stock's own are always in it."""


class Choice(NamedTuple):
    """One way to lay out an op. Its operands are brought to `takes`, by it or by pins."""

    takes: tuple[Any, ...]
    plan: Plan
    work: Work


class Menu:
    """An op's choices by the first thing that each takes. Interned, and hashed by identity."""

    def __init__(self, choices: Iterable[Choice | None]) -> None:
        self.choices: dict[Hashable, Choice] = {}
        for choice in choices:
            if choice is not None:
                self.choices.setdefault(choice.takes[0] if choice.takes else None, choice)


def can_pin(source: Layout, target: Layout, form: Form) -> bool:
    """A pin is an elementwise `or`, so it can drop replication but never add it."""
    if not keeps_data(source, target, form.shape):
        return False
    reached = pinned_layout(source, target, form)
    return reached._replace(bits=target.bits) == target


@lru_cache(CACHE_SIZE)
def choose(
    infer: Relation, arrivals: tuple[Any, ...], forms: tuple[Form, ...], held: bool = False
) -> Choice | None:
    """An op's own relayouts count as conversions, which uses share, if a pin could make them.

    The others are part of its work. So are all of them if its operands are `held` by pins.
    """
    plan = plan_for(infer, arrivals)
    if plan is None:
        return None
    moves = [
        move for move in zip(arrivals, plan.operands, forms, strict=False) if move[0] != move[1]
    ]
    if not held and all(can_pin(*move) for move in moves):
        again = plan_for(infer, plan.operands)
        if again and again[:2] == plan[:2]:
            return Choice(plan.operands, again, again.work)
    return Choice(arrivals, plan, plan.work.plus(*[relayout(*move) for move in moves]))


def forms_of(step: Step) -> tuple[Form, ...]:
    return tuple([Form.of(value.type) for value in step.operands])


def inferred_choice(step: Step, inference: Inference) -> Choice | None:
    infer, arrivals = step.transfer.infer, inference.arrivals[step]
    choice = choose(infer, arrivals, forms_of(step))
    if choice and any(choice.takes[n][1:] != arrivals[n][1:] for n in step.pinned):
        return choose(infer, arrivals, forms_of(step), held=True)
    return choice


def _fitted(layout: Layout, form: Form) -> Layout | None:
    """The same place for elements of another width."""
    if not form.is_mask and layout.bits != form.bits:
        if layout.tile_rows == 1 and layout.tile_lanes * layout.bits == LANES * 32:
            layout = layout._replace(tile_lanes=LANES * 32 // min(form.bits, 32))
        layout = layout._replace(bits=form.bits)
    return layout if layout.fits(form) else None


def _plain_layouts(form: Form) -> Iterator[Layout]:
    aligned = native(form)
    yield aligned
    if len(form.shape) == 1:
        yield dense_row(aligned.bits)
    elif len(form.shape) > 1 and form.shape[-2] < SUBLANES and form.shape[-1] > LANES:
        yield aligned.retiled(max(1 << (form.shape[-2] - 1).bit_length(), aligned.packing))


def _rescues(step: Step, value: Value) -> Iterator[Layout]:
    """A 1-D vector that already lies down the sublanes gains a trailing axis for free."""
    if step.op.name in RESHAPES and len(value.type.shape) == 1:
        yield native(Form.of(value.type))._replace(implicit=MINOR)


def _origins(wanted: Layout, stock: Plan) -> Iterator[Layout]:
    """Guesses at a layout of an op's operand that would give its result the `wanted` one."""
    before, after = stock.operands[0], stock.result
    assert after
    row, lane = (
        None if want is None else (want + (had or 0) - (got or 0)) % size
        for want, had, got, size in (
            (wanted.row, before.row, after.row, wanted.tile_rows),
            (wanted.lane, before.lane, after.lane, wanted.span),
        )
    )
    for implicit in (before.implicit, NO_DIMENSION, SECOND_MINOR):
        yield wanted._replace(row=row or 0, lane=lane or 0, implicit=implicit)


@lru_cache(CACHE_SIZE)
def _menu(
    infer: Relation,
    order: Relation | None,
    forms: tuple[Form, ...],
    stock: Choice | None,
    layouts: tuple[Layout, ...],
    tilings: tuple[Any, ...],
) -> Menu:
    offers: list[tuple[Any, ...]] = [] if forms else [()]
    for layout in layouts:
        fitted = [_fitted(layout, form) for form in forms]
        if order and stock:
            fitted[1:] = stock.takes[1:]
        if all(fitted):
            offers.append(tuple(fitted))
    if tilings:
        offers = [(*offer, tiles) for tiles in tilings for offer in offers]
    choices = [choose(infer, offer, forms) for offer in offers]
    if order and stock:
        rounding = order(stock.plan.operands[0])
        choices = [c for c in choices if c and order(c.plan.operands[0]) == rounding]
    return Menu([stock, *choices])


class Space:
    def __init__(
        self, flow: Flow, stock: Inference, extra: Mapping[Value, Iterable[Layout]] | None = None
    ) -> None:
        """`extra` are candidates to be had whatever the size of their pool."""
        self.flow, self.stock = flow, stock
        self.stock_choices = {step: inferred_choice(step, stock) for step in flow.steps}
        self._pools = self._tie()
        self._seed(extra or {})
        steps = [node for node in flow.nodes if isinstance(node, Step)]
        for step in reversed(steps):
            self._pull_back(step)
        for step in steps:
            if step.result and not step.transfer.pointwise:
                choices = self._menu(step).choices.values()
                self._add(step.result, [c.plan.result for c in choices if c.plan.result])
        self.menus = {step: self._menu(step) for step in steps}

    def _is_splat(self, value: Value) -> bool:
        return self.stock.layouts[value].is_splat

    def _tie(self) -> dict[Value, dict[Layout, None]]:
        """A splat is tied to nothing: it takes any layout for free."""
        groups = {value: [value] for value in self.stock.layouts}
        for node in self.flow.nodes:
            tied: list[Value | None]
            if isinstance(node, Merge):
                tied = [*node.values, *[edge.operands[0] for edge in node.edges]]
            else:
                tied = [*node.operands, node.result] if node.transfer.pointwise else []
            found = [groups[value] for value in tied if value and not self._is_splat(value)]
            largest = max(found, key=len, default=[])
            for group in found:
                if group is not largest and groups[group[0]] is group:
                    largest += group
                    groups.update(dict.fromkeys(group, largest))
        pools: dict[Value, dict[Layout, None]] = {group[0]: {} for group in groups.values()}
        return {value: pools[group[0]] for value, group in groups.items()}

    def _add(self, value: Value, layouts: Iterable[Layout]) -> None:
        pool = self._pools[value]
        for layout in layouts:
            if len(pool) < POOL_SIZE and not self._is_splat(value):
                pool[layout] = None

    def _seed(self, extra: Mapping[Value, Iterable[Layout]]) -> None:
        for value, layout in self.stock.layouts.items():
            self._pools[value].update(dict.fromkeys((layout, *extra.get(value, ()))))
        for step, choice in self.stock_choices.items():
            for number, value in enumerate(step.operands):
                if choice is None:
                    self._pools[value].update(dict.fromkeys(_rescues(step, value)))
                elif not self._is_splat(value):
                    self._pools[value][choice.takes[number]] = None
        for value in self.stock.layouts:
            self._add(value, _plain_layouts(Form.of(value.type)))

    def _pull_back(self, step: Step) -> None:
        choice = self.stock_choices[step]
        if step.transfer.pointwise or not (choice and step.result and len(step.operands) == 1):
            return
        [value], [form], infer = step.operands, forms_of(step), step.transfer.infer

        def result(layout: Layout) -> Layout | None:
            plan = plan_for(infer, (layout,)) if layout.fits(form) else None
            return plan and plan.result

        reached = {result(layout) for layout in self._pools[value]}
        for wanted in list(self._pools[step.result]):
            if wanted not in reached:
                origins = [x for x in _origins(wanted, choice.plan) if result(x) == wanted]
                self._add(value, origins[:1])

    def pool(self, value: Value) -> tuple[Layout, ...]:
        """Stock's layout first."""
        form = Form.of(value.type)
        fitted = [_fitted(layout, form) for layout in self._pools[value]]
        return tuple(dict.fromkeys([self.stock.layouts[value], *filter(None, fitted)]))

    def _menu(self, step: Step) -> Menu:
        checkpoint()
        transfer, stock = step.transfer, self.stock_choices[step]
        varying = [value for value in step.operands if not self._is_splat(value)]
        layouts = self.pool(varying[0]) if varying and transfer.kind != "unknown" else ()
        if transfer.buffer and step.operands:
            layouts = self.stock.arrivals[step][:1]
        tilings = buffers.tilings(transfer.buffer, self.flow.chip) if transfer.buffer else ()
        return _menu(transfer.infer, transfer.order, forms_of(step), stock, layouts, tilings)
