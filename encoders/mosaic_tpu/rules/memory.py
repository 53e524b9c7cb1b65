"""Loads and stores. A vector takes the tiling of its buffer, and the offsets of its indices."""

from math import gcd, prod
from typing import Any, NamedTuple

from ....solver.problem import relation
from ...ir.graph import Op, Value
from .. import buffers
from ..layouts import Form, Layout, Shape, Tiles, dense_row, native
from ..targets import LANES, SUBLANES, Chip, Work
from .transfer import Plan, Transfer, all_native, constant_of, fixed, result_form, rule

ALIGNED, UNPROVEN = 0, -1
"""What stands for an index that is known only at run time."""


class Window(NamedTuple):
    form: Form
    buffer: Shape
    tiles: Tiles | None
    """None if the tiling is open, and comes with the layouts."""
    start: Shape
    tallest: int | None = None
    """For a row that is known only at run time, the tallest tile that it is known to start."""


def _is_arbitrary(index: Value) -> bool:
    """Whether it is plain that nothing makes this index a multiple of a tile."""
    while not index.is_argument and index.owner.name == "arith.index_cast":
        index = index.owner.operands[0]
    op = index.owner
    if index.is_argument and op.name == "scf.for" and index.position == 0:
        low, high, step = map(constant_of, op.operands[:3])
        return step == 1 and low is not None and high is not None and high > low + 1
    return not index.is_argument and op.name == "memref.load"


def _start(index: Value) -> int:
    known = constant_of(index)
    if known is not None:
        return abs(known)
    return UNPROVEN if _is_arbitrary(index) else ALIGNED


def known_multiple(index: Value, depth: int = 6) -> int:
    """What an index is provably a multiple of."""
    op, known = index.owner, constant_of(index)
    if known is not None:
        return abs(known)
    if index.is_argument or not depth:
        return 1
    if op.name == "tpu.assume_multiple":
        return op.integer("multiple")
    if op.name in ("arith.index_cast", "arith.addi", "arith.subi", "arith.muli"):
        multiples = [known_multiple(value, depth - 1) for value in op.operands]
        return prod(multiples) if op.name == "arith.muli" else gcd(*multiples)
    return 1


def _tallest(row: Value, scratch: Value, chip: Chip) -> int | None:
    """libtpu has proved the row aligned to its own tiles, if it accepts the kernel."""
    proved = known_multiple(row)
    if constant_of(row) is not None or not proved:
        return None
    return max(proved & -proved, buffers.tilings(scratch, chip)[0].rows)


def _is_plain_rows(access: Window) -> bool:
    """One tile wide, so that rows follow each other in memory and any row can come first."""
    return access.form.bits == 32 and access.buffer[-1] <= LANES


def _in_memory(access: Window, tiles: Tiles) -> Layout | None:
    form, (*_, row, lane) = access.form, (0, *access.start)
    if lane == UNPROVEN:
        return None
    if len(form.shape) == 1:
        layout = dense_row(form.bits)
        return layout._replace(lane=lane % layout.tile_lanes)
    rows, columns = form.shape[-2:]
    one_row = form.bits == 32 and rows == 1
    if one_row and columns > LANES:
        return Layout(32, 0, lane % LANES, 1)
    if _is_plain_rows(access):
        return Layout(32, 0, lane % LANES, SUBLANES if access.buffer[-2] > 1 else 1)
    if one_row or tiles.rows == 1:
        row = 0
    if row == UNPROVEN or (not one_row and tiles.rows > (access.tallest or tiles.rows)):
        return None
    if tiles.rows < 32 // form.bits:
        return dense_row(form.bits, 0)
    return Layout(form.bits, row % tiles.rows, lane % LANES, tiles.rows)


def _load(tiling: tuple[Tiles, ...], access: Window) -> Plan | None:
    tiles = access.tiles or tiling[0]
    layout, shape = _in_memory(access, tiles), access.form.shape
    if layout is None:
        return None
    if layout.is_native and layout.bits == 32 and shape[-2] == 1 and not _is_plain_rows(access):
        layout = layout._replace(row=None)
    return Plan(tiling, layout, Work(load=layout.vregs(shape)))


def _store(layouts: tuple[Any, ...], access: Window) -> Plan | None:
    vectors = layouts if access.tiles else layouts[:-1]
    layout = _in_memory(access, access.tiles or layouts[-1])
    if layout is None:
        return None
    if len(access.form.shape) > 1 and _is_plain_rows(access):
        layout = layout.natively_tiled()._replace(row=(layouts[0].row or 0) % SUBLANES)
    operands = (layout,) * len(vectors) + layouts[len(vectors) :]
    return Plan(operands, None, Work(store=layout.vregs(access.form.shape)))


@rule("vector.load", "tpu.vector_load", "vector.store", "tpu.vector_store")
def access(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer | None:
    loads = op.name.endswith("load")
    position = 0 if loads else 1
    memref, form = op.operands[position], result_form(op) if loads else forms[0]
    rank = len(memref.type.shape)
    if not 0 < rank == len(form.shape) or (loads and forms) or form.is_mask:
        return None
    if "strides" in op.attributes and set(op.integers("strides")) - {1}:
        return strided_access(op, forms, chip)
    indices = op.operands[position + 1 : position + 1 + rank][-2:]
    scratch = buffers.open_scratch(memref)
    tiles = None if scratch else buffers.tiles_of(memref, chip)
    tallest = _tallest(indices[0], scratch, chip) if scratch else None
    window = Window(form, memref.type.shape[-2:], tiles, tuple(map(_start, indices)), tallest)
    return Transfer(
        "load.tiling" if loads else "store.tiling",
        "a vector in memory has its buffer's tiling, and the offsets of its indices within a tile",
        relation(_load if loads else _store, window),
        buffer=scratch,
        refusal=(
            "an index that is known only at run time must fall on the edge of a tile, and nothing"
            " says that this one does"
        ),
    )


@rule("tpu.strided_load", "tpu.strided_store")
def strided_access(op: Op, forms: tuple[Form, ...], chip: Chip) -> Transfer:
    form = forms[0] if op.name.endswith("store") else result_form(op)
    count = native(form).vregs(form.shape)
    work = Work(store=count) if op.name.endswith("store") else Work(load=count)
    message = "a strided access fills each register row by row, from its first sublane"
    return fixed("strided.tiles", message, all_native(op, forms, work))
