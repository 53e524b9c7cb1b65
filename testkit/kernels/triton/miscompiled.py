"""Kernels whose layouts some Triton gets wrong, and their right neighbours."""

from math import prod

from .generated import Source
from .irregular import COMBINERS, Irregular

_OPS = {
    "scan": "tl.associative_scan(v, {axis}, plus)",
    "reduce": "tl.sum(v, {axis})",
    "add": "(tl.atomic_add(p2 + i, v), v)[1]",
    "exchange": "tl.atomic_xchg(p2 + i, v)",
    "histogram": "tl.histogram(v & 31, 32, layout={flat})",
}


class OneOp(Source):
    gluon, types = True, ("i32",) * 3

    def __init__(self, op, shape, axis, layout, warps):
        self.warps, size = warps, prod(shape)
        self.extents = [size] * 3
        flat = f"tl.BlockedLayout([1], [32], [{warps}], [0])"
        count = {"reduce": size // shape[axis], "histogram": 32}.get(op, size)
        self.lines = [
            f"i = tl.convert_layout(tl.reshape(tl.arange(0, {size}, {flat}), {shape}), {layout})",
            "v = tl.load(p0 + i)",
            f"v = tl.reshape({_OPS[op].format(axis=axis, flat=flat)}, [{count}])",
            f"tl.store(p1 + tl.arange(0, {count}, {flat}), tl.convert_layout(v, {flat}))",
        ]

    def source(self, name):
        return COMBINERS + super().source(name)


class SumOfProducts(Source):
    """A matrix product with too small a K for `tl.dot`, as people write it."""

    types = ("fp32",) * 3

    def __init__(self, rows, depth, warps, trips=1, then="total"):
        self.warps, self.extents = warps, [rows * 32] * 3
        self.lines = [
            f"i, j, k = tl.arange(0, {rows}), tl.arange(0, 32), tl.arange(0, {depth})",
            f"total = tl.zeros([{rows}, 32], tl.float32)",
            f"for t in range({trips}):",
            f"    a = tl.load(p0 + t * {depth} + i[:, None] * 32 + k[None, :])",
            f"    b = tl.load(p1 + (t * {depth} + k[:, None]) * 32 + j[None, :])",
            "    total += tl.sum(a[:, :, None] * b[None, :, :], 1)",
            f"tl.store(p2 + i[:, None] * 32 + j[None, :], {then})",
        ]


def blocked(op, shape, axis, *fields):
    return OneOp(op, shape, axis, f"tl.BlockedLayout{fields}", prod(fields[2]))


def linear(op, shape, axis, *bases):
    layout = f"tl.DistributedLinearLayout{(*bases, [], shape)}"
    return OneOp(op, shape, axis, layout, 1 << len(bases[2]))


_ROWS = [[1, 0], [2, 0], [4, 0], [8, 0]]

MISCOMPILED = {
    "scan.lanes": [
        blocked("scan", [16, 1], 0, [1, 1], [16, 2], [1, 1], [1, 0]),
        blocked("scan", [64, 1, 2], 0, [1, 1, 1], [8, 2, 2], [1, 1, 1], [0, 1, 2]),
        blocked("scan", [2, 8, 1], 1, [1, 1, 1], [2, 8, 2], [1, 1, 1], [2, 1, 0]),
        blocked("scan", [16, 2], 0, [1, 1], [8, 4], [1, 1], [1, 0]),
    ],
    "scan.order": [
        blocked("scan", [2, 32, 16], 0, [1, 2, 1], [1, 4, 8], [1, 4, 1], [0, 1, 2]),
        blocked("scan", [16, 64], 0, [4, 2], [1, 32], [1, 1], [0, 1]),
    ],
    "reduce.lanes": [linear("reduce", [16, 2], 0, [], [*_ROWS[:2], [0, 1], *_ROWS[2:]], [])],
    "reduce.runs": [
        linear("reduce", [64, 4], 0, [], [*_ROWS, [0, 1]], [[16, 0], [0, 2], [32, 0]]),
    ],
    "copies.counted": [
        blocked("add", [32, 1], 0, [1, 2], [32, 1], [1, 1], [1, 0]),
        blocked("histogram", [4], 0, [8], [32], [1], [0]),
    ],
    "atomic.results": [blocked("exchange", [2, 32], 0, [1, 2], [1, 32], [1, 1], [1, 0])],
}
"""By the rule that Triton 3.6 breaks."""

RIGHT = [
    blocked("scan", [16, 1], 0, [1, 1], [16, 2], [1, 1], [0, 1]),
    blocked("scan", [8, 1, 2], 0, [1, 1, 1], [8, 2, 2], [1, 1, 1], [0, 1, 2]),
    blocked("scan", [1, 8, 2], 1, [1, 1, 1], [2, 8, 2], [1, 1, 1], [0, 1, 2]),
    blocked("scan", [8, 2], 0, [1, 1], [8, 4], [1, 1], [1, 0]),
    blocked("scan", [32, 2], 0, [1, 1], [8, 4], [2, 1], [1, 0]),
    blocked("scan", [2, 32, 16], 0, [1, 2, 1], [1, 4, 8], [1, 4, 1], [1, 0, 2]),
    blocked("scan", [16, 64], 0, [16, 2], [1, 32], [1, 1], [0, 1]),
    linear("reduce", [64, 4], 0, [], [*_ROWS, [0, 1]], [[16, 0], [32, 0], [0, 2]]),
    blocked("add", [32, 1], 0, [1, 1], [32, 1], [1, 2], [1, 0]),
    blocked("exchange", [2, 16], 0, [2, 1], [1, 32], [1, 1], [0, 1]),
]

MENDED = {
    "irregular_72": Irregular(72),
    "irregular_270": Irregular(270),
    "outer_product": SumOfProducts(16, 1, 1),
    "products_in_a_loop": SumOfProducts(64, 4, 4, trips=5),
    "products_then_a_dot": SumOfProducts(
        32, 2, 8, then="tl.dot(total, tl.cast(j[:, None] <= j[None, :], tl.float32))"
    ),
}
"""Triton 3.6 chooses their layouts itself, and computes wrong numbers with them."""
