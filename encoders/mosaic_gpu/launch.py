"""A kernel's launch: its shared memory, its warpgroups, and which of them run an op."""

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.graph import Op, Value
from .layouts import THREADS, WARP
from .script import Script

_GRID_SIZES, _BLOCK_SIZES, _DYNAMIC_SMEM = {"x": 1, "y": 2, "z": 3}, slice(4, 7), 10
"""Operand segments of gpu.launch."""
_DEPTH = 24
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_COMPARISONS: tuple[Callable[..., Any], ...] = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["arith.index_cast", "arith.index_castui", "arith.extui"], np.asarray),
    **dict.fromkeys(["arith.shrui", "arith.shrsi"], np.right_shift),
    **dict.fromkeys(["arith.maxui", "arith.maxsi"], np.maximum),
    **dict.fromkeys(["arith.minui", "arith.minsi"], np.minimum),
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
}


class Launch(NamedTuple):
    op: Op
    smem_operand: int
    smem_bytes: int
    warpgroups: int

    def resize(self, script: Script, smem_bytes: int) -> None:
        total = script.add(self.op, "arith.constant", [], "i32", value=f"{smem_bytes} : i32")
        script.set_operand(self.op, self.smem_operand, total)


def _constants(launch: Op, segments: slice) -> list[int]:
    """Empty if any of those operands is not one."""
    values = [value for segment in launch.segments()[segments] for value in segment]
    if any(v.is_argument or v.owner.name != "arith.constant" for v in values):
        return []
    return [value.owner.integer("value") for value in values]


def has_one_warpgroup(launch: Op) -> bool:
    return bool(sizes := _constants(launch, _BLOCK_SIZES)) and prod(sizes) <= THREADS


def is_only_block(block_id: Op) -> bool:
    """Whether the grid has one block along the axis that the op asks about."""
    launch = next((op for op in block_id.ancestors() if op.name == "gpu.launch"), None)
    segment = _GRID_SIZES[block_id.attributes["dimension"].rstrip(">")[-1]]
    return launch is not None and _constants(launch, slice(segment, segment + 1)) == [1]


def find_launch(ops: Sequence[Op]) -> Launch | None:
    """The module's one launch, if its sizes are constants and its warpgroups lie along x."""
    launches = [op for op in ops if op.name == "gpu.launch"]
    if len(launches) != 1:
        return None
    segments = launches[0].segments()
    smem = slice(_DYNAMIC_SMEM, _DYNAMIC_SMEM + 1)
    if len(sizes := _constants(launches[0], _BLOCK_SIZES) + _constants(launches[0], smem)) != 4:
        return None
    x, y, z, smem_bytes = sizes
    if x <= 0 or x % THREADS or y * z != 1:
        return None
    return Launch(launches[0], sum(map(len, segments[:_DYNAMIC_SMEM])), smem_bytes, x // THREADS)


class Runners:
    """Follows the branches that depend on nothing but a thread's number, as `pl.when(wg == 0)`."""

    def __init__(self, launch: Launch) -> None:
        self._threads = np.arange(launch.warpgroups * THREADS)
        self._known: dict[Value, NDArray[np.int64] | None] = {}

    def of(self, op: Op) -> frozenset[int]:
        """The warpgroups that may run it."""
        running, inner = np.ones(len(self._threads), bool), op
        for outer in op.ancestors():
            if outer.name in ("scf.if", "scf.index_switch"):
                running &= self._entering(outer, inner)
            inner = outer
        return frozenset((self._threads[running] // THREADS).tolist())

    def _entering(self, branch: Op, inner: Op) -> NDArray[np.bool_] | bool:
        if (choice := self._evaluate(branch.operands[0], _DEPTH)) is None:
            return True
        region = next(n for n, r in enumerate(branch.regions) if r and inner in r[0].ops)
        if branch.name == "scf.if":
            return np.equal(choice, 1 - region)
        cases = branch.integers("cases")  # The default region comes first.
        return np.equal(choice, cases[region - 1]) if region else ~np.isin(choice, cases)

    def _evaluate(self, value: Value, depth: int) -> NDArray[np.int64] | None:
        """For each thread. None if it is unknown, or if its sign or its width could matter."""
        if value.is_argument or not depth or value.type.element not in ("i1", "i32", "index"):
            return None
        if value not in self._known:
            found = self._compute(value.owner, depth - 1)
            is_plain = found is not None and 0 <= np.min(found) <= np.max(found) < 2**31
            self._known[value] = np.zeros_like(self._threads) + found if is_plain else None
        return self._known[value]

    def _compute(self, op: Op, depth: int) -> Any:
        along_x = op.attributes.get("dimension", "").endswith("x>")
        if op.name == "arith.constant":
            return op.integer("value")
        if op.name == "gpu.thread_id":
            return self._threads * along_x
        if op.name == "gpu.block_dim":
            return len(self._threads) if along_x else 1
        if op.name == "nvvm.shfl.sync":
            sent = self._evaluate(op.operands[1], depth)
            return None if sent is None or np.ptp(sent.reshape(-1, WARP), axis=1).any() else sent
        compares = op.name == "arith.cmpi"
        function = _COMPARISONS[op.integer("predicate")] if compares else _ARITHMETIC.get(op.name)
        if function is None:
            return None
        operands = [self._evaluate(value, depth) for value in op.operands]
        return None if any(operand is None for operand in operands) else function(*operands)
