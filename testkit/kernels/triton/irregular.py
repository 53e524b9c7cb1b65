"""Generated kernels of up to four axes, with tensors smaller than a block, and the rarer ops.

Each has a Gluon spelling too, with every layout left open. All values are 32-bit integers.
"""

import random
from math import prod

from .generated import Source

COMBINERS = """
def plus(a, b):
    return a + b

def pair(a, b, c, d):
    return a + c, b | d

def affine(a, b, c, d):
    return a * c & 255, b * c + d & 255

"""
LIMIT = 48
"""The kernel's last argument, which some masks and trip counts come from."""
_TYPES = {"i8": "int8", "i32": "int32", "i64": "int64", "fp16": "float16", "fp32": "float32"}


def _along(function, value, shape, axis):
    """Ready to broadcast. Gluon cannot keep a vector's only axis."""
    return f"tl.{function}({value}, {axis}, keep_dims={len(shape) > 1})"


class Irregular(Source):
    def __init__(self, seed, gluon=False):
        self.random, self.gluon = random.Random(seed), gluon
        self.warps = self.random.choice([1, 2, 4, 4, 4, 8, 16])
        self.types, self.extents, self.lines, self.values = [], [], [], []
        shape = ()
        while prod(shape) < 4 or not self.fits(shape):
            sizes, rank = (1, 2, 2, 4, 4, 8, 16, 16, 32, 64, 256), (1, 2, 2, 2, 3, 3, 4)
            shape = self.random.choices(sizes, k=self.random.choice(rank))
        self.define(self.loaded(shape), shape)
        steps = self.STEPS + (() if gluon else self.ONLY_IN_TRITON)
        for step in self.random.choices(steps, k=self.random.randint(2, 6)):
            tensors = [value for value in self.values if value[1]]
            name, shape = self.random.choice([tensors[-1]] * 2 + [self.random.choice(tensors)])
            step(self, name, shape, self.random.randrange(len(shape)))
        for name, shape in self.values:
            if "".join(self.lines).count(name) == 1 or self.random.random() < 0.2:
                self.store(name, shape)
        self.store(*self.values[-1])

    def arguments(self, arrays):
        return [*arrays, LIMIT]

    def source(self, name):
        return COMBINERS + super().source(name)

    def fits(self, shape):
        return len(shape) <= 4 and prod(shape) <= 16 * 32 * self.warps

    def define(self, expression, shape):
        self.lines.append(f"{(name := f'v{len(self.values)}')} = {expression}")
        self.values.append((name, list(shape)))
        return name

    def spread(self, count, rank):
        """Powers of two, one for each axis, whose product is `count`."""
        sizes = [1] * rank
        while prod(sizes) < count:
            sizes[self.random.randrange(rank)] *= 2
        return sizes

    def order(self, rank):
        return self.random.sample(range(rank), rank)

    def offsets(self, shape):
        """Of distinct elements, in any order and with gaps; their mask; and their extent."""
        choose, axes = self.random, list(reversed(range(len(shape))))
        if choose.random() < 0.3:
            choose.shuffle(axes)
        stride, terms, masks = choose.choice([1, 1, 1, 1, 2]), [], []
        for axis in axes:
            spread = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
            index = f"tl.arange(0, {shape[axis]}{', tl.AutoLayout()' * self.gluon})[{spread}]"
            terms.append(f"{index} * {stride}")
            stride = stride * shape[axis] + choose.choice([0, 0, 0, 0, 1, 16])
            if choose.random() < 0.15 and shape[axis] > 1:
                masks.append(f"({index} < {choose.choice([shape[axis] - 1, 'n'])})")
        return " + ".join(terms) or "0", " & ".join(masks), stride

    def place(self, shape, kind):
        """Pointers into a new array, and their mask."""
        offsets, mask, extent = self.offsets(shape)
        self.types.append(kind)
        self.extents.append(extent := -(-extent // 16) * 16)
        return f"p{len(self.types) - 1} + tl.program_id(0) * {extent} + {offsets}", mask

    def loaded(self, shape):
        place, mask = self.place(shape, self.random.choice(list(_TYPES)))
        return f"tl.cast(tl.load({place}{mask and f', {mask}, 1'}), tl.int32)"

    def store(self, name, shape):
        place, mask = self.place(shape, kind := self.random.choice(list(_TYPES)))
        write = "atomic_add" if kind != "i8" and self.random.random() < 0.15 else "store"
        value = f"tl.cast({name} & 127, tl.{_TYPES[kind]})"
        self.lines.append(f"tl.{write}({place}, {value}{mask and f', {mask}'})")

    def typed(self, name):
        """Small enough for any sum to be exact."""
        kind = self.random.choice(["int32", "int32", "float32", "int64", "float64"])
        return f"tl.cast({name} & 63, tl.{kind})"

    def reduce(self, name, shape, axis):
        function, rest = self.random.choice(["sum", "max", "min"]), shape[:axis] + shape[axis + 1 :]
        self.define(f"tl.cast(tl.{function}({self.typed(name)}, {axis}), tl.int32)", rest)

    def reduce_pair(self, name, shape, axis):
        self.lines.append(f"a, b = tl.reduce(({name}, tl.cast({name}, tl.int8)), {axis}, pair)")
        self.define("a + b", shape[:axis] + shape[axis + 1 :])

    def centre(self, name, shape, axis):
        total = _along("sum", self.typed(name), shape, axis)
        self.define(f"{name} - tl.cast({total}, tl.int32)", shape)

    def scan(self, name, shape, axis):
        how = f"{axis}, plus, reverse={self.random.random() < 0.4}"
        self.define(f"tl.cast(tl.associative_scan({self.typed(name)}, {how}), tl.int32)", shape)

    def recur(self, name, shape, axis):
        how = f"{axis}, affine, reverse={self.random.random() < 0.4}"
        self.lines.append(f"a, b = tl.associative_scan(({name} | 1, {self.loaded(shape)}), {how})")
        self.define("a + b & 255", shape)

    def permute(self, name, shape, axis):
        order = self.order(len(shape))
        self.define(f"tl.permute({name}, {order})", [shape[axis] for axis in order])

    def reshape(self, name, shape, axis):
        sizes = self.spread(prod(shape), self.random.randint(1, 4))
        self.define(f"tl.reshape({name}, {sizes})", sizes)

    def join(self, name, shape, axis):
        if self.fits(pairs := [*shape, 2]):
            self.define(f"tl.join({name}, {self.loaded(shape)})", pairs)

    def split(self, name, shape, axis):
        if shape[-1] > 2:
            half = [*shape[:-1], shape[-1] // 2]
            self.lines.append(f"a, b = tl.split(tl.reshape({name}, {[*half, 2]}))")
            self.define("a * 3 + b", half)

    def gather(self, name, shape, axis):
        size, picks = shape[axis], list(shape)
        picks[axis] = self.random.choice([size, size, max(size // 2, 1), 2, 2 * size])
        if self.fits(picks):
            indices = f"{self.loaded(picks)} * 7 + {self.offsets(picks)[0]} & {size - 1}"
            self.define(
                f"tl.cast(tl.gather({self.typed(name)}, {indices}, {axis}), tl.int32)", picks
            )

    def broadcast(self, name, shape, axis):
        if self.fits(wider := [*shape[:axis], self.random.choice([2, 4, 16, 64]), *shape[axis:]]):
            self.define(f"tl.expand_dims({name}, {axis}) * {self.loaded(wider)}", wider)
        else:
            self.define(f"{name} * {self.loaded([*shape[:axis], 1, *shape[axis + 1 :]])}", shape)

    def select(self, name, shape, axis):
        other = self.random.choice([other for other, sizes in self.values if sizes == shape])
        moved = f"{other} + {self.offsets(shape)[0]}"
        self.define(f"tl.where({self.loaded(shape)} > 1, {name}, {moved})", shape)

    def control(self, name, shape, axis):
        v = self.define(name, shape)
        body = f"    {v} = {v} + {self.loaded(shape)} + {_along('max', v, shape, axis)} & 255"
        loop, branch = ["for _ in range(n // 16):", body], [f"if tl.sum({v}) & 1:", body, "else:"]
        branch.append(f"    {v} = tl.associative_scan({v}, {axis}, plus)")
        wait = ["j = 0", f"while (j < 3) & (tl.max({v}) > 0):", body, "    j += 1"]
        self.lines += self.random.choice([loop, branch, wait])

    def exchange(self, name, shape, axis):
        kind, (place, _) = self.random.choice(["add", "xchg"]), self.place(shape, "i32")
        self.define(f"{name} + tl.atomic_{kind}({place}, {name})", shape)

    def argmax(self, name, shape, axis):
        self.define(f"tl.argmax({self.typed(name)}, {axis})", shape[:axis] + shape[axis + 1 :])

    def flip(self, name, shape, axis):
        if shape[axis] > 1 and prod(shape) <= 512:
            self.define(f"tl.flip({name}, {axis})", shape)

    def sort(self, name, shape, axis):
        if 1 < shape[-1] <= 16 and prod(shape) <= 256:
            self.define(f"tl.sort({name})", shape)

    def histogram(self, name, shape, axis):
        bins = self.random.choice([2, 16, 32, 64, 256])
        self.define(
            f"tl.histogram(tl.reshape({name} & {bins - 1}, [{prod(shape)}]), {bins})", [bins]
        )

    def product(self, name, shape, axis):
        columns = self.random.choice([16, 32, 64])
        result = [*shape[:-1], columns]
        if len(shape) in (2, 3) and 16 <= shape[-1] <= 64 and shape[-2] >= 8 and self.fits(result):
            kind = self.random.choice(["float16", "float32", *["int8"] * (shape[-1] > 16)])
            operands = name, self.loaded([*shape[:-2], shape[-1], columns])
            pair = ", ".join(f"tl.cast({operand} & 7, tl.{kind})" for operand in operands)
            self.define(f"tl.cast(tl.dot({pair}), tl.int32)", result)

    STEPS = (
        *(reduce, reduce, reduce, reduce_pair, centre, centre, scan, scan, recur, permute, reshape),
        *(reshape, join, gather, gather, broadcast, broadcast, select, control, control),
        exchange,
    )
    ONLY_IN_TRITON = (split, argmax, flip, sort, histogram, product, product)
    """Gluon lacks these, or will not give them an AutoLayout."""
