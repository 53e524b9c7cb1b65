"""The addresses of one block's access, found by running its index arithmetic.

Strides say nothing of `i % 32 * 64 + i // 32`. The block is the first, a loop is on its first
trip, and what only the launch knows gets a typical value. So these addresses serve for prices, and
never for a proof.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir.control import sources
from ...ir.graph import Value
from ..attributes import is_tensor
from .alignment import Alignment
from .values import constant_integer, is_integral, is_pointer, pointee_bits

MOST_ELEMENTS = 1 << 14
_TYPICAL = 67
"""Times its known divisor, this stands for a size or a stride that is an argument."""
_LOADED_RANGE = 4093

type _Numbers = Any


def _nonzero(divisor: _Numbers) -> _Numbers:
    return np.where(divisor == 0, 1, divisor)


_LINEAR: dict[str, Callable[..., _Numbers]] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "shli": lambda a, b: a << (b & 63),
    "select": np.where,
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
}
_FOLDING: dict[str, Callable[..., _Numbers]] = {
    **dict.fromkeys(("divsi", "divui"), lambda a, b: (a - np.fmod(a, _nonzero(b))) // _nonzero(b)),
    **dict.fromkeys(("remsi", "remui"), lambda a, b: np.fmod(a, _nonzero(b))),
    **dict.fromkeys(("shrsi", "shrui"), lambda a, b: a >> (b & 63)),
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
"""The ops after which neighbours are no longer a fixed distance apart."""
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_PREDICATES = (np.equal, np.not_equal, *_ORDERS, *_ORDERS)
_COPIES = frozenset(
    "extsi extui trunci index_cast bitcast convert_layout set_auto_layout splat broadcast".split()  # noqa: SIM905
)


def _inputs(value: Value) -> list[Value]:
    if merged := sources(value):
        return merged[:1]
    return [] if value.is_argument else list(filter(is_integral, value.owner.operands))


class Evaluation:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._numbers: dict[Value, _Numbers] = {}
        self._folded: dict[Value, bool] = {}

    def addresses(self, pointers: Value, unit: int = 1) -> bytes | None:
        """As 32-bit offsets in bytes, row by row. None where strides tell as much."""
        if pointers.type.size > MOST_ELEMENTS:
            return None
        for value in self._unknown(pointers, self._folded):
            folds = value.owner.name.partition(".")[2] in _FOLDING and value.type.bits > 1
            before = any(self._folded.get(source) for source in _inputs(value))
            self._folded[value] = is_tensor(value) and (folds or before)
        if not self._folded[pointers]:
            return None
        try:
            with np.errstate(all="ignore"):
                for value in self._unknown(pointers, self._numbers):
                    self._numbers[value] = np.asarray(self._run(value), np.int64)
            found = np.broadcast_to(self._numbers[pointers] * unit, pointers.type.shape)
        except (LookupError, ValueError, TypeError, OverflowError):
            return None  # No verifier has seen these ops.
        return bytes((found - (found.min() & -128)).astype(np.uint32).tobytes())

    @staticmethod
    def _unknown(value: Value, known: dict[Value, Any]) -> list[Value]:
        """Those behind `value`, each after its inputs."""
        found: dict[Value, None] = {}
        entered, pending = set[Value](), [value]
        while pending:
            if (top := pending[-1]) in known or top in entered:
                if pending.pop() not in known:
                    found[top] = None
            else:
                entered.add(top)
                pending += [source for source in _inputs(top) if source not in entered]
        return list(found)

    def _run(self, value: Value) -> _Numbers:
        op, shape = value.owner, value.type.shape
        name, given = op.name.partition(".")[2], [self._numbers[v] for v in _inputs(value)]
        if value.type.size > MOST_ELEMENTS:
            raise ValueError("too large to run")
        if sources(value) or (name in _COPIES and given):
            return given[0]
        if name == "constant" and (number := constant_integer(op)) is not None:
            return number
        if name == "make_range":
            return op.integer("start") + np.arange(shape[0])
        if name in ("expand_dims", "reshape", "trans"):
            whole = np.broadcast_to(given[0], op.operands[0].type.shape)
            return (
                whole.transpose(op.integers("order")) if name == "trans" else whole.reshape(shape)
            )
        if name == "addptr":
            return given[0] + given[1] * (pointee_bits(value) // 8)
        if name == "cmpi":
            return _PREDICATES[op.integer("predicate")](*given)
        if function := _LINEAR.get(name) or _FOLDING.get(name):
            return function(*given)
        if name == "get_program_id" or is_pointer(value):
            return 0
        if not shape:
            return _TYPICAL * min(self._alignment.of(value).axes[0].divisibility, 16)
        # An index that was read, or computed in another way, is as good as random.
        seeds = given[0] if name == "load" else np.arange(value.type.size).reshape(shape)
        return (seeds * seeds * 31 + seeds * 2654435761) % _LOADED_RANGE
