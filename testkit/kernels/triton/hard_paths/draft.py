"""One kernel as it is being drawn: its launch, its source, and layouts to write in it."""

import linecache
import random
from contextlib import contextmanager

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from tilesat.encoders.triton.releases import nearest

from ..case import TARGETS, Case

AUTO = "gl.AutoLayout()"
RELEASE = nearest(triton.__version__)
BITS = {"i8": 8, "u8": 8, "fp8e4nv": 8, "fp16": 16, "bf16": 16, "i32": 32, "fp32": 32, "fp64": 64}
_DTYPES = {"i8": "int8", "u8": "uint8", "i32": "int32", "bf16": "bfloat16"}


def dtype(kind):
    return f"gl.{_DTYPES.get(kind) or kind.replace('fp', 'float')}"


class Draft:
    def __init__(self, seed, family, written):
        self.family, self.random = family, random.Random(seed)
        self.pick = lambda *choices: self.random.choice(choices)
        share = self.pick(0, 0, 0, 0.5, 1, 1)
        self._share_open = 0 if written else share
        self.is_open = False
        """Whether any layout has been left open."""
        self.imports, self._types, self._functions, self._lines = [], [], [], []

    def chance(self, share):
        return self.random.random() < share

    def launch(self, *targets, warps=(1, 2, 4, 4, 4, 8), blocks=(1,)):
        """Picks one of each. A target with no clusters gets one block."""
        self.target, self.warps, count = (self.pick(*each) for each in (targets, warps, blocks))
        self.lanes = TARGETS[self.target].warp_size
        self.blocks = count if self.target in ("sm_90", "sm_100") else 1

    def pointer(self, kind):
        """At times to an array that the kernel has already."""
        if f"*{kind}" in self._types and self.chance(0.3):
            return f"p{self._types.index(f'*{kind}')}"
        self._types.append(f"*{kind}")
        return f"p{len(self._types) - 1}"

    def line(self, text):
        self._lines.append(text)

    def define(self, text):
        self.line(f"{(name := f'v{len(self._lines)}')} = {text}")
        return name

    @contextmanager
    def function(self, name, warps):
        """Lines go to a function of all the kernel's pointers, which has so many warps."""
        outer, self._lines, self.warps = (self._lines, self.warps), [], warps
        yield
        self._functions.append((name, self._lines))
        self._lines, self.warps = outer

    def _dealt(self, count, rank):
        """A power of two, as a factor for each axis."""
        factors = [1] * rank
        for _ in range(count.bit_length() - 1):
            factors[self.random.randrange(rank)] *= 2
        return factors

    def cluster(self, rank, axes=None):
        """A layout's last argument: each pair of blocks splits one of `axes`, or holds copies."""
        bases, reach = [], [1] * rank
        for _ in range(self.blocks.bit_length() - 1):
            axis = None if self.chance(0.2) else self.pick(*range(rank) if axes is None else axes)
            bases.append([reach[a] * (a == axis) for a in range(rank)])
            reach = [n * (1 + (a == axis)) for a, n in enumerate(reach)]
        return f", cga_layout={bases}" * bool(bases)

    def blocked(self, shape, cluster=None):
        """Most have their vectors and their first lanes along the last axis."""
        rank, order = len(shape), list(reversed(range(len(shape))))
        if self.chance(0.25):
            self.random.shuffle(order)
        registers, lanes = self._dealt(self.pick(1, 1, 1, 2), rank), self._dealt(self.lanes, rank)
        registers[order[0]] = self.pick(1, 2, 4, 4, 8, 8, 16)
        if rank == 2 and self.chance(0.6):
            lanes[order[0]] = min(max(shape[order[0]] // registers[order[0]], 1), self.lanes)
            lanes[order[1]] = self.lanes // lanes[order[0]]
        fields = f"{registers}, {lanes}, {self._dealt(self.warps, rank)}, {order}"
        return f"gl.BlockedLayout({fields}{self.cluster(rank) if cluster is None else cluster})"

    def paired(self, shape):
        """For a tensor of one more axis, whose pairs each thread holds."""
        rank = len(shape)
        fields = [[*self._dealt(n, rank), 1] for n in (self.pick(1, 2, 4), self.lanes, self.warps)]
        fields[0][-1], order = 2, list(reversed(range(rank + 1)))
        cluster = self.cluster(rank + 1, range(rank))
        return f"gl.BlockedLayout({', '.join(map(str, fields))}, {order}{cluster})"

    def maybe_open(self, layout):
        if self.random.random() < self._share_open:
            self.is_open = True
            return AUTO
        return layout

    def indices(self, shape, layout):
        """Of a row-major array's elements."""
        terms, stride = [], 1
        for axis in reversed(range(len(shape))):
            spread = ", ".join(":" if a == axis else "None" for a in range(len(shape)))
            terms.append(f"gl.arange(0, {shape[axis]})[{spread}] * {stride}")
            stride *= shape[axis]
        at = " + ".join(terms)
        return self.define(at if layout == AUTO else f"gl.set_auto_layout({at}, {layout})")

    def loaded(self, kind, shape, layout):
        return self.define(f"gl.load({self.pointer(kind)} + {self.indices(shape, layout)})")

    def store(self, value, kind, shape):
        """In the layout that it has."""
        self.line(f"gl.store({self.pointer(kind)} + {self.indices(shape, AUTO)}, {value})")

    @property
    def source(self):
        """`POINTERS` stands for the kernel's, as a tuple."""
        pointers, parts = "".join(f"p{n}, " for n in range(len(self._types))), [*self.imports]
        for name, lines in (*self._functions, ("kernel", self._lines)):
            parts += ["@gluon.jit", f"def {name}({pointers}):", *(f"    {line}" for line in lines)]
        return "\n".join(parts).replace("POINTERS", f"({pointers})") + "\n"

    def case(self):
        source, file, scope = self.source, "drawn.py", {"gluon": gluon, "gl": gl}
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), scope := scope | {"__name__": __name__})
        launch = {"num_warps": self.warps, "target": self.target, "num_ctas": self.blocks}
        return Case(scope["kernel"], " ".join(self._types), {}, **launch)
