"""A Mosaic GPU module as a Problem, over a search space that widens while there is no answer."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto

from ...solver.problem import Assignment, Constraint, Variable
from ...solver.verify import is_legal
from ..edits import Edit
from ..encoding import Encoding, Notice, Subject, Wishes
from ..errors import InputError
from ..graph import Graph, Op, Value
from ..mlir import Module
from . import annotate
from .attributes import CASTS
from .candidates import gather
from .demands import demands
from .layouts import SPLAT, Strided, Tiled
from .model import Mode, Model
from .offsets import Offsets
from .refs import Transforms, kind_of
from .relayouts import buffer_bytes, in_registers
from .repair import Launch, find_launch
from .rules import RULES
from .rules.matmul import protect_accumulators
from .rules.views import buffer_name
from .synthesis import synthesise
from .targets import Target, find_target

_GENERIC = re.compile(r'"(builtin\.module|func\.func)"\(')
_STRICT_CAST = re.compile(r'layout_cast".*\bstrict\b(?! = false)')
_OTHER_VERSION = re.compile(r"unregistered operation|invalid properties|unknown attribute")
_MALFORMED = (ValueError, KeyError, IndexError, ZeroDivisionError, StopIteration)


def parse(source: str | bytes, name: str, target: str | None) -> Module:
    """Two kinds of generic text are read unverified: that of another version of JAX, which the
    installed one would refuse or silently strip, and a fragment with no gpu.launch."""
    text = source if isinstance(source, str) and _GENERIC.search(source) else ""
    if not ("strict" in text and _STRICT_CAST.search(text)):
        try:
            return Module.parse(source, name, dialects=["mosaic_gpu"])
        except InputError as error:
            is_fragment = '"gpu.launch"' not in text and error.code != "unknown_dialect"
            if not text or not (is_fragment or _OTHER_VERSION.search(error.detail)):
                raise
    return Module.parse(text, name, dialects=["mosaic_gpu"], verify=False)


def encode(graph: Graph, wishes: Wishes) -> Encoding:
    return MosaicGpuEncoding(graph, wishes, _ops_with_layouts(graph), Space.NAMED)


def _ops_with_layouts(graph: Graph) -> list[Op]:
    """A custom_primitive's body is lowered already."""
    indices: set[int] = set()
    for value in graph.values:
        if kind_of(value.type):
            indices.update([op.index for op, _ in value.uses])
            if not value.is_argument:
                indices.add(value.owner.index)
    ops = [graph.ops[index] for index in sorted(indices)]
    opaque = {op for op in graph.ops if op.name == "mosaic_gpu.custom_primitive"}
    return [op for op in ops if opaque.isdisjoint(op.ancestors())] if opaque else ops


def _apply_rules(ops: list[Op], m: Model) -> None:
    for op in ops:
        if op.name not in RULES:
            raise InputError("unsupported_op", f"there is no rule for {op.name}", op.location)
        try:
            RULES[op.name](op, m)
        except _MALFORMED as error:
            detail = f"{op.name} is malformed: {error}"
            raise InputError("invalid_module", detail, op.location) from error
    protect_accumulators(m)


def _largest_repair(launch: Launch | None, ops: list[Op], target: Target) -> int:
    if launch is None:
        return 0
    types = {v.type for op in ops for v in op.results if v.type.kind == "vector"}
    return launch.largest_trip(
        target, (buffer_bytes(t.shape, t.bits) for t in types if t.bits >= 4)
    )


class Space(Enum):
    NAMED = auto()
    SYNTHESISED = auto()
    REPAIRED = auto()
    REPAIRED_AND_SYNTHESISED = auto()
    FRAGMENT = auto()
    """A module with no gpu.launch is never lowered, so the lowering's limits need not stop it."""


_REPAIRING = (Space.REPAIRED, Space.REPAIRED_AND_SYNTHESISED)


