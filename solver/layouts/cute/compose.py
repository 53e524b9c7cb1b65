"""The composition of two shape:stride layouts, found exactly or shown not to exist.

An outer layout reads an index as mixed-radix digits. It is additive, A(x + y) = A(x) + A(y), unless
the sum carries from one digit into the next. So each mode of the inner layout is cut where A stops
being additive along it, which gives the only possible result, and that result is right if no sum of
its pieces carries. Only if carries occur, and might cancel, are points tried one by one.

Coordinates add as indices do, so the same holds if the outer layout's values are coordinates. If
the inner layout's are, each axis is composed with the outer mode that it points into.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

from .basis import ArithTuple, steps_to
from .layout import MAX_POINTS, AnyMode, Layout, Mode, make_layout
from .tuples import show


def merged(modes: Sequence[AnyMode]) -> list[tuple[int, Any]]:
    """The same function, even past its end, in the fewest modes."""
    result: list[AnyMode] = []
    for position, (extent, step) in enumerate(modes, 1):
        stride = step or 0  # 0@1 is 0.
        if result and result[-1][0] * result[-1][1] == stride:
            result[-1] = result[-1][0] * extent, result[-1][1]
        elif extent > 1 or position == len(modes):
            result.append((extent, stride))
    return result


class _Composition:
    def __init__(self, outer: Layout, inner: Layout) -> None:
        self.outer, self.inner = outer, inner
        self.digits = merged(outer.any_modes) or [(1, 0)]
        self.places: list[int] = list(accumulate((extent for extent, _ in self.digits[:-1]), mul))
        self.zero, self.points = outer(0), 0

    def at(self, index: int) -> Any:
        self.points += len(self.digits)
        if self.points > 16 * MAX_POINTS:
            raise ValueError(
                f"cannot compose {self.outer} with {self.inner}: its strides do not divide, "
                "and it is too large to check point by point"
            )
        value = self.zero
        for extent, stride in self.digits[:-1]:
            index, digit = divmod(index, extent)
            value += digit * stride
        return value + index * self.digits[-1][1]

    def refusal(self, reason: str) -> ValueError:
        return ValueError(f"no layout is {self.outer} composed with {self.inner}: {reason}")

    def run(self, extent: int, step: int) -> int:
        """For how many multiples of `step` the outer layout rises evenly."""
        slope, i = self.at(step), 0
        moving = [(place, step % place) for place in self.places if step % place]
        while moving and i < min(extent, self.places[-1]):
            i += min(-((i * rest % place - place) // rest) for place, rest in moving)
            if i < extent and self.at(i * step) != i * slope:
                return i
        return extent

    def pieces(self, extent: int, stride: int) -> Iterator[Mode]:
        left, step = extent, stride
        while left > 1:
            run = self.run(left, step)
            if left % run:
                values = ", ".join(str(self.at(i * stride)) for i in range(min(extent, 8)))
                raise self.refusal(
                    f"the mode {extent}:{stride} gives {values}{', ...' * (extent > 8)}, where the "
                    f"stride changes after {run} steps of {step}, and {run} does not divide {left}"
                )
            yield run, step
            left, step = left // run, step * run

    def require_additive(self, pieces: list[Mode]) -> None:
        carried = [p for p in self.places if sum((n - 1) * (s % p) for n, s in pieces) >= p]
        if not carried:
            return
        # The far corner has every carry, so it nearly always settles the matter.
        far = sum((n - 1) * step for n, step in pieces)
        self.require(far, sum((n - 1) * self.at(step) for n, step in pieces))
        reached = {0: 0}
        for extent, step in pieces:
            slope = self.at(step)
            for start in list(reached.values()):
                for index in range(start, start + (extent - 1) * step, step or 1):
                    self.require(index + step, self.at(index) + slope)
                    if (index + step) % carried[-1] in reached:
                        break
                    reached[(index + step) % carried[-1]] = index + step

    def require(self, index: int, summed: int | ArithTuple) -> None:
        if (actual := self.at(index)) != summed:
            raise self.refusal(
                f"the first gives {actual} at index {index}, but the modes that add up to that "
                f"index give {summed} together, since their sum carries into the next mode"
            )

    def mode(self, extent: int, stride: int, pieces: list[Mode]) -> Layout:
        if extent == 1:
            # Any stride would do. This is the one that CuTe prints.
            place = self.places[-1] if self.places else 1
            return Layout(1, -(-stride // place) * self.digits[-1][1] or 0)
        return Layout.of_modes((run, self.stride(step)) for run, step in pieces)

    def stride(self, step: int) -> Any:
        if not isinstance(value := self.at(step), ArithTuple):
            return value
        if len(steps := steps_to(value)) > 1:
            raise self.refusal(f"a step of {step} moves by {value}, and a stride has only one axis")
        return steps[0] if steps else 0


def _by_mode(outer: Layout, inner: Layout) -> list[Layout]:
    composition = _Composition(outer, inner)
    pieces = [list(composition.pieces(*mode)) for mode in inner.modes]
    composition.require_additive([piece for mode in pieces for piece in mode])
    return [composition.mode(*mode, cut) for mode, cut in zip(inner.modes, pieces, strict=True)]


def _by_axis(outer: Layout, inner: Layout) -> list[Layout]:
    results = [Layout(extent, 0) for extent, _ in inner.any_modes]
    for axis in inner.axes:
        target = outer
        for mode in axis:
            if mode >= len(target):
                raise ValueError(
                    f"cannot compose {outer} with {inner}: "
                    f"its coordinates, such as {inner(0)}, do not fit the shape {show(outer.shape)}"
                )
            target = target[mode]
        moving = {at: mode for at, mode in enumerate(inner.along(axis)) if mode[1]}
        found = _by_mode(target, Layout.of_modes(moving.values()))
        for at, result in zip(moving, found, strict=False):
            results[at] = result
    return results


def compose(outer: Layout, inner: Layout) -> Layout:
    """R with R(i) = outer(inner(i)), whose shape splits the extents of `inner`'s."""
    results = iter((_by_axis if inner.axes else _by_mode)(outer, inner))

    def nested(like: Layout) -> Layout:
        return make_layout(map(nested, like)) if isinstance(like.shape, tuple) else next(results)

    return nested(inner)
