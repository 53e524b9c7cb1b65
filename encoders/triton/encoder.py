"""A Triton or Gluon module as a Problem, and the way back."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

from ...solver.budget import Budget, checkpoint
from ...solver.layouts.linear import Conversion
from ...solver.problem import Assignment, Constraint, Variable
from ...solver.verify import is_legal, violations
from ..encoding import Choice, Encoding, Notice, Subject, Wishes
from ..errors import InputError
from ..ir.edits import Edit, SetAttributes
from ..ir.graph import Graph, Op, Value
from ..ir.mlir import Module
from . import advice, edges, footprint, launching, nvidia, rules
from .annotate import annotate
from .attributes import DETAILS, Layout, is_tensor, layout_of, parse_layout
from .bridge import LANGUAGE
from .candidates import Space
from .choice import Chooser
from .constructors import as_python
from .conversions import relayout
from .effects import sees_threads
from .indices.beliefs import may_mislead
from .layouts import linear
from .loading.prospects import prospects
from .miscompiles import require_own_memory
from .model import CONVERT, RULES, Model, has_layout
from .opening import opened
from .ordering.gluon import tie_open_accesses
from .reading import generic_ttgir, split_target, understood
from .reliance import require_proofs
from .rounding import require_same_fusions
from .rules.elementwise import keep_threads
from .targets import Target
from .vendors import find_target

__all__ = ["encode", "nvidia", "parse", "rules"]

REWRITES = (opened,)
RLIMIT = 300_000
"""About a tenth of a second of Z3, after which a legal answer is worth more than the cheapest."""


def parse(source: str | bytes, name: str, target: str | None) -> Module:
    if isinstance(source, bytes):
        raise InputError("parse_error", "Triton's modules are read as text, not as bytecode")
    return Module.parse_foreign(generic_ttgir(source, name, target), name)


def _target(module: Op, asked: str | None) -> Target:
    named = module.attributes.get("ttg.target", "").strip('"')
    if not named and asked is None:
        raise InputError("missing_target", "the module names no target: give one, such as sm_90a")
    target = find_target(named) if asked is None else split_target(asked)[0]
    if named and find_target(named) is not target:
        detail = f"the module was lowered for {find_target(named).name}, not for {target.name}"
        raise InputError("target_mismatch", detail)
    return target


def _unapplied_settings(m: Model) -> Iterator[Notice]:
    if not (m.wishes.lowered and m.wishes.target):
        return
    warps = m.warps(m.graph.ops[0])
    for name, value in split_target(m.wishes.target)[1].items():
        if (name, value) != ("num_warps", warps):
            message = (
                f"{name}={value} cannot apply: the module is already lowered, for {warps} warps. "
                "Send the kernel's .ttir"
            )
            yield Notice("setting_ignored", message)


def _apply_rule(op: Op, m: Model) -> None:
    checkpoint()
    if op.name == "tt.call":
        require_own_memory(op, m)
    if op.results and op.results[0] in m.clones:
        return
    values = [*op.operands, *op.results]
    values += [value for region in op.regions for block in region for value in block.arguments]
    if not any(map(has_layout, values)) and not op.name.endswith(_ALSO_ON_SCALARS):
        return
    if sees_threads(op) and not (m.gluon and op.regions):
        keep_threads(op, m)
    elif found := RULES.find(op.name, m.target.vendor):
        found(op, m)
    else:
        m.notice("unknown_op", f"tilesat has no rule for `{op.name}`, so its layouts stay", op)
    m.keep_layouts(op)


def _differs_between_copies(op: Op) -> bool:
    """Layouts take a scalar, and the copies of an element, to be the same in all threads."""
    if op.regions or not sees_threads(op):
        return False
    used = [value for value in op.results if value.uses]
    forms = [linear(layout_of(v), v.type.shape) if is_tensor(v) else None for v in used]
    return any(form is None or form.copies > 1 for form in forms)


_ALSO_ON_SCALARS = (
    *("tt.load", "tt.store", "atomic_rmw", "atomic_cas"),
    *("tensor_descriptor", "ttg.warp_specialize"),
)


def stated_model(graph: Graph, weight: Callable[[Op], Any]) -> Model:
    """For counting what the module's own layouts do, when ops run as often as `weight` says."""
    m = Model(graph, _target(graph.ops[0], None), Wishes(checking=True), gluon=False)
    m.weight = weight
    for op in graph.ops:
        _apply_rule(op, m)
    edges.connect(m)
    return m


