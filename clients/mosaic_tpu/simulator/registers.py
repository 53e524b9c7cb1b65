"""A register is 8x128, or 8x128xP with P elements packed in a word."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ....encoders.builder import Registry
from ....encoders.ir.graph import Op, Type
from .memory import DTYPES, Array

INSTRUCTIONS = Registry[Callable[..., Array]]()
"""What each op computes, from the op and its operands."""
instruction = INSTRUCTIONS.rule


def dtype(op: Op) -> Any:
    return DTYPES[op.results[0].type.element]


def keyword(op: Op, name: str) -> str:
    """Reads `sum` in `#tpu.reduction_kind<sum>`."""
    return str(re.findall(r"\w+", op.attributes.get(name, "none"))[-1])


def words(register: Array) -> Array:
    return np.ascontiguousarray(register).view(np.uint32).reshape(8, 128)


def from_words(bits: Array, kind: Type) -> Array:
    return np.ascontiguousarray(bits).view(DTYPES[kind.element]).reshape(kind.shape)


def rows(register: Array) -> Array:
    """Packed elements as the consecutive rows that they stand for."""
    return register.reshape(8, 128, -1).transpose(0, 2, 1).reshape(-1, 128)


def from_rows(array: Array, kind: Type) -> Array:
    return array.reshape(8, -1, 128).transpose(0, 2, 1).reshape(kind.shape)
