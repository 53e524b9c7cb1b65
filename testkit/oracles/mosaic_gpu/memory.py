"""Shared and global memory as one array of bytes, with shared memory at address 0."""

import numpy as np

from ..hopper import WARP, Fault
from .values import THREAD

SHARED_BYTES = 1 << 18
_GAP = 1024
_WARP_BITS = (1 << THREAD // WARP).astype(np.uint8)


class Memory:
    """Bytes that were never written read as NaN. Each byte remembers which warps have read it, and
    which have changed it, since the last barrier, and which warpgroups have in the whole block.
    So warpgroups may share only what none of them changes, and what they update atomically."""

    def __init__(self, size):
        size += 8 * SHARED_BYTES
        self.bytes, self.allocated = np.full(size, 0xFF, np.uint8), np.zeros(size, bool)
        self.readers, self.writers = np.zeros((2, size), np.uint8)
        self.group_readers, self.group_writers = np.zeros((2, size), np.uint8)
        self.end, self.group = SHARED_BYTES, np.uint8(1)

    def allocate(self, size):
        start = (self.end // _GAP + 2) * _GAP
        self.end = start + size
        self.allocated[start : self.end] = True
        return start

    def start_block(self, shared_bytes):
        self.bytes[:SHARED_BYTES], self.allocated[:shared_bytes] = 0xFF, True
        self.group_readers[: self.end] = self.group_writers[: self.end] = 0

    def start_warpgroup(self, number):
        self.group = np.uint8(1 << number)
        self.barrier()

    def barrier(self):
        self.readers[: self.end] = self.writers[: self.end] = 0

    def span(self, addresses, width, alignment=1):
        if (addresses % alignment).any():
            raise Fault(f"an access is not aligned to {alignment} bytes")
        span = addresses[..., None] + np.arange(width)
        if not self.allocated.take(span, mode="clip").all() or (span < 0).any():
            raise Fault("an access is out of bounds")
        return span

    def load(self, addresses, width, alignment):
        span, warp = self.span(addresses, width, alignment), _WARP_BITS[:, None]
        writers = self.writers[span]
        if ((writers != 0) & (writers & warp == 0)).any():
            raise Fault("a warp reads what another wrote, with no barrier between")
        groups = self.group_writers[span]
        if ((groups != 0) & (groups & self.group == 0)).any():
            raise Fault("a warpgroup reads what another wrote")
        np.bitwise_or.at(self.readers, span, warp)
        self.group_readers[span] |= self.group
        return self.bytes[span]

    def store(self, addresses, data, alignment):
        span, warp = self.span(addresses, data.shape[1], alignment), _WARP_BITS[:, None]
        changed = self.bytes[span] != data
        if ((self.readers[span] | self.writers[span]) & ~warp)[changed].any():
            raise Fault("a warp overwrites what another used, with no barrier between")
        if ((self.group_readers[span] | self.group_writers[span]) & ~self.group)[changed].any():
            raise Fault("a warpgroup overwrites what another used")
        self.bytes[span] = data
        if (self.bytes[span] != data).any():
            raise Fault("threads store different values to one address")
        np.bitwise_or.at(self.writers, span, warp)
        self.group_writers[span] |= self.group

    def update(self, addresses, values, combine):
        """An atomic of a vector, which must be aligned to its whole size."""
        width = values[0].nbytes
        for span, vector in zip(self.span(addresses, width, width), values, strict=True):
            self.bytes[span] = combine(self.bytes[span].view(values.dtype), vector).view(np.uint8)
