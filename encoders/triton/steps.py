"""How an op that changes a tensor's shape relates its operand's layout to its result's.

Each step says which pairs are legal, and infers either side from the other to find candidates.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...solver.kinds import Kinds, sorts_cells_of
from ...solver.layouts.linear import LANE, REGISTER, WARP, LinearLayout
from ...solver.problem import Domain
from ..ir.graph import Op
from . import attributes
from .attributes import IN_REGISTERS, Layout, layout_of
from .layouts import LEVELS, Shape, cluster, is_blocked, linear, shifts, sliced, spell, swizzled
from .nvidia import SHARED
from .releases import Release

type Pair = tuple[Layout, Layout]


@dataclass(frozen=True, eq=False)
class Step:
    """The identity: both sides are spelled alike."""

    source: Shape
    result: Shape

    def forward(self, layout: Layout) -> Layout | None:
        return layout

    def backward(self, layout: Layout) -> Layout | None:
        return layout

    def of_source(self, layout: Layout) -> Hashable:
        """What must equal `of_result` of the other side. None equals nothing."""
        return layout

    def of_result(self, layout: Layout) -> Hashable:
        return layout

    def holds(self, source: Layout, result: Layout) -> bool:
        mine = self.of_source(source)
        return mine is not None and mine == self.of_result(result)

    def agrees(self, source: Layout, result: Layout) -> bool:
        """Whether a pair that does not hold is accepted where it is written. None is proposed."""
        return False


@dataclass(frozen=True, eq=False)
class Reduce(Step):
    """The result is spelled as a slice of the operand."""

    axis: int

    def forward(self, layout: Layout) -> Layout | None:
        return sliced(layout, self.axis)

    def backward(self, layout: Layout) -> Layout | None:
        is_slice = layout.name == "ttg.slice" and layout.get("dim") == self.axis
        return layout.get("parent") if is_slice else None

    def of_result(self, layout: Layout) -> Hashable:
        return self.backward(layout)

    def lifted(self, layout: Layout) -> Layout | None:
        """An operand's layout for a result that is no slice: the whole axis in each thread."""
        found = linear(layout, self.result)
        return None if found is None else spell(found.expand_dims(self.axis))


@dataclass(frozen=True, eq=False)
class Linear(Step, ABC):
    """Triton compares these ops' two sides as linear layouts, however they are spelled."""

    release: Release

    def form(self, layout: Layout, shape: Shape) -> LinearLayout | None:
        found = linear(layout, shape)
        if found and is_blocked(layout) and not self.release.overhangs_in_registers:
            return found.compact()
        return found

    @abstractmethod
    def image(self, source: LinearLayout) -> LinearLayout | None: ...

    @abstractmethod
    def preimage(self, result: LinearLayout) -> LinearLayout | None: ...

    def forward(self, layout: Layout) -> Layout | None:
        return _inferred(self, layout, True)

    def backward(self, layout: Layout) -> Layout | None:
        return _inferred(self, layout, False)

    def of_source(self, layout: Layout) -> Hashable:
        return _image(self, layout)

    def of_result(self, layout: Layout) -> Hashable:
        return self.form(layout, self.result)

    def agrees(self, source: Layout, result: Layout) -> bool:
        """Whether the two differ at most in registers that hold copies."""
        before, after = linear(source, self.source), linear(result, self.result)
        if before is None or after is None:
            return True
        image = self.image(before.compact())
        return image == after.compact()


@lru_cache(1 << 14)
def _image(step: Linear, layout: Layout) -> LinearLayout | None:
    found = step.form(layout, step.source)
    return None if found is None else step.image(found)


@lru_cache(1 << 14)
def _inferred(step: Linear, layout: Layout, forward: bool) -> Layout | None:
    if forward:
        other = _image(step, layout)
    else:
        found = step.form(layout, step.result)
        other = None if found is None else step.preimage(found)
    return None if other is None else spell(other)


@dataclass(frozen=True, eq=False)
class Reshape(Linear):
    def image(self, source: LinearLayout) -> LinearLayout:
        return source.reshape(self.result)

    def preimage(self, result: LinearLayout) -> LinearLayout:
        return result.reshape(self.source)


@dataclass(frozen=True, eq=False)
class Transpose(Linear):
    order: tuple[int, ...]

    def image(self, source: LinearLayout) -> LinearLayout:
        return source.transpose(self.order)

    def preimage(self, result: LinearLayout) -> LinearLayout:
        return result.transpose([self.order.index(axis) for axis in range(len(self.order))])


def _with_pairs(found: LinearLayout, bit: int, shape: Shape) -> LinearLayout:
    """Each element becomes two, in neighbouring registers, told apart by a new bit of the index."""
    low = (1 << bit) - 1
    columns = {n: [c & low | (c & ~low) << 1 for c in found.columns(n)] for n in LEVELS}
    columns[REGISTER].insert(0, 1 << bit)
    return LinearLayout.from_columns(columns, shape)


def _without_pairs(found: LinearLayout, bit: int, shape: Shape) -> LinearLayout | None:
    columns = {level: list(found.columns(level)) for level in LEVELS}
    if 1 << bit not in columns[REGISTER]:
        return None
    columns[REGISTER].remove(1 << bit)
    low = (1 << bit) - 1
    merged = {n: [c & low | c >> 1 & ~low for c in images] for n, images in columns.items()}
    return LinearLayout.from_columns(merged, shape)


@dataclass(frozen=True, eq=False)
class Split(Linear):
    """A thread holds both halves of each pair, in any two of its registers."""

    def image(self, source: LinearLayout) -> LinearLayout | None:
        return _without_pairs(source, 0, self.result)

    def preimage(self, result: LinearLayout) -> LinearLayout:
        return _with_pairs(result, 0, self.source)


