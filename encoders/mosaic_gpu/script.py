"""A list of edits that adds ops, and views of references."""

from collections.abc import Sequence

from ..ir import script
from ..ir.graph import Op
from ..ir.script import array
from .layouts import Shape
from .offsets import DYNAMIC_OFFSET


class Script(script.Script):
    def subview(
        self,
        before: Op,
        ref: int,
        type: str,
        sizes: Sequence[int],
        start: int | Shape = (),
        **attributes: str,
    ) -> int:
        """`start` is a value that indexes the first axis, or static offsets. Others are 0."""
        starts, given = ([start], (DYNAMIC_OFFSET,)) if isinstance(start, int) else ([], start)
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
