"""What to ask of Z3, and when: the shapes, slices and transfers of each group of values that must
agree, and how far its layouts are from the least that its transfers cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import gcd, prod

from ...solver.problem import Assignment, Domain, Variable
from ...solver.search.presolve import Classes, Network, simplify
from ..ir.graph import Op, Type
from . import targets
from .layouts import THREADS, Shape, Tiled
from .model import ONLY_SPLAT, Model
from .refs import PLAIN
from .rules.memory import cheapest, wish_of
from .rules.shapes import slice_cuts
from .scratch import wants_scratch
from .synthesis import Demand, Traffic
from .transfers import least_cost

_SLICE = "_strided_slice"
_MOST_TILES, _MOST_TRAFFIC, _LARGEST_SIDE = 4, 4, 1 << 11
_LIKELIEST_VECTORS, _MOST_RESULTS = 3, 8


def _buffer_options(m: Model, vectors: dict[Variable, Type]) -> dict[Variable, Domain]:
    """The transforms that each buffer may take, whatever the registers do."""
    domains = dict(enumerate(m.problem.domains))
    terms = [c[:2] for c in m.problem.constraints if vectors.keys().isdisjoint(c.scope)]
    simplified = simplify(Network(domains, terms))
    if simplified is None:
        return domains
    network, names = simplified
    return {variable: network.domains[name] for variable, name in names.items()}


def _largest_tiles(shapes: list[Shape]) -> list[Shape]:
    """For each rank the tile that fits all shapes, then each shape's own. Highest rank first."""
    tiles = [tuple(gcd(n, _LARGEST_SIDE) for n in shape) for shape in shapes if shape]
    tiles = sorted(dict.fromkeys(tiles), key=len, reverse=True)
    ranks = dict.fromkeys(map(len, tiles))
    common = [tuple(map(gcd, *(t for t in tiles if len(t) == rank))) for rank in ranks]
    return list(dict.fromkeys(common[:1] + tiles[:1] + common[1:] + tiles[1:]))[:_MOST_TILES]


@dataclass
class _Group:
    types: list[Type] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    """Its transfers, and the ops whose first operand is in it."""
    anchored: bool = False
    hinted: bool = False


