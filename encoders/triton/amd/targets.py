"""AMD's chips as targets of the Triton encoder."""

from functools import cache, partial

from ....solver.layouts.banks import bank_model
from ..targets import Target, Work
from .chips import Chip, chip
from .lds import transposed_read

# Not fitted: no AMD GPU was at hand. They are estimates: the address unit
# takes a wave's lanes four at a time, and many shuffles are LDS instructions.
WEIGHTS = Work(
    arithmetic=4,
    loads=40,
    load_lines=12,
    load_sectors=4,
    stores=40,
    store_lines=12,
    store_sectors=16,
    shuffles=32,
    barriers=120,
    shared_accesses=24,
    wavefronts=4,
    crowding=4,
    traffic=60,
    matrix=8,
)
MARGIN = 0.05


def target(name: str) -> Target:
    return _target(chip(name))


@cache
def _target(found: Chip) -> Target:
    banks = bank_model(found.name)
    return Target(
        name=found.name,
        vendor="amd",
        lanes=found.lanes,
        banks=banks,
        shared_bytes=found.lds_bytes,
        weights=WEIGHTS,
        margin=MARGIN,
        resident_warps=32,
        sector_bytes=64,
        adds_exchanges=False,
        transposed_read=partial(transposed_read, chip=found, banks=banks),
    )
