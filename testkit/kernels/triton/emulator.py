"""The part of `triton.language` that generated kernels use, on numpy: their reference."""

from dataclasses import dataclass
from itertools import accumulate
from types import SimpleNamespace

import numpy as np

_LAYOUTS = (
    "Auto",
    "Blocked",
    "DistributedLinear",
    "DotOperand",
    "NVMMADistributed",
    "SwizzledShared",
)


@dataclass
class Pointer:
    __array_ufunc__ = None

    array: np.ndarray
    offsets: np.ndarray | int = 0

    def __add__(self, offsets):
        return Pointer(self.array, self.offsets + offsets)


@dataclass
class Buffer:
    """Gluon's shared memory, or a view of it."""

    array: np.ndarray

    def load(self, layout):
        return self.array.copy()

    def store(self, value):
        self.array[...] = value

    def index(self, number):
        return Buffer(self.array[number])

    def permute(self, order):
        return Buffer(self.array.transpose(order))

    def slice(self, start, length, axis):
        return Buffer(np.split(self.array, [start, start + length], axis)[1])


def _load(pointer, mask=True, other=0):
    return np.where(mask, pointer.array[pointer.offsets], other).astype(pointer.array.dtype)


def _store(pointer, value, mask=True):
    offsets, value, mask = np.broadcast_arrays(np.atleast_1d(pointer.offsets), value, mask)
    pointer.array[offsets[mask]] = value[mask]


def _atomic(combine):
    def update(pointer, value, mask=True):
        before = pointer.array[pointer.offsets]
        _store(pointer, combine(before, value), mask)
        return before

    return update


def _reduction(function):
    def reduce(value, axis=None, keep_dims=False):
        return function(value, axis, keepdims=keep_dims).astype(value.dtype)

    return reduce


def _scan(values, axis, combine, reverse=False):
    if not isinstance(values, tuple):
        return _scan((values,), axis, lambda a, b: (combine(a, b),), reverse)[0]
    order = -1 if reverse else 1
    steps = zip(*(np.moveaxis(value, axis, 0)[::order] for value in values), strict=True)
    totals = list(accumulate(steps, lambda total, step: combine(*total, *step)))[::order]
    return [np.stack(parts, axis) for parts in zip(*totals, strict=True)]


def _reduce(values, axis, combine):
    return [totals.take(-1, axis) for totals in _scan(values, axis, combine)]


def _dot(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def language(block):
    types = ("int8", "int32", "int64", "float16", "float32", "float64")
    return SimpleNamespace(
        **{name: getattr(np, name) for name in types},
        **{f"{name}Layout": lambda *fields: None for name in _LAYOUTS},
        convert_layout=lambda value, layout: value,
        set_auto_layout=lambda value, layout: value,
        allocate_shared_memory=lambda type, shape, _, value=0: Buffer(np.full(shape, value, type)),
        nvidia=SimpleNamespace(ampere=SimpleNamespace(mma_v2=lambda a, b, c: _dot(a, b) + c)),
        program_id=lambda axis: block,
        arange=lambda start, end, layout=None: np.arange(start, end, dtype=np.int32),
        debug_barrier=lambda: None,
        zeros=lambda shape, dtype, layout=None: np.zeros(shape, dtype),
        load=_load,
        store=_store,
        atomic_add=_atomic(np.add),
        atomic_xchg=_atomic(lambda before, value: value),
        cast=lambda value, dtype: np.asarray(value).astype(dtype),
        floor=np.floor,
        where=np.where,
        maximum=np.maximum,
        sum=_reduction(np.sum),
        max=_reduction(np.max),
        min=_reduction(np.min),
        argmax=lambda value, axis: np.argmax(value, axis).astype(np.int32),
        reduce=_reduce,
        cumsum=lambda value, axis: value.cumsum(axis, dtype=value.dtype),
        associative_scan=_scan,
        sort=np.sort,
        flip=np.flip,
        trans=np.transpose,
        permute=np.transpose,
        reshape=np.reshape,
        expand_dims=np.expand_dims,
        split=lambda value: (value[..., 0], value[..., 1]),
        join=lambda left, right: np.stack([left, right], -1),
        gather=np.take_along_axis,
        histogram=lambda value, bins, **_: np.bincount(value, minlength=bins).astype(np.int32),
        dot=_dot,
        inline_asm_elementwise=lambda asm, constraints, args, **_: args[0] + args[1],
    )


def emulate(source, name, blocks, arguments):
    """Runs a kernel's source block by block, on arrays that it changes in place."""
    for block in range(blocks):
        scope = {"tl": language(block)}
        exec(source, scope)
        with np.errstate(over="ignore"):
            scope[name](*[Pointer(a) if isinstance(a, np.ndarray) else a for a in arguments])
