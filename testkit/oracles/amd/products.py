"""Random matrix products with exact answers, run through the emulator."""

import numpy as np

from . import cores, emulator

DTYPES = {
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
}
_SMALL_CODES = {
    "e4m3": [0x30, 0x38, 0x3C, 0x40, 0xB8, 0xC4],
    "e5m2": [0x38, 0x3C, 0x40, 0xBC, 0xC2],
}


def is_right(compiled, m, n, k, operand="fp16", result="fp32", expected=lambda a, b: a @ b):
    """Whether a kernel of (a, b, c) adds the product to c."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(DTYPES[operand]) for shape in ((m, k), (k, n)))
    c = rng.integers(-9, 9, (m, n)).astype(DTYPES[result])
    wanted = c + expected(a.astype(float), b.astype(float))
    emulator.run(compiled, a, b, c)
    return np.array_equal(c, wanted)


def scaled_operands(m, n, k, formats):
    """Each operand's bytes and its scales, with K last, and the values that they stand for."""
    rng = np.random.default_rng(0)
    for rows, kind in zip((m, n), formats, strict=True):
        shape = rows, k // 2 if kind == "e2m1" else k
        data = rng.choice(_SMALL_CODES.get(kind, 256), shape).astype(np.uint8)
        yield data, rng.integers(125, 130, (rows, k // 32), np.uint8), cores.decode(data, kind)


def is_right_scaled(compiled, m, n, k, formats):
    """Whether a kernel of (a, a's scales, b, b's scales, c) adds the product to c."""
    (a, sa, x), (b, sb, w) = scaled_operands(m, n, k, formats)
    x, w = (v * np.repeat(2.0 ** (s - 127.0), 32, 1) for v, s in ((x, sa), (w, sb)))
    c = np.ones((m, n), np.float32)
    emulator.run(compiled, a, sa, b.T.copy(), sb, c)
    return np.array_equal(c, 1 + x @ w.T)
