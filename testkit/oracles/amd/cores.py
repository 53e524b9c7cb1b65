"""MFMA and WMMA, but for the 4x64 shapes: which lane and register holds which element.

Written from what is published about the instructions, and never compared with a chip. The tests
that stock Triton's own kernels come out right under it are what support it.
"""

import re

import ml_dtypes
import numpy as np

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FORMATS = {0: "e4m3", 1: "e5m2", 4: "e2m1"}
_RUN = 16
"""The lanes that share a row of a scaled operand take turns, this many bytes each."""


def decode(data, kind):
    """The values in bytes whose last axis is K."""
    if kind == "e2m1":
        return E2M1[np.stack([data & 15, data >> 4], -1)].reshape(*data.shape[:-1], -1)
    dtype = ml_dtypes.float8_e4m3fn if kind == "e4m3" else ml_dtypes.float8_e5m2
    return np.ascontiguousarray(data).view(dtype).astype(float)


def _rows(registers, size, lanes, run=None):
    """A wave's operand, with a row for each of the first `size` lanes."""
    run = run or registers.shape[1]
    runs = registers.reshape(-1, lanes // size, size, registers.shape[1] // run, run)
    return runs.transpose(0, 2, 3, 1, 4).reshape(len(runs), size, -1)


def _scaled(data, kind, scales, select, size, lanes):
    values = decode(_rows(data, size, lanes, _RUN), FORMATS[kind])
    if lanes == 64:
        exponents = _rows(scales[:, [select]], size, lanes)
    else:
        exponents = scales.reshape(-1, 2, size, scales.shape[1])[:, select]
    return values * np.repeat(2.0 ** (exponents - 127.0), values.shape[2] // exponents.shape[2], 2)


def multiply(name, operands, lanes):
    """Each operand is given as numbers and as bytes. Returns the accumulator's new registers."""
    size, columns, depth = map(int, re.search(r"(\d+)x(\d+)x(\d+)", name).groups())
    numbers, data = zip(*operands, strict=True)
    if (size, columns) == (32, 16):
        return _two_tiles(numbers, data)
    assert size == columns > 4, f"{name} is not emulated"
    fields = [int(x[0, 0]) for x in numbers]
    halves_repeat = False
    if name.startswith("mfma.scale"):
        a = _scaled(data[0], fields[3], data[6], fields[5], size, lanes)
        b, c = _scaled(data[1], fields[4], data[8], fields[7], size, lanes), numbers[2]
    elif name.startswith("wmma.scale"):
        a = _scaled(data[1], fields[0], data[8], fields[6], size, lanes)
        b, c = _scaled(data[3], fields[2], data[11], fields[9], size, lanes), numbers[5]
    else:
        sources = [x.view(np.int8).astype(float) for x in data] if ".i32" in name[:9] else numbers
        a, b = (_rows(x, size, lanes) for x in sources[:2])
        c = next(x for x in numbers[2:] if x.shape[1] > 1)
        halves_repeat = a.shape[2] > depth
    if halves_repeat:
        assert all((x[..., :depth] == x[..., depth:]).all() for x in (a, b))
    product = a[..., :depth] @ b[..., :depth].transpose(0, 2, 1)
    return _accumulate(c, product, 1 if halves_repeat or "f64" in name else 256 // lanes, lanes)


def _two_tiles(numbers, data):
    """gfx1250's 32x16 instruction for e2m1: each half of A's registers is one tile's."""
    b = _scaled(data[1], 4, data[9], int(numbers[7][0, 0]), 16, 32).transpose(0, 2, 1)
    halves = enumerate(zip(np.hsplit(data[0], 2), np.hsplit(numbers[3], 2), strict=True))
    return np.hstack(
        [_accumulate(c, _scaled(a, 4, data[6], half, 16, 32) @ b, 8, 32) for half, (a, c) in halves]
    )


def _accumulate(c, product, run, lanes):
    """A lane holds one column, in runs of `run` rows."""
    size, lane, register = product.shape[1], np.arange(lanes)[:, None], np.arange(c.shape[1])
    row = register % run + (lane // size + register // run * (lanes // size)) * run
    return c + product[:, row, lane % size].reshape(c.shape)
