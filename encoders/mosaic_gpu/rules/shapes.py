"""Reshapes, slices and concatenations of vectors. None of them moves data between threads."""

from math import gcd

from ....solver.problem import relation
from ...ir.graph import Op
from ..layouts import SPLAT, Layout, Shape, Strided, Tiled, divides
from ..model import Model, rule

_AT_AN_EDGE = "needs a tiled layout with a tile's edge there (WGMMA's tiles are 64x8)"


def _survives_reshape(layout: Layout, before: Shape, after: Shape) -> bool:
    if not isinstance(layout, Tiled):
        return True
    minor = len(layout.tile) - 1
    return before[len(before) - minor :] == after[len(after) - minor :]


@rule("vector.shape_cast")
def reshape(op: Op, m: Model) -> None:
    source, result = op.operands[0], op.result
    if m.is_uniform(source):
        m.use(op, 0, m.define_uniform(result))
        return
    layout = m.define(result, m.may_be_uniform(source))
    m.use_reshaped(op, 0, layout)
    holds = relation(_survives_reshape, source.type.shape, result.type.shape)
    message = f"reshaping {source.type} to {result.type} would break a tiled layout's tiles"
    m.require(op, layout, holds, "reshape.tiles", message)


def _cuts_between_tiles(layout: Layout, cuts: Shape, least_rank: int = 0) -> bool:
    return (
        isinstance(layout, Tiled) and least_rank <= len(layout.tile) and divides(layout.tile, cuts)
    )


def slice_cuts(op: Op) -> Shape:
    """For each axis, what every edge of the slice is a multiple of."""
    part = op.operands[0] if op.name == "vector.insert_strided_slice" else op.result
    offsets = (*op.integers("offsets"), *[0] * len(part.type.shape))
    return tuple(map(gcd, part.type.shape, offsets))


def _require_unit_strides(op: Op, m: Model, layout: int) -> None:
    if set(op.integers("strides")) - {1}:
        m.one_of(op, layout, (), "slice.strides", "a slice of registers cannot skip elements")


@rule("vector.extract_strided_slice")
def slice_(op: Op, m: Model) -> None:
    layout = m.define(op.result)
    m.use_reshaped(op, 0, layout)
    _require_unit_strides(op, m, layout)
    message = f"a slice at {op.integers('offsets')} {_AT_AN_EDGE}"
    m.require(op, layout, relation(_cuts_between_tiles, slice_cuts(op)), "slice.tiles", message)


@rule("vector.insert_strided_slice")
def update_slice(op: Op, m: Model) -> None:
    layout = m.define(op.result)
    m.use_reshaped(op, 0, layout)
    m.use(op, 1, layout)
    _require_unit_strides(op, m, layout)
    message = f"an update at {op.integers('offsets')} {_AT_AN_EDGE}"
    m.require(op, layout, relation(_cuts_between_tiles, slice_cuts(op)), "slice.tiles", message)
    holds = relation(_cuts_between_tiles, slice_cuts(op), len(op.result.type.shape))
    m.lowering_requires(op, layout, holds, "slice.rank", "an update needs every axis tiled")


@rule("vector.extract")
def extract(op: Op, m: Model) -> None:
    if op.result.type.kind != "vector":
        message = "only a uniform vector can be indexed down to a scalar"
        m.one_of(op, m.use(op, 0), (SPLAT,), "extract.uniform", message)
        return
    layout = m.define(op.result)
    m.use_reshaped(op, 0, layout)
    holds = relation(_cuts_between_tiles, op.result.type.shape)
    m.require(op, layout, holds, "extract.tiles", "only the axes outside a tile can be indexed")
    if len(op.operands) > 1:
        m.one_of(op, layout, (), "extract.static", "registers cannot be indexed dynamically")


def _concatenates(layout: Layout, axis: int) -> bool:
    return isinstance(layout, Tiled) or (isinstance(layout, Strided) and axis == 0)


@rule("mosaic_gpu.vector_concat")
def concatenate(op: Op, m: Model) -> None:
    layout, axis = m.define(op.result), op.integer("dimension")
    for position in range(len(op.operands)):
        m.use_reshaped(op, position, layout)
    message = f"concatenating along axis {axis} needs a tiled layout"
    m.require(op, layout, relation(_concatenates, axis), "concatenate.tiled", message)
