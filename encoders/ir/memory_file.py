"""Files in memory, for the parts of MLIR that take only a path, or are quickest with one."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

_CLOSE_ON_EXEC = 1
_C_LIBRARY = ctypes.CDLL(None, use_errno=True)
"""conda's builds of Python have no `os.memfd_create`."""


@contextmanager
def memory_file() -> Iterator[tuple[BinaryIO, str]]:
    """An empty one, and its path. It needs no room on a disk, and cannot be left behind."""
    descriptor: int = _C_LIBRARY.memfd_create(b"tilesat", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "r+b") as file:
        yield file, f"/proc/self/fd/{descriptor}"
