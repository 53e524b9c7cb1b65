"""A value is an array with a row for each thread. Pointers are integers, and structs dicts."""

from math import prod

import ml_dtypes
import numpy as np
from jax._src.lib.mlir import ir

THREADS = 128
THREAD = np.arange(THREADS)

_DTYPES = {
    "i1": bool,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "!llvm.ptr": np.int64,
    "!llvm.ptr<1>": np.int64,
    "!llvm.ptr<3>": np.int64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def dtype_of(type):
    name = str(getattr(type, "element_type", type))
    if name not in _DTYPES:
        raise NotImplementedError(name)
    return np.dtype(_DTYPES[name])


def shape_of(type):
    return (THREADS, *(type.shape if isinstance(type, ir.VectorType) else ()))


def bytes_in(type):
    return prod(shape_of(type)[1:]) * dtype_of(type).itemsize


def as_bytes(value):
    return np.ascontiguousarray(value).reshape(THREADS, -1).view(np.uint8)


def reinterpreted(value, type):
    return as_bytes(value).view(dtype_of(type)).reshape(shape_of(type))


def unsigned(value):
    return value.view(f"u{value.itemsize}")


def uniform(value):
    if (value != value[0]).any():
        raise NotImplementedError("threads diverge")
    return int(value[0])


def maximum(a, b):
    """Of floats. The GPU puts -0 below +0, where NumPy goes by the order of the operands."""
    return np.where((a == b) & np.signbit(a), b, np.where(a == b, a, np.maximum(a, b)))


def minimum(a, b):
    return -maximum(-a, -b)
