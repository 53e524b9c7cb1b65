"""What each thread computes alone."""

import operator
from functools import reduce

import ml_dtypes
import numpy as np

from .machine import runs
from .values import FLOATS, decoded, encoded, joined, split, width

_ROUNDINGS = {"rn", "rz", "rm", "rp"}
_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _smaller(a, b):
    """A zero with a sign is below one without."""
    return np.where((a == b) & np.signbit(a), a, np.where(a == b, b, np.fmin(a, b)))


def _larger(a, b):
    return np.where((a == b) & np.signbit(b), a, np.where(a == b, b, np.fmax(a, b)))


_FUNCTIONS = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "fma": lambda a, b, c: a * b + c,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "neg": operator.neg,
    "abs": np.abs,
    "min": lambda *operands: reduce(_smaller, operands),
    "max": lambda *operands: reduce(_larger, operands),
    "copysign": lambda sign, size: np.copysign(size, sign),
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: a**-0.5,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "popc": np.bitwise_count,
}


def _rounded(numbers, kind, words):
    numbers = np.maximum(numbers, 0) if "relu" in words else numbers
    numbers = np.nan_to_num(numbers).clip(0, 1) if "sat" in words else numbers
    return encoded(numbers, kind, *_ROUNDINGS.intersection(words))


def computed(words, kind, operands):
    """From bits to bits."""
    if kind.endswith("x2"):
        size = width(kind) // 2
        halves = zip(*(split(bits, 2, size) for bits in operands), strict=True)
        return joined([computed(words, kind[:-2], half) for half in halves], size)
    numbers, bits = [decoded(operand, kind) for operand in operands], 8 * width(kind)
    if "wide" in words:
        return sum(operands[2:], (numbers[0] * numbers[1]).astype(np.uint64))
    if "hi" in words:
        high = numbers[0].astype(object) * numbers[1].astype(object) >> bits
        return sum(operands[2:], (high % 2**64).astype(np.uint64))
    if "sat" in words and kind not in FLOATS:
        raise NotImplementedError("integers that saturate")
    found = _FUNCTIONS[words[0]](*numbers)
    if "NaN" in words:
        found = np.where(np.isnan(numbers).any(0), np.nan, found)
    return _rounded(found, kind, words)


@runs(*_FUNCTIONS)
def compute(block, statement):
    [kind], names = statement.types, [name for [name] in statement.operands[1:]]
    return [computed(statement.words, kind, [block.operand(name, kind) for name in names])]


@runs("mov", "cvta")
def move(block, statement):
    [kind], (results, sources) = statement.types, statement.operands
    size = width(kind)
    bits = joined([block.operand(name, kind) for name in sources], size // len(sources))
    return split(bits, len(results), size // len(results))


@runs("selp")
def select(block, statement):
    [kind], (_, [yes], [no], [test]) = statement.types, statement.operands
    return [np.where(block.bits(test) & 1, block.operand(yes, kind), block.operand(no, kind))]


@runs("shl", "shr")
def shift(block, statement):
    [kind], (_, [value], [count]) = statement.types, statement.operands
    numbers, move = block.numbers(value, kind), {"shl": np.left_shift, "shr": np.right_shift}
    count = block.numbers(count, "u32").astype(numbers.dtype)
    return [encoded(move[statement.words[0]](numbers, count), kind)]


@runs("shf")
def funnel_shift(block, statement):
    low, high, count = (block.numbers(name, "u32") for [name] in statement.operands[1:])
    both, count = high << 32 | low, count & 31 if "wrap" in statement.words else count.clip(0, 32)
    return [both << count >> 32 if "l" in statement.words else both >> count]


@runs("bfe")
def extract_field(block, statement):
    [kind], (_, [value], *field) = statement.types, statement.operands
    numbers = block.numbers(value, kind)
    start, length = (block.numbers(name, "u8").astype(numbers.dtype) for [name] in field)
    return [encoded(numbers >> start << 64 - length >> 64 - length, kind)]


@runs("bfi")
def insert_field(block, statement):
    field, base, start, length = (block.bits(name) for [name] in statement.operands[1:])
    mask = (1 << (length & 255)) - 1 << (start & 255)
    return [base & ~mask | field << (start & 255) & mask]


@runs("prmt")
def permute_bytes(block, statement):
    low, high, order = (block.numbers(name, "u32") for [name] in statement.operands[1:])
    choices = [order >> 4 * place & 15 for place in range(4)]
    taken = [(high << 32 | low) >> 8 * (choice & 7) & 255 for choice in choices]
    return [
        joined([np.where(c & 8, (t >> 7) * 255, t) for c, t in zip(choices, taken, strict=True)], 1)
    ]


@runs("lop3")
def look_up_bits(block, statement):
    """Three bits, one from each operand, say which bit of the table is the result's."""
    a, b, c, table = (block.bits(name) for [name] in statement.operands[1:])
    rows = [(a if n & 4 else ~a) & (b if n & 2 else ~b) & (c if n & 1 else ~c) for n in range(8)]
    return [sum(row * (table >> n & 1) for n, row in enumerate(rows))]


def _compared(name, a, b):
    unordered = (a != a) | (b != b)
    if name in ("nan", "num"):
        return unordered == (name == "nan")
    return np.where(unordered, name.endswith("u"), _COMPARISONS[name[:2]](a, b))


@runs("setp")
def compare(block, statement):
    [kind], (_, name, *_), (_, *sources) = statement.types, statement.words, statement.operands
    if len(sources) > 2:
        raise NotImplementedError("a comparison with a third operand")
    single = kind.removesuffix("x2")
    sides = [split(block.operand(s, kind), 1 + (single != kind), width(single)) for [s] in sources]
    pairs = zip(*([decoded(bits, single) for bits in side] for side in sides), strict=True)
    return [_compared(name, a, b).astype(np.uint64) for a, b in pairs]


def _converted(numbers, kind, words):
    for name in _TO_WHOLE.keys() & words:
        numbers = _TO_WHOLE[name](numbers)
    if kind == "tf32":
        return encoded(numbers, kind) + 0x1000 & 0xFFFFE000
    if kind in FLOATS:
        most = float(ml_dtypes.finfo(FLOATS[kind]).max) if "satfinite" in words else np.inf
        return _rounded(numbers.astype(np.float64).clip(-most, most), kind, words)
    if "sat" in words and numbers.dtype.kind != "f":
        raise NotImplementedError("integers that saturate")
    if numbers.dtype.kind == "f":
        limits = np.iinfo(f"{'i' if kind[0] == 's' else 'u'}{width(kind)}")
        numbers = np.nan_to_num(numbers).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
    return encoded(numbers, kind)


@runs("cvt")
def convert(block, statement):
    """A pair's first source goes to its upper half."""
    kind, source = (name.removesuffix("x2") for name in statement.types)
    parts = [block.bits(name) for [name] in reversed(statement.operands[1:])]
    if source != statement.types[1]:
        parts = split(parts[0], 2, width(source))
    parts = [_converted(decoded(bits, source), kind, statement.words) for bits in parts]
    return parts if len(parts) == 1 else [joined(parts, width(kind))]
