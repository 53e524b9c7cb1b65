"""Turns what the lowering cannot do into what it can, before solving. New ops keep the source line
of the op that they stand for."""

from .indices import recompute_indices
from .padding import pad_rows
from .picks import mask_picks
from .reshaping import align_axes
from .slices import load_windows
from .staging import stage_stores
from .streaming import stream_blocks
from .sums import widen_sums

SPEEDUPS = (stream_blocks, stage_stores, pad_rows)
"""For large blocks and uneven widths, which may well have layouts without them."""
REWRITES = (
    widen_sums,
    load_windows,
    mask_picks,
    recompute_indices,
    align_axes,
    stream_blocks,
    align_axes,  # A chunk may be a single row.
    stage_stores,
    pad_rows,
)
