"""AMD's chips as targets of the Triton encoder."""

from functools import cache

from ....solver.layouts.banks import bank_model
from ..targets import Target, Work
from .chips import Chip, chip

# Not fitted: no AMD GPU was at hand. They lean against LDS, through which shuffles also go
# (ds_bpermute), so that an answer does not buy wider global accesses with more of it.
WEIGHTS = Work(
    arithmetic=4,
    loads=16,
    load_lines=8,
    load_sectors=4,
    stores=16,
    store_lines=8,
    store_sectors=16,
    shuffles=48,
    barriers=120,
    shared_accesses=36,
    wavefronts=6,
    crowding=4,
    traffic=60,
    matrix=8,
)
MARGIN = 0.05


def target(name: str) -> Target:
    return _target(chip(name))


@cache
def _target(found: Chip) -> Target:
    return Target(
        name=found.name,
        vendor="amd",
        lanes=found.lanes,
        banks=bank_model(found.name),
        shared_bytes=found.lds_bytes,
        weights=WEIGHTS,
        margin=MARGIN,
        sector_bytes=64,
    )
