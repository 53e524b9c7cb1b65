"""New ops on vectors and references, each placed and located at the op that it stands for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import prod
from operator import mul
from typing import NamedTuple

from ...ir.graph import Op, Type, Value, parse_type
from ...ir.script import Vector, array, vector_type
from ..layouts import Shape
from ..refs import contiguous_strides, kind_of, ref_of
from ..scratch import REDUCE, REDUCE_ALL
from ..script import Script
from ..targets import TMA_BOX_SIDE
from .axes import Inexpressible
from .regions import BROADCAST, CONCAT, IOTA, RESHAPE, SLICE, is_vector

_INFINITY = {"f16": 0x7C00, "bf16": 0x7F80, "f32": 0xFF << 23, "f64": 0x7FF << 52}
_EQUAL, _UNEQUAL, _LESS = 0, 1, 2
_TOO_NARROW_TO_ADD = ("i1", "i8")
_SCRATCH = ("offset", "scratch_size")


def has_scalars(type: Type) -> bool:
    """The narrowest elements convert only in vectors."""
    return type.bits >= 8 and not type.element.startswith("f8")


def uniform_number(constant: Op) -> str:
    return constant.attributes["value"].removeprefix("dense<").partition("> : ")[0]


def slice_attributes(offsets: Sequence[int], sizes: Shape) -> dict[str, str]:
    box = {"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}
    return {name: str([*numbers]) for name, numbers in box.items()}


def identity(kind: str, element: str) -> str:
    """What a reduction of this kind can start from. A sum keeps the sign of a zero."""
    if element in _INFINITY:
        infinity = _INFINITY[element]
        sign = 1 << infinity.bit_length()
        patterns = {"add": sign, "minimumf": infinity, "maximumf": sign | infinity}
        starts = {name: f"0x{pattern:X}" for name, pattern in patterns.items()}
    elif element in ("i8", "i16", "i32", "i64"):
        half = 1 << int(element[1:]) - 1
        numbers = {"add": 0, "maxui": 0, "minui": -1, "maxsi": -half, "minsi": half - 1}
        starts = {name: str(number) for name, number in numbers.items()}
    else:
        starts = {}
    if kind not in starts:
        raise Inexpressible
    return starts[kind]


def combiner(kind: str, element: str) -> str:
    """The op that takes one step of a reduction."""
    return f"arith.{kind if kind != 'add' else 'addf' if element in _INFINITY else 'addi'}"


class _Memref(NamedTuple):
    """What the types of a reference's views share."""

    element: str
    offset: str | None
    """None in a type that has no strides."""
    space: Sequence[str]

    def text(self, sizes: Iterable[int], strides: Iterable[int]) -> str:
        layout = [f"strided<{list(strides)}, offset: {self.offset}>"] if self.offset else []
        elements = "x".join(map(str, (*sizes, self.element)))
        return f"memref<{', '.join([elements, *layout, *self.space])}>"


def _memref(type: Type) -> _Memref:
    layout, *space = type.parameters or [""]
    if not layout.startswith("strided"):
        return _Memref(type.element, None, type.parameters)
    return _Memref(type.element, "".join(re.findall(r"offset: ([^>]+)", layout)) or "0", space)


