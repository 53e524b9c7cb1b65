"""A register is 64 bits in each thread. An instruction's type says what they mean."""

import ml_dtypes
import numpy as np

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "tf32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}
_INTEGERS = {
    f"{letter}{8 * size}": f"{code}{size}"
    for letter, code in ("si", "uu", "bu")
    for size in (1, 2, 4, 8)
}
TYPES = {name: np.dtype(kind) for name, kind in (FLOATS | _INTEGERS | {"pred": "u1"}).items()}


def width(kind):
    """In bytes."""
    return TYPES[kind.removesuffix("x2")].itemsize << kind.endswith("x2")


def decoded(bits, kind):
    """As 64-bit numbers."""
    if kind == "pred":
        return bits & 1
    bits = bits & 0xFFFFE000 if kind == "tf32" else bits
    wide = np.float64 if kind in FLOATS else np.int64 if kind[0] == "s" else np.uint64
    return bits.astype(f"u{width(kind)}").view(TYPES[kind]).astype(wide)


def encoded(numbers, kind, rounding="rn"):
    """A signed integer keeps its sign in a wider register."""
    narrow = numbers.astype(TYPES[kind])
    if kind not in FLOATS:
        return narrow.astype(np.uint64)
    bits, near = narrow.view(f"u{width(kind)}").astype(np.uint64), narrow.astype(np.float64)
    if rounding == "rn":
        return bits
    outward = {"rz": False, "rm": numbers < 0, "rp": numbers > 0}[rounding]
    return np.where(outward, bits + (abs(near) < abs(numbers)), bits - (abs(near) > abs(numbers)))


def split(bits, count, size):
    """Into parts of `size` bytes, the lowest first."""
    return [bits >> 8 * size * n & (1 << 8 * size) - 1 for n in range(count)]


def joined(parts, size):
    return sum((part & (1 << 8 * size) - 1) << 8 * size * n for n, part in enumerate(parts))
