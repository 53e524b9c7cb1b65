"""Conversions through shared memory, for layouts that have none in registers.

A round trip is a barrier, a store, a barrier and a load. Its buffer lies past the end of the
kernel's own shared memory, and has a part for each warpgroup. Trips of one size share a buffer.
Trips of different sizes may not: warpgroups run apart, and one's part would overlap another's.
"""

from collections.abc import Iterable

from ..ir.graph import Op, Type
from ..ir.script import array, vector_type
from ..nvidia import Chip
from .exchanges import Exchange
from .launch import Launch
from .layouts import SPLAT, Layout, Shape, to_attribute, without_axis
from .refs import PLAIN, Transforms, contiguous_strides, transforms_attribute
from .relayouts import buffer_bytes, round_trip
from .rewrites.emitting import combiner, identity
from .rules.reductions import kind_of_reduction
from .scratch import REDUCE, aligned
from .script import SMEM, Script


def buffer_offsets(launch: Launch, sizes: Iterable[int]) -> tuple[dict[int, int], int]:
    """Where the buffer for each size of trip starts, and where shared memory then ends."""
    offsets, end = {}, aligned(launch.smem_bytes)
    start = end
    for size in sorted(set(sizes)):
        offsets[size] = start if launch.warpgroups == 1 else end
        end = offsets[size] + aligned(size * launch.warpgroups)
    return offsets, end


def largest_trip(launch: Launch, target: Chip, sizes: Iterable[int]) -> int:
    """The largest of `sizes` such that it and all the smaller ones can have their buffers."""
    fitting = sorted(set(sizes))
    while fitting and buffer_offsets(launch, fitting)[1] > target.shared_bytes:
        fitting.pop()
    return max(fitting, default=0)


def _layouts(*pairs: tuple[Layout, Shape]) -> str:
    return f"[{', '.join(to_attribute(*pair) for pair in pairs)}]"


class _Part:
    """A warpgroup's part of a buffer, as the ops before `at` use it."""

    def __init__(self, trips: "RoundTrips", at: Op, type: Type, transforms: Transforms) -> None:
        self._script, self._at, self._element = trips.script, at, type.element
        self._warpgroups = trips.launch.warpgroups
        self._offset = trips.offsets[buffer_bytes(type.shape, type.bits)]
        self._transforms = f"[{transforms_attribute(transforms)}]"
        warpgroup = self._script.warpgroup(at)
        self._index = self._script.add(at, "arith.index_cast", [warpgroup], "index")
        self._barrier = self._script.barrier_of(at, warpgroup)

    def view(self, shape: Shape, window: Shape | None = None) -> int:
        """The whole part in this shape, or a `window` at its start."""
        whole = self._script.add(
            self._at,
            "mosaic_gpu.slice_smem",
            [],
            f"memref<{self._elements((self._warpgroups, *shape))}, {SMEM}>",
            offset=f"{self._offset} : i32",
            out_transforms=self._transforms,
        )
        strided, sizes = f"strided<{list(contiguous_strides(shape))}, offset: ?>", window or shape
        type = f"memref<{self._elements(sizes)}, {strided}, {SMEM}>"
        sides = {"in_transforms": self._transforms, "out_transforms": self._transforms}
        return self._script.subview(self._at, whole, type, (1, *sizes), self._index, **sides)

    def _elements(self, shape: Shape) -> str:
        return "x".join(map(str, (*shape, self._element)))

    def store(self, value: int, view: int, layout: Layout, shape: Shape) -> None:
        self._script.synchronise(self._at, self._barrier)
        self._script.add(
            self._at,
            "mosaic_gpu.vector_store",
            [value, view],
            None,
            in_layouts=_layouts((layout, shape)),
            optimized="false",
            in_transforms=self._transforms,
        )
        self._script.synchronise(self._at, self._barrier)

    def load(self, view: int, layout: Layout, shape: Shape) -> int:
        return self._script.add(
            self._at,
            "mosaic_gpu.vector_load",
            [view],
            vector_type(shape, self._element),
            out_layouts=_layouts((layout, shape)),
            optimized="false",
            in_transforms=self._transforms,
        )

    def load_one(self, view: int, position: int) -> int:
        add, at = self._script.add, self._at
        index = self._script.index(at, position)
        return add(at, "memref.load", [view, index], self._element, in_transforms=self._transforms)


class RoundTrips:
    def __init__(self, script: Script, launch: Launch, sizes: Iterable[int]) -> None:
        self.script, self.launch = script, launch
        self.offsets, self.end = buffer_offsets(launch, sizes)

    def convert(self, before: Op, value: int, type: Type, source: Layout, target: Layout) -> int:
        trip = round_trip(source, target, type.shape, type.bits)
        assert trip is not None
        part = _Part(self, before, type, trip.transforms)
        view = part.view(type.shape)
        part.store(value, view, source, type.shape)
        return part.load(view, target, type.shape)

    def reduce_all(self, op: Op, value: int, source: Layout, exchange: Exchange) -> int:
        """What stands for a reduction to a scalar: each warp reduces a band, and then each thread
        the bands' results."""
        type, kind, add = op.operands[0].type, kind_of_reduction(op), self.script.add
        (bands, shape, _), part = exchange, _Part(self, op, type, PLAIN)
        part.store(value, part.view(type.shape), source, type.shape)
        loaded = part.load(part.view(shape), bands, shape)
        rows, column = shape[:1], without_axis(bands, -1)
        result = vector_type(rows, type.element)
        start = f"dense<{identity(kind, type.element)}> : {result}"
        initial = add(
            op, "arith.constant", [], result, value=start, out_layouts=_layouts((SPLAT, rows))
        )
        reduced = add(
            op,
            REDUCE,
            [loaded, initial],
            result,
            kind=op.attributes["kind"],
            reduction_dims=array([1]),
            in_layouts=_layouts((bands, shape), (column, rows)),
            out_layouts=_layouts((column, rows)),
        )
        view = part.view(type.shape, rows)
        part.store(reduced, view, column, rows)
        left = [part.load_one(view, row) for row in range(shape[0])]
        while len(left) > 1:
            left = [*left[2:], add(op, combiner(kind, type.element), left[:2], type.element)]
        return left[0]
