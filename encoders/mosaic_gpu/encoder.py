"""A Mosaic GPU module as a Problem, over a search space that widens while there is no answer."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto

from ...solver.problem import Assignment, Constraint, Variable
from ...solver.verify import is_legal
from ..encoding import Encoding, Hint, Notice, Subject, Wishes
from ..errors import InputError
from ..ir.edits import Edit
from ..ir.graph import Graph, Op, Value
from ..nvidia import Chip
from . import annotate
from .alignment import require_alignment
from .attributes import CASTS
from .candidates import gather, padding
from .demands import Groups
from .hints import hints
from .launch import Launch
from .layouts import SPLAT, Strided, Tiled
from .model import Mode, Model
from .offsets import Offsets
from .parsing import parse
from .refs import Transforms, kind_of
from .relayouts import buffer_bytes, in_registers
from .releases import release_of
from .repair import largest_trip
from .rewrites import REWRITES, SPEEDUPS
from .rewrites.slices import fine_slices
from .rows import inherited_tiles, row_layouts
from .rules import RULES
from .rules.matmul import protect_accumulators
from .rules.views import buffer_name
from .scratch import Scratch, crosses_warps, reduced_axes, wants_scratch
from .spelling import as_python
from .synthesis import Demand, synthesise
from .targets import find_target

__all__ = ["REWRITES", "encode", "parse"]

_MALFORMED = (ValueError, KeyError, IndexError, ZeroDivisionError, StopIteration)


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
            detail = f"tilesat cannot read this {op.name}: {error}"
            raise InputError("invalid_module", detail, op.location) from error
    protect_accumulators(m)


def _room(launch: Launch | None, target: Chip, values: Iterable[Value]) -> int:
    """The bytes of the largest of these that can pass through shared memory."""
    types = {v.type for v in values if v.type.kind == "vector" and v.type.bits >= 4}
    sizes = (buffer_bytes(type.shape, type.bits) for type in types)
    return largest_trip(launch, target, sizes) if launch else 0


def _crossing(stated: list[annotate.Stated]) -> list[Op]:
    """The reductions that go through their scratch in the layouts that they have."""
    return [
        op
        for op, side, position, layout in stated
        if wants_scratch(op) and (side, position) == ("in", 0)
        if isinstance(layout, Strided | Tiled) and crosses_warps(layout, reduced_axes(op))
    ]


class Space(Enum):
    NAMED = auto()
    TAILORED = auto()
    """With the few new layouts that are likeliest to be best."""
    SYNTHESISED = auto()
    REPAIRED = auto()
    REPAIRED_AND_SYNTHESISED = auto()
    FRAGMENT = auto()
    """A module with no gpu.launch is never lowered, so the lowering's limits need not stop it."""


_NARROW = (Space.NAMED, Space.TAILORED, Space.REPAIRED)
_REPAIRING = (Space.REPAIRED, Space.REPAIRED_AND_SYNTHESISED)


