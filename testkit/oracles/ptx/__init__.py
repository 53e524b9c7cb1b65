"""What stands in for a Hopper GPU: an emulator of the PTX that Triton emits.

It knows no layouts, and so shows what a kernel computes with the ones that it was given. A block's
threads run in lockstep, and what might have raced on a GPU is returned. It has no TMA or clusters,
and its transcendentals are numpy's. A misaligned or wild access raises `Fault`, and an instruction
that it does not know `NotImplementedError`.
"""

from ..hopper import Fault
from . import accesses, arithmetic, warps  # noqa: F401  They register their instructions.
from .machine import launch

__all__ = ["Fault", "launch"]
