"""Vector memory: a run of sublanes of 128 words, seen through tiled types."""

import re
from dataclasses import dataclass, replace
from functools import cache

import ml_dtypes
import numpy as np

POISON = 0xFFFFFFFF
"""What unwritten memory holds. It is a NaN in every float type, so padding that leaks shows."""

DTYPES = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "i1": np.bool_,
    "index": np.int64,
}
_SLACK = 64
"""Whole-register accesses may reach past the end of a buffer, with those sublanes disabled."""


@cache
def _tiling(kind):
    tile, strides = re.search(r"#tpu\.tiled<\(([\d,]+)\).*\[([\d,]*)\]>", kind.text).groups()
    return int(tile.split(",")[0]), [int(n) for n in strides.split(",")]


def _locate(kind, index):
    """The sublane, the lane and the part of the word that hold an element."""
    (tile, strides), packing = _tiling(kind), 32 // kind.bits
    if len(index) == 1:
        return index[0] // (128 * packing), index[0] % 128, index[0] // 128 % packing
    *leading, row, column = index
    tiles = sum(i * n for i, n in zip([*leading, row // tile, column // 128], strides, strict=True))
    return (tiles * tile + row % tile) // packing, column % 128, row % packing


@dataclass(frozen=True)
class Buffer:
    words: np.ndarray
    kind: object
    base: int = 0

    @classmethod
    def allocate(cls, kind):
        last = _locate(kind, [n - 1 for n in kind.shape])[0]
        return cls(np.full((last + _SLACK, 128), POISON, np.uint32), kind)

    def sublane(self, index):
        return self.base + _locate(self.kind, [int(i) for i in index])[0]

    def view(self, kind, start=None):
        return replace(self, kind=kind, base=self.sublane(start) if start else self.base)

    def _elements(self):
        sublane, lane, part = _locate(self.kind, list(np.indices(self.kind.shape)))
        typed = self.words.view(DTYPES[self.kind.element]).reshape(len(self.words), 128, -1)
        return typed, (self.base + sublane, lane, part)

    def read(self):
        typed, where = self._elements()
        return typed[where]

    def write(self, array):
        typed, where = self._elements()
        typed[where] = array
