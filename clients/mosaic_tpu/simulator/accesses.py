"""Ops on buffers: views, copies, loads and stores."""

import re

import numpy as np

from ....encoders.ir.graph import Op
from .memory import POISON, Array, Buffer
from .registers import from_words, instruction, words


@instruction("memref.alloca", "tpu.internal_scratch")
def _allocate(op: Op) -> Buffer:
    return Buffer.allocate(op.result.type)


@instruction("tpu.reinterpret_cast", "tpu.memref_bitcast", "tpu.memref_reshape")
@instruction("tpu.memref_slice", "tpu.memref_squeeze", "tpu.erase_memref_layout")
def _view(op: Op, buffer: Buffer | None, *start: Array) -> Buffer | None:
    """A semaphore is None."""
    return buffer and buffer.view(op.result.type, start)


@instruction("memref.load")
def _load_scalar(op: Op, buffer: Buffer, *index: Array) -> Array:
    return np.asarray(buffer.read()[index])


@instruction("tpu.enqueue_dma")
def _copy(op: Op, source: Buffer, target: Buffer, semaphore: None) -> None:
    target.write(source.read())


@instruction("tpu.wait_dma2", "tpu.trace_start", "tpu.trace_stop", "tpu.prng_set_seed_32")
def _nothing(op: Op, *operands: Array) -> None:
    pass


def _sublanes(op: Op, buffer: Buffer, index: tuple[Array, ...]) -> tuple[Array, Array]:
    enabled = np.array(re.findall("true|false", op.attributes["sublane_mask"])) == "true"
    if "sublane_offsets" in op.attributes:
        steps = np.array(op.integers("sublane_offsets"))
    else:
        stride = op.integer("sublane_stride") if "sublane_stride" in op.attributes else 1
        steps = np.arange(8) * stride
    return enabled, (buffer.sublane(index) + steps)[enabled]


@instruction("tpu.load", "tpu.shuffled_load")
def _load(op: Op, buffer: Buffer, *index: Array) -> Array:
    enabled, addresses = _sublanes(op, buffer, index)
    register = np.full((8, 128), POISON, np.uint32)
    register[enabled] = buffer.words[addresses]
    return from_words(register, op.result.type)


@instruction("vector.transfer_read")
def _load_replicated(op: Op, buffer: Buffer, *rest: Array) -> Array:
    """Mosaic uses it only to read one row into every sublane."""
    row = buffer.words[buffer.sublane(rest[: len(buffer.kind.shape)])]
    return from_words(np.tile(row, (8, 1)), op.result.type)


@instruction("tpu.store", "tpu.shuffled_store")
def _store(op: Op, register: Array, buffer: Buffer, *rest: Array) -> None:
    rank = len(buffer.kind.shape)
    enabled, addresses = _sublanes(op, buffer, rest[:rank])
    bits = np.full((8, 128), POISON, np.uint32)
    for mask in rest[rank:]:
        bits = words(-mask.astype(f"i{4 * 1024 // mask.size}"))
    old, new = buffer.words[addresses], words(register)[enabled]
    buffer.words[addresses] = new & bits[enabled] | old & ~bits[enabled]
