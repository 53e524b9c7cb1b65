"""Rewrites of loads and stores: whole tiles go to and from memory, and registers do the rest."""

from math import prod
from typing import NamedTuple

from ...ir.graph import Op, Value
from ...ir.script import Vector
from ..layouts import ceil_div
from ..rules.transfer import MEMREF_VIEWS
from .emitting import UNEQUAL, WORD, Emitter, Inexpressible, resized, rewriter, vector_of
from .movement import rotated, starting_at
from .windows import ACCESSES, LOADS, STORES, Span, Window, window_of

_MOST_ELEMENTS = 1 << 21
"""Of the tiles that cover a window: 8 MiB as words, which is half of the smallest vector memory."""


class _Cover(NamedTuple):
    """The whole tiles around a span, and where the span starts in them."""

    first: int
    """The id of a scalar, as is `shift`, which stands for an `offset` known only at run time."""
    size: int
    span: Span
    offset: int = 0
    shift: int | None = None


def _sum(e: Emitter, terms: tuple[Value, ...]) -> int:
    total, *others = [
        term.id if term.type.element == WORD else e.scalar("arith.index_cast", term.id)
        for term in terms
    ]
    for other in others:
        total = e.scalar("arith.addi", total, other)
    return total


def _cover(e: Emitter, span: Span) -> _Cover:
    def rounded(size: int) -> int:
        return ceil_div(size, tile) * tile

    def index(scalar: int) -> int:
        promised = e.scalar("tpu.assume_multiple", scalar, multiple=f"{tile} : i32")
        return e.scalar("arith.index_cast", promised, kind="index")

    tile, start = span.tile, span.start
    if start is not None:
        if not 0 <= start <= span.extent - span.length:
            raise Inexpressible
        first = start - start % tile
        size = min(rounded(start + span.length), span.extent) - first
        return _Cover(e.number(first, "index"), size, span, start - first)
    total, size = _sum(e, span.terms), rounded(span.length + tile - 1)
    if span.starts_on(tile):
        return _Cover(index(total), span.length, span)
    if span.extent % tile or size >= span.extent:
        return _Cover(e.number(0, "index"), span.extent, span, shift=total)
    below = e.scalar("arith.andi", total, e.number(-tile))
    first = e.scalar("arith.minsi", below, e.number(span.extent - size))
    return _Cover(index(first), size, span, shift=e.scalar("arith.subi", total, first))


def _in_steps(e: Emitter, x: Vector, axis: int, span: Span) -> Vector:
    """With one more axis, of `stride` elements, of which the span has each first."""
    whole = e.padded(x, axis, span.size * span.stride)
    return e.view(whole, resized(x.shape, axis, span.size, span.stride))


def _every_nth(e: Emitter, x: Vector, axis: int, span: Span) -> Vector:
    if span.length == span.size:
        return x
    if axis == -1:
        return e.turned(_every_nth(e, e.turned(x), -2, span))
    firsts = e.cut(_in_steps(e, x, axis, span), axis, 0, 1)
    return e.view(firsts, resized(x.shape, axis, span.size))


def _with_every_nth(e: Emitter, old: Vector, new: Vector, axis: int, span: Span) -> Vector:
    if span.length == span.size:
        return new
    if axis == -1:
        return e.turned(_with_every_nth(e, e.turned(old), e.turned(new), -2, span))
    others = e.cut(_in_steps(e, old, axis, span), axis, 1, span.stride - 1)
    steps = e.join([e.view(new, resized(new.shape, axis, span.size, 1)), others], axis)
    whole = e.view(steps, resized(old.shape, axis, span.size * span.stride))
    return e.cut(whole, axis, 0, span.length)


def _taken(e: Emitter, x: Vector, covers: list[_Cover]) -> Vector:
    """The window, out of its tiles."""
    for axis, cover in enumerate(covers, -len(covers)):
        if cover.shift is not None:
            x = starting_at(e, x, axis, cover.shift)
        x = _every_nth(e, e.cut(x, axis, cover.offset, cover.span.length), axis, cover.span)
    return x


def _put(e: Emitter, old: Vector, new: Vector, covers: list[_Cover]) -> Vector:
    """The tiles `old`, with `new` in the window."""
    if not covers:
        return new
    axis, (_, size, span, offset, shift) = -len(covers), covers[0]
    if shift is not None:
        old = starting_at(e, old, axis, shift)
    end, reached = offset + span.length, e.cut(old, axis, offset, span.length)
    inner = _put(e, _every_nth(e, reached, axis, span), new, covers[1:])
    parts = [e.cut(old, axis, 0, offset)] if offset else []
    parts.append(_with_every_nth(e, reached, inner, axis, span))
    if end < old.shape[axis]:
        parts.append(e.cut(old, axis, end, old.shape[axis] - end))
    whole = e.join(parts, axis)
    return whole if shift is None else e.cut(rotated(e, whole, axis, shift), axis, 0, size)


def _load_tiles(op: Op, e: Emitter) -> tuple[Window, list[_Cover], Vector]:
    window = window_of(op)
    if window is None or "vmem" not in window.memref.type.text:
        raise Inexpressible
    covers = [_cover(e, span) for span in window.spans]
    shape = tuple(cover.size for cover in covers)
    if prod(shape) > _MOST_ELEMENTS:
        raise Inexpressible
    operands = [window.memref.id, *[cover.first for cover in covers]]
    return window, covers, e.add("vector.load", operands, shape, window.vector.element)


@rewriter(*LOADS)
def load(op: Op, e: Emitter) -> None:
    window, covers, tiles = _load_tiles(op, e)
    if window.mask:
        raise Inexpressible
    e.finish(_taken(e, e.words(tiles), covers))


def _is_copied(memref: Value) -> bool:
    """Whether a DMA may be writing to some part of the same buffer."""
    while not memref.is_argument and memref.owner.name in MEMREF_VIEWS:
        memref = memref.owner.operands[0]
    views = [memref]
    for view in views:
        for user, position in view.uses:
            if user.name in MEMREF_VIEWS:
                views.append(user.result)
            elif user.name not in ACCESSES and not ("enqueue" in user.name and not position):
                return True
    return False


@rewriter(*STORES)
def store(op: Op, e: Emitter) -> None:
    """Writing back what lay around the window could undo a DMA. There a mask leaves it alone."""
    window, covers, tiles = _load_tiles(op, e)
    masks = _is_copied(window.memref)
    if op.flag("add") or (masks and window.vector.bits != 32):
        raise Inexpressible
    old, new = e.words(tiles), e.words(vector_of(op.operands[0]))
    wanted = e.words(vector_of(window.mask)) if window.mask else None
    if wanted and not masks:
        new = e.select(e.compare(UNEQUAL, wanted, 0), new, _taken(e, old, covers))
    value = e.from_words(e.view(_put(e, old, new, covers), tiles.shape), tiles.element)
    operands = [value.id, window.memref.id, *[cover.first for cover in covers]]
    if masks:
        written = _put(e, e.full(0, old.shape), wanted or e.full(1, new.shape), covers)
        operands.append(e.from_words(e.view(written, tiles.shape), "i1").id)
    segments = f"array<i32: 1, 1, {len(covers)}, {int(masks)}>"
    e.script.add(
        op, "tpu.vector_store", operands, None, strides="array<i32>", operandSegmentSizes=segments
    )
