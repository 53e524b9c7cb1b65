"""The places where Triton's lowering acts on what it believes.

It computes one result for a run that it takes to repeat, and it moves a vector, under the mask of
its first element, where it takes the addresses to be aligned neighbours. Either needs a layout in
which one thread holds the run. So what it relies on is a set of bits of an element's index.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ...ir.graph import Graph, Op, Value
from .. import costs
from ..attributes import Layout, is_tensor
from ..layouts import Shape, shifts
from .runs import Runs
from .values import is_pointer, unit

_ACCESSES = (
    "tt.load",
    "tt.store",
    "tt.atomic_",
    "ttg.async_copy_global",
    "amdg.buffer_",
    "amdg.async_copy_",
)
_WIDEST = 32
"""The bytes of any chip's longest vector."""
_ELEMENTWISE = ("arith.", "tt.bitcast")


def run_bits(shape: Shape, runs: tuple[int, ...]) -> int:
    return sum([run - 1 << start for run, start in zip(runs, shifts(shape), strict=True)])


def relied_bits(layout: Layout, shape: Shape, runs: tuple[int, ...], is_access: bool) -> int:
    mine = costs.held(layout, shape)
    if mine is None or not mine.registers:
        return 0
    if is_access:
        return (costs.vector_length(mine, shape, runs) - 1) * mine.registers[0]
    return mine.in_thread & run_bits(shape, runs)


class Site(NamedTuple):
    op: Op
    value: Value
    """What `op` yields or, if it is an access, its addresses."""
    is_access: bool = False
    base: Value | None = None
    """The pointer from which those are offsets, in elements."""
    mask: Value | None = None
    singly: bool = False
    """Whether it is about masked elements that move one by one. Triton may still count their
    addresses up from the first, aligned or not."""

    @property
    def values(self) -> list[Value]:
        return [value for value in (self.value, self.base, self.mask) if value]

    @property
    def element_bytes(self) -> int:
        return unit(self.base or self.value)

    def runs(self, facts: Runs) -> tuple[int, ...]:
        """Along each axis, the longest that `facts` let a thread take as one."""
        shape, axes = self.value.type.shape, facts.of(self.value).axes
        if not self.is_access:
            return tuple([min(axis.constancy, n) for axis, n in zip(axes, shape, strict=True)])
        if self.singly:
            return tuple([min(axis.contiguity, n) for axis, n in zip(axes, shape, strict=True)])
        size, widest = self.element_bytes, _WIDEST
        if self.base:
            widest = min(widest, facts.of(self.base).axes[0].divisibility)
        masks = [axis.constancy for axis in facts.of(self.mask).axes] if self.mask else shape
        aligned = [axis.divisibility // (1 if self.base else size) for axis in axes]
        limits = zip([axis.contiguity for axis in axes], aligned, masks, shape, strict=True)
        return tuple([max(min(*each, widest // size), 1) for each in limits])


def addressing(op: Op) -> tuple[int, int | None, Value | None]:
    """The positions of the addresses and of the mask, and the base if the addresses are offsets."""
    pointer = next(n for n, v in enumerate(op.operands) if is_pointer(v))
    base = None if is_tensor(op.operands[pointer]) else op.operands[pointer]
    address = pointer + (base is not None)
    masks = (n for n, v in enumerate(op.operands) if is_tensor(v) and v.type.element == "i1")
    return address, next((n for n in masks if n > address), None), base


def _access(op: Op) -> Site | None:
    tensors = [value for value in op.operands if is_tensor(value)]
    if not tensors or not any(map(is_pointer, op.operands)):
        return None
    address, mask, base = addressing(op)
    if len({value.type.shape for value in tensors}) > 1 or op.operands[address] not in tensors:
        return None
    return Site(op, op.operands[address], True, base, None if mask is None else op.operands[mask])


def sites(graph: Graph, singly: bool) -> Iterator[Site]:
    for op in graph.ops:
        if op.name.startswith(_ACCESSES):
            if site := _access(op):
                yield site
                if singly and site.mask and op.name in ("tt.load", "tt.store"):
                    yield site._replace(singly=True)
        elif op.name.startswith(_ELEMENTWISE) and op.operands and len(op.results) == 1:
            value = op.results[0]
            moves_floats = op.name in ("arith.select", "tt.bitcast")
            if value.type.shape and (value.type.element[0] == "i" or moves_floats):
                yield Site(op, value)
