"""The part of `triton.language` that generated kernels use, on numpy: their reference."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np


@dataclass
class Pointer:
    __array_ufunc__ = None

    array: np.ndarray
    offsets: np.ndarray | int = 0

    def __add__(self, offsets):
        return Pointer(self.array, self.offsets + offsets)


def _load(pointer, mask=True, other=0):
    return np.where(mask, pointer.array[pointer.offsets], other).astype(pointer.array.dtype)


def _store(pointer, value, mask=True):
    offsets, value, mask = np.broadcast_arrays(pointer.offsets, value, mask)
    pointer.array[offsets[mask]] = value[mask]


def _dot(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def language(block):
    return SimpleNamespace(
        int8=np.int8,
        int32=np.int32,
        float16=np.float16,
        float32=np.float32,
        program_id=lambda axis: block,
        arange=lambda start, end: np.arange(start, end, dtype=np.int32),
        zeros=np.zeros,
        load=_load,
        store=_store,
        atomic_add=lambda pointer, value: np.add.at(pointer.array, pointer.offsets, value),
        cast=lambda value, dtype: np.asarray(value).astype(dtype),
        floor=np.floor,
        where=np.where,
        maximum=np.maximum,
        sum=lambda value, axis=None: value.sum(axis, dtype=value.dtype),
        max=np.max,
        argmax=np.argmax,
        cumsum=lambda value, axis: value.cumsum(axis, dtype=value.dtype),
        sort=np.sort,
        trans=np.transpose,
        permute=np.transpose,
        reshape=np.reshape,
        split=lambda value: (value[..., 0], value[..., 1]),
        join=lambda left, right: np.stack([left, right], -1),
        gather=np.take_along_axis,
        histogram=lambda value, bins: np.bincount(value, minlength=bins).astype(np.int32),
        dot=_dot,
        inline_asm_elementwise=lambda asm, constraints, args, **_: args[0] + args[1],
    )


def emulate(source, name, blocks, arguments):
    """Runs a kernel's source block by block, on arrays that it changes in place."""
    for block in range(blocks):
        scope = {"tl": language(block)}
        exec(source, scope)
        scope[name](*[Pointer(a) if isinstance(a, np.ndarray) else a for a in arguments])