class TritonEncoding(Encoding):
    hints = frozenset(["gluon.set_auto_layout"])
    written_as = MappingProxyType({"tt.make_range": "arange", "tt.splat": "full"})

    def __init__(self, graph: Graph, wishes: Wishes, wide: bool = False) -> None:
        target = _target(graph.ops[0], wishes.target)
        super().__init__(graph, target.name)
        self._open = next((v for v in graph.values if is_tensor(v) and layout_of(v).is_auto), None)
        gluon = self._open is not None or graph.ops[0].attributes.get(LANGUAGE) == '"gluon"'
        op = graph.ops[0]
        with understood(lambda: op):
            self.model = m = Model(graph, target, wishes, gluon=gluon, wide=wide)
            for op in graph.ops:
                _apply_rule(op, m)
            op = graph.ops[0]
            if gluon:
                tie_open_accesses(m)
            edges.connect(m)
            require_proofs(m)
            unsteady = None if gluon or wide else require_same_fusions(m)
        self.problem, self.subjects, self._is_frozen = m.problem, m.subjects, False
        if not gluon and (source := next(filter(_differs_between_copies, graph.ops), None)):
            self._freeze(source, f"`{source.name}` may give threads their own copies of one value")
        elif m.blocks > 1 and not gluon:
            m.families.clear()
            self._freeze(graph.ops[0], "the kernel runs on a cluster of blocks")
        elif unsteady:
            self._freeze(unsteady, "a sum of products must round as stock's does")
        self._space = Space(m)
        if wishes.reswizzle:
            advice.offer_swizzles(m, self._space.group)
        self._space.fill()
        self._stated: list[Hashable] = list(m.stated)
        self._stock: Assignment | None = None
        """Triton's own answer, if it is legal. What a Gluon author wrote is no rival of ours."""
        if self._open is None:
            self.baseline = self._stated
            self.rlimit = RLIMIT if wishes.checking or not gluon else None
        if not gluon and not wishes.checking:
            if broken := violations(self.problem, self._stated):
                origin = broken[0].origin
                message = f"the module's own layouts are not legal: {origin.message}"
                m.notice("illegal_input", message, graph.ops[origin.op])
                if origin.miscompiles:
                    m.mend(graph.ops[origin.op], origin.message)
            else:
                self._stock = self._stated

    def _freeze(self, op: Op, reason: str) -> None:
        m, message = self.model, f"{reason}, so its layouts stay as they are"
        self._is_frozen = True
        for variable in range(len(m.stated)):
            m.keep_layout(op, variable, "stock.kept", message)
        if self._open is None and not m.gluon:
            m.notice("kept", message, op)

    def is_baseline(self, assignment: Assignment) -> bool:
        return not self.model.mends and super().is_baseline(assignment)

    def variables(self) -> Iterator[tuple[Variable, Subject]]:
        m = self.model
        for value, variable in m.values.items():
            yield variable, Subject(value)
        for (op, position), taken in m.uses.items():
            yield taken.variable, Subject(op.operands[position], op)

    def code(self, variable: Variable, candidate: Hashable) -> str:
        assert isinstance(candidate, Layout)
        if variable in self.model.pinned:
            return ""
        return as_python(candidate) if self.model.gluon else str(candidate)

    def remedies(self, core: Sequence[Constraint]) -> Iterator[Notice]:
        broken = dict.fromkeys(
            (constraint.origin.op, constraint.origin.rule) for constraint in core
        )
        broken |= dict.fromkeys(self.model.hopeless)
        found = filter(None, map(self.model.remedies.get, broken))
        return iter({(notice.op, notice.message): notice for notice in found}.values())

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        assert isinstance(source, Layout) and isinstance(target, Layout)
        kind = relayout(source, target, value.type.shape, value.type.bits).kind
        if kind <= Conversion.REGISTERS:
            return None
        where = "lanes" if kind is Conversion.SHUFFLES else "warps"
        return f"elements would move between {where}, which takes a convert_layout"

    def edits(self, assignment: Assignment) -> list[Edit]:
        if self.is_baseline(assignment):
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
        yield from _unapplied_settings(m)
        yield from (n for n in m.notices.values() if assignment is not None or n.code != "mended")
        if assignment is not None and m.checking:
            yield from advice.bank_conflicts(m, self._space.group, assignment)
        if assignment is not None and m.wide and m.wishes.repair:
            yield from edges.repairs(m, assignment)
        if assignment is not None and (overflow := footprint.overflow(m, assignment)):
            yield Notice("does_not_fit", *overflow)

    def figures(self, assignment: Assignment) -> dict[str, Any]:
        m = self.model
        return {
            "shared": footprint.shared_bytes(m, assignment),
            "shared_limit": m.target.shared_bytes,
            "shared_allowance": footprint.allowance(m),
            **({"questions": asked} if (asked := len(m.audit.prover.answers)) else {}),
            **({"misleading_ops": self._misleading_ops} if m.gluon else {}),
            **(
                prospects(m, self._stock, assignment) if self._stock and not self._is_frozen else {}
            ),
            **(launching.facts(m) if m.wishes.alternatives else {}),
        }

    @property
    def _misleading_ops(self) -> int:
        """Those that Gluon's passes, by folding, may turn into one that Triton gets wrong."""
        ops, true = self.graph.ops, self.model.alignment
        shuffles = sum(op.name == CONVERT and op.result.type.bits <= 8 for op in ops)
        return shuffles + sum(may_mislead(op, true) for op in ops)

    @cached_property
    def _chooser(self) -> Chooser | None:
        return None if self._stock is None else Chooser(self.model, self._space.group, self._stock)

    def choose(self, best: Assignment, budget: Budget) -> Choice | None:
        choice = self._chooser.choose(best, budget) if self._chooser else None
        return choice._replace(reason=None) if choice and self.model.mends else choice

    def speedup(self, assignment: Assignment) -> float | None:
        return self._chooser.speedup(assignment) if self._chooser else None

    def alternatives(self, best: Assignment, count: int, budget: Budget) -> Sequence[Assignment]:
        if not (chooser := self._chooser):
            written = self.baseline is not None and is_legal(self.problem, self._stated)
            chooser = Chooser(self.model, self._space.group, self._stated if written else best)
        return chooser.alternatives(best, count, budget)

    def widened(self) -> Encoding | None:
        """For layouts that are left open or would be wrong, and for fixes of an author's."""
        m = self.model
        if m.wide or self._stock is not None:
            return None
        return TritonEncoding(self.graph, m.wishes, wide=True)

    def candidate(self, variable: Variable, name: str) -> Hashable | None:
        """By its short name, with or without its details, or by any spelling of the same form."""
        values, short = self.problem.domains[variable].values, name.strip().casefold()
        found = super().candidate(variable, name) or next(
            (v for v in values if DETAILS.sub("", str(v)).casefold() == short), None
        )
        if found is None and variable in self.subjects:
            form = partial(linear, shape=self.subjects[variable].value.type.shape)
            if wanted := form(parse_layout(name.strip())):
                return next((v for v in values if form(v) == wanted), None)
        return found


def encode(graph: Graph, wishes: Wishes) -> Encoding:
    return TritonEncoding(graph, wishes)
