"""Which thread of a warpgroup holds each element, and where shared memory keeps it.

Registers are numbered as JAX stores them, one element each: the vector first, then row-major.
"""

from collections.abc import Hashable, Iterator, Sequence
from math import prod

import numpy as np

from ...solver.layouts.banks import NVIDIA
from ...solver.layouts.tiling import tiled_dims
from ..encoding import Encoding
from ..ir.graph import Type, Value
from ..pictures import Holders, Integers, Level, Memory, Moves, Transfer, bits_of
from . import targets
from .encoder import MosaicGpuEncoding
from .layouts import SPLAT, THREADS, WARP, WARPS, Shape, Strided, Tiled, Tmem, fits
from .refs import Ref, Transforms, placement, ref_of
from .rules.memory import cheapest, wish_of
from .transfers import swizzled

_STAGGERED = "JAX avoids these conflicts: its lanes take their registers in different orders."

type _Digit = tuple[int, Integers | None]
"""A size, with each element's position along it. None where all positions hold copies."""


def _number(digits: Sequence[_Digit], like: Integers) -> tuple[int, Integers, int]:
    """Of digits given major first: their range, their value, and the bits that only hold copies."""
    total, values, copies = 1, np.zeros_like(like), 0
    for size, digit in reversed(digits):
        if digit is None:
            copies |= (size - 1) * total
        else:
            values += digit * total
        total *= size
    return total, values, copies


def _tiled(layout: Tiled, shape: Shape, elements: Integers) -> Holders:
    position = np.unravel_index(elements, shape)
    digits: list[_Digit] = [
        (size, position[axis] // step % size)
        for axis, step, size in tiled_dims(shape, layout.tiles)
    ]
    registers = [*layout.registers(len(shape)), layout.vector_dim]
    levels, masks = [], {}
    for name, dims in (("warp", layout.warps), ("lane", layout.lanes), ("register", registers)):
        own = [digits[d] if d < 0 else (d, None) for d in dims]
        size, values, masks[name] = _number(own, elements)
        levels.append(Level(name, size, values))
    return Holders(levels, [c for name in masks for c in bits_of(levels, name, masks[name])])


def holders(layout: Hashable, type: Type, elements: Integers) -> Holders | None:
    if layout is SPLAT:
        sizes = {"warp": WARPS, "lane": WARP, "register": 1}
        levels = [Level(name, size, np.zeros_like(elements)) for name, size in sizes.items()]
        return Holders(levels, [c for n in sizes for c in bits_of(levels, n, sizes[n] - 1)])
    if isinstance(layout, Strided) and fits(layout, type.shape):
        vector = layout.vector
        dealt = Tiled(((THREADS * vector,), (WARP * vector,), (vector,)), (-3,), (-2,), -1)
        return _tiled(dealt, (type.size,), elements)
    if isinstance(layout, Tiled) and fits(layout, type.shape):
        return _tiled(layout, type.shape, elements)
    if isinstance(layout, Tmem) and fits(layout.tiled, type.shape):
        (warp, lane, register), copies = _tiled(layout.tiled, type.shape, elements)
        # A column is 32 bits wide, and no two vectors share one.
        packing = min(layout.tiled.vector, max(32 // type.bits, 1))
        column = Level("column", register.size // packing, register.values // packing)
        return Holders([warp, lane, column], copies)
    return None


def _offsets(transforms: Transforms, ref: Ref, elements: Integers) -> Integers:
    offsets, axes = np.zeros_like(elements), placement(transforms, ref) or ()
    for at, factors in zip(np.unravel_index(elements, ref.shape), axes, strict=True):
        for size, stride in reversed(factors):
            offsets += at % size * stride
            at = at // size
    return offsets


def memory(encoding: Encoding, layout: Hashable, buffer: Value) -> Memory | None:
    if not isinstance(layout, Transforms) or not buffer.type.shape:
        return None
    ref = ref_of(buffer.type)
    if placement(layout, ref) is None:
        return None

    def plain(elements: Integers) -> Integers:
        return _offsets(layout, ref, elements) * ref.bits

    def placed(elements: Integers) -> Integers:
        byte, bit = np.divmod(plain(elements), 8)
        return swizzled(byte, layout.swizzle) * 8 + bit

    return Memory(NVIDIA, ref.bits, plain, placed)


def transfers(encoding: Encoding) -> Iterator[Transfer]:
    assert isinstance(encoding, MosaicGpuEncoding)
    for op, (layout, transforms, _) in encoding.model.transfers.items():
        if transforms is not None:
            store = op.operands[0].type.kind == "vector"
            yield Transfer(op, store, op.operands[store], layout, transforms)


def moves(encoding: Encoding, made: Transfer, registers: Hashable, kept: Hashable) -> Moves | None:
    assert isinstance(encoding, MosaicGpuEncoding) and isinstance(kept, Transforms)
    site, type = encoding.model.transfers[made.op][2], made.buffer.type
    if not isinstance(registers, Strided | Tiled):
        return None
    elements = np.arange(prod(type.shape))
    held = holders(registers, type, elements)
    priced = cheapest(registers, kept, site, wish_of(made.op))
    if held is None or priced is None:
        return None
    warp, lane, register = held.levels
    own = warp.values == 0
    table = np.zeros((WARP, register.size), np.int64)
    table[lane.values[own], register.values[own]] = elements[own]
    table = table[np.arange(WARP) & ~sum(copy[1] for copy in held.copies)]
    width = max(registers.vector * type.bits // 8, 1)
    vector = max(min(width & -width, targets.VECTOR_BYTES) * 8 // type.bits, 1)
    table = table.reshape(WARP, -1, vector).swapaxes(0, 1)
    matrix = bool((np.diff(_offsets(kept, site.ref, table[0, 0])) != 1).any())
    if matrix and type.bits != 16:
        return None  # Bytes are transposed two blocks at a time, which no one instruction shows.
    staggered = priced.conflict_free and not priced.excess and isinstance(registers, Tiled)
    return Moves(table, matrix, _STAGGERED if staggered else None)
