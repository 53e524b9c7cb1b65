"""Generated kernels as serving libraries write them: quantised matmuls and paged attention.

Addresses repeat along an axis, or nearly do, and tiles feed more than one dot. All values are small
whole numbers. A kernel is run on numpy, and is drawn again unless it has one right result.
"""

from contextlib import suppress
from itertools import count

from ...operations import Undefined
from .attention import attention
from .matmuls import matmul
from .sketch import Sketch

__all__ = ["serving"]


def serving(seed):
    """A `Source`, to be launched on `BLOCKS` blocks."""
    for attempt in count():
        sketch = Sketch(f"{seed}.{attempt}")
        with suppress(Undefined):
            (attention if seed % 3 == 2 else matmul)(sketch)
            sketch.try_out()
            return sketch
