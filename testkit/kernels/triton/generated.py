"""Kernels from a seeded generator. `generated(seed)` is a Case like any other.

Every value is a small whole number, so results are exact in whatever order they are summed, and the
reference is the same source run on numpy.
"""

import linecache
import random
import re
from types import MappingProxyType

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .case import Case, Problem
from .emulator import emulate
from .operations import TYPES

INPUTS, OUTPUTS = 4, 3
TRIPS = 4
MODULUS = 61
"""Values are reduced by it before they outgrow a float32 or their destination."""


class Source:
    """A kernel's `lines` and `warps`, and the `types` and a block's `extents` of its arrays."""

    gluon = False
    stages = None
    updates_in_place = False
    """Whether it stores what it computed from the same places."""
    scalars = MappingProxyType({"n": 0})
    """The arguments after the pointers."""
    tolerances = MappingProxyType({})
    """By an array's number, how far its elements may be from the reference."""

    def sizes(self, blocks):
        return [max(blocks * extent, 128 * 128) for extent in self.extents]

    def arrays(self, blocks):
        draw, kinds = np.random.default_rng(0).integers, map(TYPES.get, self.types)
        return [draw(-8, 9, n).astype(k) for n, k in zip(self.sizes(blocks), kinds, strict=True)]

    def arguments(self, arrays):
        """What a launch is given, from an array for each pointer."""
        return [*arrays, *self.scalars.values()]

    def source(self, name):
        parameters = ", ".join([*(f"p{n}" for n in range(len(self.types))), *self.scalars])
        return f"def {name}({parameters}):\n" + "".join(f"    {line}\n" for line in self.lines)


