"""Conversions through shared memory, for layouts that have none in registers.

A round trip is a barrier, a store, a barrier and a load. Its buffer lies past the end of the
kernel's own shared memory, and has a part for each warpgroup. Trips of one size share a buffer.
Trips of different sizes may not: warpgroups run apart, and one's part would overlap another's.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ..ir.graph import Op, Value
from ..nvidia import Chip
from .layouts import THREADS, Layout, to_attribute
from .refs import contiguous_strides, transforms_attribute
from .relayouts import buffer_bytes, round_trip
from .script import Script
from .targets import SMEM_ALIGNMENT

_SMEM = "#gpu.address_space<workgroup>"
_BLOCK_SIZES, _DYNAMIC_SMEM = slice(4, 7), 10
"""Operand segments of gpu.launch."""


class Launch(NamedTuple):
    op: Op
    smem_operand: int
    smem_bytes: int
    warpgroups: int

    def largest_trip(self, target: Chip, sizes: Iterable[int]) -> int:
        """The largest of `sizes` such that it and all the smaller ones can have their buffers."""
        fitting = sorted(set(sizes))
        while fitting and buffer_offsets(self, fitting)[1] > target.shared_bytes:
            fitting.pop()
        return max(fitting, default=0)

    def resize(self, script: Script, smem_bytes: int) -> None:
        total = script.add(self.op, "arith.constant", [], "i32", value=f"{smem_bytes} : i32")
        script.set_operand(self.op, self.smem_operand, total)


def find_launch(ops: list[Op]) -> Launch | None:
    """The module's one launch, if its sizes are constants and its warpgroups lie along x."""
    launches = [op for op in ops if op.name == "gpu.launch"]
    if len(launches) != 1:
        return None
    segments = launches[0].segments()
    sizes = [
        value for segment in (*segments[_BLOCK_SIZES], segments[_DYNAMIC_SMEM]) for value in segment
    ]
    if len(sizes) != 4 or any(v.is_argument or v.owner.name != "arith.constant" for v in sizes):
        return None
    x, y, z, smem_bytes = (value.owner.integer("value") for value in sizes)
    if x <= 0 or x % THREADS or y * z != 1:
        return None
    return Launch(launches[0], sum(map(len, segments[:_DYNAMIC_SMEM])), smem_bytes, x // THREADS)


def aligned(size: int) -> int:
    return -(-size // SMEM_ALIGNMENT) * SMEM_ALIGNMENT


def buffer_offsets(launch: Launch, sizes: Iterable[int]) -> tuple[dict[int, int], int]:
    """Where the buffer for each size of trip starts, and where shared memory then ends."""
    offsets, end = {}, aligned(launch.smem_bytes)
    start = end
    for size in sorted(set(sizes)):
        offsets[size] = start if launch.warpgroups == 1 else end
        end = offsets[size] + aligned(size * launch.warpgroups)
    return offsets, end


class RoundTrips:
    def __init__(self, script: Script, launch: Launch, sizes: Iterable[int]) -> None:
        self.script, self.launch = script, launch
        self.offsets, end = buffer_offsets(launch, sizes)
        launch.resize(script, end)

    def convert(self, before: Op, value: Value, source: Layout, target: Layout) -> int:
        type, add = value.type, self.script.add
        trip = round_trip(source, target, type.shape, type.bits)
        assert trip is not None
        transforms = f"[{transforms_attribute(trip.transforms)}]"
        thread = add(before, "nvvm.read.ptx.sreg.tid.x", [], "i32")
        threads = add(before, "arith.constant", [], "i32", value=f"{THREADS} : i32")
        warpgroup = add(before, "arith.divui", [thread, threads], "i32")
        index = add(before, "arith.index_cast", [warpgroup], "index")
        buffer = self._buffer(before, value, index, transforms)
        # Barrier 0 is the block's. JAX gives each warpgroup the one after its own number.
        one = add(before, "arith.constant", [], "i32", value="1 : i32")
        barrier = add(before, "arith.addi", [warpgroup, one], "i32")
        common = {"optimized": "false", "in_transforms": transforms}
        stored, loaded = (f"[{to_attribute(side, type.shape)}]" for side in (source, target))
        self._synchronise(before, barrier)
        add(
            before, "mosaic_gpu.vector_store", [value.id, buffer], None, in_layouts=stored, **common
        )
        self._synchronise(before, barrier)
        return add(
            before, "mosaic_gpu.vector_load", [buffer], type.text, out_layouts=loaded, **common
        )

    def _buffer(self, before: Op, value: Value, warpgroup: int, transforms: str) -> int:
        type, shape = value.type, value.type.shape
        elements = type.text.removeprefix("vector<").removesuffix(">")
        whole = self.script.add(
            before,
            "mosaic_gpu.slice_smem",
            [],
            f"memref<{self.launch.warpgroups}x{elements}, {_SMEM}>",
            offset=f"{self.offsets[buffer_bytes(shape, type.bits)]} : i32",
            out_transforms=transforms,
        )
        strided = f"strided<{list(contiguous_strides(shape))}, offset: ?>"
        view = f"memref<{elements}, {strided}, {_SMEM}>"
        sides = {"in_transforms": transforms, "out_transforms": transforms}
        return self.script.subview(before, whole, view, (1, *shape), warpgroup, **sides)

    def _synchronise(self, before: Op, barrier: int) -> None:
        self.script.add(
            before,
            "llvm.inline_asm",
            [barrier],
            None,
            asm_string=f'"bar.sync $0, {THREADS};"',
            constraints='"r"',
            has_side_effects="unit",
        )
