"""Linear layouts: maps over GF(2) from named inputs to named outputs, as Triton and Gluon use.

A layout lists where each bit of each input goes, and maps any other input to the XOR of its bits'
images. Here four lanes each hold one row of a 4x2 tensor, in two registers:

>>> rows = LinearLayout({"register": [[0, 1]], "lane": [[1, 0], [2, 0]]}, shape=(4, 2))
>>> rows(register=1, lane=3)
(3, 1)

An image is kept as one int, a *column*: the row-major index of the element in the outputs.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache, reduce
from itertools import chain
from math import prod
from operator import or_
from typing import Any

from . import gf2

REGISTER, LANE, WARP, BLOCK, OFFSET = "register", "lane", "warp", "block", "offset"

type Shape = Sequence[int] | Mapping[str, int]
"""Sizes by name, or in order for outputs named dim0, dim1 and so on."""
type _Outputs = tuple[tuple[str, int], ...]


def _outputs(shape: Shape) -> _Outputs:
    if isinstance(shape, tuple) or not isinstance(shape, Mapping):
        return _axes(tuple(shape))
    return tuple(shape.items())


@lru_cache(maxsize=1024)
def _axes(shape: tuple[int, ...]) -> _Outputs:
    return tuple((f"dim{axis}", size) for axis, size in enumerate(shape))


@lru_cache(maxsize=1024)
def _shifts(outputs: _Outputs) -> dict[str, int]:
    """Where each output's bits start in a column."""
    shifts, shift = {}, 0
    for name, size in reversed(outputs):
        shifts[name] = shift
        shift += gf2.log2(size, f"the size of {name}")
    return shifts


@lru_cache(maxsize=1024)
def _sizes(outputs: _Outputs) -> tuple[int, ...]:
    _shifts(outputs)  # Refuses sizes that are not powers of two.
    return tuple(size for _, size in outputs)


def _pack(coordinates: Sequence[int], outputs: _Outputs) -> int:
    if len(coordinates) != len(outputs):
        raise ValueError(f"the basis {list(coordinates)} needs {len(outputs)} coordinates")
    column = 0
    for coordinate, (name, size) in zip(coordinates, outputs, strict=True):
        if not 0 <= coordinate < size:
            raise ValueError(f"the basis {list(coordinates)} is outside {name}, of size {size}")
        column = column * size + coordinate
    return column


