"""Our account of the installed Triton's beliefs, beside its own."""

from collections import Counter

import triton

from testkit.inputs.random_indices import Program
from testkit.kernels.triton.lowering import context
from testkit.oracles.axis_info import believed
from tilesat.encoders.triton import bridge
from tilesat.encoders.triton.indices.beliefs import Beliefs
from tilesat.encoders.triton.indices.flow import Origins
from tilesat.encoders.triton.indices.runs import ANY
from tilesat.encoders.triton.releases import nearest


def comparison(seeds):
    """Of how many values we say the `same` as Triton, `less` in some respect, or `more`."""
    counts, home = Counter(), context()
    for program in map(Program, seeds):
        graph, values = program.parsed()
        ours = Beliefs(Origins(graph), nearest(triton.__version__), {})
        for value, axes in zip(values, believed(bridge.load(program.text, home)), strict=True):
            mine = [number for axis in ours.of(value).axes for number in axis[:3]]
            theirs = [min(number, ANY) for axis in axes for number in axis]
            less = any(a < b for a, b in zip(mine, theirs, strict=True))
            counts["same" if mine == theirs else "less" if less else "more"] += 1
    return counts
