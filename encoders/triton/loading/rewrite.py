"""Loads the smaller tile where addresses repeat, and repeats it in registers.

Triton lowers the rewritten kernel afresh, so nothing of stock's layouts carries over. Only kernels
that cannot tell are rewritten, and barriers keep any order that stock's layouts gave accesses.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from math import prod
from typing import NamedTuple

from ...errors import Location
from ...ir.control import innermost_loop
from ...ir.edits import Carry, Edit, Insert, SetOperand
from ...ir.graph import Graph, Op, Value
from ...ir.mlir import Module
from ...ir.source import Limits
from ..attributes import is_tensor
from ..effects import ASSEMBLY, EXTERN, only_computes, sees_threads
from ..indices.alignment import Alignment
from ..indices.sites import Site
from ..indices.values import unit
from ..layouts import Shape
from ..model import DOTS
from ..ordering.barriers import BARRIERS, barrier_before
from ..reading import generic_ttgir, release_of, split_target, understood
from ..releases import Release
from ..rounding import sums_narrowly
from .periods import Periods
from .repeats import Repeats
from .sampling import WIDE, Sampler, UnsampledError, thinned, type_of, unhinted

_WRITES = ("tt.store", "tt.atomic_rmw")
_INDIFFERENT = frozenset(
    [
        *("builtin.module", "tt.func", "llvm.intr.assume", "tt.assert"),
        *("tt.load", "tt.reduce", "tt.scan", "tt.gather", ASSEMBLY, EXTERN),
        *("tt.make_tensor_descriptor", "tt.descriptor_load"),
        *(*DOTS, *_WRITES, *BARRIERS),
    ]
)
"""Beside those that only compute, the ops that mean the same under all of Triton's layouts."""
_WORD = 4
_MOST_HELD = 4
"""Of a tile that is kept from trip to trip, the elements for each thread."""
_LEAST_SHARE = 4
"""A load is left alone if a dot's smallest operand is more than this many times as large."""


def _minds_layouts(op: Op) -> bool:
    if not (only_computes(op) or op.name in _INDIFFERENT) or op.name == "tt.cat":
        return True
    if op.name in DOTS:
        return op.result.type.bits < 32
    flagged = any(map(op.flag, ("isVolatile", "allow_reorder", "tt.warp_specialize")))
    return flagged or sees_threads(op) or sums_narrowly(op)


def _may_be_overtaken(write: Op, loads: list[Op]) -> bool:
    """Triton's pipeliner moves a load above the writes of earlier trips, whatever they write."""
    loop = innermost_loop(write)
    is_flattened = any(outer.flag("tt.flatten") for outer in write.ancestors())
    return is_flattened or (
        loop is not None and any(innermost_loop(load) is loop for load in loads)
    )


class _Plan(NamedTuple):
    runs: Shape
    period: int
    """In trips of the load's loop."""

    def note(self, load: Op) -> str:
        trips = f", on 1 of every {self.period} trips" * (self.period > 1)
        return f"loads 1 of every {prod(self.runs)} elements of this {load.result.type}{trips}"


def _once(load: Op, plan: _Plan, sampler: Sampler) -> list[Edit | Carry]:
    shape, element, runs = load.result.type.shape, load.result.type.element, plan.runs
    smaller, operands = thinned(shape, runs), [sampler.of(v, runs) for v in load.operands]
    if plan.period > 1:
        tile = sampler.reloaded(load, operands, smaller, plan.period)
    else:
        tile = sampler.put(load.name, operands, type_of(smaller, element), unhinted(load))
    sizes, whole = [*smaller], [*shape]
    for axis in reversed(range(len(shape))):
        if 1 < runs[axis] < shape[axis]:
            sizes.insert(axis + 1, 1)
            whole[axis : axis + 1] = sizes[axis], runs[axis]
            kind = type_of(tuple(sizes), element)
            tile = sampler.put("tt.expand_dims", [tile], kind, {"axis": f"{axis + 1} : i32"})
    tile = sampler.put("tt.broadcast", [tile], type_of(tuple(whole), element))
    if len(whole) > len(shape):
        tile = sampler.put("tt.reshape", [tile], load.result.type.text)
    return [*sampler.edits, *[SetOperand(user.index, at, tile) for user, at in load.result.uses]]


