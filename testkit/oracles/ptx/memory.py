"""Arrays of bytes at addresses of their own, and the races on them."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..hopper import WARP, Fault

SPACING = 1 << 40
"""Between the addresses of arrays. Shared memory is the first."""
_SHARED_BYTES = 1 << 18
LOAD, STORE, ATOMIC = range(3)


class Race(NamedTuple):
    """Two threads touch one byte with no barrier between them, and one of them writes."""

    lines: frozenset[int]
    across_warps: bool
    """A warp's lanes keep step in practice, so a kernel may be right for all its other races."""


class Memory:
    def __init__(self):
        self.arrays, self.races = [np.full(_SHARED_BYTES, 0xFF, np.uint8)], set()
        self._touched = defaultdict(list)

    def address(self, array):
        """Of the array's own bytes, which a kernel then changes."""
        data = array.reshape(-1).view(np.uint8)
        places = [known.ctypes.data for known in self.arrays]
        if data.ctypes.data in places:
            return places.index(data.ctypes.data) * SPACING
        self.arrays.append(data)
        return len(places) * SPACING

    def locate(self, addresses, size):
        """For each array among them: its number, which addresses are its, and their bytes."""
        if (addresses % size).any():
            raise Fault(f"an access is not aligned to {size} bytes")
        numbers, offsets = np.divmod(addresses, SPACING)
        for number in set(numbers.tolist()):
            span = offsets[chosen := numbers == number, None] + np.arange(size)
            if not 0 <= number < len(self.arrays) or span.max() >= len(self.arrays[number]):
                raise Fault("an access is out of bounds")
            yield number, chosen, span

    def load(self, addresses, size, threads, line, kind=LOAD):
        data = np.empty((len(addresses), size), np.uint8)
        for number, chosen, span in self.locate(addresses, size):
            data[chosen] = self.arrays[number][span]
            self._touched[number].append((kind, span, threads[chosen], line))
        return data

    def store(self, addresses, data, threads, line, kind=STORE):
        for number, chosen, span in self.locate(addresses, data.shape[1]):
            self.arrays[number][span] = data[chosen]
            self._touched[number].append((kind, span, threads[chosen], line))

    def barrier(self):
        for number, accesses in self._touched.items():
            kinds = {kind for kind, *_ in accesses}
            if len(kinds) > 1 or (number and STORE in kinds):
                self.races.update(_races(accesses, shared=not number))
        self._touched.clear()


def _races(accesses, shared):
    """In shared memory Triton lets a warp's lanes meet, and stores all copies of a value."""
    rows = [
        np.stack(np.broadcast_arrays(span, threads[:, None], kind, line)).reshape(4, -1)
        for kind, span, threads, line in accesses
    ]
    rows = np.hstack(rows)
    rows[1] &= -WARP if shared else -1
    rows = rows[:, np.lexsort(rows[1::-1])]
    places, threads, kinds, _ = rows
    contested = places[1:][(places[1:] == places[:-1]) & (threads[1:] != threads[:-1])]
    contested = np.intersect1d(contested, places[kinds != LOAD])
    by_byte = defaultdict(set)
    for place, *access in rows[:, np.isin(places, contested)].T.tolist():
        by_byte[place].add(tuple(access))
    for together in set(map(frozenset, by_byte.values())):
        for writer, kind, line in together:
            for thread, other, other_line in together if kind != LOAD else ():
                if thread != writer and (kind != other or (kind == STORE and not shared)):
                    yield Race(frozenset([line, other_line]), thread // WARP != writer // WARP)
