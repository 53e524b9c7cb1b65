"""Generated Gluon kernels that use shared memory and mma.sync, with some layouts written."""

from math import prod

from .irregular import Irregular


def _open(value):
    return f"tl.convert_layout({value}, tl.AutoLayout())"


class Staged(Irregular):
    def __init__(self, seed):
        super().__init__(seed, gluon=True)

    def blocked(self, shape):
        counts, rank = (self.random.choice([1, 2, 4, 8]), 32, self.warps), len(shape)
        return f"tl.BlockedLayout(*{[*(self.spread(n, rank) for n in counts), self.order(rank)]})"

    def buffer(self, name, shape, stages=()):
        """A new buffer's name, and the value in its type."""
        kind = self.random.choice(["int8", "float16", "float16", "int32", "float32", "int64"])
        swizzles = [(2, 2, 2), (4, 1, 4), (8, 1, 8)] if len(shape) > 1 and min(shape) > 4 else []
        fields = [*self.random.choice([(1, 1, 1)] * 2 + swizzles), self.order(len(shape))]
        layout = f"tl.SwizzledSharedLayout(*{fields})"
        buffer = f"s{len(self.lines)}"
        self.lines.append(
            f"{buffer} = tl.allocate_shared_memory(tl.{kind}, {[*stages, *shape]}, {layout})"
        )
        return buffer, f"tl.cast({name} & 63, tl.{kind})"

    def read(self, buffer):
        return f"tl.cast({buffer}.load(tl.AutoLayout()), tl.int32)"

    def stage(self, name, shape, axis):
        buffer, value = self.buffer(name, shape)
        self.lines.append(f"{buffer}.store({value})")
        self.define(self.read(buffer), shape)

    def transpose(self, name, shape, axis):
        (buffer, value), order = self.buffer(name, shape), self.order(len(shape))
        self.lines.append(f"{buffer}.store({value})")
        self.define(self.read(f"{buffer}.permute({order})"), [shape[axis] for axis in order])

    def halves(self, name, shape, axis):
        if shape[axis] > 1:
            buffer, half = f"s{len(self.lines)}", shape[axis] // 2
            layout = f"tl.SwizzledSharedLayout(1, 1, 1, {self.order(len(shape))})"
            self.lines.append(
                f"{buffer} = tl.allocate_shared_memory(tl.int32, {shape}, {layout}, {name})"
            )
            low, high = (self.read(f"{buffer}.slice({at}, {half}, {axis})") for at in (0, half))
            self.define(f"{low} * 3 + {high}", [*shape[:axis], half, *shape[axis + 1 :]])

    def rotate(self, name, shape, axis):
        """Double buffering: each trip reads what the one before wrote."""
        v = self.define(name, shape)
        buffer, value = self.buffer(v, shape, stages=[2])
        self.lines += [
            f"{buffer}.index(0).store({value})",
            "for i in range(n // 16):",
            f"    {buffer}.index((i + 1) % 2).store({value})",
            f"    {v} = {v} + {self.read(f'{buffer}.index(i % 2)')} + 1",
        ]

    def write_layout(self, name, shape, axis):
        self.define(_open(f"tl.convert_layout({name}, {self.blocked(shape)})"), shape)

    def anchor(self, name, shape, axis):
        self.lines.append(f"w = tl.set_auto_layout({name}, {self.blocked(shape)})")
        self.define(_open("w + 1"), shape)

    def multiply(self, name, shape, axis):
        depth, columns = (self.random.choice([16, 32, 64]) for _ in range(2))
        rows = prod(shape) // depth
        if rows < 8 or not self.fits([rows, columns]):
            return
        mma = f"tl.NVMMADistributedLayout([2, 0], {self.spread(self.warps, 2)}, [16, 8])"
        values = f"tl.reshape({name}, {[rows, depth]})", self.loaded([depth, columns])
        halves = (f"tl.cast({value} & 7, tl.float16)" for value in values)
        a, b = (
            f"tl.convert_layout({value}, tl.DotOperandLayout({side}, {mma}, 2))"
            for side, value in enumerate(halves)
        )
        zeros = f"tl.zeros({[rows, columns]}, tl.float32, {mma})"
        product = f"tl.nvidia.ampere.mma_v2({a}, {b}, {zeros})"
        self.define(_open(f"tl.cast({product}, tl.int32)"), [rows, columns])

    STEPS = (
        *Irregular.STEPS,
        *(stage, transpose, transpose, halves, rotate, write_layout, anchor, multiply) * 3,
    )
