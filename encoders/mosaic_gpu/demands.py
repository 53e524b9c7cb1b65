"""What to ask of Z3 when no named layout fits: the shapes, slices and transfers of each group of
values that must agree."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from math import gcd

from ...solver.presolve import Classes, Network, simplify
from ...solver.problem import Domain, Variable
from ..graph import Op, Type
from . import targets
from .layouts import Shape
from .model import ONLY_SPLAT, Model
from .rules.memory import wish_of
from .rules.shapes import slice_cuts
from .synthesis import Demand, Traffic

_ANCHORS = ("layout_cast", "custom_primitive", "wgmma.", "mma.", "tmem.transfer", "tma.indices")
_SLICE = "_strided_slice"
_MOST_TILES, _MOST_TRAFFIC, _LARGEST_SIDE = 4, 4, 1 << 11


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


def _group_demands(
    m: Model, types: list[Type], ops: list[Op], options: dict[Variable, Domain]
) -> Iterator[Demand]:
    shapes = [type.shape for type in types]
    shapes += [slice_cuts(op) for op in ops if op.name.endswith(_SLICE)]
    widths = [type.bits for type in types if type.bits > 1] or [32]
    vectors = [v for v in (1, 2, 4, 8, 16) if v * min(widths) >= 8]
    vectors = [v for v in vectors if v * max(widths) <= 8 * targets.VECTOR_BYTES] or vectors[:1]
    sites = [(op, *m.transfers[op][1:]) for op in ops if op in m.transfers]
    traffic = dict.fromkeys(
        Traffic(site.ref, options[buffer].values, bool(wish_of(op)))
        for op, buffer, site in sites
        if buffer is not None
    )
    reduced = {
        axis - len(op.operands[0].type.shape)
        for op in ops
        if op.name == "vector.multi_reduction"
        for axis in op.integers("reduction_dims")
    }
    in_global_memory = any(buffer is None for _, buffer, _ in sites)
    for tile in _largest_tiles(shapes):
        seen = sorted(
            (t for t in traffic if len(t.ref.shape) == len(tile)), key=lambda t: -t.optimized
        )
        minor_axes = {
            site.ref.minor_axis for _, _, site in sites if len(site.ref.shape) == len(tile)
        }
        for vector in reversed(vectors):
            for axis in sorted(minor_axes | {-1}, reverse=True) if vector > 1 else [-1]:
                if vector <= tile[axis]:
                    relevant = tuple(seen[:_MOST_TRAFFIC])
                    yield Demand(
                        tile, axis, vector, relevant, tuple(sorted(reduced)), in_global_memory
                    )


def demands(m: Model, ops: list[Op], anchored_too: bool) -> list[Demand]:
    """A group that an annotation or an MMA ties down can use no new layout, short of a repair."""
    vectors = {v: value.type for value, v in m.values.items() if value.type.kind == "vector"}
    for (op, position), variable in m.uses.items():
        if op.operands[position].type.kind == "vector":
            vectors.setdefault(variable, op.operands[position].type)
    classes, anchors = Classes(vectors), []
    for scope, _, origin in m.problem.constraints:
        members = [variable for variable in scope if variable in vectors]
        if len(members) == 2:
            classes.join(*members)
        if members and origin.rule.startswith(_ANCHORS):
            anchors.append(members[0])
    roots = classes.roots()
    types: defaultdict[Variable, list[Type]] = defaultdict(list)
    users: defaultdict[Variable, list[Op]] = defaultdict(list)
    for variable, type in vectors.items():
        if m.problem.domains[variable] is not ONLY_SPLAT:
            types[roots[variable]].append(type)
    for op in ops:
        taken = m.transfers[op][0] if op in m.transfers else m.uses.get((op, 0))
        if taken in roots:
            users[roots[taken]].append(op)
    skipped = set() if anchored_too else {roots[variable] for variable in anchors}
    options = _buffer_options(m, vectors)
    # One new layout that suits its slices lets a conflict name what ties the group down.
    sliced = {root for root in skipped if any(op.name.endswith(_SLICE) for op in users[root])}
    found: list[Demand] = []
    for root in types:
        if root in sliced or root not in skipped:
            every = _group_demands(m, types[root], users[root], options)
            found += islice(every, 1 if root in sliced else None)
    return list(dict.fromkeys(found))
