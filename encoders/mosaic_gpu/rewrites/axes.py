"""The shapes in which a region needs no reshape and has no axis of size 1.

An axis is cut wherever some reshape, however far away, cuts it. If a 16x512 value is reshaped to
16x4x128, all that meet it become 16x4x128, a row of 512 becomes 4x128, and 16x4x1 becomes 16x4.
"""

from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple

from ...ir.graph import Op, Value
from ..layouts import Shape
from ..scratch import REDUCE
from .regions import BROADCAST, CONCAT, EXTRACT, SLICE, Region


class Inexpressible(Exception):
    """The region's ops cannot be written in these shapes."""


class _Span(NamedTuple):
    """An axis of a value or, with no `axis`, all of its elements in their order."""

    value: Value
    axis: int | None = None

    @property
    def size(self) -> int:
        return self.value.type.size if self.axis is None else self.value.type.shape[self.axis]

    @property
    def stride(self) -> int:
        return 1 if self.axis is None else prod(self.value.type.shape[self.axis + 1 :])


def window(op: Op) -> tuple[Shape, Shape]:
    """The offsets and sizes of a slice, along each of its operand's axes."""
    whole = op.operands[0].type.shape
    offsets = op.integers("static_position" if op.name == EXTRACT else "offsets")
    sizes = (1,) * len(offsets) if op.name == EXTRACT else op.integers("sizes")
    return (*offsets, *[0] * (len(whole) - len(offsets))), (*sizes, *whole[len(sizes) :])


class Axes:
    """Without `cutting`, axes of size 1 go, and reshapes that do more than that stay."""

    def __init__(self, region: Region, cutting: bool) -> None:
        self._cuts = {
            value: {prod(value.type.shape[axis:]) for axis in range(len(value.type.shape) + 1)}
            for value in region.values
        }
        """The steps, in elements, of each value's new axes, and its size."""
        self._links: list[tuple[_Span, _Span, int]] = []
        if cutting:
            for op in region.ops:
                self._link_through(op)
            for values in (*region.carried, *((e.value, v) for e, v in region.edges)):
                self._link_wholes(*values)
            while sum(self._spread(*link) for link in self._links):
                pass
        if any(self.shape(value)[-1] != value.type.shape[-1] for value in region.long):
            raise Inexpressible

    def _link(self, left: _Span, right: _Span, grain: int = 0) -> None:
        """The two share the cuts that divide `grain`."""
        if left.value in self._cuts and right.value in self._cuts:
            self._links += [(left, right, grain), (right, left, grain)]

    def _link_wholes(self, *values: Value) -> None:
        for left, right in pairwise(value for value in values if value in self._cuts):
            self._link(_Span(left), _Span(right))

    def _link_through(self, op: Op) -> None:
        if op.name not in (BROADCAST, REDUCE, SLICE, EXTRACT, CONCAT):
            self._link_wholes(*op.operands, *op.results)
            return
        source, result = op.operands[0], op.result
        axes = range(len(source.type.shape))
        if op.name == BROADCAST:
            for axis, target in enumerate(op.integers("broadcast_dimensions")):
                self._link(_Span(source, axis), _Span(result, target))
        elif op.name == REDUCE:
            self._link_wholes(op.operands[1], result)
            for target, axis in enumerate(
                a for a in axes if a not in op.integers("reduction_dims")
            ):
                self._link(_Span(source, axis), _Span(result, target))
        elif op.name == CONCAT:
            for axis in axes:
                grain = gcd(*(part.type.shape[axis] for part in op.operands))
                for part in op.operands:
                    self._link(_Span(part, axis), _Span(result, axis), grain)
        else:
            offsets, sizes = window(op)
            for target, axis in enumerate(axes[len(axes) - len(result.type.shape) :]):
                grain = gcd(offsets[axis], sizes[axis], source.type.shape[axis])
                self._link(_Span(source, axis), _Span(result, target), grain)

    def _inside(self, span: _Span) -> list[int]:
        first, size = span.stride, span.size
        return sorted(cut // first for cut in self._cuts[span.value] if first < cut < first * size)

    def _spread(self, source: _Span, target: _Span, grain: int) -> bool:
        cuts = self._cuts[target.value]
        shared = [cut for cut in self._inside(source) if cut < target.size and not grain % cut]
        new = {cut * target.stride for cut in shared} - cuts
        cuts |= new
        if new and any(long % short for short, long in pairwise(sorted(cuts))):
            raise Inexpressible
        return bool(new)

    def pieces(self, value: Value, axis: int) -> Shape:
        """What an axis becomes, major first. Nothing, if its size is 1."""
        span = _Span(value, axis)
        edges = [span.size, *reversed(self._inside(span)), 1] if span.size > 1 else []
        return tuple(long // short for long, short in pairwise(edges))

    def places(self, value: Value, axis: int) -> range:
        """Where those pieces are in the new shape."""
        first = sum(len(self.pieces(value, earlier)) for earlier in range(axis))
        return range(first, first + len(self.pieces(value, axis)))

    def shape(self, value: Value) -> Shape:
        axes = range(len(value.type.shape))
        return tuple(size for axis in axes for size in self.pieces(value, axis)) or (1,)