class LinearLayout:
    """Immutable. Equal layouts are the same map between the same named dimensions: neither the
    order of the dimensions nor an input of size 1 makes a difference."""

    __slots__ = ("_columns", "_key", "_outputs", "_shape")
    _shape: tuple[int, ...]
    _columns: dict[str, tuple[int, ...]]
    _outputs: _Outputs
    _key: tuple[int, object] | None
    """With its hash. Made on first use, since most layouts are only read."""

    def __new__(cls, bases: Mapping[str, Iterable[Sequence[int]]], shape: Shape) -> "LinearLayout":
        outputs = _outputs(shape)
        columns = {name: tuple(_pack(b, outputs) for b in images) for name, images in bases.items()}
        return _make(columns, outputs)

    @staticmethod
    def from_columns(columns: Mapping[str, Iterable[int]], shape: Shape) -> "LinearLayout":
        """From the row-major index of each basis."""
        layout = _make({name: tuple(images) for name, images in columns.items()}, _outputs(shape))
        if not 0 <= reduce(or_, layout._matrix(), 0) < prod(layout.shape):
            raise ValueError(f"a basis is outside the shape {layout.shape}")
        return layout

    @staticmethod
    def identity(size: int, source: str, target: str, stride: int = 1) -> "LinearLayout":
        """i -> i * stride."""
        columns = tuple(stride << bit for bit in range(gf2.log2(size)))
        return _make({source: columns}, ((target, size * stride),))

    @staticmethod
    def zeros(size: int, source: str, target: str) -> "LinearLayout":
        """i -> 0: every value of the input holds a copy."""
        return _make({source: (0,) * gf2.log2(size)}, ((target, 1),))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a LinearLayout is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return _make, (self._columns, self._outputs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearLayout) and self._meaning() == other._meaning()

    def __hash__(self) -> int:
        return (self._key or self._meaning())[0]

    def _meaning(self) -> tuple[int, object]:
        if (key := self._key) is None:
            columns, ordered = self._columns, tuple(sorted(self._outputs))
            if ordered != self._outputs:
                columns = _repack(columns, self._outputs, ordered, {})
            meaning = tuple(sorted([item for item in columns.items() if item[1]])), ordered
            object.__setattr__(self, "_key", key := (hash(meaning), meaning))
        return key

    def __repr__(self) -> str:
        bases = {name: [list(basis) for basis in self.bases(name)] for name in self._columns}
        shape = self.shape if self._outputs == _axes(self.shape) else self.outputs
        return f"LinearLayout({bases}, {shape})"

    @property
    def inputs(self) -> dict[str, int]:
        return {name: 1 << len(columns) for name, columns in self._columns.items()}

    @property
    def outputs(self) -> dict[str, int]:
        return dict(self._outputs)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def size(self, name: str) -> int:
        """Of an input. One that the layout lacks has size 1, and no bases."""
        return 1 << len(self.columns(name))

    def columns(self, name: str) -> tuple[int, ...]:
        return self._columns.get(name, ())

    def bases(self, name: str) -> tuple[tuple[int, ...], ...]:
        return tuple(map(self.coordinates, self.columns(name)))

    def coordinates(self, column: int) -> tuple[int, ...]:
        shifts = _shifts(self._outputs)
        return tuple([column >> shifts[name] & size - 1 for name, size in self._outputs])

    def __call__(self, **inputs: int) -> tuple[int, ...]:
        """Inputs that are left out are zero."""
        column = 0
        for name, value in inputs.items():
            if not 0 <= value < self.size(name):
                raise ValueError(f"{name}={value} is outside its size, {self.size(name)}")
            column ^= gf2.apply(self.columns(name), value)
        return self.coordinates(column)

    def _matrix(self) -> list[int]:
        return list(chain.from_iterable(self._columns.values()))

    @property
    def is_surjective(self) -> bool:
        return 1 << gf2.rank(self._matrix()) == prod(self.shape)

    @property
    def is_injective(self) -> bool:
        return self.copies == 1

    @property
    def copies(self) -> int:
        """How many inputs share each image."""
        matrix = self._matrix()
        return 1 << len(matrix) - gf2.rank(matrix)

    def _moved(self, outputs: _Outputs, names: Mapping[str, str] | None = None) -> "LinearLayout":
        """Into other outputs, matched by name after renaming. What does not fit is cut off."""
        return _make(_repack(self._columns, self._outputs, outputs, names or {}), outputs)

    def __mul__(self, outer: "LinearLayout") -> "LinearLayout":
        """The product. In a dimension that both have, `self` takes the low bits."""
        inner = self.outputs
        sizes = inner | {name: inner.get(name, 1) * size for name, size in outer._outputs}
        outputs = tuple(sizes.items())
        columns = _repack(self._columns, self._outputs, outputs, {})
        for name, images in _repack(outer._columns, outer._outputs, outputs, {}, inner).items():
            columns[name] = columns.get(name, ()) + images
        return _make(columns, outputs)

    def compose(self, outer: "LinearLayout") -> "LinearLayout":
        """x -> outer(self(x)). The outputs of `self` are inputs of `outer`, by name."""
        matrix: list[int] = []
        for name, size in reversed(self._outputs):
            if size > outer.size(name):
                raise ValueError(
                    f"cannot compose: the output {name} has size {size}, "
                    f"but that input of the outer layout has size {outer.size(name)}"
                )
            matrix += outer.columns(name)[: size.bit_length() - 1]
        columns = {
            name: tuple(gf2.apply(matrix, column) for column in images)
            for name, images in self._columns.items()
        }
        return _make(columns, outer._outputs)

    def invert(self) -> "LinearLayout":
        if not self.is_injective:
            raise ValueError(f"cannot invert: {self.copies} inputs share each image")
        return self.right_inverse()

    def right_inverse(self) -> "LinearLayout":
        """Maps each element to one input that holds it, using the earliest bases that can."""
        if not self.is_surjective:
            raise ValueError(f"cannot invert: the bases do not reach all of {self.shape}")
        span, outputs = gf2.Span(self._matrix()), tuple(self.inputs.items())
        shifts, source = _shifts(outputs), _shifts(self._outputs)
        units = [1 << shifts[n] + bit for n, c in self._columns.items() for bit in range(len(c))]
        columns = {
            name: tuple(
                gf2.apply(units, span.solve(1 << source[name] + bit))
                for bit in range(size.bit_length() - 1)
            )
            for name, size in self._outputs
        }
        return _make(columns, outputs)

    def invert_and_compose(self, other: "LinearLayout") -> "LinearLayout":
        """Maps each input of `self` to an input of `other` that holds the same element."""
        return self.compose(other.right_inverse())

    def sublayout(
        self, inputs: Iterable[str], outputs: Iterable[str] | None = None
    ) -> "LinearLayout":
        """With the other inputs held at zero, and the other outputs dropped."""
        part = _make({name: self.columns(name) for name in inputs}, self._outputs)
        if outputs is None:
            return part
        sizes, names = self.outputs, list(outputs)
        if unknown := [name for name in names if name not in sizes]:
            raise ValueError(f"the layout has no output named {unknown[0]}")
        return part._moved(tuple((name, sizes[name]) for name in names))

    def with_columns(self, **columns: Iterable[int]) -> "LinearLayout":
        """With some inputs replaced or added."""
        return LinearLayout.from_columns({**self._columns, **columns}, self.outputs)

    def reshape_inputs(self, sizes: Mapping[str, int]) -> "LinearLayout":
        """Regroups the input bits. The first input has the lowest."""
        matrix, columns = self._matrix(), {}
        if prod(sizes.values()) != 1 << len(matrix):
            raise ValueError(f"cannot reshape the inputs {self.inputs} to {dict(sizes)}")
        for name, size in sizes.items():
            bits = gf2.log2(size, f"the size of {name}")
            columns[name], matrix = tuple(matrix[:bits]), matrix[bits:]
        return _make(columns, self._outputs)

    # What a tensor op does to its operand's layout. Results have outputs dim0, dim1 and so on.

    def reshape(self, shape: Shape) -> "LinearLayout":
        """Row-major, as numpy's."""
        outputs = _outputs(shape)
        if prod(size for _, size in outputs) != prod(self.shape):
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return _make(self._columns, outputs)

    def transpose(self, order: Sequence[int]) -> "LinearLayout":
        """Axis i of the result is axis `order[i]`, as numpy's."""
        if sorted(order) != list(range(len(self._outputs))):
            raise ValueError(f"{list(order)} is not an order of {len(self._outputs)} axes")
        return self._keeping(order)

    def _keeping(self, axes: Sequence[int]) -> "LinearLayout":
        outputs = _axes(tuple(self._outputs[axis][1] for axis in axes))
        names = {name: "" for name, _ in self._outputs}
        names |= {self._outputs[axis][0]: f"dim{i}" for i, axis in enumerate(axes)}
        return self._moved(outputs, names)

    def slice(self, axis: int) -> "LinearLayout":
        """Without one axis, as after a reduction. Threads that differed along it hold copies."""
        if not 0 <= axis < len(self._outputs):
            raise ValueError(f"a layout of shape {self.shape} has no axis {axis}")
        return self._keeping([a for a in range(len(self._outputs)) if a != axis]).compact()

    def expand_dims(self, axis: int) -> "LinearLayout":
        if not 0 <= axis <= len(self._outputs):
            raise ValueError(f"a layout of shape {self.shape} has no place for an axis {axis}")
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def fit(self, shape: Sequence[int], order: Sequence[int] | None = None) -> "LinearLayout":
        """A tile's layout on a tensor of another shape. Bases past its edge become copies; further
        registers repeat the tile along the axes in `order`, which is last to first by default."""
        if len(shape) != len(self._outputs):
            raise ValueError(f"cannot fit a layout of shape {self.shape} to {tuple(shape)}")
        outputs = tuple((name, size) for (name, _), size in zip(self._outputs, shape, strict=True))
        columns, shifts = _repack(self._columns, self._outputs, outputs, {}), _shifts(outputs)
        axes = range(len(shape))
        if order is not None and sorted(order) != list(axes):
            raise ValueError(f"{list(order)} is not an order of {len(shape)} axes")
        for axis in reversed(axes) if order is None else order:
            name, size = self._outputs[axis]
            bits = range(size.bit_length() - 1, shape[axis].bit_length() - 1)
            repeats = tuple(1 << shifts[name] + bit for bit in bits)
            columns[REGISTER] = columns.get(REGISTER, ()) + repeats
        return _make(columns, outputs)

    def compact(self) -> "LinearLayout":
        """Without the registers that only repeat others."""
        span, registers = gf2.Span(), self.columns(REGISTER)
        kept = tuple(column for column in registers if span.add(column))
        return self if kept == registers else _make(self._columns | {REGISTER: kept}, self._outputs)

    def canonical(self) -> "LinearLayout":
        """Equal for two layouts exactly if they differ only in how all threads number registers."""
        return _make(self._columns | {REGISTER: gf2.echelon(self.columns(REGISTER))}, self._outputs)


