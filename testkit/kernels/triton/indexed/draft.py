"""A kernel as it is being drawn: its lines, and what they have computed in each block."""

import random
from contextlib import contextmanager
from itertools import count
from textwrap import indent
from typing import NamedTuple

import numpy as np

from ..emulator import Tensor, passed, scope
from ..generated import Source
from ..operations import TYPES, Undefined, strictly

BLOCKS = 2
ELEMENTS, ORIGIN = 1 << 14, 1 << 12
"""Of each array, and where in it an index of zero points."""
_COMBINERS = """
def plus(a, b):
    return a + b

def larger(a, b):
    return tl.maximum(a, b)

def pair(a, b, c, d):
    return a + c, b | d

"""


class Value(NamedTuple):
    text: str
    blocks: np.ndarray
    """What it holds in each block."""

    def __str__(self):
        return self.text

    @property
    def shape(self):
        return self.blocks.shape[1:]

    @property
    def varies(self):
        """Within some block."""
        return any((block != block.flat[0]).any() for block in self.blocks)

    @property
    def kind(self):
        return self.blocks.dtype


class Drawn(Source):
    """One that is drawn by its own `random`, together with its `_arrays`."""

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def weighted(self, weights):
        return self.random.choices(list(weights), weights.values())[0]

    def arrays(self, blocks):
        return [array.copy() for array in self._arrays]

    @staticmethod
    def insist(condition):
        if not condition:
            raise Undefined("it does not suit")


class Draft(Drawn):
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.gluon = self.chance(0.25)
        self.style = self.pick("written", "written", "pinned", "pinned", "mixed", "open")
        """Of a Gluon kernel's layouts."""
        self.plain = self.chance(0.5)
        """Short indices beside a large tile, as people write them. The compiler believes most about
        those, and tilesat gives their side vectors other layouts."""
        self.warps = self.pick(1, 2, 4, 4, 4, 8)
        self.scalars = {
            "n": self.pick(16, 16, 32, 32, 48, 64),
            "m": self.pick(0, 16, 64, 80, 128, 256),
            "a": self.pick(2, 3, 4, 5, 7, 8),
            "b": self.pick(9, 13, 20, 24, 31, 37, 70),
        }
        self.lines, self.functions, self.types, self._arrays = [], [], [], []
        self.tolerances = {}
        self.known = []
        """The values that later lines may use, each with its frame."""
        self._depth, self._numbers = 0, count()
        self._start()
        self.run("block = tl.program_id(0)")

    def source(self, name):
        return _COMBINERS + "".join(self.functions) + super().source(name)

    def array(self, name, whole=True):
        """A pointer to a new array of the type `name`."""
        draw, kind = np.random.default_rng([self.seed, len(self.types)]), TYPES[name]
        least = 0 if name in ("u32", "u64") else -12
        numbers = draw.integers(least, 13, ELEMENTS) if whole else draw.uniform(-1, 1, ELEMENTS)
        self._arrays.append(numbers.astype(kind))
        self.types.append(name)
        return self._bind(len(self.types) - 1)

    def _bind(self, number):
        pointer = passed(self._arrays[number].copy())
        for names in self._scopes:
            names[f"p{number}"] = pointer
        return f"p{number}"

    def _start(self):
        scalars = {name: passed(value) for name, value in self.scalars.items()}
        self._scopes = [scope(block) | scalars for block in range(BLOCKS)]
        for number in range(len(self.types)):
            self._bind(number)
        self._in_each_block(_COMBINERS + "".join(self.functions), "exec")

    def _in_each_block(self, text, mode):
        code = compile(text, "draft", mode)
        with strictly(), np.errstate(all="ignore"):
            return [eval(code, names) for names in self._scopes]

    def value(self, text):
        found = self._in_each_block(text, "eval")
        self.insist(all(isinstance(each, Tensor) for each in found))
        return Value(text, np.stack([each.array for each in found]))

    def run(self, line):
        self._in_each_block(line, "exec")
        self.lines.append(line)

    def name(self):
        return f"v{next(self._numbers)}"

    def define(self, text, frame=None):
        """With a `frame`, later lines may come back to it."""
        self.run(f"{(name := self.name())} = {text}")
        value = self.value(name)
        if frame is not None:
            self.known.append((frame, value))
        return value

    def attempt(self, draw, tries=8):
        """What `draw` returns, the first time that all its lines are defined."""
        lists = self.lines, self.functions, self.types, self._arrays, self.known
        before = (
            [list(each) for each in lists],
            dict(self.tolerances),
            list(map(dict, self._scopes)),
        )
        for _ in range(tries):
            try:
                return draw()
            except Undefined:
                for each, earlier in zip(lists, before[0], strict=True):
                    each[:] = earlier
                self.tolerances, self._scopes = dict(before[1]), list(map(dict, before[2]))
                self._in_each_block("".join(self.functions), "exec")
        raise Undefined("no draw suits")

    @contextmanager
    def region(self, header):
        """Its lines run once as they are drawn, until `rerun` runs them as the header says."""
        self.lines.append(header)
        start, known = len(self.lines), len(self.known)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        self.lines[start:] = [indent(line, "    ") for line in self.lines[start:]]
        del self.known[known:]

    def assume(self, name, text):
        """What a region's header will give to `name`."""
        self._in_each_block(f"{name} = {text}", "exec")
        return self.value(name)

    def rerun(self):
        if not self._depth:
            self._start()
            self._in_each_block("\n".join(self.lines), "exec")
