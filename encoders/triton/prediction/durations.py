"""The seconds of a launch, from its Workload.

A formula adds occupancy, waves of blocks and memory to the work of one warp. Trees then correct
it. `benchmarks/triton_tiles/fit.py` fits both, and writes durations.json.
"""

import json
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ...nvidia import REGISTER_FILE, RESERVED_BYTES
from ..forest import Forest, Numbers
from .workload import NAMES

_CLOCKS_A_SECOND = 1.755e9
"""An H100's. The other constants are in its clocks, whichever chip runs the kernel."""
_SCHEDULERS, _LANES, _SECTOR_BYTES, _MOST_BLOCKS = 4, 32, 32, 32


class Constants(NamedTuple):
    """The defaults are where the fit starts."""

    launch: float = 7000
    start: float = 100
    """Of each block."""
    own_registers: float = 24
    value_registers: float = 1.1
    address_registers: float = 1.5
    arithmetic: float = 1
    """In instructions, as are the next five."""
    scalar: float = 0.5
    shuffle: float = 2
    global_access: float = 3
    shared_access: float = 1
    small_dot_issue: float = 0.5
    spill: float = 1
    """More instructions, for the share of a thread's registers that is spilled."""
    spill_trip: float = 4
    issue: float = 2
    """Clocks from one of a warp's instructions to its next."""
    large_dot: float = 0.3
    small_dot: float = 0.4
    wavefront: float = 1
    load_line: float = 1
    store_line: float = 1
    sector: float = 0.2
    read_wait: float = 700
    copy_wait: float = 700
    dot_wait: float = 100
    barrier: float = 30
    own_dots: float = 1
    """How much of its own matrix work a block waits for."""
    own_wavefronts: float = 0.5
    bytes_a_clock: float = 1500
    rereading: float = 0.01
    """The share of what is read again that misses the L2 cache."""
    overlap: float = 3
    """The whole time is the p-norm of its parts, for this p."""


def estimated(workloads: Numbers, c: Constants) -> tuple[Numbers, Numbers]:
    """The formula's seconds for each row of `Workload.numbers`, and the trees' input."""
    w = dict(zip(NAMES, workloads.T, strict=True))
    warps, blocks, small = w["warps"], w["blocks"], w["small_dots"]
    allowed = np.minimum(w["most_registers"], REGISTER_FILE / _LANES / warps)
    wanted = c.own_registers + c.value_registers * w["registers"]
    wanted += c.address_registers * w["addresses"]
    registers = np.minimum(wanted, allowed)
    limits = [
        np.minimum(_MOST_BLOCKS, w["resident_warps"] / warps),
        REGISTER_FILE / _LANES / registers / warps,
        (w["shared_limit"] + RESERVED_BYTES) / (w["shared"] + RESERVED_BYTES),
    ]
    fit = np.floor(np.minimum.reduce(limits)).clip(min=1)
    each = np.ceil(blocks / w["processors"])
    waves, resident = np.ceil(each / fit), np.minimum(fit, each)

    own = c.arithmetic * w["arithmetic"] + c.scalar * w["scalars"] + c.shuffle * w["shuffles"]
    own += c.global_access * (w["loads"] + w["stores"]) + c.shared_access * w["shared_accesses"]
    own += c.small_dot_issue * w["matrix"] * small
    spills = (wanted - registers) * (c.spill_trip * w["trips"] + c.spill * own / wanted)
    instructions = own + spills
    dots = warps * w["matrix"] * (c.large_dot * (1 - small) + c.small_dot * small)
    lines = c.load_line * w["load_lines"] + c.store_line * w["store_lines"]
    l1 = warps * (c.wavefront * w["wavefronts"] + lines + spills)
    l2 = warps * c.sector * (w["load_sectors"] + w["store_sectors"])
    stalls = c.read_wait * w["reads"] + c.copy_wait * w["copy_waits"] / (1 + w["ahead"])
    stalls += c.barrier * w["barriers"] + c.dot_wait * w["dot_waits"]
    alone = stalls + instructions * np.maximum(c.issue, warps / _SCHEDULERS) + 1
    alone += c.own_dots * dots * np.maximum(1, _SCHEDULERS / warps) + c.own_wavefronts * l1
    moved = _SECTOR_BYTES * warps * (w["traffic"] + w["cached"]) * blocks
    once = np.minimum(moved, w["bytes"])

    pipes = instructions * warps / _SCHEDULERS, dots, l1, l2, c.start
    memory = (once + c.rereading * (moved - once)) / c.bytes_a_clock
    parts = np.array([*(each * pipe for pipe in pipes), waves * alone, memory])
    clocks = c.launch + (parts**c.overlap).sum(0) ** (1 / c.overlap)

    ratios = [
        (w[f"{kind}_{upper}"] + 1) / (w[kind + lower] + 1)
        for kind in ("load", "store")
        for upper, lower in (("lines", "s"), ("sectors", "_lines"))
    ]
    facts = [*(parts / clocks + 0.02), clocks, *ratios, wanted / allowed, w["registers"] + 8]
    facts += [fit, resident, resident * warps, waves, blocks / (waves * resident * w["processors"])]
    facts += [blocks, warps, w["trips"] + 1, w["elements"], w["shared"] + RESERVED_BYTES]
    facts += [1 + w["ahead"], small + 0.1, (stalls + 1) / alone, (w["barriers"] + 1) / alone]
    facts += [(moved + 1) / (w["bytes"] + 1), moved / blocks / warps + 1]
    facts += [(w["shuffles"] + 1) / (own + 1), (w["wavefronts"] + 1) / (w["shared_accesses"] + 1)]
    return clocks / _CLOCKS_A_SECOND, np.log(facts).T


class Durations:
    def __init__(self, fitted: dict[str, Any]) -> None:
        self._constants, self._forest = Constants(**fitted["constants"]), Forest(fitted["trees"])

    def seconds(self, workloads: Numbers) -> Numbers:
        seconds, facts = estimated(workloads, self._constants)
        corrected: Numbers = seconds * np.exp(self._forest.answers(facts).mean(1))
        return corrected


@cache
def fitted_durations() -> Durations:
    text = resources.files(__package__).joinpath("durations.json").read_bytes()
    return Durations(json.loads(text))
