"""Vector memory: a run of sublanes of 128 words, seen through tiled types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import ml_dtypes
import numpy as np

from ....encoders.ir.graph import Type

type Array = Any

POISON = 0xFFFFFFFF
"""What unwritten memory holds. It is a NaN in every float type, so padding that leaks shows."""

DTYPES: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "i1": np.bool_,
    "index": np.int64,
}
_SLACK = 64
"""Whole-register accesses may reach past the end of a buffer, with those sublanes disabled."""


@cache
def _tiling(kind: Type) -> tuple[int, list[int]]:
    found = re.search(r"#tpu\.tiled<\(([\d,]+)\).*\[([\d, ]*)\]>", kind.text)
    if found is None:
        raise ValueError(f"{kind.text} has no tiling")
    return int(found[1].split(",")[0]), [int(n) for n in found[2].split(",")]


def _locate(kind: Type, index: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The sublane, the lane and the part of the word that hold an element."""
    (tile, strides), packing = _tiling(kind), 32 // kind.bits
    if len(index) == 1:
        return index[0] // (128 * packing), index[0] % 128, index[0] // 128 % packing
    *leading, row, column = index
    tiles = sum(i * n for i, n in zip([*leading, row // tile, column // 128], strides, strict=True))
    return (tiles * tile + row % tile) // packing, column % 128, row % packing


@dataclass(frozen=True)
class Buffer:
    words: Array
    kind: Type
    base: int = 0

    @classmethod
    def allocate(cls, kind: Type) -> Self:
        last = _locate(kind, [n - 1 for n in kind.shape])[0]
        return cls(np.full((last + _SLACK, 128), POISON, np.uint32), kind)

    def sublane(self, index: Sequence[Array]) -> int:
        return int(self.base + _locate(self.kind, [int(i) for i in index])[0])

    def view(self, kind: Type, start: Sequence[Array] = ()) -> Self:
        """A type that has no tiling only hides this one's."""
        base = self.sublane(start) if start else self.base
        return replace(self, kind=kind if "#tpu.tiled" in kind.text else self.kind, base=base)

    def _elements(self, shape: Sequence[int]) -> tuple[Array, tuple[Array, ...]]:
        sublane, lane, part = _locate(self.kind, list(np.indices(shape)))
        typed = self.words.view(DTYPES[self.kind.element]).reshape(len(self.words), 128, -1)
        return typed, (self.base + sublane, lane, part)

    def read(self, shape: Sequence[int] | None = None) -> Array:
        """Its first corner, if `shape` leaves out some padding."""
        typed, where = self._elements(shape or self.kind.shape)
        return typed[where]

    def write(self, array: Array) -> None:
        typed, where = self._elements(array.shape)
        typed[where] = array