def _group_demands(m: Model, group: _Group, options: dict[Variable, Domain]) -> Iterator[Demand]:
    """The largest tile first, and for each the longest vector first."""
    shapes = [type.shape for type in group.types]
    shapes += [slice_cuts(op) for op in group.ops if op.name.endswith(_SLICE)]
    sites = [(op, *m.transfers[op][1:]) for op in group.ops if op in m.transfers]
    widths = [type.bits for type in group.types if type.bits > 1] or [32]
    moved = min((site.ref.bits for _, _, site in sites), default=max(widths))
    vectors = [v for v in (1, 2, 4, 8, 16) if v * min(widths) >= 8]
    vectors = [v for v in vectors if v * moved <= 8 * targets.VECTOR_BYTES] or vectors[:1]
    traffic = dict.fromkeys(
        Traffic(site.ref, options[buffer].values, bool(wish_of(op)))
        for op, buffer, site in sites
        if buffer is not None
    )
    reductions = [op for op in group.ops if op.name == "vector.multi_reduction"]
    in_global_memory = any(buffer is None for _, buffer, _ in sites)
    for tile in _largest_tiles(shapes):
        seen = sorted(
            (t for t in traffic if len(t.ref.shape) == len(tile)), key=lambda t: -t.optimized
        )
        minor_axes = {
            site.ref.minor_axis for _, _, site in sites if len(site.ref.shape) == len(tile)
        }
        along = [
            (axis - len(tile), op)
            for op in reductions
            for axis in op.integers("reduction_dims")
            if len(op.operands[0].type.shape) == len(tile)
        ]
        lengths = {axis: op.operands[0].type.shape[axis] for axis, op in along}
        unaided = {axis for axis, op in along if not wants_scratch(op) or op in m.scratch.shared}
        confined = tuple(axis for axis in sorted(unaided) if tile[axis] > 1)
        longest = max(lengths.values(), default=1)
        reduced = tuple(
            min(longest // lengths[axis], _MOST_RESULTS) if axis in lengths else 0
            for axis in range(-len(tile), 0)
        )
        wishes = tuple(seen[:_MOST_TRAFFIC]), reduced, in_global_memory, confined
        for vector in reversed(vectors):
            for axis in sorted(minor_axes | {-1}, reverse=True) if vector > 1 else [-1]:
                if vector <= tile[axis]:
                    yield Demand(tile, axis, vector, *wishes)


class Groups:
    def __init__(self, m: Model, ops: list[Op]) -> None:
        self._m, self._ops = m, ops

    @cached_property
    def _vectors(self) -> dict[Variable, Type]:
        m = self._m
        vectors = {v: value.type for value, v in m.values.items() if value.type.kind == "vector"}
        for (op, position), variable in m.uses.items():
            if op.operands[position].type.kind == "vector":
                vectors.setdefault(variable, op.operands[position].type)
        return vectors

    @cached_property
    def _groups(self) -> list[_Group]:
        m, vectors = self._m, self._vectors
        classes = Classes(vectors)
        for scope, _, _ in m.problem.constraints:
            if len(scope) == 2 and scope[0] in vectors and scope[1] in vectors:
                classes.join(*scope)
        roots, groups = classes.roots(), defaultdict[Variable, _Group](_Group)
        stored = {layout for layout, _, _ in m.transfers.values()}
        for variable, type in vectors.items():
            if m.problem.domains[variable] is not ONLY_SPLAT or variable in stored:
                group = groups[roots[variable]]
                group.types.append(type)
                group.anchored |= variable in m.anchors
                group.hinted |= variable in m.hinted
        for op in self._ops:
            taken = m.transfers[op][0] if op in m.transfers else m.uses.get((op, 0))
            if taken in roots and roots[taken] in groups:
                groups[roots[taken]].ops.append(op)
        return list(groups.values())

    @cached_property
    def _options(self) -> dict[Variable, Domain]:
        return _buffer_options(self._m, self._vectors)

    def _free(self) -> list[_Group]:
        return [group for group in self._groups if not (group.anchored or group.hinted)]

    @cached_property
    def _free_ops(self) -> set[Op]:
        return {op for group in self._free() for op in group.ops}

    def is_tied(self, op: Op) -> bool:
        """Whether an annotation or an instruction has a say in a transfer's layout."""
        return op not in self._free_ops

    def have_slack(self, answer: Assignment) -> bool:
        """Whether a new layout could save more than a few instructions. A strided layout whose
        transfers waste nothing is as good as any."""
        m = self._m

        def is_slack(op: Op) -> bool:
            if op not in m.transfers:
                return op.name == "vector.multi_reduction"
            layout, buffer, site = m.transfers[op]
            transforms = PLAIN if buffer is None else answer[buffer]
            found = cheapest(answer[layout], transforms, site, site.shared and wish_of(op))
            if found is None or not isinstance(answer[layout], Tiled):
                return bool(found and found.excess)
            return found.cost > least_cost(site)

        slack = set(filter(is_slack, self._ops))
        return bool(slack) and not slack.isdisjoint(self._free_ops)

    def likeliest(self, tied_too: bool) -> list[Demand]:
        """For each group's largest tile, the longest vectors that leave no thread idle."""
        found: list[Demand] = []
        for group in self._groups if tied_too else self._free():
            every = list(_group_demands(self._m, group, self._options))
            first = [demand for demand in every if demand.largest_tile == every[0].largest_tile]
            filling = [d for d in first if prod(d.largest_tile) >= THREADS * d.vector]
            found += filling[:_LIKELIEST_VECTORS] or first[-1:]
        return list(dict.fromkeys(found))

    def demands(self, anchored_too: bool) -> list[Demand]:
        """A group that an MMA ties down can use no new layout, short of a repair. Nor can one with
        a hint, but a conflict names the hint only if there are layouts that it rules out."""
        found: list[Demand] = []
        for group in self._groups:
            every = _group_demands(self._m, group, self._options)
            if anchored_too or not group.anchored:
                found += every
            elif any(op.name.endswith(_SLICE) for op in group.ops):
                # One layout that suits its slices lets a conflict name what ties the group down.
                found += islice(every, 1)
        return list(dict.fromkeys(found))
