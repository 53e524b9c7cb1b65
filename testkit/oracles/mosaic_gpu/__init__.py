"""What stands in for a Hopper GPU: an emulator of the module that JAX's lowering emits.

It knows no layouts, and so shows what a kernel computes with the ones that it was given. A
warpgroup runs in lockstep, and to its end before the next one starts. A `Fault` is an access on
which the GPU would trap, or on which warps or warpgroups would race.
"""

from ..hopper import Fault
from . import arithmetic, pointers, ptx, warps  # noqa: F401  They register their ops.
from .machine import emulate

__all__ = ["Fault", "emulate"]