def _barriers(write: Op, release: Release) -> Iterator[Insert]:
    """Before it and after it. A write is never the last op of its block."""
    yield barrier_before(write, release)
    if (following := write.following).name != "tt.return":
        yield barrier_before(following, release)


def is_tile(value: Value, dots: Sequence[Op]) -> bool:
    """As against a row of scales or of page numbers, which is cheap as it is."""
    sizes = [operand.type.size for dot in dots for operand in dot.operands[:2]]
    return is_tensor(value) and any(_LEAST_SHARE * value.type.size >= size for size in sizes)


def _can_be_pipelined(load: Op, facts: Alignment) -> bool:
    pointers, mask = load.operands[0], next(iter(load.operands[1:]), None)
    return unit(pointers) * max(Site(load, pointers, True, None, mask).runs(facts)) >= _WORD


def _period(load: Op, runs: Shape, facts: Alignment, threads: int) -> int:
    """1, unless the tile is small enough to keep, and nothing in its loop can change it."""
    loop = load.parent
    if loop is None or loop.name != "scf.for" or loop.operands[0].type.bits < WIDE:
        return 1
    is_large = load.result.type.size > _MOST_HELD * threads * prod(runs)
    if is_large or any(op.name in (*_WRITES, *BARRIERS) for op in loop.descendants()):
        return 1
    period = Periods(loop, facts).of(load)
    return period if 0 < period < 1 << WIDE - 1 else 1


def _still_pipelined(load: Op, runs: Shape, threads: int) -> Shape:
    """Triton pipelines only a load of which each thread takes a word, and shares a small one out
    by single elements. So a load that it could pipeline stays large enough."""
    pointers, shorter = load.operands[0], [*runs]
    while (size := unit(pointers)) < _WORD and max(shorter) > 1:
        if size * pointers.type.size >= _WORD * threads * prod(shorter):
            break
        shorter[shorter.index(max(shorter))] //= 2
    return tuple(shorter)


def _plan(load: Op, repeats: Repeats, believed: Alignment, threads: int) -> _Plan:
    runs = repeats.of(load)
    if _can_be_pipelined(load, believed):
        return _Plan(_still_pipelined(load, runs, threads), 1)
    return _Plan(runs, _period(load, runs, repeats.facts, threads))


def _shrunk(
    graph: Graph, repeats: Repeats, threads: int
) -> dict[Op, tuple[_Plan, list[Edit | Carry]]]:
    dots, ids = [op for op in graph.ops if op.name in DOTS], count(len(graph.values))
    believed, made = Alignment(repeats.facts.origins, ordinary=True), {}
    for op in graph.ops:
        if op.name == "tt.load" and is_tile(op.operands[0], dots):
            with suppress(UnsampledError, RecursionError):
                if max((plan := _plan(op, repeats, believed, threads)).runs) > 1:
                    made[op] = plan, _once(op, plan, Sampler(repeats.facts, op, ids))
    writes = (op for op in graph.ops if op.name in _WRITES)
    return {} if any(_may_be_overtaken(write, list(made)) for write in writes) else made


class Rewritten(NamedTuple):
    target: str
    module: str | None = None
    """None if nothing changes."""
    notes: Sequence[tuple[str, Location | None]] = ()
    questions: int = 0
    """Those that Z3 was asked."""


def rewritten(ttir: str, name: str, target: str | None, limits: Limits, bitwise: bool) -> Rewritten:
    """Under `bitwise` nothing changes: another lowering may sum in another order."""
    module = Module.parse_foreign(generic_ttgir(ttir, name, target, lowering=False), name)
    graph, (chip, settings) = module.graph(limits), split_target(target or "")
    with understood(lambda: graph.ops[0]):
        if bitwise or not chip.capability or any(map(_minds_layouts, graph.ops)):
            return Rewritten(chip.name)
        repeats, release = Repeats(graph), release_of(graph)
        made = _shrunk(graph, repeats, chip.lanes * settings.get("num_warps", 4))
    notes = [(plan.note(op), op.location) for op, (plan, _) in made.items()]
    edits = [edit for op in graph.ops if op.name in _WRITES for edit in _barriers(op, release)]
    module.apply([*edits, *[edit for _, own in made.values() for edit in own]] if made else [])
    return Rewritten(chip.name, module.text() if made else None, notes, len(repeats.prover.answers))