class MosaicGpuEncoding(Encoding):
    hints = frozenset(CASTS)

    def __init__(
        self,
        graph: Graph,
        wishes: Wishes,
        ops: list[Op],
        space: Space,
        extra: Sequence[Tiled] = (),
    ) -> None:
        target = find_target(wishes.target, graph.ops[0])
        super().__init__(graph, str(target))
        self.wishes, self.ops, self.space, self.extra = wishes, ops, space, extra
        self.launch = find_launch(list(graph.ops)) if space in _REPAIRING else None
        mode = Mode(
            wishes.checking, _largest_repair(self.launch, ops, target), space is not Space.FRAGMENT
        )
        stated = list((annotate.read_stated if wishes.checking else annotate.earlier_answer)(ops))
        written = [s.annotation for s in stated if not isinstance(s.annotation, ValueError)]
        offsets, wide = Offsets(), space not in (Space.NAMED, Space.REPAIRED)
        try:
            pool = gather(ops, target, offsets, written, extra, wide)
        except _MALFORMED as error:
            raise InputError("invalid_module", f"an op is malformed: {error}") from error
        self.model = m = Model(self.problem, pool, target, mode, offsets)
        _apply_rules(ops, m)
        self._stated = annotate.stated_assignment(m, stated) if stated else None
        if self._stated and not wishes.checking and is_legal(self.problem, self._stated):
            self.baseline = self._stated
        self.subjects = {v: Subject(op.operands[i], op) for (op, i), v in m.uses.items()}
        self.subjects |= {variable: Subject(value) for value, variable in m.values.items()}

    def widened(self) -> Encoding | None:
        if self.space is Space.NAMED:
            return self._over(Space.SYNTHESISED)
        if self.space is Space.REPAIRED:
            return self._over(Space.REPAIRED_AND_SYNTHESISED)
        if self.space is not Space.SYNTHESISED:
            return None
        if not any(op.name == "gpu.launch" for op in self.graph.ops):
            return self._over(Space.FRAGMENT)
        return self._over(Space.REPAIRED) if self.wishes.repair else None

    def _over(self, space: Space) -> Encoding:
        extra = list(self.extra)
        if space in (Space.SYNTHESISED, Space.REPAIRED_AND_SYNTHESISED):
            wanted = demands(self.model, self.ops, anchored_too=space is not Space.SYNTHESISED)
            extra += filter(None, map(synthesise, wanted))
        return MosaicGpuEncoding(self.graph, self.wishes, self.ops, space, extra)

    def edits(self, assignment: Assignment) -> list[Edit]:
        return annotate.edits(self.graph, self.ops, self.model, self.launch, assignment)

    def stated(self) -> Assignment:
        if self._stated is None and self.ops:
            raise InputError("not_annotated", "the module has no layouts; solve it first")
        return self._stated or []

    def notices(self, assignment: Assignment | None) -> Iterator[Notice]:
        if assignment is None:
            return
        if self.space is Space.FRAGMENT:
            message = (
                "this fragment has no gpu.launch; in a kernel, JAX could not lower these layouts"
            )
            yield Notice("not_lowerable", message)
        for relayout in annotate.relayouts(self.model, assignment) if self.launch else ():
            if self.launch and relayout.smem_bytes:
                size = relayout.smem_bytes * self.launch.warpgroups
                yield Notice(
                    "repair",
                    f"converted {relayout.value.type} from {relayout.source} to {relayout.target}"
                    f" through {size} bytes of shared memory",
                    relayout.uses[0][0],
                )

    def variables(self) -> Iterable[tuple[Variable, Subject]]:
        yield from ((v, Subject(value)) for value, v in self.model.values.items())
        yield from ((v, Subject(op.operands[i], op)) for (op, i), v in self.model.uses.items())

    def family(self, candidates: Sequence[Hashable]) -> str | None:
        if all(isinstance(c, Tiled) for c in candidates):
            return "a tiled layout"
        if all(isinstance(c, Strided) for c in candidates):
            return "a strided layout"
        if all(isinstance(c, Transforms) and c.tiling for c in candidates):
            return "a tiled buffer"
        return None

    def obstacle(self, value: Value, source: Hashable, target: Hashable) -> str | None:
        if self.launch:
            return None
        if target is SPLAT:
            return "only a uniform value can be a splat"
        if not (isinstance(source, Tiled) and isinstance(target, Tiled)):
            return "a strided layout converts to and from no other"
        widths = [b for b in (4, 8, 16, 32) if in_registers(source, target, value.type.shape, b)]
        if widths:
            return f"that conversion shuffles elements of {' or '.join(map(str, widths))} bits only"
        return None

    def advice(self, constraint: Constraint, assignment: Assignment) -> str | None:
        if constraint.origin.rule != "with_transforms":
            return None
        op = self.graph.ops[constraint.origin.op]
        parts = str(assignment[constraint.scope[0]]).split(" + ")
        spelled = "" if parts == ["no transforms"] else ", ".join(parts) + "," * (len(parts) == 1)
        return f"give {buffer_name(op.operands[0], self.model)} transforms=({spelled})"
