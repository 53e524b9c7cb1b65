"""Shared memory: what an access to a buffer costs, and which swizzles a buffer could have."""

from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from ...solver.layouts import banks, gf2
from ...solver.layouts.linear import LANE, OFFSET, REGISTER, WARP, LinearLayout, vector_length
from ..ir.graph import Type, Value
from .attributes import Layout
from .layouts import Shape, linear, shifts, swizzled
from .targets import Target, Work

_ROW_BYTES = 16
"""Of a row of the 8x8 matrices that ldmatrix and stmatrix move."""
_BANK_BYTES = 128
"""Of all the banks together."""


class Transfer(NamedTuple):
    """Between registers and a buffer, or a window of one."""

    shape: Shape
    whole: Shape
    """The shape that the buffer's layout is of."""
    bits: int
    store: bool


def in_shared_memory(buffer: Value) -> bool:
    return "#ttg.shared_memory" in buffer.type.parameters


def whole_shape(buffer: Type) -> Shape:
    """The shape that its layout is of: a slice's type ends with that of the allocation."""
    shape, last = buffer.shape, buffer.parameters[-1]
    return tuple(map(int, last.split("x")))[-len(shape) :] if last[0].isdigit() else shape


def transfer_of(buffer: Value, store: bool) -> Transfer:
    kind = buffer.type
    return Transfer(kind.shape, whole_shape(kind), max(kind.bits, 8), store)


def _vector(offsets: LinearLayout, in_order: bool = False) -> int:
    threads = offsets.columns(LANE) + offsets.columns(WARP)
    return vector_length(tuple(filter(None, offsets.columns(REGISTER))), threads, in_order)