class Emitter:
    def __init__(self, script: Script) -> None:
        self.script = script
        self._uniforms: dict[tuple[Value, Shape], int] = {}

    def add(
        self,
        at: Op,
        name: str,
        operands: Sequence[Vector],
        shape: Shape,
        element: str = "",
        /,
        **attributes: str,
    ) -> Vector:
        """The result has the first operand's elements, unless `element` says otherwise."""
        element = element or operands[0].element
        ids = [operand.id for operand in operands]
        new = self.script.add(at, name, ids, vector_type(shape, element), **attributes)
        return Vector(new, shape, element)

    def constant(self, at: Op, number: object, shape: Shape, element: str) -> Vector:
        value = f"dense<{number}> : {vector_type(shape, element)}"
        return self.add(at, "arith.constant", [], shape, element, value=value)

    def iota(self, at: Op, shape: Shape, element: str, axis: int) -> Vector:
        return self.add(at, IOTA, [], shape, element, dimension=f"{axis} : i32")

    def count(self, at: Op, shape: Shape, element: str, axis: int, start: int | Vector) -> Vector:
        """An iota from any start. A narrow type rounds or wraps once, as in the lowering's."""
        indices = self.iota(at, shape, "i32", axis)
        if start:
            first = self.constant(at, start, shape, "i32") if isinstance(start, int) else start
            indices = self.combine(at, "add", indices, first)
        return self.numbered(at, indices, element)

    def numbered(self, at: Op, indices: Vector, element: str) -> Vector:
        """Indices as another type of element."""
        if element == indices.element:
            return indices
        cast = "uitofp" if element[0] != "i" else "extui" if element == "i64" else "trunci"
        return self.add(at, f"arith.{cast}", [indices], indices.shape, element)

    def splat(self, at: Op, scalar: int, element: str) -> Vector:
        new = self.script.add(at, "vector.broadcast", [scalar], vector_type((1,), element))
        return Vector(new, (1,), element)

    def uniform(self, value: Value, shape: Shape) -> Vector:
        """A uniform value again, in another shape."""
        op, element = value.owner, value.type.element
        if shape == value.type.shape:
            new = value.id
        elif (value, shape) in self._uniforms:
            new = self._uniforms[value, shape]
        elif op.name == "arith.constant":
            new = self.constant(op, uniform_number(op), shape, element).id
        elif op.name in (BROADCAST, RESHAPE):
            new = self.uniform(op.operands[0], shape).id
        else:
            operands = [self.uniform(v, shape).id if is_vector(v) else v.id for v in op.operands]
            new = self.script.copy(op, operands, vector_type(shape, element))
        self._uniforms[value, shape] = new
        return Vector(new, shape, element)

    def broadcast(self, at: Op, source: Vector, shape: Shape, places: Iterable[int]) -> Vector:
        """A single element is uniform, and may stand anywhere."""
        if source.shape == shape:
            return source
        places = [len(shape) - 1] if source.shape == (1,) else places
        return self.add(at, BROADCAST, [source], shape, broadcast_dimensions=array(places))

    def slice(self, at: Op, source: Vector, offsets: Sequence[int], sizes: Shape) -> Vector:
        return self.add(at, SLICE, [source], sizes, **slice_attributes(offsets, sizes))

    def concatenate(self, at: Op, parts: Sequence[Vector], axis: int) -> Vector:
        if len(parts) == 1:
            return parts[0]
        first, length = parts[0].shape, sum(part.shape[axis] for part in parts)
        shape = (*first[:axis], length, *first[axis + 1 :])
        return self.add(at, CONCAT, parts, shape, dimension=f"{axis} : i32")

    def combine(self, at: Op, kind: str, left: Vector, right: Vector) -> Vector:
        return self.add(at, combiner(kind, left.element), [left, right], left.shape)

    def reduce(
        self,
        at: Op,
        kind: str,
        source: Vector,
        axes: Sequence[int],
        start: Vector | None = None,
        scratch: Mapping[str, str] | None = None,
    ) -> Vector:
        """One axis at a time, in their order. With no axis left, it is a uniform vector of 1,
        which takes `scratch` memory: by default that of `at`."""
        scratch = scratch or {name: v for name, v in at.attributes.items() if name in _SCRATCH}
        common = {"kind": f"#vector.kind<{kind}>", **scratch}
        neutral = identity(kind, source.element)
        left = list(axes)
        while left and len(source.shape) > 1:
            axis, *left = left
            left = [other - (other > axis) for other in left]
            shape = (*source.shape[:axis], *source.shape[axis + 1 :])
            if left or start is None:
                initial = self.constant(at, neutral, shape, source.element)
            else:
                initial, start = start, None
            dimensions = array([axis])
            source = self.add(
                at, REDUCE, [source, initial], shape, reduction_dims=dimensions, **common
            )
        if left:
            if not scratch:
                raise Inexpressible
            scalar = self.script.add(at, REDUCE_ALL, [source.id], source.element, **common)
            source = self.splat(at, scalar, source.element)
        return source if start is None else self.combine(at, kind, source, start)

    def _compare(self, at: Op, predicate: int, source: Vector, number: int) -> Vector:
        pair = [source, self.constant(at, number, source.shape, source.element)]
        return self.add(at, "arith.cmpi", pair, source.shape, "i1", predicate=f"{predicate} : i64")

    def choose(self, at: Op, options: Sequence[Vector], axis: int) -> Vector:
        """At each index along an axis, the elements of the option with that number."""
        chosen = options[0]
        _, shape, element = chosen
        for number, option in enumerate(options[1:], 1):
            here = self._compare(at, _EQUAL, self.iota(at, shape, "i32", axis), number)
            chosen = self.add(at, "arith.select", [here, option, chosen], shape, element)
        return chosen

    def split_at(self, at: Op, first: Vector, rest: Vector, axis: int, index: int) -> Vector:
        """The elements of `first` before an index along an axis, and from there those of `rest`."""
        before = self._compare(at, _LESS, self.iota(at, rest.shape, "i32", axis), index)
        return self.add(at, "arith.select", [before, first, rest], rest.shape, rest.element)

    def pick(
        self,
        at: Op,
        source: Vector,
        indices: Mapping[int, int],
        scratch: Mapping[str, str] | None = None,
    ) -> Vector:
        """One index along each of some axes, whichever threads hold it: a sum of it and zeros.
        `scratch` is for a single element."""
        part = source
        if source.element in _TOO_NARROW_TO_ADD:
            part = self.add(at, "arith.extui", [source], source.shape, "i32")
        _, shape, element = part
        for axis in (axis for axis in indices if shape[axis] > 1):
            chosen = self._compare(at, _EQUAL, self.iota(at, shape, "i32", axis), indices[axis])
            zeros = self.constant(at, identity("add", element), shape, element)
            part = self.add(at, "arith.select", [chosen, part, zeros], shape, element)
        if scratch and len(shape) > 1:  # As Pallas writes a whole sum, which any layout can do.
            part = self.add(at, RESHAPE, [part], (prod(shape),))
        part = self.reduce(at, "add", part, [0] if scratch else list(indices), scratch=scratch)
        if source.element == "i1":
            return self._compare(at, _UNEQUAL, part, 0)
        if source.element == "i8":
            return self.add(at, "arith.trunci", [part], part.shape, "i8")
        return part

    def window(
        self, at: Op, ref: Value, offsets: Shape, sizes: Shape, copy: int | None = None
    ) -> int:
        """`copy` stands for `ref`, where that is not yet defined."""
        strides, memref = ref_of(ref.type).strides, _memref(ref.type)
        if memref.offset != "?":
            start = int(memref.offset or 0) + sum(map(mul, offsets, strides))
            memref = memref._replace(offset=str(start))
        source = ref.id if copy is None else copy
        return self.script.subview(at, source, memref.text(sizes, strides), sizes, offsets)

    def moving_window(
        self, at: Op, ref: Value, axis: int, start: int, sizes: Shape, copy: int
    ) -> int:
        """`start` is a value."""
        type = _memref(ref.type)._replace(offset="?").text(sizes, ref_of(ref.type).strides)
        return self.script.subview(at, copy, type, sizes, start, axis)

    def flatten(self, at: Op, ref: int, text: str) -> int:
        """A reference of this type, which has no gaps, as one axis."""
        type = parse_type(text)
        flat, merged = _memref(type).text([type.size], [1]), str([[*range(len(type.shape))]])
        return self.script.add(at, "memref.collapse_shape", [ref], flat, reassociation=merged)

    def view(self, at: Op, ref: Value, pieces: Sequence[Shape]) -> int:
        """`ref` with each axis split into its pieces, and without the axes that have none."""
        whole, memref = ref_of(ref.type), _memref(ref.type)
        shape, strides, view = whole.shape, whole.strides, ref.id
        kept = [axis for axis in range(len(shape)) if pieces[axis]] or [len(shape) - 1]
        if len(kept) < len(shape):
            type = memref.text((shape[axis] for axis in kept), (strides[axis] for axis in kept))
            if kind_of(ref.type) and shape[-1] > TMA_BOX_SIDE and whole.is_dense:
                # Its tiles may stay.
                edges = pairwise([0, *kept[1:], len(shape)])
                merged = str([list(range(*edge)) for edge in edges])
                view = self.script.add(
                    at, "memref.collapse_shape", [view], type, reassociation=merged
                )
            else:
                view = self.script.subview(at, view, type, shape)
        if any(len(sizes) > 1 for sizes in pieces):
            sizes = [size for axis in kept for size in pieces[axis]]
            steps = [strides[a] * step for a in kept for step in contiguous_strides(pieces[a])]
            # MLIR takes strided<[1]> for no layout, and expands it to none.
            if [strides[axis] for axis in kept] == [1] and memref.offset == "0":
                memref = memref._replace(offset=None)
            numbers = iter(range(len(sizes)))
            groups = [[next(numbers) for _ in pieces[axis]] for axis in kept]
            view = self.script.add(
                at,
                "memref.expand_shape",
                [view],
                memref.text(sizes, steps),
                reassociation=str(groups),
                static_output_shape=array(sizes),
            )
        return view

    def load_one(self, at: Op, ref: Value) -> Vector:
        if not has_scalars(ref.type):
            raise Inexpressible
        zero = self.script.index(at, 0)
        operands, element = [ref.id, *[zero] * len(ref.type.shape)], ref.type.element
        return self.splat(at, self.script.add(at, "memref.load", operands, element), element)