@dataclass(frozen=True, eq=False)
class Unpack(Linear):
    """A byte becomes two 4-bit values along an axis, four bytes an instruction."""

    axis: int

    def image(self, source: LinearLayout) -> LinearLayout | None:
        if source.size(REGISTER) < 4:
            return None
        return _with_pairs(source, shifts(self.result)[self.axis], self.result)

    def preimage(self, result: LinearLayout) -> LinearLayout | None:
        bit = shifts(self.result)[self.axis]
        if result.size(REGISTER) < 8 or result.columns(REGISTER)[0] != 1 << bit:
            return None
        return _without_pairs(result, bit, self.source)

    def agrees(self, source: Layout, result: Layout) -> bool:
        """The lowering goes by the numbers of registers, so those that hold copies count too."""
        is_known = linear(source, self.source) and linear(result, self.result)
        has_copies = is_known and self.release.overhangs_in_registers
        return not has_copies and super().agrees(source, result)


@dataclass(frozen=True, eq=False)
class Broadcast(Step):
    """Since Triton 3.9 the two sides may be spelled differently, if threads hold the same."""

    def agrees(self, source: Layout, result: Layout) -> bool:
        before, after = linear(source, self.source), linear(result, self.result)
        if before is None or after is None:
            return True
        after = after.fit(self.source)
        return all(before.columns(level) == after.columns(level) for level in (LANE, WARP))


@dataclass(frozen=True, eq=False)
class Reversed(Step):
    """expand_dims undoes a reduction's step, and join a split's."""

    inner: Step

    def forward(self, layout: Layout) -> Layout | None:
        return self.inner.backward(layout)

    def backward(self, layout: Layout) -> Layout | None:
        return self.inner.forward(layout)

    def of_source(self, layout: Layout) -> Hashable:
        return self.inner.of_result(layout)

    def of_result(self, layout: Layout) -> Hashable:
        return self.inner.of_source(layout)


@dataclass(frozen=True, eq=False)
class TransposeBuffer(Step):
    """A transposed view of a buffer has the same swizzle, on renumbered axes."""

    order: tuple[int, ...]

    def _renumbered(self, layout: Layout, names: Sequence[int]) -> Layout | None:
        if layout is IN_REGISTERS:
            return layout
        if layout.name == SHARED and tuple(names) == (1, 0):
            fields = {**layout.fields, "transposed": not layout["transposed"]}
            blocks = [basis[::-1] for basis in cluster(layout)]
            return attributes.layout(SHARED, **fields | ({"CGALayout": blocks} if blocks else {}))
        if layout.name != "ttg.swizzled_shared" or len(layout["order"]) != len(names):
            return None
        order = tuple([names[axis] for axis in layout["order"]])
        return swizzled(layout["vec"], layout["perPhase"], layout["maxPhase"], order)

    def forward(self, layout: Layout) -> Layout | None:
        return self._renumbered(layout, [self.order.index(a) for a in range(len(self.order))])

    def backward(self, layout: Layout) -> Layout | None:
        return self._renumbered(layout, self.order)

    def of_source(self, layout: Layout) -> Hashable:
        return self.forward(layout)


def follows(source: Layout, result: Layout, step: Step, written: Pair | None) -> bool:
    """`written` is a pair that the module states, and that is legal though it does not hold."""
    return step.holds(source, result) or (source, result) == written


@sorts_cells_of(follows)
def _matches(sources: Domain, results: Domain, step: Step, written: Pair | None) -> Kinds:
    sides = list(map(step.of_source, sources.values))
    numbers = {side: number for number, side in enumerate(sides) if side is not None}
    rows = [numbers.get(side, -1) for side in sides]
    columns = [numbers.get(side, -2) for side in map(step.of_result, results.values)]
    matches: Kinds = np.equal.outer(rows, columns)
    if written and written[0] in sources.index and written[1] in results.index:
        matches[sources.index[written[0]], results.index[written[1]]] = True
    return matches


def is_sound(step: Step, source: Layout, result: Layout) -> bool:
    """Whether a pair that the module states is legal."""
    if isinstance(step, Reversed):
        return is_sound(step.inner, result, source)
    return step.holds(source, result) or step.agrees(source, result)


@lru_cache(1 << 12)
def _made(kind: Callable[..., Step], *fields: Hashable) -> Step:
    """Steps hash by identity, so equal ones must be one object to share their tables."""
    return kind(*fields)


def transposition(view: Op, release: Release) -> Step:
    """Of a tile in registers, even if `view` transposes a buffer."""
    shapes = view.operands[0].type.shape, view.result.type.shape
    return _made(Transpose, *shapes, release, view.integers("order"))


def step_of(op: Op, release: Release) -> Step:
    """From the op's first operand to its first result."""
    source, result = op.operands[0].type.shape, op.results[0].type.shape
    match op.name:
        case "tt.reduce":
            return _made(Reduce, source, result, op.integer("axis"))
        case "tt.expand_dims":
            return _made(
                Reversed, source, result, _made(Reduce, result, source, op.integer("axis"))
            )
        case "tt.reshape":
            return _made(Reshape, source, result, release)
        case "tt.trans":
            return transposition(op, release)
        case "ttg.memdesc_trans":
            return _made(TransposeBuffer, source, result, op.integers("order"))
        case "tt.split":
            return _made(Split, source, result, release)
        case "tt.join":
            return _made(Reversed, source, result, _made(Split, result, source, release))
        case "ttg.fp4_to_fp":
            return _made(Unpack, source, result, release, op.integer("axis"))
        case "tt.broadcast" if layout_of(op.operands[0]) is not layout_of(op.results[0]):
            return _made(Broadcast, source, result)
    return _made(Step, source, result)
