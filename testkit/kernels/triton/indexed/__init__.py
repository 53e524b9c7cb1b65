"""Generated Triton and Gluon kernels, aimed at what the compiler believes about indices.

Each line is run on numpy as it is drawn, and is taken back unless it has one right result. So
arguments are ordinary, nothing overflows or races, and addresses are in bounds, although indices
often go below zero on the way.
"""

from .chains import indexed
from .draft import BLOCKS
from .serving import serving

__all__ = ["BLOCKS", "indexed", "serving"]
