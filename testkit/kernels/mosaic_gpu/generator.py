"""Seeded random kernels: a chain of ops on one value, run by Pallas or, as the reference, by jnp.

Values are small integers in every dtype, so a right answer is exact and a misplaced element shows.
"""

import random
from math import gcd, prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import HOPPER, PARAMS, Case, L, bf16, f8, f16, f32, i8, i32
from .pieces import product, swizzled

SHAPES = [
    *[(64, 64), (64, 32), (64, 16), (128, 16), (128, 32), (64, 128), (64, 48)] * 2,
    *[(8, 256), (16, 128), (32, 64), (32, 128), (4, 128), (16, 16), (24, 32), (32, 8), (8, 96)],
    *[(1, 2048), (2, 768), (64, 1), (4, 1, 128), (1, 32, 64), (16, 96), (8, 50)],
    *[(1024,), (256,), (128,), (64,), (2, 64, 32), (4, 8, 64), (3, 16, 32)],
]
TILES = {
    L.WGMMA: (64, 8),
    L.WGMMA_TRANSPOSED: (64, 8),
    L.WGMMA_8BIT: (64, 16),
    L.WGMMA_UPCAST_2X: (64, 16),
    L.TCGEN05: (128, 8),
    L.TCGEN05_TRANSPOSED: (128, 8),
    L.TCGEN05_TMEM_NATIVE: (128, 2),
}
EXACT_UP_TO = {bf16: 256, f16: 2048, f32: 2**20, i32: 2**20}
LARGEST_INPUT = 3


class Buffer(NamedTuple):
    shape: tuple
    dtype: object
    shared: bool
    transposed: bool = False
    window: tuple = ()
    transforms: tuple = ()

    def view(self, ref):
        """Works on arrays and on Pallas references alike."""
        if self.window:
            ref = ref[self.window] if isinstance(ref, jax.Array) else ref.at[self.window]
        return ref.transpose((1, 0)) if self.transposed else ref


class Reference:
    def __init__(self, chain, arrays):
        self.views = [
            buffer.view(array) for buffer, array in zip(chain.inputs, arrays, strict=True)
        ]

    def load(self, number):
        return self.views[number]

    def hint(self, value, layout):
        return value

    def matmul(self, left, number):
        left = self.views[left] if isinstance(left, int) else left
        return jnp.matmul(left.astype(f32), self.views[number].astype(f32), precision="highest")


class Pallas(Reference):
    def __init__(self, chain, refs):
        super().__init__(chain, refs)
        self.inputs = chain.inputs

    def load(self, number):
        return plgpu.load(
            self.views[number], optimized=self.inputs[number].shared and number % 3 == 0
        )

    def hint(self, value, layout):
        return plgpu.layout_cast(value, layout)

    def matmul(self, left, number):
        return product(self.views[left] if isinstance(left, int) else left, self.views[number])


