"""A kernel as it is being written: its lines, its arrays and its scalar arguments."""

import random
from contextlib import contextmanager
from itertools import count

import numpy as np

from ...emulator import emulate
from ...operations import BYTE_FLOATS, TYPES, strictly
from ..draft import BLOCKS, Drawn

KINDS = TYPES | BYTE_FLOATS


def dtype(kind):
    """How the language spells a signature's type."""
    return f"tl.{kind.replace('fp', 'float') if kind in BYTE_FLOATS else TYPES[kind].name}"


def is_integer(kind):
    return kind[0] in "iu"


class Sketch(Drawn):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.warps, self.stages = self.pick(1, 2, 4, 4, 4, 4, 8), self.pick(1, 2, 3, 3)
        self.tidy = self.chance(0.5)
        """Sizes and strides are multiples of 16 and no index is a near miss, as in most real
        launches. The compiler and tilesat do most with those."""
        self.lines, self.types, self._arrays, self.scalars = [], [], [], {}
        self._numbers = count()

    def oddly(self, probability):
        return not self.tidy and self.chance(probability)

    def sizes(self, *choices, most=32):
        """One of each, such that a thread holds at `most` so many elements of any two's tile."""
        while True:
            sizes = [self.pick(*each) for each in choices]
            *_, second, first = sorted(sizes)
            if first * second <= most * 32 * self.warps:
                return sizes

    def name(self, meaning):
        return f"{meaning}_{next(self._numbers)}"

    def define(self, meaning, text):
        self.lines.append(f"{(name := self.name(meaning))} = {text}")
        return name

    def argument(self, meaning, value):
        self.scalars[name := self.name(meaning)] = value
        return name

    def number(self, meaning, value, at_run_time=0.6):
        """An argument or a constant. Triton's launcher makes a constant of any 1."""
        passed = value != 1 and self.chance(at_run_time)
        return self.argument(meaning, value) if passed else str(value)

    def array(self, kind, size, least, most):
        """A pointer to new whole numbers."""
        draw = np.random.default_rng(self.random.getrandbits(32))
        self._arrays.append(draw.integers(least, most + 1, size + -size % 16).astype(KINDS[kind]))
        self.types.append(kind)
        return f"p{len(self.types) - 1}"

    def stride(self, extent):
        """Between rows of so many elements."""
        return extent + -extent % 16 + (self.pick(1, 2, 4, 8) if self.oddly(0.2) else 0)

    @contextmanager
    def region(self, header, ahead=()):
        """Lines that are added to `ahead` in the meantime come before the header."""
        start = len(self.lines)
        yield
        self.lines[start:] = [*ahead, header, *(f"    {line}" for line in self.lines[start:])]

    def try_out(self):
        """Raises `Undefined` unless it has one right result, which could show a wrong operand."""
        arrays = self.arrays(BLOCKS)
        with strictly():
            emulate(self.source("kernel"), "kernel", BLOCKS, self.arguments(arrays))
        written = [new[new != old] for new, old in zip(arrays, self._arrays, strict=True)]
        self.insist(max(len(np.unique(each)) for each in written) > 16)