class MosaicGpuEncoding(Encoding):
    hints = frozenset(CASTS)
    speedups = SPEEDUPS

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
        stated = list((annotate.read_stated if wishes.checking else annotate.earlier_answer)(ops))
        written = [s.annotation for s in stated if not isinstance(s.annotation, ValueError)]
        offsets, wide = Offsets(), space not in _NARROW
        try:
            pool = gather(ops, target, offsets, [*written, *inherited_tiles(ops)], extra, wide)
            reductions = _crossing(stated) if wishes.checking else [*filter(wants_scratch, ops)]
            scratch = Scratch(graph.ops, reductions, None if wishes.checking else target)
        except _MALFORMED as error:
            raise InputError("invalid_module", f"tilesat cannot read an op: {error}") from error
        self.launch = scratch.enlarged if space in _REPAIRING else None
        spare = _room(
            self.launch, target, (v for op in ops for v in op.results) if self.launch else ()
        )
        operands = () if wishes.checking else (op.operands[0] for op in reductions)
        mode = Mode(
            wishes.checking,
            spare,
            space is not Space.FRAGMENT,
            release_of(graph.ops[0].attributes),
            spare if self.launch else _room(scratch.enlarged, target, operands),
        )
        self.model = m = Model(pool, target, mode, offsets, scratch)
        self.problem, self._groups = m.problem, Groups(m, ops)
        _apply_rules(ops, m)
        if mode.lowering and not wishes.checking:
            require_alignment(m, self._groups.is_tied)
        self._stated = annotate.stated_assignment(m, stated) if stated else None
        if self._stated and not wishes.checking and is_legal(self.problem, self._stated):
            self.baseline = self._stated
        self.subjects = {v: Subject(op.operands[i], op) for (op, i), v in m.uses.items()}
        self.subjects |= {variable: Subject(value) for value, variable in m.values.items()}

    def may_improve(self, best: Assignment) -> bool:
        return self.space is Space.NAMED and self._groups.have_slack(best)

    def widened(self) -> Encoding | None:
        if self.space is Space.NAMED and (likeliest := self._groups.likeliest(tied_too=False)):
            return self._over(Space.TAILORED, likeliest)
        if self.space in (Space.NAMED, Space.TAILORED):
            return self._over(Space.SYNTHESISED, self._groups.demands(anchored_too=False))
        if self.space is Space.REPAIRED:
            return self._over(
                Space.REPAIRED_AND_SYNTHESISED, self._groups.demands(anchored_too=True)
            )
        if self.space is not Space.SYNTHESISED:
            return None
        if not any(op.name == "gpu.launch" for op in self.graph.ops):
            return self._over(Space.FRAGMENT)
        return self.repaired() if self.wishes.repair else None

    def repaired(self) -> Encoding | None:
        """Any value may then convert, which is quick to solve only among few candidates."""
        if self.space is not Space.SYNTHESISED:
            return None
        return self._over(Space.REPAIRED, self._groups.likeliest(tied_too=True))

    def _over(self, space: Space, demands: Sequence[Demand] = ()) -> Encoding:
        earlier = () if space is Space.REPAIRED else self.extra
        extra = [*earlier, *filter(None, map(synthesise, demands))]
        if self.space is Space.NAMED:
            extra += row_layouts(site for _, _, site in self.model.transfers.values())
        wider = MosaicGpuEncoding(self.graph, self.wishes, self.ops, space, extra)
        wider.syntheses = self.syntheses + len(demands)
        return wider

    def edits(self, assignment: Assignment) -> list[Edit]:
        return annotate.edits(self.graph, self.ops, self.model, assignment)

    def stated(self) -> Assignment:
        if self._stated is None and self.ops:
            raise InputError("not_annotated", "the module has no layouts; solve it first")
        return self._stated or []

    def notices(self, assignment: Assignment | None) -> Iterator[Notice]:
        if assignment is None:
            return
        if self.wishes.bitwise:
            message = "only the hook knows JAX's own layouts, so these may round sums differently"
            yield Notice("bitwise", message)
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

    def code(self, variable: Variable, candidate: Hashable) -> str:
        subject = self.subjects.get(variable)
        return as_python(candidate, subject.value.type.shape if subject else ())

    def source_hints(self, assignment: Assignment) -> Iterable[Hint]:
        m = self.model
        for op in (*annotate.exchanges(m, assignment), *annotate.moved_scratch(m, assignment)):
            detail = (
                "no hints can do it, since this reduction needs memory that JAX does not give it"
            )
            raise InputError("bad_request", detail, op.location)
        return hints(m, assignment)

    def remedies(self, core: Sequence[Constraint]) -> Iterator[Notice]:
        """A slice finer than any tile is mended by going through memory, and a size that the
        threads cannot share by padding, whatever else stands."""
        # One element of a computed value leaves its neighbours unrewritten, and the core with them.
        named = {constraint.origin.op for constraint in core}
        for cut in fine_slices(self.graph):
            if cut.index in named or cut.result.type.size == 1:
                message = "store the value in a plgpu.SMEM buffer, and index that reference instead"
                yield Notice("slicing", message, cut)
                break
        subjects = filter(
            None, (self.subjects.get(v) for constraint in core for v in constraint.scope)
        )
        types = {value.type: value.owner for value, _ in subjects if value.type.kind == "vector"}
        for type, op in types.items():
            if padded := padding(type.shape):
                wanted = "x".join(map(str, padded))
                yield Notice("padding", f"pad the {type} value to {wanted}, and mask the rest", op)
                return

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
        op = self.graph.ops[constraint.origin.op]
        if not constraint.origin.annotation or op.name != "mosaic_gpu.with_transforms":
            return None
        spelled = self.code(constraint.scope[0], assignment[constraint.scope[0]])
        return f"give {buffer_name(op.operands[0], self.model)} transforms={spelled}"
