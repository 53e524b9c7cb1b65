"""Whose scratch memory a reduction across warps goes through.

Pallas gives a reduction one static offset, which the lowering indexes by a thread's number within
its warpgroup, between barriers of that warpgroup alone. So the scratch is safe only where one
warpgroup runs the reduction, and no other can be using those bytes.
"""

from collections.abc import Iterable, Sequence

from ..ir.edits import SetAttributes
from ..ir.graph import Op
from ..nvidia import Chip
from .launch import Runners, find_launch, has_one_warpgroup
from .layouts import Layout, Strided, Tiled
from .relayouts import buffer_bytes
from .script import Script
from .targets import SMEM_ALIGNMENT

REDUCE, REDUCE_ALL = "vector.multi_reduction", "vector.reduction"
_LEAST_BYTES = 32
"""A reduction to a scalar takes an element for each warp, whatever its `scratch_size`."""


def aligned(size: int) -> int:
    return -(-size // SMEM_ALIGNMENT) * SMEM_ALIGNMENT


def reduced_axes(op: Op) -> tuple[int, ...]:
    """Counted from the end."""
    rank = len(op.operands[0].type.shape)
    axes = op.integers("reduction_dims") if op.name == REDUCE else range(rank)
    return tuple(axis - rank for axis in axes)


def crosses_warps(layout: Layout, axes: tuple[int, ...]) -> bool:
    if isinstance(layout, Tiled):
        return any(layout.threads_along(axis, layout.warps) > 1 for axis in axes)
    return isinstance(layout, Strided)


def wants_scratch(op: Op) -> bool:
    """A rewrite that needs some gives the size, and leaves the offset to us."""
    asks = "offset" in op.attributes or "scratch_size" in op.attributes
    return op.name in (REDUCE, REDUCE_ALL) and asks


def _size(op: Op) -> int:
    if op.name == "mosaic_gpu.slice_smem":
        return buffer_bytes(op.result.type.shape, op.result.type.bits)
    return max(op.integer("scratch_size") if "scratch_size" in op.attributes else 0, _LEAST_BYTES)


def _overlap(left: Op, right: Op) -> bool:
    if "offset" not in right.attributes:  # A buffer at a dynamic offset may lie anywhere.
        return True
    distance = left.integer("offset") - right.integer("offset")
    return -_size(left) < distance < _size(right)


class Scratch:
    """With no `target`, nothing may move: the module is judged as it stands."""

    def __init__(self, ops: Sequence[Op], reductions: Iterable[Op], target: Chip | None) -> None:
        self.shared: set[Op] = set()
        """The reductions that have no scratch to themselves."""
        self._moved: dict[Op, int] = {}
        """The offsets of new scratch, past the end of the kernel's own memory."""
        self._buffers = buffers = [op for op in ops if op.name == "mosaic_gpu.slice_smem"]
        self.launch = launch = find_launch(ops)
        self.enlarged = launch
        """The launch, with room for the scratch that has moved."""
        if launch is None:
            crowded = {op for op in ops if op.name == "gpu.launch" and not has_one_warpgroup(op)}
            self.shared = {op for op in reductions if not crowded.isdisjoint(op.ancestors())}
            return
        runners = Runners(launch)
        kept, homeless = dict[Op, frozenset[int]](), dict[Op, frozenset[int]]()
        for op in reductions:
            who = runners.of(op) if launch.warpgroups > 1 else frozenset([0])
            if len(who) > 1:
                self.shared.add(op)
            if "offset" not in op.attributes:
                homeless[op] = who
            elif len(who) == 1 and launch.warpgroups > 1:
                # Another warpgroup may have run ahead, into a scope that has these bytes.
                rivals = [*buffers, *(other for other in kept if kept[other] != who)]
                (homeless if any(_overlap(op, rival) for rival in rivals) else kept)[op] = who
        owners, start = list(dict.fromkeys(homeless.values())), aligned(launch.smem_bytes)
        each = aligned(max(map(_size, homeless), default=0))
        end = start + each * len(owners)
        if homeless and target and end <= target.shared_bytes:
            self._moved = {op: start + each * owners.index(who) for op, who in homeless.items()}
            self.enlarged = launch._replace(smem_bytes=end)
        else:
            self.shared.update(homeless)

    def is_moved(self, op: Op) -> bool:
        return op in self._moved

    def guard(self, script: Script, op: Op) -> None:
        """JAX gives a reduction the bytes of a buffer whose scope has ended, and writes them with
        no barrier, while a slower warp may still be reading the buffer."""
        is_jaxs = "offset" in op.attributes and op not in self._moved
        if not is_jaxs or not any(_overlap(op, buffer) for buffer in self._buffers):
            return
        block = op.siblings
        if "bar.sync" not in block[block.index(op) - 1].attributes.get("asm_string", ""):
            script.synchronise(op, script.barrier_of(op, script.warpgroup(op)))

    def place(self, script: Script, op: Op) -> None:
        """The lowering wants an offset even of a reduction that stays within warps."""
        if op in self._moved or "offset" not in op.attributes:
            offset = f"{self._moved.get(op, 0)} : i32"
            script.edits.append(SetAttributes(op.index, {"offset": offset}))
