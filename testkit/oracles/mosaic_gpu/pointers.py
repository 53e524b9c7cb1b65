"""Pointers and references, and each thread's own loads and stores."""

from math import prod
from typing import NamedTuple

import numpy as np
from jax._src.lib.mlir import ir

from .machine import runs
from .values import THREAD, THREADS, as_bytes, bytes_in, dtype_of, reinterpreted, uniform

_ZERO = np.zeros(THREADS, np.int64)
_DYNAMIC_INDEX = -(2**31)
_WIDEST_ACCESS = 16


class Ref(NamedTuple):
    """The base is in bytes and the offset in elements. Sizes and strides are in the type."""

    base: np.ndarray
    offset: np.ndarray = _ZERO


def _strides(type):
    strides, _ = type.get_strides_and_offset()
    if ir.ShapedType.get_dynamic_stride_or_offset() in strides:
        raise NotImplementedError("a dynamic stride")
    return strides


def _mixed(static, dynamic, marker):
    dynamic = iter(dynamic)
    return [next(dynamic).astype(np.int64) if n == marker else n for n in static]


def _offsets(op, dynamic):
    return _mixed(op.attributes["static_offsets"], dynamic, ir.ShapedType.get_dynamic_size())


def _offset(ref, type, indices):
    return ref.offset + sum(i * stride for i, stride in zip(indices, _strides(type), strict=True))


@runs("builtin.unrealized_conversion_cast")
def cast(machine, op, value, *_):
    type = op.result.type
    if isinstance(type, ir.MemRefType) and not isinstance(value, Ref):
        return Ref(value[1,], value[2,]) if isinstance(value, dict) else Ref(value)
    if isinstance(value, Ref) and not isinstance(type, ir.MemRefType):
        return {(1,): value.base, (2,): value.offset} if "struct" in str(type) else value.base
    return value


@runs("gpu.dynamic_shared_memory")
def shared_memory(machine, op):
    return Ref(_ZERO)


def _for_each_thread(machine, size):
    return machine.memory.allocate(THREADS * size) + THREAD * size


def _size(type):
    """The only arrays are of bytes."""
    text = str(type)
    return int(text.split("<")[1].split()[0]) if text.startswith("!llvm.array") else bytes_in(type)


@runs("llvm.alloca")
def allocate(machine, op, count):
    return _for_each_thread(machine, uniform(count) * _size(op.attributes["elem_type"].value))


@runs("memref.alloca")
def allocate_reference(machine, op):
    type = op.result.type
    return Ref(_for_each_thread(machine, prod(type.shape) * bytes_in(type.element_type)))


@runs("llvm.getelementptr")
def element_pointer(machine, op, pointer, *dynamic):
    (index,) = _mixed(op.attributes["rawConstantIndices"], dynamic, _DYNAMIC_INDEX)
    return pointer + index * _size(op.attributes["elem_type"].value)


@runs("memref.view")
def view(machine, op, ref, shift):
    return Ref(ref.base + shift)


@runs("memref.subview")
def subview(machine, op, ref, *dynamic):
    return Ref(ref.base, _offset(ref, op.operands[0].type, _offsets(op, dynamic)))


@runs("memref.reinterpret_cast")
def reinterpret(machine, op, ref, *dynamic):
    return Ref(ref.base, _ZERO + _offsets(op, dynamic)[0])


@runs("memref.expand_shape", "memref.collapse_shape", "memref.transpose", "memref.cast")
def retype(machine, op, ref):
    return ref


@runs("memref.extract_aligned_pointer_as_index")
def base(machine, op, ref):
    return ref.base


@runs("memref.extract_strided_metadata")
def metadata(machine, op, ref):
    type = op.operands[0].type
    return [Ref(ref.base), ref.offset, *(_ZERO + n for n in (*type.shape, *_strides(type)))]


def _alignment(op, type):
    if "alignment" in op.attributes:
        return op.attributes["alignment"].value
    return min(bytes_in(type), _WIDEST_ACCESS)


@runs("llvm.load")
def load(machine, op, pointer):
    type = op.result.type
    if str(type).startswith("!llvm.array"):  # Tensor maps, which the kernel takes by address.
        return pointer
    return reinterpreted(machine.memory.load(pointer, bytes_in(type), _alignment(op, type)), type)


@runs("llvm.store")
def store(machine, op, value, pointer):
    machine.memory.store(pointer, as_bytes(value), _alignment(op, op.operands[0].type))


def _addresses(ref, type, indices):
    return ref.base + _offset(ref, type, indices) * dtype_of(type).itemsize


@runs("memref.load", "vector.load")
def load_elements(machine, op, ref, *indices):
    """LLVM splits such a vector unless it can prove it aligned."""
    type, addresses = op.result.type, _addresses(ref, op.operands[0].type, indices)
    return reinterpreted(
        machine.memory.load(addresses, bytes_in(type), dtype_of(type).itemsize), type
    )


@runs("memref.store", "vector.store")
def store_elements(machine, op, value, ref, *indices):
    addresses = _addresses(ref, op.operands[1].type, indices)
    machine.memory.store(addresses, as_bytes(value), value.itemsize)
