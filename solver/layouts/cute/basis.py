"""Strides that step along an axis of a coordinate, and the coordinates that they add up to.

>>> print(3 * E(0) + 8 * E(1), E(1, 0), E(1, 0) + E(0))
(3,8) 1@0@1 (1,(1))
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any, NoReturn

from .tuples import IntTuple, flatten, int_tuple, show

MAX_AXES, MAX_NESTING = 64, 8
"""Of a coordinate, which is written out in full even if only `1@1000000` steps through it."""

type Axis = tuple[int, ...]
"""The path to one number of a nested coordinate, outermost mode first."""
type Stride = int | ScaledBasis | tuple[Stride, ...]


@dataclass(frozen=True, slots=True, init=False)
class ScaledBasis:
    """`value` steps along one axis. CuTe prints the path backwards: E(1, 0) is `1@0@1`."""

    value: int
    axis: Axis

    def __init__(self, value: int, axis: IntTuple) -> None:
        scale, path = int_tuple(value, "a stride"), flatten(int_tuple(axis, "an axis"))
        if not isinstance(scale, int) or min(path, default=-1) < 0:
            raise ValueError("a coordinate stride is an integer and the modes, from 0, of its axis")
        if max(path) >= MAX_AXES or len(path) > MAX_NESTING:
            raise ValueError(
                f"a coordinate is limited to {MAX_AXES} axes, nested {MAX_NESTING} deep"
            )
        object.__setattr__(self, "value", scale)
        object.__setattr__(self, "axis", path)

    def __mul__(self, times: int) -> "ScaledBasis":
        return ScaledBasis(self.value * times, self.axis)

    __rmul__ = __mul__

    def __neg__(self) -> "ScaledBasis":
        return self * -1

    def __add__(self, other: "IntTuple | ScaledBasis") -> "ArithTuple":
        return ArithTuple() + self + other

    __radd__ = __add__

    def __bool__(self) -> bool:
        return bool(self.value)

    def __str__(self) -> str:
        return "@".join(map(str, (self.value, *reversed(self.axis))))

    def __repr__(self) -> str:
        return f"ScaledBasis({self.value}, {self.axis})"


def E(*axis: IntTuple) -> ScaledBasis:  # noqa: N802
    """One step along an axis: E(0) is `1@0`."""
    return ScaledBasis(1, axis)


class ArithTuple(tuple[Any, ...]):
    """A coordinate that adds and scales axis by axis. The axes that it lacks count as 0."""

    __slots__ = ()

    def __add__(self, other: IntTuple | ScaledBasis) -> "ArithTuple":  # type: ignore[override]
        if isinstance(other, ScaledBasis):
            return ArithTuple(_stepped(self, other.axis, other.value))
        return ArithTuple(_sum(self, other))

    __radd__ = __add__

    def __mul__(self, times: Any) -> "ArithTuple":
        return ArithTuple(_scaled(self, times))

    __rmul__ = __mul__

    def _not_an_index(self, _: object) -> NoReturn:
        raise ValueError(needs_indices("this operation", f"the layout that gives {self}"))

    # Code for indices orders them and takes their bits, and a coordinate has neither.
    __lt__ = __le__ = __gt__ = __ge__ = __mod__ = __xor__ = __rxor__ = __rshift__ = _not_an_index

    def __str__(self) -> str:
        return show(self)


def needs_indices(what: str, layout: object) -> str:
    return (
        f"{what} needs indices, but {layout} has coordinates for values: "
        "compose the layout of the tensor that they point into with it first"
    )


def _sum(a: Any, b: Any) -> Any:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return tuple(_sum(x, y) for x, y in zip_longest(a, b, fillvalue=0))
    if not (isinstance(a, tuple) or isinstance(b, tuple)):
        return a + b
    coordinate, index = (a, b) if isinstance(a, tuple) else (b, a)
    if index:
        raise ValueError(f"the index {index} cannot be added to the coordinate {show(coordinate)}")
    return coordinate


def _stepped(point: Any, axis: Axis, steps: int) -> Any:
    if not axis:
        return _sum(point, steps)
    modes = list(point if isinstance(point, tuple) else _sum((), point))
    modes += [0] * (axis[0] + 1 - len(modes))
    modes[axis[0]] = _stepped(modes[axis[0]], axis[1:], steps)
    return tuple(modes)


def _scaled(point: Any, times: int) -> Any:
    return tuple(_scaled(x, times) for x in point) if isinstance(point, tuple) else point * times


def as_stride(value: Any) -> Stride:
    if isinstance(value, tuple | list):
        return tuple(map(as_stride, value))
    return value if isinstance(value, ScaledBasis) else int_tuple(value, "a stride")


def require_one_kind(strides: Iterable[int | ScaledBasis]) -> None:
    """Strides can be added up only if all are indices, or all step through the same coordinate."""
    strides = list(strides)
    if not (bases := {s.axis: s for s in strides if isinstance(s, ScaledBasis)}):
        return
    clashes: list[tuple[object, object]] = [
        (index, next(iter(bases.values()))) for index in strides if isinstance(index, int) and index
    ]
    clashes += [(bases[a], bases[b]) for a, b in pairwise(sorted(bases)) if b[: len(a)] == a]
    if clashes:
        number, coordinate = clashes[0]
        raise ValueError(
            f"the strides {number} and {coordinate} cannot be added up: "
            "the first steps through a number where the second has a coordinate"
        )
    point = ArithTuple()
    for basis in bases.values():
        point += basis
    if len(flatten(point)) > MAX_AXES:
        raise ValueError(f"a coordinate is limited to {MAX_AXES} axes")


def steps_to(point: IntTuple, axis: Axis = ()) -> list[ScaledBasis]:
    """One for each axis of a coordinate that is not 0."""
    if isinstance(point, tuple):
        return [step for mode, part in enumerate(point) for step in steps_to(part, (*axis, mode))]
    return [ScaledBasis(point, axis)] if point else []


def fitted(point: IntTuple, shape: IntTuple) -> IntTuple:
    """With a 0 for each mode of the shape that the coordinate lacks."""
    if not isinstance(point, tuple):
        return point
    modes = shape if isinstance(shape, tuple) else (shape,)
    if len(point) > len(modes):
        raise ValueError(f"the coordinate {show(point)} does not fit the shape {show(shape)}")
    parts = tuple(fitted(part, mode) for part, mode in zip_longest(point, modes, fillvalue=0))
    return parts if isinstance(shape, tuple) else parts[0]


def unit_strides(shape: IntTuple, axis: Axis = ()) -> Stride:
    """Those with which each coordinate of the shape goes to itself."""
    if isinstance(shape, tuple):
        return tuple(unit_strides(part, (*axis, mode)) for mode, part in enumerate(shape))
    return E(axis) if axis else 1
