"""Nested tuples of integers: shapes, strides and coordinates."""

import operator
from collections.abc import Iterable
from math import prod
from typing import Any

type IntTuple = int | tuple[IntTuple, ...]
type Coordinate = int | tuple[Coordinate, ...] | None
"""None keeps a mode, when slicing."""


def int_tuple(value: Any, what: str) -> IntTuple:
    """With lists turned into tuples, and numpy's integers into Python's."""
    if isinstance(value, tuple | list):
        return tuple(int_tuple(item, what) for item in value)
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(f"{what} is made of integers, and {show(value)} is not one") from None


def show(value: object) -> str:
    """In CuTe's notation."""
    if isinstance(value, tuple):
        return f"({','.join(map(show, value))})"
    return "_" if value is None else str(value)


def flatten(value: IntTuple) -> tuple[int, ...]:
    if isinstance(value, tuple):
        return tuple(leaf for item in value for leaf in flatten(item))
    return (value,)


def product(value: IntTuple) -> int:
    return prod(map(product, value)) if isinstance(value, tuple) else value


def ceil_div(shape: IntTuple, tile: IntTuple) -> IntTuple:
    """How many tiles cover a shape. A tuple applies mode by mode."""
    if min(flatten(shape) + flatten(tile), default=1) < 1:
        raise ValueError(f"every extent of {show(shape)} and {show(tile)} must be at least 1")
    if not (isinstance(shape, tuple) and isinstance(tile, tuple)):
        return -(-product(shape) // product(tile))
    if len(tile) > len(shape):
        raise ValueError(f"the tile {show(tile)} has more modes than {show(shape)}")
    return (*map(ceil_div, shape, tile), *shape[len(tile) :])


def congruent(a: IntTuple, b: IntTuple) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(congruent, a, b))
    return not isinstance(a, tuple) and not isinstance(b, tuple)


def prefix_product(shape: IntTuple, start: int = 1) -> IntTuple:
    """The strides of a compact column-major layout."""
    if not isinstance(shape, tuple):
        return start
    strides = []
    for mode in shape:
        strides.append(prefix_product(mode, start))
        start *= product(mode)
    return tuple(strides)


def _by_mode(
    coordinate: tuple[Coordinate, ...], shape: IntTuple, stride: IntTuple
) -> list[tuple[Coordinate, IntTuple, IntTuple]]:
    if not (
        isinstance(shape, tuple) and isinstance(stride, tuple) and len(coordinate) == len(shape)
    ):
        raise ValueError(f"the coordinate {show(coordinate)} does not fit the shape {show(shape)}")
    return list(zip(coordinate, shape, stride, strict=True))


def crd2idx(coordinate: Coordinate, shape: IntTuple, stride: IntTuple | None = None) -> int:
    """An integer runs through a nested shape first mode first. The last mode has no end."""
    stride = prefix_product(shape) if stride is None else stride
    if isinstance(coordinate, tuple):
        return sum(crd2idx(*mode) for mode in _by_mode(coordinate, shape, stride))
    rest = 0 if coordinate is None else product(int_tuple(coordinate, "a coordinate"))
    modes, index = list(zip(flatten(shape), flatten(stride), strict=True)), 0
    for extent, step in modes[:-1]:
        rest, digit = divmod(rest, extent)
        index += digit * step
    return index + rest * modes[-1][1] if modes else 0


def idx2crd(index: IntTuple, shape: IntTuple, stride: IntTuple | None = None) -> IntTuple:
    """The coordinate of an index in a compact layout, which is column-major by default.

    A tuple has an index into each mode.
    """
    if stride is None and isinstance(index, tuple):
        modes = _by_mode(index, shape, shape)
        return tuple(idx2crd(i, extent) for i, (_, extent, _) in zip(index, modes, strict=True))
    stride = prefix_product(shape) if stride is None else stride
    if isinstance(shape, int) and isinstance(stride, int) and isinstance(index, int):
        return index // stride % shape if stride else 0
    if not isinstance(index, tuple):
        index = (index,) * len(shape) if isinstance(shape, tuple) else (index,)
    modes = _by_mode(index, shape, stride)
    return tuple(
        idx2crd(i, extent, step) for i, (_, extent, step) in zip(index, modes, strict=True)
    )


def has_none(coordinate: Coordinate) -> bool:
    return any(map(has_none, coordinate)) if isinstance(coordinate, tuple) else coordinate is None


def kept(coordinate: Coordinate, target: IntTuple) -> tuple[IntTuple, ...]:
    """The modes of `target` at which the coordinate has None."""
    if not isinstance(coordinate, tuple):
        return (target,) if coordinate is None else ()
    return tuple(m for c, mode, _ in _by_mode(coordinate, target, target) for m in kept(c, mode))


def unflatten(leaves: Iterable[int], like: IntTuple) -> IntTuple:
    rest = iter(leaves)
    return tuple(unflatten(rest, mode) for mode in like) if isinstance(like, tuple) else next(rest)
