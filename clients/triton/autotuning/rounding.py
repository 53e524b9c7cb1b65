"""Whether two forms' floats differ only as much as another order of summation explains.

A sum that cancels is off by a share of its terms, not of itself. The largest result stands for
those, but only among the results that differ: a mask's -1e30 would excuse any error.
"""

from collections.abc import Iterable
from math import inf
from typing import Any

_STEPS = 4
_LEAST_SHARE = 1e-4
"""Sums of many floats differ by this much of the largest result when their order changes."""
_MOST_SHARE = _STEPS * 2**-7
"""bfloat16's. Nothing is summed in 8-bit floats, whose steps would excuse half of any result."""


def agree(parts: Iterable[tuple[Any, Any]], stored: Any) -> bool:
    """Given ours and stock's, as flat arrays of torch or NumPy, and their stored type's `finfo`."""
    epsilon, worst, largest = float(stored.eps), 0.0, 0.0
    for ours, theirs in parts:
        differ = (ours != theirs) & ((ours == ours) | (theirs == theirs))
        ours, theirs = ours[differ], theirs[differ]
        if len(ours):
            error, size = abs(ours - theirs), abs(theirs)
            if not float(error.max()) < inf:
                return False
            beyond_a_step = error * (error > epsilon * size.clip(min=float(stored.tiny)))
            worst, largest = max(worst, float(beyond_a_step.max())), max(largest, float(size.max()))
    return worst <= largest * min(max(_STEPS * epsilon, _LEAST_SHARE), _MOST_SHARE)
