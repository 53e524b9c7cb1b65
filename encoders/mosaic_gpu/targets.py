"""A module's chip, and what the cost model charges. Costs are in issue slots of one warp."""

import re

from ..errors import InputError
from ..ir.graph import Op
from ..nvidia import Chip, chip_named, known

LOOP_WEIGHT, HEAVIEST_LOOP_WEIGHT = 8, 8**5
INSTRUCTION = 1
WAVEFRONT = 2
"""One pass through the 32 banks of shared memory."""
SECTOR, SECTOR_BYTES = 2, 32
"""Global memory moves whole sectors. On an H200, touching twice as many takes twice as long."""
SHORT_RUN, RUN_BYTES = 1, 64
"""Whole sectors that lie alone in their cache lines take a fifth longer there than pairs do."""
SHUFFLE = 4
BARRIER = 20
TMA_ROWS = 2
"""A TMA copy pays one slot for this many rows of up to 128 bytes."""
SERIALISED_WGMMA = 100
"""Measured at 3 to 19% of the run time of attention and of a ragged dot, on an H200."""

VECTOR_BYTES = 16
STOCK_VECTOR_BYTES = 8
SMEM_ALIGNMENT = 1024
TMA_BOX_SIDE = 256


def find_target(requested: str | None, module: Op) -> Chip:
    """The request's target, or else the module's, or else Hopper, as JAX assumes."""
    named = None
    parts = ("mosaic_gpu.arch_major", "mosaic_gpu.arch_minor")
    if all(re.match(r"\d+ : i", module.attributes.get(part, "")) for part in parts):
        named = known(Chip(*map(module.integer, parts)))
    if requested is None:
        return named or Chip(9, 0)
    target = chip_named(requested)
    if target is None or target.major < 8:
        detail = f"{requested!r} is not a target of Mosaic GPU, such as sm_90a or B200"
        raise InputError("unknown_target", detail)
    if named not in (None, target):
        raise InputError("target_mismatch", f"the module was lowered for {named}, not for {target}")
    return target


def stock_vector(bits: int) -> int:
    """The elements that stock's strided layout gives a thread, if the value has enough."""
    return max(8 * STOCK_VECTOR_BYTES // bits, 1)