def _plain_traffic(offsets: LinearLayout, transfer: Transfer, target: Target) -> banks.Traffic:
    vector = min(_vector(offsets), max(8 * target.vector_bytes // transfer.bits, 1))
    elements, lanes = 1 << gf2.rank(offsets.columns(REGISTER)), offsets.columns(LANE)
    return banks.offset_traffic(
        elements, lanes, vector, transfer.bits, target.banks, transfer.store
    )


def _matrix_traffic(offsets: LinearLayout, bits: int) -> banks.Traffic | None:
    """By ldmatrix or stmatrix, if the lanes hold 8x8 matrices of rows that are whole in memory."""
    registers, lanes = offsets.columns(REGISTER), offsets.columns(LANE)
    if bits > 32 or len(lanes) != 5:
        return None
    word, row = 32 // bits, 8 * _ROW_BYTES // bits
    if lanes[:2] == (word, 2 * word) and all(1 << b in registers for b in range(gf2.log2(word))):
        rows = lanes[2:]
    elif bits == 16 and lanes[2:] == (1, 2, 4) and registers:
        rows = (registers[0], *lanes[:2])
    else:
        return None
    if any(offset % row for offset in rows):
        return None
    words = max((1 << gf2.rank(registers)) // word, 1)
    places = [offset // row for offset in rows]
    ways = 1 << gf2.rank(places) - gf2.rank([place % 8 for place in places])
    return banks.Traffic(4 * min(words, 4), -(-words // 4), min(words, 4), ways)


def _padded_traffic(
    plain: banks.Traffic, offsets: LinearLayout, padding: Layout, transfer: Transfer, target: Target
) -> banks.Traffic:
    """Padding is not linear: this counts the wavefronts of the first instruction, lane by lane."""
    size, pairs = transfer.bits // 8, padding["padding"]
    width = min([plain.width, *[(amount & -amount) * size for pair in pairs for amount in pair]])
    places = [gf2.apply(offsets.columns(LANE), lane) for lane in range(offsets.size(LANE))]
    addresses = [(at + sum(at // every * pad for every, pad in pairs)) * size for at in places]
    phases = banks.ideal_wavefronts(width, target.banks, store=transfer.store)
    wavefronts = banks.wavefronts(addresses, width, target.banks, store=transfer.store)
    instructions = plain.instructions * plain.width // width
    return banks.Traffic(width, instructions, phases, -(-wavefronts // phases))


@lru_cache(1 << 10)
def _places(shared: Layout, transfer: Transfer) -> list[int] | None:
    """For each bit of an element's index in the window, what it adds to the offset."""
    memory = linear(shared, transfer.whole)
    if memory is None or not memory.columns(OFFSET) or not memory.is_surjective:
        return None
    span = gf2.Span(memory.columns(OFFSET))
    axes = reversed(list(zip(transfer.shape, shifts(transfer.whole), strict=True)))
    return [span.solve(1 << start + bit) for size, start in axes for bit in range(gf2.log2(size))]


def offsets_of(layout: Layout, shared: Layout, transfer: Transfer) -> LinearLayout | None:
    """Where in the buffer each register of each thread goes."""
    held, places = linear(layout, transfer.shape), _places(shared, transfer)
    if held is None or places is None:
        return None
    columns = {level: [gf2.apply(places, c) for c in held.columns(level)] for level in held.inputs}
    return LinearLayout.from_columns(columns, {OFFSET: prod(transfer.whole)})


@lru_cache(1 << 14)
def traffic(
    layout: Layout, shared: Layout, transfer: Transfer, target: Target
) -> banks.Traffic | None:
    offsets = offsets_of(layout, shared, transfer)
    if offsets is None or offsets.size(LANE) != target.lanes:
        return None
    plain = _plain_traffic(offsets, transfer, target)
    if "padding" in shared.fields:
        return _padded_traffic(plain, offsets, shared, transfer, target)
    if plain.width == _ROW_BYTES:
        return plain
    if target.transposed_read and not transfer.store:
        return target.transposed_read(offsets, transfer.bits) or plain
    if target.capability >= (90 if transfer.store else 75):
        return _matrix_traffic(offsets, transfer.bits) or plain
    return plain


def shared_access(layout: Layout, shared: Layout, transfer: Transfer, target: Target) -> Work:
    found = traffic(layout, shared, transfer, target)
    if found is None:
        return Work()
    return Work(shared_accesses=found.instructions, wavefronts=found.wavefronts)


def vector_bytes(layout: Layout, shared: Layout, transfer: Transfer) -> int:
    offsets = offsets_of(layout, shared, transfer)
    return 0 if offsets is None else _vector(offsets, in_order=True) * transfer.bits // 8


def fastest_axis(shared: Layout, shape: Shape) -> int | None:
    memory = linear(shared, shape)
    first = memory.bases(OFFSET)[:1] if memory else ()
    return next((axis for basis in first for axis, step in enumerate(basis) if step), None)


@lru_cache(1 << 8)
def likely_swizzles(shape: Shape, bits: int, order: Shape) -> tuple[Layout, ...]:
    """Those that keep vectors of 16 bytes whole, and spread them over all the banks."""
    row = shape[order[0]] * bits // 8
    return tuple(
        swizzled(8 * unit // bits, rows * max(_BANK_BYTES // row, 1), phases, order)
        for unit in (_ROW_BYTES, 2 * _ROW_BYTES)
        for rows in (1, 2, 4)
        if (phases := min(row, _BANK_BYTES) // unit) > 1
    )


@lru_cache(1 << 8)
def swizzles(shape: Shape, bits: int, first: int) -> tuple[Layout, ...]:
    """Each distinct `swizzled_shared` of a tile's last two axes, the plainest first."""
    found: dict[LinearLayout | None, Layout] = {}
    rank = len(shape)
    for fast in dict.fromkeys([first, rank - 1, max(rank - 2, 0)]):
        order = (fast, *[axis for axis in reversed(range(rank)) if axis != fast])
        vectors = [1 << n for n in reversed(range(8)) if 32 <= bits << n <= 256] or [1]
        for phases, vector, per_phase in product((1, 2, 4, 8, 16, 32), vectors, (1, 2, 4, 8, 16)):
            if phases == 1 or phases * vector <= min(shape[fast], 2048 // bits):
                layout = swizzled(*((vector, per_phase) if phases > 1 else (1, 1)), phases, order)
                found.setdefault(linear(layout, shape), layout)
    return tuple(layout for form, layout in found.items() if form is not None)
