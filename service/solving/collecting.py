"""Keeps Python's full garbage collections out of a request.

A large Problem is many small objects, none of which is garbage before the request ends. A full
collection walks them all, and the compiler's whole heap too, each time that the heap has grown by a
quarter. That came to a third of a large request's time.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = 1000
"""Collections of the middle generation for each full one. Python's own figure is 10."""


@contextmanager
def few_full_collections() -> Iterator[None]:
    """Young garbage is collected as usual. Of requests that overlap, only the first has a say."""
    young, middle, full = gc.get_threshold()
    if full >= _SELDOM:
        yield
        return
    gc.set_threshold(young, middle, _SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, full)