class Program(Source):
    """A tile of `rows` by `columns`, and a chain of ops on it."""

    WARPS, PER_THREAD = (1, 2, 4, 4, 4, 8), (1, 2, 4, 8, 16, 16, 32)

    def __init__(self, seed, large):
        self.random = choose = random.Random(seed)
        self.warps = choose.choice([4, 4, 4, 8] if large else self.WARPS)
        per_thread = choose.choice([8, 16, 16, 32, 32] if large else self.PER_THREAD)
        self.size = 32 * self.warps * per_thread
        self.columns = choose.choice(
            [c for c in (16, 32, 64, 128, 256, 512, 1024) if 2 * c <= self.size]
        )
        self.rows = self.size // self.columns
        self.type = choose.choice(["tl.float32"] * 2 + ["tl.float32" if large else "tl.int32"])
        self.types = [
            choose.choice(["i8", "i16", "i32", "fp16", "fp16", "fp32"]) for _ in range(INPUTS)
        ]
        self.types += [choose.choice(["i8", "fp16", "fp32"]), "fp32", "i32"]
        self.extents = [1] * (INPUTS + OUTPUTS)
        """The elements of each array that one block touches."""
        self.lines = [
            "block = tl.program_id(0)",
            f"r = tl.arange(0, {self.rows})",
            f"c = tl.arange(0, {self.columns})",
        ]
        self.unread, self.unwritten = list(range(INPUTS)), [INPUTS + 1, INPUTS + 2]
        self.lines.append(f"v = {self.tile()}")
        self.bound = 8
        for step in self.steps(large):
            if self.bound > 1 << 10:
                self.wrap()
            step(self)
        if self.bound > 127:
            self.wrap()
        place, mask = self.place(INPUTS)
        self.lines.append(f"tl.store({place}, v{mask and ', mask=' + mask})")

    def steps(self, large):
        steps = self.STEPS[: -self.UNTIMED] if large else self.STEPS
        return self.random.choices(steps, k=self.random.randint(1, 3 if large else 4))

    def arguments(self, arrays):
        return [*arrays, self.columns]

    def base(self, array, extent):
        self.extents[array] = max(self.extents[array], extent)
        return f"p{array} + block * {extent}"

    def place(self, array, trips=1):
        """Pointers to a tile, and their mask. At run time `n` is the number of columns."""
        base, kind = self.base(array, trips * self.size), self.random.random()
        if kind < 0.15:
            return f"{base} + r[:, None] + c[None, :] * {self.rows}", ""
        if kind < 0.45:
            return f"{base} + r[:, None] * n + c[None, :]", "c[None, :] < n"
        return f"{base} + r[:, None] * {self.columns} + c[None, :]", ""

    def input(self):
        return self.unread.pop(0) if self.unread else self.random.randrange(INPUTS)

    def tile(self):
        place, mask = self.place(self.input())
        return f"tl.cast(tl.load({place}{mask and f', mask={mask}, other=0'}), {self.type})"

    def vector(self, axis):
        """As long as the tile is along `axis`, ready to broadcast."""
        size, index = ((self.rows, "r"), (self.columns, "c"))[axis]
        loaded = f"tl.cast(tl.load({self.base(self.input(), size)} + {index}), {self.type})"
        return loaded + ("[:, None]", "[None, :]")[axis]

    def wrap(self):
        if self.type == "tl.int32":
            self.lines.append(f"v = (v & 4095) % {MODULUS}")
        else:
            self.lines.append("v = v - tl.floor(v * 0.015625) * 64.0")
        self.bound = 64

    def update(self, expression, bound):
        self.lines.append(f"v = {expression}")
        self.bound = bound

    def side_output(self, value, size, write="tl.store"):
        if self.unwritten:
            array = self.unwritten.pop(0)
            kind = "tl.float32" if self.types[array] == "fp32" else "tl.int32"
            place = f"{self.base(array, size)} + tl.arange(0, {size})"
            self.lines.append(f"{write}({place}, tl.cast({value}, {kind}))")

    def combine(self):
        self.update(f"v * {self.tile()} + 1", 8 * self.bound + 1)

    def scale(self):
        self.update(f"v * {self.vector(1)} + {self.vector(0)}", 8 * self.bound + 8)

    def normalize(self):
        axis, function = self.random.choice([1, 1, 0]), self.random.choice(["sum", "max"])
        self.lines.append(f"s = tl.{function}(v, {axis})")
        if self.random.random() < 0.5:
            self.side_output("s", (self.columns, self.rows)[axis])
        growth = 1 + ((self.rows, self.columns)[axis] if function == "sum" else 1)
        self.update(f"v - s{('[None, :]', '[:, None]')[axis]}", self.bound * growth)

    def summarize(self):
        axis = self.random.choice([0, 0, 1])
        function = self.random.choice(["sum", "sum", "argmax"])
        self.side_output(f"tl.{function}(v, {axis})", (self.columns, self.rows)[axis])

    def scan(self):
        axis = self.random.choice([1, 1, 0])
        self.update(f"tl.cumsum(v, {axis})", self.bound * (self.rows, self.columns)[axis])

    def groups(self):
        width = self.random.choice([w for w in (4, 8, 16, 32, 64) if w < self.columns])
        self.lines.append(f"g = tl.reshape(v, [{self.rows}, {self.columns // width}, {width}])")
        self.lines.append("m = tl.max(g, 2)")
        self.side_output(f"tl.reshape(m, [{self.size // width}])", self.size // width)
        self.update(f"tl.reshape(g - m[:, :, None], [{self.rows}, {self.columns}])", 2 * self.bound)

    def pairs(self):
        self.lines.append(f"a, b = tl.split(tl.reshape(v, [{self.rows}, {self.columns // 2}, 2]))")
        half = f"r[:, None] * {self.columns // 2} + tl.arange(0, {self.columns // 2})[None, :]"
        place = f"{self.base(self.input(), self.size // 2)} + {half}"
        self.lines.append(f"w = tl.cast(tl.load({place}), {self.type})")
        joined = "tl.join(a * w - b, a + b * w)"
        self.update(f"tl.reshape({joined}, [{self.rows}, {self.columns}])", 9 * self.bound)

    def transposed(self):
        place = f"{self.base(self.input(), self.size)} + c[:, None] * {self.rows} + r[None, :]"
        self.update(f"v + tl.trans(tl.cast(tl.load({place}), {self.type}))", self.bound + 8)

    def gather(self):
        axis = self.random.choice([1, 1, 0])
        size = (self.rows, self.columns)[axis]
        spread = f"tl.cast({self.tile()}, tl.int32) * 5 + r[:, None] * 3 + c[None, :]"
        self.update(f"tl.gather(v, ({spread}) & {size - 1}, {axis})", self.bound)

    def loop(self):
        place, mask = self.place(self.input(), TRIPS)
        self.lines += [
            f"q = {place}",
            f"t = tl.zeros([{self.rows}], {self.type})",
            f"for _ in range({TRIPS}):",
            f"    w = tl.cast(tl.load(q{mask and f', mask={mask}, other=0'}), {self.type})",
            # Triton 3.6 itself miscompiles a sum of maxima, `t += tl.max(w, 1)`.
            self.random.choice(["    t += tl.sum(w, 1)", "    t = tl.maximum(t, tl.max(w, 1))"]),
            "    v += w",
            f"    q += {self.size}",
        ]
        self.update("v + t[:, None]", self.bound + 8 * TRIPS * (1 + self.columns))

    def product(self):
        if self.rows < 16 or self.columns > 128:
            return self.scale()
        self.wrap()
        square = f"p{self.input()} + c[:, None] * {self.columns} + c[None, :]"
        operands = f"tl.cast(v, tl.float16), tl.cast(tl.load({square}), tl.float16)"
        return self.update(f"tl.cast(tl.dot({operands}), {self.type})", 512 * self.columns)

    def branch(self):
        self.lines += ["if block % 2 == 0:", f"    v += {self.tile()}", "else:"]
        self.lines.append("    v -= tl.max(v, 1)[:, None]")
        self.bound = 2 * self.bound + 8

    def triangle(self):
        self.update(f"tl.where(r[:, None] * 3 >= c[None, :], v, {self.vector(1)})", self.bound + 8)

    def total(self):
        self.wrap()
        self.update("v + tl.sum(v)", 65 * self.size)

    def atomic(self):
        self.side_output("tl.sum(v, 0)", self.columns, "tl.atomic_add")

    def assembly(self):
        text, kind = ("add.s32", "r") if self.type == "tl.int32" else ("add.f32", "f")
        call = f'"{text} $0, $1, $2;", "={kind},{kind},{kind}", [v, {self.tile()}]'
        options = f"dtype={self.type}, is_pure=True, pack=1"
        self.update(f"tl.inline_asm_elementwise({call}, {options})", self.bound + 8)

    def histogram(self):
        self.side_output(
            f"tl.histogram(tl.reshape(tl.cast(v, tl.int32) & 31, [{self.size}]), 32)", 32
        )

    def shuffle(self):
        cube = f"tl.permute(tl.reshape(v, [{self.rows}, 4, {self.columns // 4}]), (2, 0, 1))"
        self.update(f"tl.reshape({cube}, [{self.rows}, {self.columns}])", self.bound)

    def sort(self):
        if self.columns > 16 or self.size > 512:
            return self.shuffle()
        return self.update("tl.sort(v)", self.bound)

    STEPS = (
        *(combine, scale, scale, normalize, normalize, summarize, summarize, scan, groups, pairs),
        *(transposed, gather, loop, product),
        *(branch, triangle, total, atomic, assembly, histogram, shuffle, sort),
    )
    UNTIMED = 8
    """The last steps are for correctness alone."""


def generated(seed, *, large=False):
    """A `large` kernel moves tens of megabytes, to be timed. Its reference is too slow to run."""
    program = Program(seed, large)
    return as_case(program, f"generated_{seed}", (1 << 24) // program.size if large else 3, large)


def as_case(program, name, blocks, large=False):
    source = program.source(name)
    # Triton reads a kernel's source through `inspect`.
    file = f"<{name}{'_large' * large}>"
    decorated = re.sub(r"(?<!@noinline\n)^def ", "@jit\ndef ", source, flags=re.M)
    linecache.cache[file] = len(decorated), None, decorated.splitlines(keepends=True), file
    scope = {"jit": gluon.jit, "tl": gl} if program.gluon else {"jit": triton.jit, "tl": tl}
    scope |= {"__name__": __name__, "noinline": scope["jit"](noinline=True)}
    exec(compile(decorated, file, "exec"), scope)

    def build(torch):
        sizes = program.sizes(blocks)
        types = [getattr(torch, TYPES[kind].name) for kind in program.types]
        arrays = [torch.randint(-8, 9, (n,), dtype=t) for n, t in zip(sizes, types, strict=True)]
        before = [] if large else [array.cpu().numpy().copy() for array in arrays]

        def reference():
            after = [array.copy() for array in before]
            emulate(source, name, blocks, program.arguments(after))
            return [torch.from_numpy(array).to(arrays[0].device) for array in after[first:]]

        first = INPUTS if large else 0
        return Problem((blocks,), program.arguments(arrays), arrays[first:], reference, 0)

    types = " ".join([*(f"*{kind}" for kind in program.types), *["i32"] * len(program.scalars)])
    unaligned = tuple(scalar for scalar, value in program.scalars.items() if value % 16)
    options = {"num_warps": program.warps, "num_stages": program.stages}
    return Case(scope[name], types, {}, **options, build=build, unaligned=unaligned)
