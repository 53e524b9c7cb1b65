"""Buffers, and views of them. A view never moves data, so it must agree with its buffer."""

from math import gcd

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from ..attributes import cast_target, permutation, reassociation
from ..layouts import Shape, Tmem, divides
from ..model import Model, rule
from ..offsets import subview_offsets
from ..refs import Kind, Transforms, collapsed, kind_of, permuted, ref_of


def _view(op: Op, m: Model) -> Variable:
    source = m.use(op, 0)
    m.equal(op, source, m.define(op.result), "view.same", "a view is laid out as its buffer is")
    return source


def _packs_columns(layout: Tmem, bits: int) -> bool:
    return layout.tiled.vector in (1, 32 // bits)


def tmem_buffer(op: Op, m: Model) -> Variable:
    layout, holds = m.define(op.result), relation(_packs_columns, op.result.type.bits)
    message = "a 32-bit column of tensor memory holds one element, or is full"
    m.lowering_requires(op, layout, holds, "tmem.packing", message)
    return layout


@rule("mosaic_gpu.slice_smem", "mosaic_gpu.slice_tmem")
def buffer(op: Op, m: Model) -> None:
    if op.operands and kind_of(op.operands[0].type):
        m.use(op, 0)
    layout = tmem_buffer(op, m) if kind_of(op.result.type) is Kind.TMEM else m.define(op.result)
    m.buffers[op.result] = len(m.buffers) + 1
    if "alias_id" in op.attributes:
        first = m.aliases.setdefault((op.name, op.integer("alias_id")), layout)
        m.equal(op, first, layout, "buffer.alias", "these are the same buffer")


@rule("memref.cast", "mosaic_gpu.get_cluster_ref")
def same_view(op: Op, m: Model) -> None:
    _view(op, m)


@rule("mosaic_gpu.with_transforms", "mosaic_gpu.tmem_layout_cast")
def annotated_view(op: Op, m: Model) -> None:
    what = f"the type of {buffer_name(op.operands[0], m)}"
    m.annotated(op, _view(op, m), cast_target(op), op.name.partition(".")[2], what)


def buffer_name(view: Value, m: Model) -> str:
    """A kernel's buffers are often declared on one line, so only their order tells them apart."""
    while view not in m.buffers and not view.is_argument and view.owner.operands:
        view = view.owner.operands[0]
    return f"buffer {m.buffers[view]} ({view.type})" if view in m.buffers else "the buffer"


def cuts_between_tiles(layout: Transforms | Tmem, multiples: Shape) -> bool:
    return divides(
        layout.tiling if isinstance(layout, Transforms) else layout.tiled.tile, multiples
    )


def _keeps_swizzled_rows(transforms: Transforms, multiple: int, bits: int) -> bool:
    return not transforms.swizzle or multiple * bits % (8 * transforms.swizzle) == 0


def _keeps_axes(transforms: Transforms, sizes: Shape, shape: Shape) -> bool:
    rank = len(transforms.tiling)
    return not rank or sizes[-rank:] == shape[-rank:]


@rule("memref.subview")
def subview(op: Op, m: Model) -> None:
    layout, source = _view(op, m), op.operands[0]
    offsets, sizes, ref = subview_offsets(op), op.integers("static_sizes"), ref_of(source.type)
    if set(op.integers("static_strides")) - {1}:
        m.one_of(op, layout, (), "subview.strides", "a view of this memory cannot skip elements")
    multiples = m.offsets.cuts(op)
    where = ", ".join(str(offset) if isinstance(offset, int) else "?" for offset in offsets)
    message = f"a view at [{where}] must begin and end at the edges of tiles"
    if "?" in where:
        message += "; pl.multiple_of can vouch for a dynamic index"
    m.require(op, layout, relation(cuts_between_tiles, multiples), "subview.tiles", message)
    if kind_of(source.type) is not Kind.SMEM or not ref.shape:
        return
    if sizes[-1:] != op.result.type.shape[-1:] or 1 in sizes[-2:] or m.pool.transforms.values:
        holds = relation(_keeps_axes, sizes, op.result.type.shape)
        m.lowering_requires(
            op, layout, holds, "subview.axes", "a tiled axis cannot be indexed away"
        )
    offset, size = offsets[ref.minor_axis], sizes[ref.minor_axis]
    if offset != 0 or size != ref.shape[ref.minor_axis]:
        multiple = gcd(size, m.offsets.congruence(offset, as_jax=True).multiple)
        holds = relation(_keeps_swizzled_rows, multiple, ref.bits)
        message = f"a view at [{where}] must provably keep whole rows of the swizzle"
        m.lowering_requires(op, layout, holds, "subview.swizzle", message)


def _permutes(source: Transforms, result: Transforms, order: Shape) -> bool:
    return permuted(source, order) == result


@rule("memref.transpose")
def transpose(op: Op, m: Model) -> None:
    scope = m.use(op, 0), m.define(op.result)
    message = "transposing a view transposes its tiles, whose axes must stay the last ones"
    m.require(op, scope, relation(_permutes, permutation(op)), "transpose.tiles", message)


def _is_tiled_within(transforms: Transforms, rank: int) -> bool:
    return len(transforms.tiling) <= rank


@rule("memref.expand_shape")
def expand(op: Op, m: Model) -> None:
    groups = reassociation(op)
    whole = next((i for i, count in enumerate(reversed(groups)) if count > 1), len(groups))
    message = "a tiled axis cannot be split"
    m.require(op, _view(op, m), relation(_is_tiled_within, whole), "expand.tiles", message)


def _collapses(source: Transforms, result: Transforms, shape: Shape, groups: Shape) -> bool:
    return collapsed(source, shape, groups) == result


@rule("memref.collapse_shape")
def collapse(op: Op, m: Model) -> None:
    ref, scope = ref_of(op.operands[0].type), (m.use(op, 0), m.define(op.result))
    message = "axes can be merged only if each tile stays one run of memory"
    holds = relation(_collapses, ref.shape, reassociation(op))
    m.require(op, scope, holds, "collapse.tiles", message)
    if not ref.is_dense:
        message = "the axes of a tiled view that has gaps cannot be merged"
        m.require(op, scope[0], relation(_is_tiled_within, 0), "collapse.gaps", message)
