"""A layout, a swizzle, and one function applied after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from .basis import (
    ArithTuple,
    Axis,
    ScaledBasis,
    Stride,
    as_stride,
    fitted,
    needs_indices,
    require_one_kind,
    unit_strides,
)
from .tuples import (
    Coordinate,
    IntTuple,
    congruent,
    crd2idx,
    flatten,
    has_none,
    int_tuple,
    kept,
    prefix_product,
    product,
    show,
)

MAX_POINTS = 1 << 16
"""The few questions that no formula answers are settled by trying at most this many points."""

type Mode = tuple[int, int]
"""An extent and its stride."""
type AnyMode = tuple[int, int | ScaledBasis]


@dataclass(frozen=True, slots=True, init=False)
class Layout:
    """`shape:stride`. Two layouts are equal if they are written the same."""

    shape: IntTuple
    stride: Any
    """Nested as the shape is: integers or, if the values are coordinates, ScaledBasis and 0."""

    def __init__(self, shape: IntTuple, stride: Stride | None = None) -> None:
        shape = int_tuple(shape, "a shape")
        steps: Any = prefix_product(shape) if stride is None else as_stride(stride)
        if not congruent(shape, steps):
            raise ValueError(f"the stride {show(steps)} does not match the shape {show(shape)}")
        require_one_kind(flatten(steps))
        if min(flatten(shape), default=1) < 1:
            raise ValueError(f"every extent must be at least 1, unlike those of {show(shape)}")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "stride", steps)

    @staticmethod
    def of_modes(modes: Iterable[AnyMode]) -> "Layout":
        """A flat layout. One mode is not wrapped in a tuple, and none is `1:0`."""
        modes = list(modes) or [(1, 0)]
        return Layout(*modes[0]) if len(modes) == 1 else Layout(*zip(*modes, strict=True))

    @property
    def any_modes(self) -> list[AnyMode]:
        return list(zip(flatten(self.shape), flatten(self.stride), strict=True))

    @property
    def modes(self) -> list[Mode]:
        """Refuses coordinate strides, so that no code for indices can misread them."""
        require_indices(self, "this operation")
        return list(zip(flatten(self.shape), flatten(self.stride), strict=True))

    @property
    def axes(self) -> list[Axis]:
        """Those that its strides step along. There are none if its values are indices."""
        return sorted({step.axis for _, step in self.any_modes if isinstance(step, ScaledBasis)})

    def along(self, axis: Axis) -> list[Mode]:
        """The modes that give one axis of its values."""
        return [
            (extent, step.value if isinstance(step, ScaledBasis) and step.axis == axis else 0)
            for extent, step in self.any_modes
        ]

    def __call__(self, *coordinates: Coordinate) -> Any:
        """The value at a coordinate or, if it has None in it, the layout of the modes there."""
        coordinate = coordinates[0] if len(coordinates) == 1 else coordinates
        if isinstance(coordinate, ArithTuple):
            coordinate = fitted(coordinate, self.shape)
        if has_none(coordinate):
            return Layout(kept(coordinate, self.shape), kept(coordinate, self.stride))
        return crd2idx(coordinate, self.shape, self.stride)

    def __len__(self) -> int:
        return len(self.shape) if isinstance(self.shape, tuple) else 1

    def __getitem__(self, mode: int | slice) -> "Layout":
        if isinstance(self.shape, tuple) and isinstance(self.stride, tuple):
            return Layout(self.shape[mode], self.stride[mode])
        return Layout((self.shape,)[mode], (self.stride,)[mode])

    def __iter__(self) -> Iterator["Layout"]:
        return map(self.__getitem__, range(len(self)))

    def size(self) -> int:
        return product(self.shape)

    def cosize(self) -> int:
        """The length of the smallest range that holds every index, or the size of such a box."""
        ranges = [self.along(axis) for axis in self.axes] or [self.modes]
        return prod(1 + sum((n - 1) * abs(stride) for n, stride in modes) for modes in ranges)

    def __str__(self) -> str:
        return f"{show(self.shape)}:{show(self.stride)}"

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.stride!r})"


@dataclass(frozen=True, slots=True)
class Swizzle:
    """XORs `bits` bits of an offset into those `shift` places lower, above the lowest `base`."""

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        if not all(isinstance(number, int) for number in (self.bits, self.base, self.shift)):
            raise ValueError("a swizzle takes three integers")
        if self.bits < 0 or self.base < 0 or abs(self.shift) < self.bits:
            raise ValueError(f"{self} needs bits >= 0, base >= 0 and |shift| >= bits")
        if self.bits + self.base + abs(self.shift) > 64:
            raise ValueError(f"{self} reaches past the 64 bits of an address")

    def __call__(self, offset: int) -> int:
        source, target = self.base + max(self.shift, 0), self.base - min(self.shift, 0)
        return offset ^ (offset >> source & (1 << self.bits) - 1) << target

    @property
    def block(self) -> int:
        """It permutes each aligned run of this many offsets."""
        return 1 << self.bits + self.base - min(self.shift, 0) if self.bits else 1

    def size(self) -> int:
        return 1 << self.bits + self.base + abs(self.shift)

    def cosize(self) -> int:
        return self.size()

    def __str__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"


IDENTITY = Swizzle(0, 0, 0)
"""The outer function of a layout that only has an offset."""


@dataclass(frozen=True, slots=True)
class ComposedLayout:
    """x -> outer(offset + inner(x)). The offset is a coordinate if the inner values are."""

    outer: "Swizzle | AnyLayout"
    offset: int | ArithTuple
    inner: "AnyLayout"

    def __post_init__(self) -> None:
        takes_index = isinstance(self.outer, Swizzle) or is_layout(self.outer)
        if not (takes_index and isinstance(self.offset, int | tuple) and is_layout(self.inner)):
            raise ValueError("a composed layout is a swizzle or layout, an offset, and a layout")
        if isinstance(self.offset, tuple):
            origin = ArithTuple(int_tuple(item, "a coordinate") for item in self.offset)
            object.__setattr__(self, "offset", origin)
            if not (gives_coordinates(self.inner) or _is_zero(self.inner)):
                raise ValueError(f"the coordinate {origin} cannot offset the indices {self.inner}")
        elif not gives_coordinates(self.inner):
            return
        if isinstance(self.outer, Swizzle) and self.outer != IDENTITY:
            raise ValueError(needs_indices(str(self.outer), self.inner))
        self(0)  # Every value nests as the first does, so if that one fits, all do.

    @property
    def shape(self) -> IntTuple:
        return self.inner.shape

    def __call__(self, *coordinates: Coordinate) -> Any:
        """As a Layout's. A slice keeps its offset inside, where the outer function sees it."""
        coordinate = coordinates[0] if len(coordinates) == 1 else coordinates
        if has_none(coordinate):
            return slice_and_offset(coordinate, self)[0]
        value = self.offset + self.inner(coordinate)
        return value if self.outer == IDENTITY else self.outer(value)

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, mode: int | slice) -> "ComposedLayout":
        return replace(self, inner=self.inner[mode])

    def __iter__(self) -> Iterator["ComposedLayout"]:
        return map(self.__getitem__, range(len(self)))

    def size(self) -> int:
        return self.inner.size()

    def cosize(self) -> int:
        """One more than the largest index."""
        require_indices(self, "the cosize of a composed layout")
        if isinstance(self.outer, Swizzle) and isinstance(self.inner, Layout):
            assert isinstance(self.offset, int)
            # The largest index comes from the same block as the largest offset.
            top = self.offset + sum((n - 1) * max(stride, 0) for n, stride in self.inner.modes)
            floor, offsets = top - top % self.outer.block, {top}
            for extent, stride in self.inner.modes:
                steps = range(min(extent, (top - floor) // abs(stride) + 1) if stride else 1)
                if len(offsets) * (steps.stop - 1) > MAX_POINTS:
                    break
                offsets = {
                    o for i in steps for at in offsets if (o := at - i * abs(stride)) >= floor
                }
            else:
                return max(map(self.outer, offsets)) + 1
        if self.size() > MAX_POINTS:
            raise ValueError(f"the cosize of {self} takes more than {MAX_POINTS} points to find")
        return int(max(map(self, range(self.size())))) + 1

    def __str__(self) -> str:
        outer = f"({self.outer})" if isinstance(self.outer, ComposedLayout) else self.outer
        if isinstance(self.offset, tuple) and self.outer == IDENTITY:
            return f"ArithTuple{self.offset} o {self.inner}"
        # A bare tuple before a layout with no coordinate stride would be read as a shape.
        name = "ArithTuple" * (isinstance(self.offset, tuple) and _is_zero(self.inner))
        return f"{outer} o {name}{self.offset} o {self.inner}"


type AnyLayout = Layout | ComposedLayout


def is_layout(value: object) -> bool:
    return isinstance(value, Layout | ComposedLayout)


def _is_zero(layout: AnyLayout) -> bool:
    return isinstance(layout, Layout) and all(step == 0 for step in flatten(layout.stride))


def gives_coordinates(value: object) -> bool:
    """Whether it is a layout whose values are coordinates, rather than indices."""
    if not isinstance(value, ComposedLayout):
        return isinstance(value, Layout) and bool(value.axes)
    if isinstance(value.outer, Swizzle):
        return isinstance(value.offset, tuple) or gives_coordinates(value.inner)
    return gives_coordinates(value.outer)


def require_indices(layout: object, what: str) -> None:
    if gives_coordinates(layout):
        raise ValueError(needs_indices(what, layout))


def plain_layout(value: object, what: str) -> Layout:
    """A Layout, or the compact one of a shape."""
    if isinstance(value, Layout):
        return value
    if isinstance(value, ComposedLayout | Swizzle):
        raise ValueError(f"{what} needs a shape:stride layout, which {value} is not")
    return Layout(int_tuple(value, "a shape"))


def index_layout(value: object, what: str) -> Layout:
    """A plain layout with no coordinate strides."""
    require_indices(value, what)
    return plain_layout(value, what)


def make_identity_layout(shape: IntTuple) -> Layout:
    """Each coordinate goes to itself."""
    return Layout(shape, unit_strides(int_tuple(shape, "a shape")))


def make_identity_tensor(shape: IntTuple) -> AnyLayout:
    """The identity layout after an origin, which its slices and tiles move."""
    layout = make_identity_layout(shape)
    return ComposedLayout(IDENTITY, layout(0), layout) if layout.axes else layout


def make_layout(*layouts: Layout | Iterable[Layout]) -> Layout:
    """Each layout becomes one mode. They may also come as one iterable."""
    parts: Iterable[object] = layouts
    if len(layouts) == 1 and isinstance(layouts[0], Iterable) and not is_layout(layouts[0]):
        parts = layouts[0]
    modes = []
    for part in parts:
        if not isinstance(part, Layout):
            raise ValueError(f"make_layout joins shape:stride layouts, and {show(part)} is not one")
        modes.append(part)
    return Layout(tuple(mode.shape for mode in modes), tuple(mode.stride for mode in modes))


def _shape(value: AnyLayout | IntTuple) -> IntTuple:
    return (
        value.shape if isinstance(value, Layout | ComposedLayout) else int_tuple(value, "a shape")
    )


def size(value: AnyLayout | Swizzle | IntTuple) -> int:
    return value.size() if isinstance(value, Swizzle) else product(_shape(value))


def cosize(layout: AnyLayout | Swizzle | IntTuple) -> int:
    return size(layout) if isinstance(layout, int | tuple) else layout.cosize()


def rank(value: AnyLayout | IntTuple) -> int:
    shape = _shape(value)
    return len(shape) if isinstance(shape, tuple) else 1


def depth(value: AnyLayout | IntTuple) -> int:
    shape = _shape(value)
    return 1 + max(map(depth, shape), default=0) if isinstance(shape, tuple) else 0


def slice_and_offset(coordinate: Coordinate, layout: AnyLayout) -> tuple[AnyLayout, Any]:
    """`layout(coordinate with x in place of None) == offset + sliced(x)`."""
    if isinstance(layout, ComposedLayout):
        inner, offset = slice_and_offset(coordinate, layout.inner)
        return ComposedLayout(layout.outer, layout.offset + offset, inner), 0
    layout = plain_layout(layout, "slicing")
    sliced = Layout(kept(coordinate, layout.shape), kept(coordinate, layout.stride))
    return sliced, crd2idx(coordinate, layout.shape, layout.stride)
