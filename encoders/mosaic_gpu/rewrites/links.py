"""Which axes of a region's values run over the same elements."""

from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from ...ir.control import Edge
from ...ir.graph import Op, Type, Value
from ..scratch import REDUCE
from .axes import window
from .regions import BROADCAST, CONCAT, EXTRACT, RESHAPE, SLICE, Region, is_vector

type Holder = Value | Edge
"""A value of a region, or one use of a uniform value, which may have another shape at each."""


class Axis(NamedTuple):
    holder: Holder
    number: int

    @property
    def size(self) -> int:
        return type_of(self.holder).shape[self.number]


def type_of(holder: Holder) -> Type:
    return holder.value.type if isinstance(holder, Edge) else holder.type


class Links:
    def __init__(self, region: Region) -> None:
        self._values = set(region.values)
        self.links = defaultdict[Axis, list[tuple[Axis, int]]](list)
        """The axes that share elements with each, and how far their indices are ahead."""
        self.indexed: set[Axis] = set()
        """The axes of which some op takes a single index."""
        for op in region.ops:
            self._link_through(op)
        for first, *others in region.carried:
            for other in others:
                self._link_wholes(first, other)
        for edge, value in region.edges:
            self._link_wholes(self.operand(*edge), value)

    def operand(self, op: Op, position: int) -> Holder:
        value = op.operands[position]
        return value if value in self._values else Edge(op, position)

    def _link(self, part: Axis, whole: Axis, offset: int = 0) -> None:
        self.links[part].append((whole, offset))
        self.links[whole].append((part, -offset))

    def _link_wholes(self, left: Holder, right: Holder) -> None:
        for number in range(len(type_of(left).shape)):
            self._link(Axis(left, number), Axis(right, number))

    def _link_through(self, op: Op) -> None:
        if not (op.results and is_vector(op.result)):
            return
        result, rank = op.result, len(op.result.type.shape)
        sources = [self.operand(op, n) for n, value in enumerate(op.operands) if is_vector(value)]
        if op.name == BROADCAST:
            for number, target in enumerate(op.integers("broadcast_dimensions")):
                if Axis(sources[0], number).size > 1:
                    self._link(Axis(sources[0], number), Axis(result, target))
        elif op.name == REDUCE:
            kept = (n for n in range(rank + 1) if n not in op.integers("reduction_dims"))
            for target, number in enumerate(kept):
                self._link(Axis(sources[0], number), Axis(result, target))
            self._link_wholes(sources[1], result)
        elif op.name in (SLICE, EXTRACT):
            offsets, _ = window(op)
            for target, number in enumerate(range(len(offsets) - rank, len(offsets))):
                self._link(Axis(result, target), Axis(sources[0], number), offsets[number])
            self.indexed.update(Axis(sources[0], n) for n in range(len(offsets) - rank))
        elif op.name == CONCAT:
            along = op.integer("dimension")
            starts = accumulate((Axis(source, along).size for source in sources), initial=0)
            for source, start in zip(sources, starts, strict=False):
                for n in range(rank):
                    self._link(Axis(source, n), Axis(result, n), start * (n == along))
        elif op.name != RESHAPE:
            for source in sources:
                self._link_wholes(source, result)

    def family(self, first: Axis) -> list[Axis]:
        found, known = [first], {first}
        for axis in found:
            new = dict.fromkeys(other for other, _ in self.links[axis] if other not in known)
            found += new
            known.update(new)
        return found
