"""What the emulators of a Hopper GPU share: swizzles, and where the tensor cores find operands."""

import numpy as np

WARP = 32


class Fault(Exception):
    """An access on which the GPU would trap, or whose outcome it leaves open."""


def swizzled(addresses, swizzle):
    """Swizzles of 32, 64 and 128 bytes XOR 1, 2 and 3 bits from bit 7 up into those from bit 4."""
    return addresses ^ (addresses >> 3 & swizzle - 1 & 0x70)


def matrix_halves(rows, transposed):
    """The addresses of each thread's two elements of an 8x8 matrix, from those of its `rows`."""
    thread = np.arange(len(rows))
    pairs = [(thread % WARP // 4, thread % 4 * 2 + half) for half in range(2)]
    pairs = [pair[::-1] for pair in pairs] if transposed else pairs
    return [rows[thread, row] + 2 * column for row, column in pairs]


def described(descriptor, rows, width, transposed):
    """The addresses of the rows x K matrix that a descriptor points to. K is 32 bytes."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    if not (mode := descriptor >> 62 & 3):
        raise NotImplementedError("a matrix with no swizzle")
    swizzle, (row, k) = 256 >> mode, np.indices((rows, 32 // width))
    if transposed:
        tile, within = np.divmod(row * width, swizzle)
        offsets = tile * leading + k // 8 * stride + k % 8 * swizzle + within
    else:
        offsets = row // 8 * stride + row % 8 * swizzle + k * width
    return swizzled(start + offsets, swizzle)


def fragment(threads, count, run=2):
    """The row and column of each thread's first `count` elements. A warp has 16 rows, and a thread
    `run` neighbours in a row: two of an accumulator, and 32 bits of a left operand."""
    thread, (piece, within) = np.arange(threads)[:, None], np.divmod(np.arange(count), run)
    rows = thread // WARP * 16 + thread % WARP // 4 + piece % 2 * 8
    return rows, (piece // 2 * 4 + thread % 4) * run + within
