"""Which thread holds each element of a Triton tensor, and where shared memory keeps it."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ...solver.layouts import banks, gf2
from ...solver.layouts.linear import BLOCK, LANE, OFFSET, REGISTER, WARP, LinearLayout
from ..encoding import Encoding
from ..ir.graph import Type, Value
from ..pictures import Holders, Integers, Level, Memory, Moves, Transfer, images, linear_moves
from . import buffers
from .attributes import Layout
from .encoder import TritonEncoding
from .layouts import linear


def _inverse(columns: Sequence[int], size: int) -> list[int]:
    """For each bit of an element's index, the earliest columns that add up to it."""
    span = gf2.Span(columns)
    return [span.solve(1 << bit) for bit in range(gf2.log2(size))]


def holders(layout: Hashable, type: Type, elements: Integers) -> Holders | None:
    form = linear(layout, type.shape) if isinstance(layout, Layout) else None
    if form is None or form.size(OFFSET) > 1 or not form.is_surjective:
        return None
    names = [REGISTER, LANE, WARP] + [BLOCK] * (form.size(BLOCK) > 1)
    columns = [column for name in names for column in form.columns(name)]
    inverse = _inverse(columns, type.size)
    held = images(inverse, elements)
    copies = [1 << bit ^ gf2.apply(inverse, column) for bit, column in enumerate(columns)]
    levels, parts, below = list[Level](), list[list[int]](), 1
    for name in names:
        size = form.size(name)
        levels.insert(0, Level(name, size, held // below % size))
        parts.insert(0, [copy // below % size for copy in copies if copy])
        below *= size
    return Holders(levels, list(zip(*parts, strict=True)))


def _unswizzled(columns: Sequence[int]) -> list[int]:
    """A swizzle only mixes earlier bases into later ones: each keeps the one bit that it adds."""
    plain: list[int] = []
    for column in columns:
        unseen = ~sum(plain)
        fresh = column & unseen or unseen
        plain.append(fresh & -fresh)
    return plain


def _in_whole(elements: Integers, site: buffers.Transfer) -> Integers:
    """A window's elements, as those of the buffer that the layout is of."""
    position = np.unravel_index(elements, site.shape)
    return np.ravel_multi_index(position, site.whole).astype(np.int64)


def _offsets(layout: Hashable, site: buffers.Transfer) -> LinearLayout | None:
    form = linear(layout, site.whole) if isinstance(layout, Layout) else None
    whole = form is not None and 1 << gf2.rank(form.columns(OFFSET)) == np.prod(site.whole)
    return form if whole and len(site.whole) == len(site.shape) else None


def memory(encoding: Encoding, layout: Hashable, buffer: Value) -> Memory | None:
    assert isinstance(encoding, TritonEncoding) and isinstance(layout, Layout)
    if not buffers.in_shared_memory(buffer):
        return None
    site = buffers.transfer_of(buffer, store=False)
    if (form := _offsets(layout, site)) is None:
        return None
    columns, size = form.columns(OFFSET), form.size(OFFSET)
    before, after = _inverse(_unswizzled(columns), size), _inverse(columns, size)

    def plain(elements: Integers) -> Integers:
        return images(before, _in_whole(elements, site)) * site.bits

    def placed(elements: Integers) -> Integers:
        at = images(after, _in_whole(elements, site))
        padding = sum(at // every * pad for every, pad in layout.get("padding", ()))
        return np.asarray((at + padding) * site.bits)

    return Memory(encoding.model.target.banks, site.bits, plain, placed)


def transfers(encoding: Encoding) -> Iterator[Transfer]:
    assert isinstance(encoding, TritonEncoding)
    for op, tensor, buffer, site in encoding.model.transfers:
        value = next(v for v in (*op.results, *op.operands) if buffers.in_shared_memory(v))
        yield Transfer(op, site.store, value, tensor, buffer)


def moves(encoding: Encoding, made: Transfer, registers: Hashable, kept: Hashable) -> Moves | None:
    assert isinstance(encoding, TritonEncoding)
    site, target = buffers.transfer_of(made.buffer, made.store), encoding.model.target
    traffic = buffers.traffic(registers, kept, site, target)
    held, placed = linear(registers, site.shape), memory(encoding, kept, made.buffer)
    if traffic is None or held is None or placed is None:
        return None
    whole = LinearLayout({level: held.bases(level) for level in held.inputs}, site.whole)
    form = _offsets(kept, site)
    assert form is not None
    ordinary = banks.traffic(whole, form, site.bits, target.banks, store=site.store)
    matrix = traffic.width > ordinary.width
    length = max((banks.WORD_BYTES if matrix else traffic.width) * 8 // site.bits, 1)
    return Moves(linear_moves(held, placed, length), matrix)
