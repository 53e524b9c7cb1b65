"""Ops that move elements within registers, or between them."""

import numpy as np

from ....encoders.ir.graph import Op
from .memory import Array
from .registers import dtype, from_rows, from_words, instruction, keyword, rows, words


@instruction("arith.bitcast", "tpu.bitcast_vreg")
def _bitcast(op: Op, value: Array) -> Array:
    return from_words(words(value), op.result.type) if value.ndim else value.view(dtype(op))


@instruction("tpu.mask_cast")
def _mask_cast(op: Op, mask: Array) -> Array:
    parts, packing = mask.reshape(8, 128, -1), op.result.type.size // 1024
    chosen = np.arange(packing) * parts.shape[2] // packing
    return parts[:, :, chosen].reshape(op.result.type.shape)


@instruction("vector.extract")
def _extract(op: Op, register: Array) -> Array:
    return np.asarray(register[op.integers("static_position")])


@instruction("tpu.dynamic_rotate", "tpu.rotate")
def _rotate(op: Op, register: Array, amount: Array = None) -> Array:
    if "stride" in op.attributes:
        raise NotImplementedError("a rotation with a stride")
    steps = op.integer("amount") if amount is None else int(amount)
    return np.roll(register, steps, op.integer("dimension"))


@instruction("tpu.gather")
def _gather(op: Op, register: Array) -> Array:
    return np.take(register, op.integers("indices"), op.integer("dimension"))


@instruction("tpu.dynamic_gather")
def _dynamic_gather(op: Op, register: Array, indices: Array) -> Array:
    axes = op.integers("dimensions")
    sizes, where = [register.shape[axis] for axis in axes], list(np.indices(register.shape))
    parts = np.unravel_index(indices.astype(int) % np.prod(sizes), sizes)
    for axis, part in zip(axes, parts, strict=True):
        where[axis] = part
    return register[tuple(where)]


@instruction("tpu.sublane_shuffle")
def _sublane_shuffle(op: Op, left: Array, right: Array) -> Array:
    return np.concatenate([left, right])[list(op.integers("pattern"))]


@instruction("tpu.broadcast_in_sublanes")
def _broadcast_in_sublanes(op: Op, register: Array) -> Array:
    source = rows(register)
    row = np.arange(len(source))
    column = source[row, (op.integer("lane") + row) % 128]
    return from_rows(column[:, None].repeat(128, 1), op.result.type)


def _part(op: Op, parts: int, index: int, count: int) -> slice:
    """Which of a packed register's rows make up one unpacked register."""
    if keyword(op, "pack_format") == "interleaved":
        return slice(index, None, parts)
    return slice(index * count, (index + 1) * count)


@instruction("tpu.pack_subelements", "tpu.pack_vmsk")
def _pack(op: Op, *sources: Array) -> Array:
    kind = op.result.type
    packed = np.full((kind.size // 128, 128), np.nan if "f" in kind.element else -1, dtype(op))
    positions = op.integers("positions") if "positions" in op.attributes else range(len(sources))
    for position, source in zip(positions, map(rows, sources), strict=True):
        part = _part(op, len(packed) // len(source), position, len(source))
        packed[part] = source.astype(packed.dtype)
    return from_rows(packed, kind)


@instruction("tpu.unpack_subelements")
def _unpack(op: Op, register: Array) -> Array:
    source, count = rows(register), op.result.type.size // 128
    part = source[_part(op, len(source) // count, op.integer("index"), count)].astype(dtype(op))
    if op.attributes.get("integer_extended") == "false":
        # The element stays at the low end of its new word, and the other bits are undefined.
        part = part | (-1 << op.operands[0].type.bits)
    return from_rows(part, op.result.type)


@instruction("tpu.roll_vectors")
def _roll_vectors(op: Op, *registers: Array) -> Array:
    *leading, height, width = op.result.type.shape
    tiles = np.stack([rows(register) for register in registers])
    tall, across = tiles.shape[1], -(-width // 128)
    grid = tiles.reshape(*leading, -1, across, tall, 128).swapaxes(-2, -3)
    return grid.reshape(*leading, -1, across * 128)[..., :height, :width]


@instruction("tpu.unroll_vectors")
def _unroll_vectors(op: Op, array: Array) -> list[Array]:
    kind = op.results[0].type
    tall, (*leading, height, width) = kind.size // 128, array.shape
    padded = np.pad(array, [*[(0, 0)] * len(leading), (0, -height % tall), (0, -width % 128)])
    tiles = padded.reshape(-1, tall, padded.shape[-1] // 128, 128).swapaxes(1, 2)
    return [from_rows(tile, kind) for tile in tiles.reshape(-1, tall, 128)]


@instruction("tpu.transpose")
def _transpose(op: Op, array: Array) -> Array:
    return array.transpose(op.integers("permutation"))
