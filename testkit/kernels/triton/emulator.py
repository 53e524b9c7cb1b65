"""The part of `triton.language` that generated kernels use, on numpy: their reference."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from types import SimpleNamespace

import numpy as np

from . import operations
from .operations import cast, is_float, require, require_room

_LAYOUTS = (
    "Auto",
    "Blocked",
    "DistributedLinear",
    "DotOperand",
    "NVMMADistributed",
    "Slice",
    "SwizzledShared",
)


class Tensor:
    """An array or a scalar whose operators are Triton's."""

    type = SimpleNamespace(layout=None)

    def __init__(self, array):
        self.array = np.asarray(array)

    def __getitem__(self, index):
        return Tensor(self.array[index])

    def __bool__(self):
        return bool(self.array)

    def __index__(self):
        return int(self.array)


def _lowered(value):
    if isinstance(value, tuple):
        return tuple(map(_lowered, value))
    return value.array if isinstance(value, Tensor) else value


def _raised(value):
    if isinstance(value, tuple):
        return tuple(map(_raised, value))
    return Tensor(value) if isinstance(value, np.ndarray | np.generic) else value


def _on_tensors(function):
    def apply(*arguments, **named):
        return _raised(function(*_lowered(arguments), **{k: _lowered(v) for k, v in named.items()}))

    return apply


def _promoted(*operands):
    """To the widest type, with floats before unsigned and signed. A literal has no width."""
    kinds = [x.dtype for x in operands if isinstance(x, np.ndarray)]
    if any(isinstance(x, float) for x in operands) and not any(map(is_float, kinds)):
        kinds.append(np.dtype(np.float32))
    kinds = kinds or [np.dtype(np.int32)]
    kind = max(kinds, key=lambda k: (is_float(k), k.kind != "b", k.itemsize, k.kind == "u"))
    return [cast(operand, kind) for operand in operands]


def _elementwise(meaning, order=1):
    return _on_tensors(lambda *operands: meaning(*_promoted(*operands[::order])))


_ELEMENTWISE = (*operations.BINARY, *operations.UNARY, *operations.COMPARISONS)
for _name, _, _meaning, *_ in _ELEMENTWISE:
    if _name.startswith("__"):
        setattr(Tensor, _name, _elementwise(_meaning))
        setattr(Tensor, f"__r{_name[2:]}", _elementwise(_meaning, order=-1))


@dataclass(frozen=True)
class Pointer:
    data: np.ndarray
    """The array's bytes."""
    written: np.ndarray
    """For each of them, whether the launch has written it."""
    kind: np.dtype
    offsets: np.ndarray
    """In bytes."""

    @classmethod
    def to(cls, array):
        return cls(array.view(np.uint8), np.zeros(array.nbytes, bool), array.dtype, np.int64(0))

    def __add__(self, count):
        count = np.asarray(_lowered(count)).astype(np.int64)
        require(abs(count.astype(float)) < 2**31, "an address is wild")
        return replace(self, offsets=self.offsets + count * self.kind.itemsize)

    def select(self, mask, values):
        """The array, and for the elements under the mask: their places in it, and the mask and
        `values` in the pointers' shape."""
        values = values if np.asarray(values).dtype == self.kind else cast(values, self.kind)
        given = (True if mask is None else mask, values)
        offsets, mask, values = np.broadcast_arrays(self.offsets, *given)
        require(self.offsets % self.kind.itemsize == 0, "an address is misaligned")
        require(((offsets >= 0) & (offsets < len(self.data)))[mask], "an address is out of bounds")
        return self.data.view(self.kind), offsets[mask] // self.kind.itemsize, mask, values.copy()

    def claim(self, places):
        """Whether these elements are distinct, and written for the first time."""
        written = self.written.reshape(-1, self.kind.itemsize)
        first = not written[places].any() and len(np.unique(places)) == len(places)
        written[places] = True
        return first


@dataclass
class Buffer:
    """Gluon's shared memory, or a view of it."""

    array: np.ndarray

    def load(self, layout):
        return Tensor(self.array.copy())

    def store(self, value):
        self.array[...] = value.array

    def index(self, number):
        return Buffer(self.array[int(number)])

    def permute(self, order):
        return Buffer(self.array.transpose(order))

    def slice(self, start, length, axis):
        return Buffer(np.split(self.array, [start, start + length], axis)[1])


def _cast(value, kind, fp_downcast_rounding=None):
    """One that names its rounding is meant to round."""
    if fp_downcast_rounding == "rtne":
        require(np.isfinite(narrow := value.astype(kind)), "a float is out of range")
        return narrow
    return replace(value, kind=kind) if isinstance(value, Pointer) else cast(value, kind)


def _load(pointer, mask=None, other=0):
    array, places, mask, values = pointer.select(mask, other)
    values[mask] = array[places]
    return values


def _store(pointer, value, mask=None):
    array, places, mask, values = pointer.select(mask, value)
    require(pointer.claim(places), "two stores race")
    array[places] = values[mask]


def _exchange(pointer, value, mask=None):
    before = _load(pointer, mask)
    _store(pointer, value, mask)
    return before


