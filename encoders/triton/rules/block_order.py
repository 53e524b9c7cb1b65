"""Which block has which part of a buffer in tensor memory, where its encoding only counts them.

Each block reaches its own memory, whatever a layout says of blocks. So any order will do, if the
loads, the stores and the dots of one buffer agree on it. Triton does not check that they do.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from ..attributes import Layout, is_buffer, is_tensor, layout_of
from ..buffers import in_shared_memory
from ..clusters import block_columns
from ..layouts import Shape, axis_mask, blocks_along
from ..model import Model
from ..tensor_memory import block_bases, counts_blocks

DOTS = ("ttng.tc_gen5_mma", "ttng.tc_gen5_mma_scaled")
_ALLOCATION, _STORE, _LOAD = "ttng.tmem_alloc", "ttng.tmem_store", "ttng.tmem_load"


class _Partner(NamedTuple):
    """A tensor or a dot's shared operand, which shares an axis with a buffer of tensor memory."""

    op: Op
    value: Value
    buffer: Value

    def variable(self, m: Model) -> Variable | None:
        """A malformed op has none."""
        if len(self.value.type.shape) != 2:
            return None
        if self.op.name == _LOAD:
            return m.values.get(self.value)
        use = m.uses.get((self.op, self.op.operands.index(self.value)))
        return use.variable if use else None


def _partner(op: Op, axis: int) -> _Partner | None:
    if op.name in DOTS and in_shared_memory(op.operands[axis]):
        return _Partner(op, op.operands[axis], op.operands[2])
    if op.name == _LOAD:
        return _Partner(op, op.results[0], op.operands[0])
    if op.name in (_ALLOCATION, _STORE) and (stored := [*filter(is_tensor, op.operands)]):
        return _Partner(op, stored[0], (op.operands if op.name == _STORE else op.results)[0])
    return None


def _allocations(buffer: Value, m: Model) -> set[Value]:
    """Those of which it may be a view."""
    seen, pending = set[Value](), [buffer]
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            origin = m.alignment.origins[value]
            pending += origin.inputs if origin.merged else filter(is_buffer, value.owner.operands)
    return {value for value in seen if value.owner.name == _ALLOCATION}


def _partners(buffer: Value, axis: int, m: Model) -> Iterator[_Partner]:
    """In the module's order. A dot's A in tensor memory has the rows of its accumulator."""
    group, dots = _allocations(buffer, m), [op for op in m.graph.ops if op.name in DOTS]
    tied = [_allocations(op.operands[0], m) | _allocations(op.operands[2], m) for op in dots]
    while axis == 0 and (further := [each for each in tied if each & group and each - group]):
        group = group.union(*further)
    for op in m.graph.ops:
        if (partner := _partner(op, axis)) and _allocations(partner.buffer, m) & group:
            yield partner


def _order(layout: Layout, shape: Shape, axis: int) -> list[int]:
    """How many parts along the axis each bit of a block's number moves."""
    steps = [column & axis_mask(shape, axis) for column in block_columns(layout, shape)]
    return [step // min(filter(None, steps), default=1) for step in steps]


def _agree(first: Layout, second: Layout, shapes: tuple[Shape, Shape], axis: int) -> bool:
    one, other = _order(first, shapes[0], axis), _order(second, shapes[1], axis)
    # Whether an axis has the right number of parts is for other rules.
    return one == other or sorted(one) != sorted(other)


def _is_counted_along(encoding: Layout, axis: int) -> bool:
    return counts_blocks(encoding) and blocks_along(block_bases(encoding), axis) > 1


def require_one_order(op: Op, m: Model) -> None:
    """For a transfer or a dot, once it has its variables. Two blocks have only one order."""
    for axis, parts in enumerate(("rows", "columns") if m.blocks > 2 else ()):
        own = _partner(op, axis)
        if own is None or not _is_counted_along(layout_of(own.buffer), axis):
            continue
        first = next(_partners(own.buffer, axis, m), own)
        mine, theirs = own.variable(m), first.variable(m)
        if first != own and mine is not None and theirs is not None:
            holds = relation(_agree, (first.value.type.shape, own.value.type.shape), axis)
            message = f"each use of a buffer in tensor memory must give a block the same {parts}"
            m.require(op, (theirs, mine), holds, "tmem.blocks", message, miscompiles=True)
            m.remedy(op, "tmem.blocks", "list the bases of each cga_layout in the same order")
