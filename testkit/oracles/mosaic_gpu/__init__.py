"""What stands in for a Hopper GPU: an emulator of the module that JAX's lowering emits.

It knows no layouts, and so shows what a kernel computes with the ones that it was given. One
warpgroup runs in lockstep. A `Fault` is an access on which the GPU would trap or warps would race.
"""

from ..hopper import Fault
from . import arithmetic, pointers, ptx, warps  # noqa: F401  They register their ops.
from .machine import emulate

__all__ = ["Fault", "emulate"]