def _repack(
    columns: Mapping[str, tuple[int, ...]],
    old: _Outputs,
    new: _Outputs,
    names: Mapping[str, str],
    scales: Mapping[str, int] | None = None,
) -> dict[str, tuple[int, ...]]:
    sources, targets, sizes = _shifts(old), _shifts(new), dict(new)
    moves = [
        (sources[name], min(size, sizes[to]) - 1, (scales or {}).get(to, 1) << targets[to])
        for name, size in old
        if (to := names.get(name, name)) in sizes
    ]
    return {
        name: tuple([sum([(c >> shift & mask) * unit for shift, mask, unit in moves]) for c in cs])
        for name, cs in columns.items()
    }


def _make(columns: dict[str, tuple[int, ...]], outputs: _Outputs) -> LinearLayout:
    layout, assign = object.__new__(LinearLayout), object.__setattr__
    assign(layout, "_columns", columns)
    assign(layout, "_outputs", outputs)
    assign(layout, "_shape", _sizes(outputs))
    assign(layout, "_key", None)
    return layout


class Conversion(IntEnum):
    """What it takes to change a tensor's layout, cheapest first."""

    NONE = 0
    REGISTERS = 1
    SHUFFLES = 2
    SHARED = 3


def _aligned(layout: LinearLayout, like: LinearLayout) -> LinearLayout:
    if layout._outputs == like._outputs:
        return layout
    if layout.outputs != like.outputs:
        raise ValueError(f"the layouts are of different tensors: {like.outputs}, {layout.outputs}")
    return layout._moved(like._outputs)


