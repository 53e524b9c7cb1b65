"""Rewrites of the ops that move elements. They move words, and so change no bit."""

from math import lcm, prod

from ...ir.graph import Op
from ...ir.script import Vector
from ..flow import unreshaped
from ..layouts import Shape, ceil_div
from ..rules.reshapes import RESHAPES
from ..rules.transfer import constant_of
from .emitting import (
    LESS,
    MOST_PIECES,
    Emitter,
    Inexpressible,
    resized,
    rewriter,
    tile_along,
    vector_of,
)


def _long_last(shape: Shape) -> int:
    return next((n for n in reversed(shape) if n != 1), 1)


def _regrouped(e: Emitter, x: Vector, width: int) -> Vector:
    """The same elements in rows of `width`.

    Rows of 6 and rows of 4 both make up groups of 12. So each group's two old rows are laid side
    by side, and cut into three new ones: a few ops, which treat all groups at once.
    """
    had = x.shape[-1]
    if had == width:
        return x
    if had == 1:
        return e.turned(e.view(x, (prod(x.shape) // width, width, 1)))
    group = lcm(had, width)
    count, old, new = prod(x.shape) // group, group // had, group // width
    if old + new > MOST_PIECES:
        raise Inexpressible
    stacked = e.view(x, (count, old, had))
    wide = e.join([e.view(e.cut(stacked, -2, n, 1), (count, had)) for n in range(old)], -1)
    parts = [e.view(e.cut(wide, -1, n * width, width), (count, 1, width)) for n in range(new)]
    return e.join(parts, -2)


@rewriter(*RESHAPES)
def reshape(op: Op, e: Emitter) -> None:
    """libtpu folds a chain of reshapes into one, so this starts where the chain does."""
    kind, width = op.result.type, _long_last(op.result.type.shape)
    x = _regrouped(e, e.words(vector_of(unreshaped(op.result))), width)
    # For a mask, libtpu is recorded to add one last axis to its words. A transpose always can.
    if kind.shape[-1:] == (1,) != (width,) and not (kind.bits == 1 and kind.shape[-2] == width):
        x = e.turned(e.view(x, (kind.size // width, 1, width)))
    e.finish(x)


def _axis(op: Op, name: str) -> int:
    return op.integers(name)[0] - len(op.result.type.shape)


@rewriter("tpu.concatenate")
def concatenate(op: Op, e: Emitter) -> None:
    e.finish(e.join([e.words(vector_of(part)) for part in op.operands], _axis(op, "dimension")))


@rewriter("tpu.repeat")
def repeat(op: Op, e: Emitter) -> None:
    part = e.words(vector_of(op.operands[0]))
    e.finish(e.join([part] * op.integer("times"), _axis(op, "dimension")))


@rewriter("vector.extract_strided_slice")
def strided_slice(op: Op, e: Emitter) -> None:
    x, shape = e.words(vector_of(op.operands[0])), op.result.type.shape
    for axis, start in enumerate(op.integers("offsets"), -len(shape)):
        x = e.cut(x, axis, start, shape[axis])
    e.finish(x)


@rewriter("vector.broadcast")
def broadcast(op: Op, e: Emitter) -> None:
    """One axis at a time, lanes first. A bitcast between the steps keeps them from folding."""
    x, shape = e.words(vector_of(op.operands[0])), op.result.type.shape
    x = e.view(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
    for axis in range(-1, -len(shape) - 1, -1):
        if x.shape[axis] != shape[axis]:
            source = e.add("arith.bitcast", [x], None, "f32") if axis == -2 else x
            x = e.add("vector.broadcast", [source], resized(x.shape, axis, shape[axis]))
            x = e.words(x)
    e.finish(x)


@rewriter("tpu.transpose", "vector.transpose")
def transpose(op: Op, e: Emitter) -> None:
    x = e.words(vector_of(op.operands[0]))
    e.finish(e.add(op.name, [x], op.result.type.shape, permutation=op.attributes["permutation"]))


def rotated(e: Emitter, x: Vector, axis: int, amount: int) -> Vector:
    """`x` fills whole tiles along the axis, and `amount` is the id of a scalar."""
    return e.add("tpu.dynamic_rotate", [x, amount], dimension=f"{len(x.shape) + axis} : si32")


def starting_at(e: Emitter, x: Vector, axis: int, start: int) -> Vector:
    """Padded to whole tiles, and rotated so that the element at the scalar `start` comes first."""
    size = ceil_div(x.shape[axis], tile_along(axis)) * tile_along(axis)
    back = e.scalar("arith.remsi", e.scalar("arith.subi", e.number(size), start), e.number(size))
    return rotated(e, e.padded(x, axis, size), axis, back)


@rewriter("tpu.dynamic_rotate")
def rotate(op: Op, e: Emitter) -> None:
    """A rotation is a window on two copies, end to end."""
    if "stride" in op.attributes:
        raise Inexpressible
    x, axis = e.words(vector_of(op.operands[0])), _axis(op, "dimension")
    size, known = x.shape[axis], constant_of(op.operands[1])
    if known is not None:
        start = -known % size
        pieces = [(start, size - start), (0, start)]
        e.finish(e.join([e.cut(x, axis, *piece) for piece in pieces if piece[1]], axis))
        return
    whole = e.number(size)
    above = e.scalar("arith.addi", e.scalar("arith.remsi", op.operands[1].id, whole), whole)
    amount = e.scalar("arith.remsi", above, whole)
    if size % tile_along(axis) == 0:
        e.finish(rotated(e, x, axis, amount))
    else:
        twice = starting_at(e, e.join([x, x], axis), axis, e.scalar("arith.subi", whole, amount))
        e.finish(e.cut(twice, axis, 0, size))


@rewriter("tpu.dynamic_gather")
def gather(op: Op, e: Emitter) -> None:
    """From each tile of the source in turn, keeping what the index meant."""
    axis, indices = _axis(op, "dimensions"), vector_of(op.operands[1])
    if len(op.integers("dimensions")) != 1 or axis < -2:
        raise Inexpressible
    if indices.element != "i32":
        indices = e.add("arith.extui", [indices], None, "i32")
    source, indices, tile = e.words(vector_of(op.operands[0])), e.lifted(indices), tile_along(axis)
    size, dimensions = source.shape[axis], f"array<i32: {len(source.shape) + axis}>"
    if size > tile * MOST_PIECES:
        raise Inexpressible
    within = e.add("arith.andi", [indices, e.full(tile - 1, indices.shape)])
    result = None
    for start in range(0, size, tile):
        part = e.cut(source, axis, start, min(tile, size - start))
        found = e.add("tpu.dynamic_gather", [part, within], indices.shape, dimensions=dimensions)
        result = e.select(e.compare(LESS, indices, start), result, found) if result else found
    assert result
    e.finish(result)