class Chain:
    """Each step is a function of the backend and the value so far."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.inputs, self.steps = [], []
        self.shape, self.dtype = self.random.choice(SHAPES), self.random.choice([*EXACT_UP_TO, f32])
        self.bound = LARGEST_INPUT
        self.random.choices([self.load, self.uniform, self.smem_matmul], [8, 1, 1])[0]()
        for move in self.random.choices(self.moves(), k=self.random.randint(1, 5)):
            move()
        if self.random.random() < 0.15:
            self.reduce()
        self.output = self.buffer(self.shape, self.dtype, windows=False)

    def moves(self):
        moves = [self.combine, self.cast, self.centre, self.spread, self.iota, self.slice]
        moves += [self.scale, self.concatenate, self.reshape, self.loop, self.branch, self.barrier]
        moves += [self.matmul, self.normalise, self.normalise, self.unit_axis, self.regroup]
        return [*moves, self.regroup, self.stretch, self.triangle, self.pick, self.hint, self.hint]

    def run(self, backend):
        value = None
        for step in self.steps:
            value = step(backend, value)
        return value

    def buffer(self, shape, dtype, windows=True):
        choose, bits = self.random.random, jax.dtypes.itemsize_bits(dtype)
        transposed, window, transforms = len(shape) == 2 and choose() < 0.15, (), ()
        shape = shape[::-1] if transposed else shape
        if windows and choose() < 0.2:
            axis = self.random.randrange(len(shape))
            start = self.random.choice([shape[axis], 16, 8, 2, 1])
            window = tuple(
                slice(start, start + n) if a == axis else slice(None) for a, n in enumerate(shape)
            )
            extra = -(-start // 16) * 16
            shape = tuple(n + extra * (a == axis) for a, n in enumerate(shape))
        shared = choose() < 0.7 and shape[-1] * bits % 128 == 0 and max(shape) <= 256
        shared &= prod(shape) * bits <= 2**18
        widths = [w for w in (128, 64, 32) if shape[-1] * bits % (8 * w) == 0]
        if (
            shared
            and widths
            and not window
            and len(shape) > 1
            and shape[-2] % 8 == 0
            and choose() < 0.15
        ):
            transforms = swizzled(dtype, self.random.choice(widths))
        return Buffer(shape, dtype, shared, transposed, window, transforms)

    def operand(self, shape):
        """A function that loads a new input, in the chain's dtype."""
        stored = self.random.choice([self.dtype] * 6 + [i8, f16, f32, i32, f8])
        through = self.dtype if (stored, self.dtype) == (i8, bf16) else f32
        self.inputs.append(self.buffer(shape, stored))
        number, dtype = len(self.inputs) - 1, self.dtype
        if stored == dtype:
            return lambda backend: backend.load(number)
        return lambda backend: backend.load(number).astype(through).astype(dtype)

    def add(self, step, growth=1, shape=None):
        """Folds the value back to small integers first, if the step could make it inexact."""
        if self.bound * growth > EXACT_UP_TO[self.dtype]:
            self.fold()
        self.steps.append(step)
        self.bound, self.shape = self.bound * growth, shape or self.shape

    def fold(self):
        self.steps.append(
            lambda _, x: ((x.astype(f32).astype(i32) & 7) - 3).astype(f32).astype(x.dtype)
        )
        self.bound = 4

    def convert(self, dtype):
        if self.bound > EXACT_UP_TO[dtype]:
            self.fold()
        self.dtype = dtype
        self.add(lambda _, x: x.astype(f32).astype(dtype))

    def load(self):
        first = self.operand(self.shape)
        self.add(lambda backend, _: first(backend))

    def uniform(self):
        shape, dtype = self.shape, self.dtype
        self.add(lambda *_: jnp.full(shape, 3, dtype))

    def matrix(self, shape, transposed=False):
        self.inputs.append(Buffer(shape[::-1] if transposed else shape, f16, True, transposed))
        return len(self.inputs) - 1

    def smem_matmul(self):
        m, k, n = (self.random.choice(sizes) for sizes in ((64, 128), (16, 32, 64), (16, 32, 64)))
        a, b = self.matrix((m, k)), self.matrix((k, n), self.random.random() < 0.5)
        self.dtype = f32
        self.add(lambda backend, _: backend.matmul(a, b), LARGEST_INPUT * k, (m, n))

    def matmul(self):
        if len(self.shape) != 2 or self.shape[0] % 64 or self.shape[1] % 16:
            return self.combine()
        self.convert(f16)
        (m, k), n = self.shape, self.random.choice([16, 32, 64])
        b, self.dtype = self.matrix((k, n), self.random.random() < 0.5), f32
        self.add(lambda backend, x: backend.matmul(x, b), LARGEST_INPUT * k, (m, n))

    def combine(self):
        other = self.operand(self.shape)
        operation = self.random.choice([jnp.add, jnp.subtract, jnp.multiply, jnp.maximum])
        self.add(lambda backend, x: operation(x, other(backend)), 1 + LARGEST_INPUT)

    def cast(self):
        self.convert(self.random.choice([*EXACT_UP_TO]))

    def reduction(self, axis, keepdims=False):
        """A sum or a maximum along some axes, and how much it can grow the value."""
        if self.dtype in (f16, bf16) or self.random.random() < 0.4:
            return lambda x: x.max(axis, keepdims=keepdims), 1
        sizes = self.shape if axis is None else np.take(self.shape, axis)
        return lambda x: x.sum(axis, keepdims=keepdims), int(np.prod(sizes))

    def some_axes(self):
        count = self.random.choice([1, 1, 1, 2])
        return tuple(self.random.sample(range(len(self.shape)), min(count, len(self.shape))))

    def normalise(self):
        reduce, growth = self.reduction(self.some_axes(), keepdims=True)
        self.add(lambda _, x: x - (2 * reduce(x) + 1), 2 + 2 * growth)

    def unit_axis(self):
        axis = self.random.randint(0, len(self.shape))
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        if 1 in self.shape or len(self.shape) > 2:
            shape = tuple(size for size in self.shape if size > 1) or (1,)
        self.add(lambda _, x: x.reshape(shape), 1, shape)

    def regroup(self):
        """Splits an axis, normalises the groups, and merges them again."""
        whole, axis = self.shape, self.random.randrange(len(self.shape))
        size = gcd(whole[axis], self.random.choice([2, 4, 8, 32]))
        self.shape = shape = (*whole[:axis], whole[axis] // size, size, *whole[axis + 1 :])
        self.add(lambda _, x: x.reshape(shape))
        self.normalise()
        self.add(lambda _, x: x.reshape(whole), 1, whole)

    def stretch(self):
        axes = self.some_axes()
        other = self.operand(tuple(1 if a in axes else n for a, n in enumerate(self.shape)))
        self.add(lambda backend, x: x + 2 * other(backend), 1 + 2 * LARGEST_INPUT)

    def triangle(self):
        if len(self.shape) > 1:
            rows, columns = self.shape[-2:]
            self.add(lambda _, x: jnp.where(jnp.arange(rows)[:, None] >= jnp.arange(columns), x, 1))

    def pick(self):
        axis = self.random.randrange(len(self.shape))
        if len(self.shape) > 1 and self.shape[axis] <= 8:
            index = (*[slice(None)] * axis, self.random.randrange(self.shape[axis]))
            self.add(lambda _, x: x[index], 1, self.shape[:axis] + self.shape[axis + 1 :])

    def centre(self):
        if len(self.shape) == 1:
            return self.scale()
        axis = self.random.randrange(len(self.shape))
        (reduce, growth), kept = (
            self.reduction(axis),
            [a for a in range(len(self.shape)) if a != axis],
        )
        self.add(lambda _, x: x - lax.broadcast_in_dim(reduce(x), x.shape, kept), 1 + growth)

    def scale(self):
        reduce, growth = self.reduction(None)
        self.add(lambda _, x: x - reduce(x), 1 + growth)

    def reduce(self):
        if len(self.shape) > 1:
            axes = self.some_axes()
            keepdims = len(axes) == len(self.shape) or self.random.random() < 0.5
            reduce, growth = self.reduction(axes, keepdims)
            shape = np.zeros(self.shape).sum(axes, keepdims=keepdims).shape
            self.add(lambda _, x: reduce(x), growth, shape)

    def spread(self):
        if len(self.shape) == 1:
            return self.combine()
        axis = self.random.randrange(len(self.shape))
        vector = self.operand((self.shape[axis],))
        self.add(
            lambda b, x: x + lax.broadcast_in_dim(vector(b), x.shape, (axis,)), 1 + LARGEST_INPUT
        )

    def iota(self):
        rows, columns = (self.random.randrange(len(self.shape)) for _ in range(2))

        def step(_, x):
            i, j = (lax.broadcasted_iota(i32, x.shape, axis) for axis in (rows, columns))
            return jnp.where((i + 2 * j) % 7 < 3, x, (j % 5).astype(f32).astype(x.dtype))

        self.add(step, 2)

    def slice(self):
        axis = self.random.randrange(len(self.shape))
        size = self.shape[axis] // self.random.choice([2, 2, 4])
        if size:
            start = size * self.random.randrange(self.shape[axis] // size)
            shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
            first = [start * (a == axis) for a in range(len(shape))]
            last = [begin + n for begin, n in zip(first, shape, strict=True)]
            self.add(lambda _, x: lax.slice(x, first, last), 1, shape)

    def concatenate(self):
        if prod(self.shape) <= 4096:
            axis, other = self.random.randrange(len(self.shape)), self.operand(self.shape)
            shape = tuple(n * (1 + (a == axis)) for a, n in enumerate(self.shape))
            self.add(lambda backend, x: jnp.concatenate([other(backend), x], axis), 1, shape)

    def reshape(self):
        first, *rest = self.shape
        shapes = [(prod(self.shape),), (first * rest[0], *rest[1:])] if rest else []
        shapes += [(2, first // 2, *rest)] * 2 * (first % 2 == 0 and len(rest) < 2)
        if shapes:
            shape = self.random.choice(shapes)
            self.add(lambda _, x: x.reshape(shape), 1, shape)

    def loop(self):
        other = self.operand(self.shape)

        def counted(backend, x):
            return lax.fori_loop(0, 3, lambda _, y: y + other(backend), x)

        def conditional(backend, x):
            def body(state):
                return 2 * state[0], state[1] + other(backend)

            return lax.while_loop(lambda state: state[0] < 8, body, (jnp.int32(1), x))[1]

        self.add(self.random.choice([counted, conditional]), 1 + 3 * LARGEST_INPUT)

    def branch(self):
        other, taken = self.operand(self.shape), self.random.random() < 0.5

        def step(backend, x):
            # A loop keeps the condition from being folded away.
            count = lax.while_loop(lambda n: n < 5, lambda n: 2 * n, jnp.int32(1))
            return lax.cond((count > 6) == taken, lambda: x + other(backend), lambda: x - 1)

        self.add(step, 1 + LARGEST_INPUT)

    def barrier(self):
        self.add(lambda _, x: lax.optimization_barrier(x))

    def hint(self):
        shape = self.shape
        layouts = [L.WG_STRIDED(shape, vec_size=v) for v in (1, 4) if prod(shape) % (128 * v) == 0]
        if len(shape) > 1:
            fitting = [
                name for name, (m, n) in TILES.items() if shape[-2] % m == shape[-1] % n == 0
            ]
            layouts += fitting + fitting[:2]
        elif shape[0] % 64 == 0:
            layouts += [L.WGMMA.reduce(0), L.WGMMA.reduce(1)]
        if layouts:
            layout = self.random.choice(layouts)
            self.add(lambda backend, x: backend.hint(x, layout))


def _kernel(chain):
    buffers = [*chain.inputs, chain.output]
    staged = [buffer for buffer in buffers if buffer.shared]
    copies = sum(buffer.shared for buffer in chain.inputs)

    def body(*refs):
        gmem, (arrived, *smem) = refs[: len(buffers)], refs[len(buffers) :]
        smem = iter(smem)
        near = [next(smem) if b.shared else ref for b, ref in zip(buffers, gmem, strict=True)]
        for buffer, source, destination in zip(chain.inputs, gmem, near, strict=False):
            if buffer.shared:
                plgpu.copy_gmem_to_smem(source, destination, arrived)
        if copies:
            plgpu.barrier_wait(arrived)
        chain.output.view(near[-1])[...] = chain.run(Pallas(chain, near[:-1]))
        if chain.output.shared:
            plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(near[-1], gmem[-1])
            plgpu.wait_smem_to_gmem(0)

    scratch = [plgpu.SMEM(b.shape, b.dtype, transforms=b.transforms) for b in staged]
    return plgpu.kernel(
        body,
        out_type=jax.ShapeDtypeStruct(chain.output.shape, chain.output.dtype),
        scratch_types=[plgpu.Barrier(num_arrivals=max(copies, 1)), *scratch],
        compiler_params=PARAMS,
    )


def generate(seed):
    chain = Chain(seed)

    def inputs():
        rng = np.random.default_rng(seed)
        draws = (rng.integers(-LARGEST_INPUT, LARGEST_INPUT + 1, b.shape) for b in chain.inputs)
        return tuple(
            jnp.asarray(a.astype(b.dtype)) for a, b in zip(draws, chain.inputs, strict=True)
        )

    def reference(*arrays):
        return chain.output.view(chain.run(Reference(chain, arrays)))

    return Case(
        HOPPER, lambda: jax.jit(_kernel(chain)), inputs, reference, "generated", tolerance=0
    )