def conversion(source: LinearLayout, target: LinearLayout) -> Conversion:
    """The smallest part of the machine inside which the conversion can be done with every such
    part doing the same: one thread (REGISTERS), one warp (SHUFFLES), or neither (SHARED)."""
    if source == target:
        return Conversion.NONE
    have, want = source._columns, _aligned(target, source)._columns
    differing = {name for name in have | want if have.get(name, ()) != want.get(name, ())}
    if differing <= {REGISTER, LANE}:
        held = gf2.Span(have.get(REGISTER, ()))
        if LANE not in differing and all(column in held for column in want.get(REGISTER, ())):
            return Conversion.REGISTERS
        for column in have.get(LANE, ()):
            held.add(column)
        if all(column in held for column in want.get(REGISTER, ()) + want.get(LANE, ())):
            return Conversion.SHUFFLES
    return Conversion.SHARED


def widest_vector(
    layout: LinearLayout, memory: LinearLayout | int = -1, *, in_order: bool = False
) -> int:
    """The most elements that every thread can move as one aligned vector, whatever their type.

    `memory` maps `offset` to elements, or is the axis along which memory is contiguous. The
    register bases may be reordered to form the vector, unless `in_order`.
    """
    if isinstance(memory, LinearLayout):
        offsets, limit = offsets_in(layout.compact(), memory), memory.size(OFFSET)
    else:
        last = range(len(layout.shape))[memory]
        order = [axis for axis in range(len(layout.shape)) if axis != last] + [last]
        offsets, limit = layout.compact().transpose(order), layout.shape[last]
    threads = [c for name in offsets.inputs if name != REGISTER for c in offsets.columns(name)]
    return min(vector_length(offsets.columns(REGISTER), threads, in_order), limit)


def offsets_in(layout: LinearLayout, memory: LinearLayout) -> LinearLayout:
    """Maps the inputs of `layout` to the `offset` at which `memory` keeps the same element."""
    return _aligned(layout, memory).invert_and_compose(memory).sublayout(layout.inputs, [OFFSET])


def vector_length(registers: Sequence[int], threads: Sequence[int], in_order: bool = False) -> int:
    """Given every basis's offset: each bit of a vector is one register basis, and in no other."""
    once = twice = 0
    for offset in (*registers, *threads):
        twice |= once & offset
        once |= offset
    bit = 0
    while 1 << bit in (registers[bit : bit + 1] if in_order else registers):
        if twice >> bit & 1:
            break
        bit += 1
    return 1 << bit
