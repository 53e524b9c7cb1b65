"""A list of edits that adds ops, and views of references."""

from collections.abc import Sequence

from ..ir import script
from ..ir.graph import Op
from ..ir.script import array
from .layouts import THREADS, Shape
from .refs import DYNAMIC_OFFSET

SMEM = "#gpu.address_space<workgroup>"


class Script(script.Script):
    def subview(
        self,
        before: Op,
        ref: int,
        type: str,
        sizes: Sequence[int],
        start: int | Shape = (),
        axis: int = 0,
        /,
        **attributes: str,
    ) -> int:
        """`start` is a value that indexes `axis`, or static offsets. Others are 0."""
        dynamic = (*[0] * axis, DYNAMIC_OFFSET)
        starts, given = ([start], dynamic) if isinstance(start, int) else ([], start)
        offsets = [*given, *[0] * (len(sizes) - len(given))]
        return self.add(
            before,
            "memref.subview",
            [ref, *starts],
            type,
            operandSegmentSizes=f"array<i32: 1, {len(starts)}, 0, 0>",
            static_offsets=array(offsets),
            static_sizes=array(sizes),
            static_strides=array([1] * len(sizes)),
            **attributes,
        )

    def warpgroup(self, before: Op) -> int:
        thread = self.add(before, "nvvm.read.ptx.sreg.tid.x", [], "i32")
        threads = self.add(before, "arith.constant", [], "i32", value=f"{THREADS} : i32")
        return self.add(before, "arith.divui", [thread, threads], "i32")

    def barrier_of(self, before: Op, warpgroup: int) -> int:
        """Barrier 0 is the block's. JAX gives each warpgroup the one after its own number."""
        one = self.add(before, "arith.constant", [], "i32", value="1 : i32")
        return self.add(before, "arith.addi", [warpgroup, one], "i32")

    def synchronise(self, before: Op, barrier: int) -> None:
        self.add(
            before,
            "llvm.inline_asm",
            [barrier],
            None,
            asm_string=f'"bar.sync $0, {THREADS};"',
            constraints='"r"',
            has_side_effects="unit",
        )