def _atomic(combine, pointer, value, mask=None):
    """What the elements held, or None where that depends on the threads' order."""
    before = _load(pointer, mask)
    array, places, mask, values = pointer.select(mask, value)
    if is_float(array.dtype):
        sizes = np.bincount(places, abs(values[mask].astype(float)), len(array))[places]
        require_room(4 * (sizes + abs(array[places].astype(float))), array.dtype, values)
    combine.at(array, places, values[mask])
    return before if pointer.claim(places) or not operations.STRICT.get() else None


def _reduction(meaning, value, axis=None, keep_dims=False):
    found = meaning(value, axis)
    return np.expand_dims(found, axis) if keep_dims else found


def _scan(values, axis, combine, reverse=False):
    order = -1 if reverse else 1
    if not isinstance(values, tuple):
        if combine.__name__ == "plus":
            forward = np.flip(values, axis) if reverse else values
            sums = operations.CUMSUM.meaning(forward, axis)
            return np.flip(sums, axis) if reverse else sums
        return _scan((values,), axis, lambda a, b: (combine(a, b),), reverse)[0]
    steps = zip(*(np.moveaxis(value, axis, 0)[::order] for value in values), strict=True)
    totals = accumulate(steps, lambda total, step: _lowered(combine(*_raised((*total, *step)))))
    return tuple(np.stack(parts, axis) for parts in zip(*list(totals)[::order], strict=True))


def _dot(a, b, total=0, out_dtype=None):
    kind = np.dtype(np.float32 if is_float(a.dtype) else np.int32)
    a, b = a.astype(float), b.astype(float)
    require_room(abs(a) @ abs(b) + abs(total), kind, a, b)
    return (a @ b + total).astype(kind)


def _sort(value, descending=False):
    return np.sort(value)[..., :: -1 if descending else 1]


_FUNCTIONS = {
    **{f"{name}Layout": lambda *fields: None for name in _LAYOUTS},
    **{op.name: partial(_reduction, op.meaning) for op in operations.REDUCTIONS},
    **{op.name: op.meaning for op in (*operations.POSITIONS, operations.CUMSUM)},
    **{op.name: partial(_atomic, op.meaning) for op in operations.ATOMICS},
    "atomic_xchg": _exchange,
    "convert_layout": lambda value, layout: value,
    "multiple_of": lambda value, factor: value,
    "set_auto_layout": lambda value, layout: value,
    "allocate_shared_memory": lambda kind, shape, _, value=0: Buffer(np.full(shape, value, kind)),
    "arange": lambda start, end, layout=None: np.arange(start, end, dtype=np.int32),
    "debug_barrier": lambda: None,
    "zeros": lambda shape, dtype, layout=None: np.zeros(shape, dtype),
    "pointer_type": lambda kind: kind,
    "load": _load,
    "store": _store,
    "cast": _cast,
    "cdiv": lambda count, size: np.int32((count + size - 1) // size),
    "floor": np.floor,
    "where": lambda test, yes, no: np.where(test, *_promoted(yes, no)),
    "reduce": lambda values, axis, f: tuple(t.take(-1, axis) for t in _scan(values, axis, f)),
    "associative_scan": _scan,
    "sort": _sort,
    "flip": np.flip,
    "trans": np.transpose,
    "permute": np.transpose,
    "reshape": np.reshape,
    "expand_dims": np.expand_dims,
    "split": lambda value: (value[..., 0], value[..., 1]),
    "join": lambda left, right: np.stack([left, right], -1),
    "gather": np.take_along_axis,
    "histogram": lambda value, bins, **_: np.bincount(value, minlength=bins).astype(np.int32),
    "dot": _dot,
    "inline_asm_elementwise": lambda asm, constraints, args, **_: reduce(Tensor.__add__, args),
}
_LANGUAGE = {
    **{kind.name: kind for kind in operations.TYPES.values()},
    **{name.replace("fp", "float"): kind for name, kind in operations.BYTE_FLOATS.items()},
    **{name: _on_tensors(function) for name, function in _FUNCTIONS.items()},
    **{op.name: _elementwise(op.meaning) for op in _ELEMENTWISE if not op.name.startswith("__")},
    "constexpr": None,
    "nvidia": SimpleNamespace(ampere=SimpleNamespace(mma_v2=_on_tensors(_dot))),
}


def _scalar(number):
    return Tensor(np.int32(number))


def _range(*bounds, num_stages=None, flatten=False):
    return map(_scalar, range(*bounds))


def scope(block):
    """The globals of a kernel's source."""
    return {
        "tl": SimpleNamespace(**_LANGUAGE, range=_range, program_id=lambda axis: _scalar(block)),
        "range": _range,
        "noinline": lambda function: function,
    }


def passed(argument):
    """An array or an integer as a kernel sees it."""
    return Pointer.to(argument) if isinstance(argument, np.ndarray) else _scalar(argument)


def emulate(source, name, blocks, arguments):
    """Runs a kernel's source block by block, on arrays that it changes in place."""
    code, arguments = compile(source, name, "exec"), list(map(passed, arguments))
    for block in range(blocks):
        exec(code, names := scope(block))
        with np.errstate(all="ignore"):
            names[name](*arguments)
