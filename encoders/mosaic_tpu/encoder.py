"""The Mosaic TPU encoder."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ...solver.budget import Budget
from ...solver.problem import Assignment, Constraint, Variable
from ..encoding import Encoding, Notice, Subject, Wishes
from ..errors import InputError
from ..ir.edits import Edit, SetAttributes
from ..ir.graph import Graph, Value
from . import annotate
from .alternatives import alternatives
from .candidates import Space
from .flow import Flow, is_vector
from .inference import Inference
from .layouts import Form, Layout
from .model import Model, Stated
from .parsing import HAS_LAYOUTS, parse
from .placement import place_pins
from .rescue import rewrite
from .rescue.emitting import MARK
from .rescue.foreseen import foreseen
from .rescue.limits import ANY_OP, LIMITS, limit_of
from .targets import DEFAULT_CHIP, chip_named

__all__ = ["REWRITES", "encode", "parse"]

TARGET = "tilesat.target"
RLIMIT = 400_000


def _refuse_what_libtpu_would(graph: Graph) -> None:
    for op in graph.ops:
        if "out_layout" in op.attributes and op.name != "tpu.assume_layout":
            raise InputError("has_layouts", HAS_LAYOUTS, op.location)
    for value in filter(is_vector, graph.values):
        if Form.of(value.type).bits not in (1, 2, 4, 8, 16, 32) or 0 in value.type.shape:
            detail = f"a TPU has no vectors of {value.type}"
            raise InputError("unsupported_type", detail, value.owner.location)


def _rescue_foreseen(graph: Graph) -> list[Edit]:
    _refuse_what_libtpu_would(graph)
    return rewrite(graph, foreseen(graph))


REWRITES = (_rescue_foreseen,)


class TpuEncoding(Encoding):
    def __init__(self, graph: Graph, wishes: Wishes) -> None:
        named = wishes.target or graph.ops[0].attributes.get(TARGET, DEFAULT_CHIP).strip('"')
        chip = chip_named(named)
        super().__init__(graph, chip.name)
        _refuse_what_libtpu_would(graph)
        self.flow = Flow(graph, chip)
        self.stock = Inference(self.flow).run()
        self._stated = annotate.read_stated(graph, self.stock) if wishes.checking else None
        space = Space(self.flow, self.stock, _by_value(self._stated or {}))
        self.model = Model(space, self._stated, annotate.is_dump(graph))
        if not (wishes.checking or self.stock.refused):
            self.model.keep_stock_before_narrow_masks()
            if wishes.bitwise:
                self.model.keep_stock_before_sums()
        self.problem, self.subjects = self.model.problem, self.model.subjects
        self._rewritten = [op for op in graph.ops if MARK in op.attributes]
        self.baseline, self.rlimit = None if self._rewritten else self.model.baseline, RLIMIT

    def edits(self, assignment: Assignment) -> list[Edit]:
        placed = place_pins(self.model, assignment)
        edits = annotate.edits(self.graph, placed, self.model.choices(assignment))
        edits += [SetAttributes(op.index, {MARK: None}) for op in self._rewritten]
        return [*edits, SetAttributes(0, {TARGET: f'"{self.target}"'})]

    def stated(self) -> Assignment:
        return self.model.assignment(self._stated or annotate.read_stated(self.graph, self.stock))

    def variables(self) -> Iterator[tuple[Variable, Subject]]:
        values = [(variable, Subject(value)) for value, variable in self.model.values.items()]
        uses = [
            (variable, Subject(value, step.op))
            for step, ports in self.model.ports.items()
            for variable, value in zip(ports, step.operands, strict=False)
        ]
        scratch = [(variable, Subject(buffer)) for buffer, variable in self.model.scratch.items()]
        yield from dict.fromkeys([*values, *scratch, *uses])

    def remedies(self, core: Sequence[Constraint]) -> Iterator[Notice]:
        for op in dict.fromkeys(self.graph.ops[constraint.origin.op] for constraint in core):
            if limit := limit_of(op):
                yield Notice(limit.name, limit.fix, op)

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        if isinstance(target, Layout) and None in (target.row, target.lane):
            return "a pin can drop replication, but never add it"
        return "a pin holds a mask only as 32-bit elements" if value.type.bits == 1 else None

    def notices(self, assignment: Assignment | None) -> Iterator[Notice]:
        for function in self.flow.sparsecore:
            message = "a SparseCore kernel has no vector layouts to choose, and is left as it is"
            yield Notice("sparsecore", message, function)
        unknown = {
            s.op.name: s.op for s in reversed(self.flow.steps) if s.transfer.kind == "unknown"
        }
        for name, op in reversed(unknown.items()):
            yield Notice("unknown_op", f"no rule covers this `{name}`: libtpu lays it out", op)
        rules = {f'"{limit.name}"': limit.rule for limit in LIMITS}
        by_line = {
            (op.attributes[MARK], op.location and (op.location.file, op.location.line)): op
            for op in self._rewritten
        }
        for op in by_line.values() if assignment is not None else ():
            rule = rules.get(op.attributes[MARK], ANY_OP.rule)
            yield Notice("rescued", f"{rule}: other ops, with the same result, rescue this one", op)
        for step in self.stock.refused:
            if assignment is not None and self._stated is None:
                message = f"libtpu alone refuses this `{step.op.name}`, and other layouts rescue it"
                yield Notice("rescued", message, step.op)

    def alternatives(self, best: Assignment, count: int, budget: Budget) -> Sequence[Assignment]:
        return alternatives(self.model, best, count, budget)


def _by_value(stated: Stated) -> dict[Value, list[Layout]]:
    layouts: defaultdict[Value, list[Layout]] = defaultdict(list)
    for step, (takes, _) in stated.items():
        for value, layout in zip(step.operands, takes, strict=False):
            if layout.fits(Form.of(value.type)):
                layouts[value].append(layout)
    return layouts


def encode(graph: Graph, wishes: Wishes) -> TpuEncoding:
    return TpuEncoding(graph, wishes)
