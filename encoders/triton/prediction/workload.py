"""What one launch of a kernel asks of the GPU: the work that the rules count, as often as this
launch does it, and what a block waits for."""

from collections import Counter
from collections.abc import Mapping
from math import prod, sqrt
from typing import NamedTuple

from ...ir.control import innermost_loop
from ...ir.graph import Op
from .. import costs, features
from ..attributes import layout_of
from ..features import Features
from ..model import DOTS, PRODUCTS, Model
from .launch import Launch

_COPY_WAITS = ("ttg.async_wait", "ttng.wait_barrier")


class Workload(NamedTuple):
    """From `addresses` on, each is of one block."""

    features: Features
    processors: int
    resident_warps: int
    shared_limit: int
    blocks: int
    bytes: int
    most_registers: int
    addresses: int
    """The registers of a thread that hold the addresses of loops."""
    reads: float
    """Waits for global memory. The loads of one stretch of code partly wait together."""
    copy_waits: float
    ahead: float
    """How many more trips' copies are under way during such a wait."""
    dot_waits: float
    small_dots: float
    """The share of the matrix work that single warps do, from registers."""
    scalars: float
    """Instructions on scalars."""

    def numbers(self) -> list[float]:
        return [*self.features.numbers(), *self[1:]]


NAMES = (*features.NAMES, *Workload._fields[1:])


def _addresses(m: Model) -> int:
    """A loop's invariant addresses are hoisted, so they stay in registers, one for each vector."""
    total = 0
    for op, pattern in m.patterns.items():
        layout = layout_of(m.accesses[op].addresses)
        held = costs.held(layout, pattern.shape)
        if held and innermost_loop(op):
            total += held.elements // costs.vector(layout, pattern)
    return total


def _reads(runs: Mapping[Op, float]) -> float:
    stretches = Counter((op.parent, times) for op, times in runs.items() if op.name == "tt.load")
    return sum(times * sqrt(count) for (_, times), count in stretches.items())


def _ahead(runs: Mapping[Op, float]) -> float:
    """In the busiest loop that waits for copies."""
    waits = [op for op in runs if op.name in _COPY_WAITS]
    if not waits:
        return 0
    wait = max(waits, key=runs.__getitem__)
    if "num" in wait.attributes:
        groups = sum(op.name == "ttg.async_commit_group" for op in wait.siblings)
        return wait.integer("num") / max(groups, 1)
    # A descriptor's copies have a barrier for each stage.
    barriers = wait.operands[0].owner
    return max(barriers.operands[0].type.shape[0] - 2, 0) if "index" in barriers.name else 0


def _small_dots(runs: Mapping[Op, float]) -> float:
    sizes = {
        op: times * op.operands[2].type.size * op.operands[0].type.shape[-1]
        for op, times in runs.items()
        if op.name in PRODUCTS
    }
    return sum(size for op, size in sizes.items() if op.name in DOTS) / (sum(sizes.values()) or 1)


def _is_on_scalars(op: Op) -> bool:
    return bool(op.operands and op.results) and op.results[0].type.kind == "scalar"


def workload(m: Model, runs: Mapping[Op, float], launch: Launch) -> Workload:
    """Of a model whose ops are weighted by `runs`."""

    def total(*names: str) -> float:
        return sum(times for op, times in runs.items() if op.name in names)

    return Workload(
        features.Counter(m).of(list(m.stated)),
        processors=launch.processors,
        resident_warps=m.target.resident_warps,
        shared_limit=m.target.shared_bytes,
        blocks=max(prod(launch.grid), 1) * m.blocks,
        bytes=launch.bytes,
        most_registers=launch.most_registers or 255,
        addresses=_addresses(m),
        reads=_reads(runs),
        copy_waits=total(*_COPY_WAITS),
        ahead=_ahead(runs),
        dot_waits=total("ttng.warp_group_dot_wait"),
        small_dots=_small_dots(runs),
        scalars=sum(times for op, times in runs.items() if _is_on_scalars(op)),
    )
