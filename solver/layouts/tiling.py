"""Mosaic GPU's nested tiles, decoded into the dims that its layouts index."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple


class Dim(NamedTuple):
    """`size` steps of `step` elements along an axis, which is counted from the end."""

    axis: int
    step: int
    size: int


def tiled_dims(shape: Sequence[int], tiles: Iterable[Sequence[int]]) -> tuple[Dim, ...]:
    """Each tile splits the last dims in two: the tiles, then the elements of one. It must divide.

    >>> [tuple(dim) for dim in tiled_dims((128, 8), [(64, 8)])]
    [(-2, 64, 2), (-1, 8, 1), (-2, 1, 64), (-1, 1, 8)]
    """
    dims = [Dim(axis, 1, size) for axis, size in enumerate(shape, -len(shape))]
    for tile in tiles:
        first = len(dims) - len(tile)
        cuts = list(zip(dims[first:], tile, strict=True))
        dims[first:] = [Dim(axis, step * n, size // n) for (axis, step, size), n in cuts]
        dims += [Dim(axis, step, n) for (axis, step, _), n in cuts]
    return tuple(dims)


def register_dims(count: int, named: Collection[int]) -> list[int]:
    """Of `count` dims, those that no warp, lane or vector has: from the end, and major first."""
    return [dim for dim in range(-count, 0) if dim not in named]
