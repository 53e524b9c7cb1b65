"""Triton's arithmetic: for each operation, how a kernel spells it and what it means on numpy.

Generators draw from these tables, and `emulator` runs them.
"""

from collections.abc import Callable
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import ml_dtypes
import numpy as np

TYPES = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
"""By their names in a signature. The language names them as numpy does."""
BYTE_FLOATS = {
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
}
"""These have no arithmetic, and the language says `float8` for `fp8`."""

STRICT = ContextVar("strict", default=False)
"""Whether what has no one right result raises `Undefined`."""


class Undefined(Exception):
    """A signed overflow, a race, a whole number that is rounded, or the like."""


@contextmanager
def strictly():
    token = STRICT.set(True)
    try:
        yield
    finally:
        STRICT.reset(token)


def require(condition, fault):
    if STRICT.get() and not np.all(condition):
        raise Undefined(fault)


def is_float(kind):
    return kind.kind not in "biu"


def require_room(sizes, kind, *operands):
    """For numbers of these `sizes`. Floats need it only to keep whole `operands` exact."""
    if kind.kind == "i":
        require(sizes < 2.0 ** min(8 * kind.itemsize - 1, 62), "signed overflow")
    elif is_float(kind) and all((x.astype(float) % 1 == 0).all() for x in operands):
        require(sizes <= 2 << ml_dtypes.finfo(kind).nmant, "a whole number is rounded")


def cast(value, kind):
    """Integers wrap."""
    value, kind = np.asarray(value), np.dtype(kind)
    if is_float(value.dtype) or is_float(kind):
        require_room(abs(wide := value.astype(float)), kind, value)
        if kind.kind == "u":
            require((wide >= 0) & (wide <= np.iinfo(kind).max), "a float is out of range")
    return value.astype(kind)


def _bounded(function):
    def apply(*operands):
        exact = function(*(operand.astype(float) for operand in operands))
        require_room(abs(exact), operands[0].dtype, *operands)
        return function(*operands)

    return apply


def _remainder(a, b):
    require(b != 0, "division by zero")
    require((b != -1) | (a != np.iinfo(a.dtype).min), "signed overflow")
    return np.fmod(a, b)


def _quotient(a, b):
    """It truncates, as C's does."""
    return (a - _remainder(a, b)) // b


def _shift_right(a, count):
    require((count >= 0) & (count < 8 * a.itemsize), "a shift is out of range")
    return a >> count


def _shift_left(a, count):
    _shift_right(a, count)
    require_room(abs(a * 2.0 ** count.astype(float)), a.dtype)
    return a << count


class Operation(NamedTuple):
    name: str
    """A tensor's special method, or a function of the language."""
    text: str
    meaning: Callable
    takes: str = "fi"
    """The kinds of operand: floats, integers, booleans."""
    weight: int = 1
    """How often generators draw it."""
    constants: tuple = (1, 2, 3, 4, 5, 8, 15, 16, 16, 16, 32, 32, 64, 100, -1, -3, -8, -16, -32)
    """Likely right operands."""


_DIVISORS = (1, 2, 2, 3, 4, 4, 4, 6, 8, 8, 16, 16, 32, 64, -1, -4, -16)
_MASKS = (1, 2, 3, 4, 7, 8, 12, 15, 16, 31, 48, 63, 64, -1, -2, -4, -8, -16)
_COUNTS = (0, 1, 1, 2, 2, 3, 4, 5)

BINARY = (
    Operation("__add__", "({} + {})", _bounded(np.add), weight=5),
    Operation("__sub__", "({} - {})", _bounded(np.subtract), weight=8),
    Operation("__mul__", "({} * {})", _bounded(np.multiply), "fi", 3, (2, 3, 4, 16, -1, -2, -4, 1)),
    Operation("__floordiv__", "({} // {})", _quotient, "i", 5, _DIVISORS),
    Operation("__mod__", "({} % {})", _remainder, "i", 5, _DIVISORS),
    Operation("__and__", "({} & {})", np.bitwise_and, "ib", 2, _MASKS),
    Operation("__or__", "({} | {})", np.bitwise_or, "ib", 2, _MASKS),
    Operation("__xor__", "({} ^ {})", np.bitwise_xor, "ib", 2, _MASKS),
    Operation("__lshift__", "({} << {})", _shift_left, "i", 2, _COUNTS),
    Operation("__rshift__", "({} >> {})", _shift_right, "i", 2, _COUNTS),
    Operation("minimum", "tl.minimum({}, {})", np.minimum, weight=2),
    Operation("maximum", "tl.maximum({}, {})", np.maximum, weight=2),
)
UNARY = (
    Operation("__neg__", "(-{})", _bounded(np.negative), weight=2),
    Operation("__invert__", "(~{})", np.invert, "ib"),
    Operation("abs", "tl.abs({})", _bounded(np.abs)),
)
COMPARISONS = (
    Operation("__lt__", "({} < {})", np.less, weight=3),
    Operation("__le__", "({} <= {})", np.less_equal, weight=2),
    Operation("__gt__", "({} > {})", np.greater, weight=2),
    Operation("__ge__", "({} >= {})", np.greater_equal, weight=2),
    Operation("__eq__", "({} == {})", np.equal),
    Operation("__ne__", "({} != {})", np.not_equal),
)


def _summing(function):
    """Floats are rounded once, and whole numbers must be exact in any order."""

    def apply(value, axis=None):
        wide = value.astype(float)
        require_room(abs(wide).sum(axis), value.dtype, value)
        return function(wide if is_float(value.dtype) else value, axis).astype(value.dtype)

    return apply


def _position(function):
    return lambda value, axis: function(value, axis).astype(np.int32)


REDUCTIONS = (
    Operation("sum", "tl.sum({}, {})", _summing(np.sum), weight=8),
    Operation("max", "tl.max({}, {})", np.max, weight=2),
    Operation("min", "tl.min({}, {})", np.min),
    Operation("xor_sum", "tl.xor_sum({}, {})", np.bitwise_xor.reduce, "i"),
)
POSITIONS = (
    Operation("argmax", "tl.argmax({}, {})", _position(np.argmax)),
    Operation("argmin", "tl.argmin({}, {})", _position(np.argmin)),
)
CUMSUM = Operation("cumsum", "tl.cumsum({}, {})", _summing(np.cumsum))
ATOMICS = (
    Operation("atomic_add", "tl.atomic_add({}, {}, {})", np.add, weight=5),
    Operation("atomic_max", "tl.atomic_max({}, {}, {})", np.maximum, "i"),
    Operation("atomic_min", "tl.atomic_min({}, {}, {})", np.minimum, "i"),
    Operation("atomic_or", "tl.atomic_or({}, {}, {})", np.bitwise_or, "i"),
    Operation("atomic_xor", "tl.atomic_xor({}, {}, {})", np.bitwise_xor, "i"),
)
