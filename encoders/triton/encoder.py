"""A Triton or Gluon module as a Problem, and the way back."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from ...solver.layouts.linear import Conversion
from ...solver.problem import Assignment, Variable
from ..edits import Edit, SetAttributes
from ..encoding import Encoding, Notice, Subject, Wishes
from ..errors import InputError
from ..graph import Graph, Op, Value
from ..mlir import Module
from . import advice, nvidia, rules
from .alternatives import distinct_answers
from .annotate import annotate
from .attributes import Layout, is_tensor, layout_of, parse_layout
from .bridge import LANGUAGE
from .candidates import Space
from .costs import relayout
from .layouts import linear
from .margin import demand_margin
from .model import Model, has_layout
from .ordering import keep_order
from .reading import generic_ttgir, split_target
from .registry import rule_for
from .targets import Target, find_target

__all__ = ["encode", "nvidia", "parse", "rules"]

RLIMIT = 300_000
"""About a tenth of a second of Z3. Stock's answer is there to fall back on."""


def parse(source: str | bytes, name: str, target: str | None) -> Module:
    if isinstance(source, bytes):
        raise InputError("parse_error", "Triton's modules are read as text, not as bytecode")
    return Module.parse(generic_ttgir(source, name, target), name, dialects=(), foreign=True)


def _target(module: Op, asked: str | None) -> Target:
    named = module.attributes.get("ttg.target", "").strip('"')
    if not named and asked is None:
        raise InputError("missing_target", "the module names no target: give one, such as sm_90a")
    target = find_target(named) if asked is None else split_target(asked)[0]
    if named and find_target(named) is not target:
        detail = f"the module was lowered for {find_target(named).name}, not for {target.name}"
        raise InputError("target_mismatch", detail)
    return target


def _apply_rule(op: Op, m: Model) -> None:
    if op.results and op.results[0] in m.clones:
        return
    values = [*op.operands, *op.results]
    values += [value for region in op.regions for block in region for value in block.arguments]
    if not any(map(has_layout, values)) and not op.name.endswith(_ALSO_ON_SCALARS):
        return
    if found := rule_for(op.name, m.target.vendor):
        found(op, m)
    else:
        m.notice("unknown_op", f"tilesat has no rule for `{op.name}`, so its layouts stay", op)
    m.keep(op)


_ALSO_ON_SCALARS = ("tt.load", "tt.store", "atomic_rmw", "atomic_cas", "tensor_descriptor")


class TritonEncoding(Encoding):
    hints = frozenset(["gluon.set_auto_layout"])

    def __init__(self, graph: Graph, wishes: Wishes, wide: bool = False) -> None:
        target = _target(graph.ops[0], wishes.target)
        super().__init__(graph, target.name)
        self._open = next((v for v in graph.values if is_tensor(v) and layout_of(v).is_auto), None)
        gluon = self._open is not None or graph.ops[0].attributes.get(LANGUAGE) == '"gluon"'
        op = graph.ops[0]
        try:
            self.model = m = Model(graph, target, wishes, gluon=gluon, wide=wide)
            for op in graph.ops:
                _apply_rule(op, m)
            op = graph.ops[0]
            frozen_by = keep_order(m)
            m.connect()
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, StopIteration) as error:
            # No verifier has seen the ops of a module in generic form.
            detail = f"`{op.name}` is malformed: {type(error).__name__}: {error}"
            raise InputError("invalid_module", detail, op.location) from error
        self.problem, self.subjects = m.problem, m.subjects
        if frozen_by and not gluon:
            self._freeze(
                frozen_by,
                "the kernel reads from other threads what it has written, with no barrier",
            )
        elif graph.ops[0].attributes.get("ttg.num-ctas", "1 :").partition(" ")[0] != "1":
            m.suggestions.clear()
            self._freeze(graph.ops[0], "the kernel runs on a cluster of blocks")
        self._space = Space(m)
        if wishes.reswizzle:
            advice.offer_swizzles(m, self._space.group)
        self._space.fill()
        self._stated: list[Hashable] = list(m.stated)
        if self._open is None:
            self.baseline = self._stated
            group = self._space.group
            if wishes.checking or (not gluon and demand_margin(m, group, self._stated, RLIMIT)):
                self.rlimit = RLIMIT

    def _freeze(self, op: Op, reason: str) -> None:
        m, message = self.model, f"{reason}, so its layouts stay as they are"
        for variable in range(len(m.stated)):
            m.hold(op, variable, "stock.kept", message)
        if self._open is None and not m.gluon:
            m.notice("kept", message, op)

    def variables(self) -> Iterator[tuple[Variable, Subject]]:
        m = self.model
        for value, variable in m.given.items():
            yield variable, Subject(value)
        for (op, position), taken in m.taken.items():
            yield taken.variable, Subject(op.operands[position], op)

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        assert isinstance(source, Layout) and isinstance(target, Layout)
        kind = relayout(source, target, value.type.shape, value.type.bits).kind
        if kind <= Conversion.REGISTERS:
            return None
        where = "lanes" if kind is Conversion.SHUFFLES else "warps"
        return f"elements would move between {where}, which takes a convert_layout"

    def edits(self, assignment: Assignment) -> list[Edit]:
        if self.baseline is not None and list(assignment) == list(self.baseline):
            return []
        marks = [SetAttributes(0, {LANGUAGE: '"gluon"'})] if self.model.gluon else []
        return [*marks, *annotate(self.model, assignment)]

    def stated(self) -> Assignment:
        if self._open is not None:
            detail = f"this tensor ({self._open.type}) has no layout yet: solve the module first"
            raise InputError("missing_layouts", detail, self._open.owner.location)
        return self._stated

    def notices(self, assignment: Assignment | None) -> Iterator[Notice]:
        m = self.model
        yield from m.notices.values()
        if assignment is not None and m.checking:
            yield from advice.bank_conflicts(m, self._space.group, assignment)
        if assignment is not None and m.wide and m.wishes.repair:
            yield from m.repairs(assignment)

    def alternatives(self, best: Assignment, count: int) -> Sequence[Assignment]:
        return distinct_answers(self.model, self._space.group, best, self.baseline, count)

    def widened(self) -> Encoding | None:
        if self.model.wide or self._open is None:
            return None
        return TritonEncoding(self.graph, self.model.wishes, wide=True)

    def candidate(self, variable: Variable, name: str) -> Hashable | None:
        """By its short name, or by any spelling of the same linear layout."""
        found = super().candidate(variable, name)
        if found is None and variable in self.subjects:
            form = partial(linear, shape=self.subjects[variable].value.type.shape)
            if wanted := form(parse_layout(name.strip())):
                return next(
                    (v for v in self.problem.domains[variable].values if form(v) == wanted), None
                )
        return found


def encode(graph: Graph, wishes: Wishes) -> Encoding:
    return TritonEncoding(graph, wishes)
