"""Tensor descriptors, and the bulk copies that they become on Hopper and later."""

import re

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value, element_bits
from .. import costs
from ..attributes import Layout, is_buffer, is_tensor
from ..families import coalesced, row_major
from ..layouts import Shape, blocked, sliced
from ..model import Model, rule
from ..targets import Work

_DESCRIPTOR = re.compile(r"!tt\.tensordesc<(?:tensor<)?((?:\d+x)+)(\w+)")
_LEAST_ROW_BYTES = 16
_LEAST_GATHERED_ROWS = 8
_LEAST_GATHERED_BYTES = 32
_MOST_AXES = 5


def _block(value: Value) -> tuple[tuple[int, ...], int] | None:
    """A descriptor's block, and its elements' bits."""
    found = _DESCRIPTOR.match(value.type.text)
    return found and (tuple(map(int, found[1].split("x")[:-1])), max(element_bits(found[2]), 8))


def _flaw(op: Op, block: tuple[int, ...], bits: int, vendor: str) -> str | None:
    row = block[-1] * bits // 8
    if len(block) > _MOST_AXES:
        return f"a descriptor has at most {_MOST_AXES} axes, not {len(block)}"
    if row < _LEAST_ROW_BYTES and vendor == "nvidia":  # AMD's TDM moves shorter rows than TMA.
        return f"a descriptor's block needs {_LEAST_ROW_BYTES} bytes along its last axis, not {row}"
    if not op.name.endswith(("gather", "scatter")):
        return None
    rows = next(value.type for value in op.operands if is_tensor(value))
    if len(block) != 2 or block[0] != 1:
        return f"gathering and scattering need a block of one row, not {list(block)}"
    if len(rows.shape) != 1 or rows.size < _LEAST_GATHERED_ROWS:
        least = _LEAST_GATHERED_ROWS
        return f"gathering and scattering need a vector of at least {least} rows, not {rows}"
    if row < _LEAST_GATHERED_BYTES:
        return f"gathering and scattering need rows of {_LEAST_GATHERED_BYTES} bytes, not {row}"
    return None


def check_descriptor(op: Op, m: Model) -> None:
    for block, bits in filter(None, map(_block, (*op.operands, *op.results))):
        moved = [v.type for v in (*op.operands, *op.results) if is_tensor(v)]
        if reason := _flaw(op, block, bits, m.target.vendor):
            m.malformed(op, "descriptor.block", reason)
        elif moved and op.name.startswith("tt.") and moved[-1].shape[-1:] != block[-1:]:
            message = f"the descriptor's block is {list(block)}, and the tensor is {moved[-1]}"
            m.malformed(op, "descriptor.shape", message)


@rule("tt.make_tensor_descriptor", "ttng.reinterpret_tensor_descriptor")
@rule(*[f"tt.descriptor_{name}" for name in ("load", "store", "reduce", "gather", "scatter")])
def descriptor(op: Op, m: Model) -> None:
    """The tensor passes through a buffer that Triton has yet to make, so its layout stays."""
    check_descriptor(op, m)
    m.keep_layouts(op)
    for value in filter(is_tensor, op.results):
        shape, vector = value.type.shape, max(8 * m.target.vector_bytes // value.type.bits, 1)
        family = coalesced(shape, row_major(shape), vector, m.target.lanes, m.warps(op))
        m.add_family(m.values[value], family[:1])


def _names_four_rows(layout: Layout, shape: Shape) -> bool:
    mine = costs.held(layout, shape)
    return mine is None or (mine.registers[:2] == (1, 2) and not any(mine.lanes))


def _require_rows(op: Op, m: Model, rows: Variable, shape: Shape) -> None:
    message = "a warp gathers or scatters four rows at a time: each of its lanes needs those four"
    m.require(op, rows, relation(_names_four_rows, shape), "descriptor.rows", message)
    parent = blocked((1, 4), (m.target.lanes, 1), (1, m.warps(op)), (1, 0))
    m.add_candidates(rows, [sliced(each, 0) for each in m.on_cluster((1, *shape), [parent])])


@rule("ttng.async_tma_copy_global_to_local", "ttng.async_tma_copy_local_to_global")
@rule("ttng.async_tma_reduce", "ttng.async_tma_gather", "ttng.async_tma_scatter")
def bulk_copy(op: Op, m: Model) -> None:
    check_descriptor(op, m)
    for position, value in enumerate(op.operands if m.gluon else ()):
        if is_tensor(value) and len(value.type.shape) == 1:
            _require_rows(op, m, m.operand(op, position), value.type.shape)
    m.keep_layouts(op)
    at = max(
        (n for n, v in enumerate(op.operands) if is_buffer(v)),
        key=lambda n: op.operands[n].type.size,
    )
    tile = op.operands[at].type
    sectors = tile.size * tile.bits / 8 / m.target.sector_bytes / m.warps(op)
    work = Work(cached=sectors) if m.streams_operands(op) else Work(traffic=sectors)
    m.charge(op, m.uses[op, at].variable, relation(costs.constant, work), "copy", "a bulk copy")
