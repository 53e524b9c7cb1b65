"""Seeded random kernels with one to three warpgroups, dynamic offsets and atomics.

Each warpgroup of each block runs the generator's chain on inputs and buffers of its own. The output
is updated in place: with atomics, by all the warpgroups of a block at overlapping windows.
"""

from math import prod
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from .cases import HOPPER, PARAMS, Case, bf16, f16, f32, i32
from .generator import LARGEST_INPUT, Chain, Pallas, Reference

STEPS = 4
"""A dynamic offset is 0, 1, 2 or 3 times its stride."""
ALIGNED = 16
"""Elements that suit any layout that a hint or the tensor cores can ask for."""
SMEM_BYTES = 96 << 10
ATOMICS = {
    f32: ["add"],
    bf16: ["add", "add", "max"],
    f16: ["add", "add", "min"],
    i32: ["add", "xor"],
}
"""JAX takes the maximum of integers as unsigned, in any layout."""
COMBINE = {"add": np.add, "max": np.maximum, "min": np.minimum, "xor": np.bitwise_xor}


class Shift(NamedTuple):
    """A window's start along an axis. The kernel reads it, in units of `shown`, from an input."""

    axis: int
    stride: int
    shown: int
    vouched: bool

    def grown(self, shape):
        extra = -(-self.stride * (STEPS - 1) // ALIGNED) * ALIGNED
        return tuple(n + extra * (a == self.axis) for a, n in enumerate(shape))

    def of_ref(self, ref, shape, number):
        start = self.shown * number
        start = pl.multiple_of(start, self.stride) if self.vouched else start
        return ref.at[(*[slice(None)] * self.axis, pl.ds(start, shape[self.axis]))]

    def index(self, shape, number):
        start = self.shown * int(number)
        return (*[slice(None)] * self.axis, slice(start, start + shape[self.axis]))


class Team(Chain):
    def __init__(self, seed):
        self.warpgroups, self.is_tied, self.matrices = 1 + seed % 3, False, []
        super().__init__(seed)
        self.atomic = None
        if self.random.random() < 0.5 and prod(self.shape) % 256 == 0 and self.shape[-1] % 2 == 0:
            self.atomic = self.random.choice(ATOMICS[self.dtype])
            self.add(lambda _, x: x, 1 + self.warpgroups)
        self.output = self.output._replace(shape=self.shape, transposed=False, transforms=())
        self.shifts = [self.shift(buffer) for buffer in self.inputs]
        # An atomic moves whole words.
        self.shifts.append(self.shift(self.output, 2 if self.atomic and self.dtype != f32 else 1))
        self.inputs = list(self.within_shared_memory())

    def moves(self):
        return [*super().moves(), self.centre, self.scale, self.take_turns, self.single]

    def hint(self):
        self.is_tied = True
        super().hint()

    def matrix(self, shape, transposed=False):
        self.is_tied = True
        self.matrices.append(len(self.inputs))
        return super().matrix(shape, transposed)

    def take_turns(self):
        """One warpgroup alone takes a sum or a maximum, and the others another."""
        chosen = self.random.randrange(self.warpgroups)
        (first, growth), (second, more) = self.reduction(None), self.reduction(None)

        def step(backend, x):
            is_chosen = backend.warpgroup == chosen
            return lax.cond(is_chosen, lambda: x - first(x), lambda: x + second(x))

        self.add(step, 1 + max(growth, more))

    def single(self):
        index = tuple(map(self.random.randrange, self.shape))
        self.add(lambda _, x: x - x[index], 2)

    def shift(self, buffer, least=1):
        """Where the kernel dictates a layout, an offset that does not suit it is the kernel's own
        fault. It is then aligned, though the kernel need not show that."""
        is_matrix = any(buffer is self.inputs[n] for n in self.matrices)
        if is_matrix or buffer.window or buffer.transforms or self.random.random() < 0.4:
            return None
        rank = len(buffer.shape)
        axis = self.random.choice([rank - 1, self.random.randrange(rank)])
        stride = ALIGNED if self.is_tied else least * self.random.choice([1, 1, 2, 4, 8])
        return Shift(axis, stride, self.random.choice([1, stride]), self.random.random() < 0.25)

    def stored(self, number):
        shape, shift = [*self.inputs, self.output][number].shape, self.shifts[number]
        return shift.grown(shape) if shift else shape

    def within_shared_memory(self):
        """TMA needs each warpgroup's part to start at a multiple of 128 bytes."""
        left = SMEM_BYTES
        for number, buffer in enumerate(self.inputs):
            shape = self.stored(number)
            size = prod(shape) * np.dtype(buffer.dtype).itemsize
            fits = size % 128 == 0 and max(shape) <= 256 and size * self.warpgroups <= left
            if number in self.matrices or (buffer.shared and fits):
                left -= size * self.warpgroups
                yield buffer
            else:
                yield buffer._replace(shared=False, transforms=())


def _kernel(team, blocks):
    count, groups = len(team.inputs), team.warpgroups
    copies = sum(buffer.shared for buffer in team.inputs)

    def body(starts, *refs):
        gmem, output, (arrived, *smem) = refs[:count], refs[count], refs[count + 1 :]
        block, warpgroup = lax.axis_index("block"), lax.axis_index("warpgroup")
        me, smem = block * groups + warpgroup, iter(smem)

        def shifted(number, ref, shape):
            shift = team.shifts[number]
            return shift.of_ref(ref, shape, starts[me, number]) if shift else ref

        near = []
        for number, (buffer, whole) in enumerate(zip(team.inputs, gmem, strict=True)):
            ref = next(smem).at[warpgroup] if buffer.shared else whole.at[me]
            if buffer.shared:
                plgpu.copy_gmem_to_smem(whole.at[me], ref, arrived.at[warpgroup])
            near.append(shifted(number, ref, buffer.shape))
        if copies:
            plgpu.barrier_wait(arrived.at[warpgroup])
        backend = Pallas(team, near)
        backend.warpgroup = warpgroup
        value = team.run(backend)
        window = shifted(count, output.at[block if team.atomic else me], team.shape)
        if team.atomic:
            getattr(plgpu, f"atomic_{team.atomic}")(window, value)
        else:
            window[...] = value

    scratch = [
        plgpu.SMEM((groups, *team.stored(number)), b.dtype, transforms=b.transforms)
        for number, b in enumerate(team.inputs)
        if b.shared
    ]
    kernel = plgpu.kernel(
        body,
        out_type=(),
        grid=(blocks,),
        grid_names=("block",),
        num_threads=groups,
        thread_name="warpgroup",
        scratch_types=[plgpu.Barrier(num_arrivals=max(copies, 1), num_barriers=groups), *scratch],
        compiler_params=PARAMS,
    )

    def in_place(*arrays):
        output = jax.new_ref(arrays[-1])
        kernel(*arrays[:-1], output)
        return jax.freeze(output)

    return jax.jit(in_place)


class InPlace(Case):
    """Its last input is what the output holds at first, and its reference is not traced."""

    def expected(self, inputs):
        with jax.default_device(jax.devices("cpu")[0]):
            return self.reference(*map(np.asarray, inputs))


def generate_team(seed, blocks=1):
    team = Team(seed)
    units, count = blocks * team.warpgroups, len(team.inputs)

    def inputs():
        rng = np.random.default_rng(seed)

        def drawn(rows, number, dtype):
            shape = (rows, *team.stored(number))
            return rng.integers(-LARGEST_INPUT, LARGEST_INPUT + 1, shape).astype(dtype)

        scales = [shift.stride // shift.shown if shift else 0 for shift in team.shifts]
        starts = (rng.integers(0, STEPS, (units, count + 1)) * scales).astype(np.int32)
        arrays = [drawn(units, number, b.dtype) for number, b in enumerate(team.inputs)]
        return starts, *arrays, drawn(blocks if team.atomic else units, count, team.dtype)

    @jax.jit
    def chain(warpgroup, *arrays):
        backend = Reference(team, arrays)
        backend.warpgroup = warpgroup
        return team.run(backend)

    def reference(starts, *arrays):
        output = arrays[-1].copy()
        for me in range(units):
            block, warpgroup = divmod(me, team.warpgroups)
            *windows, written = (
                shift.index(buffer.shape, start) if shift else ()
                for buffer, shift, start in zip(
                    [*team.inputs, team.output], team.shifts, starts[me], strict=True
                )
            )
            parts = (array[me][window] for array, window in zip(arrays, windows, strict=False))
            value = np.asarray(chain(warpgroup, *parts))
            place = (block if team.atomic else me, *written)
            output[place] = COMBINE[team.atomic](output[place], value) if team.atomic else value
        return output

    return InPlace(
        HOPPER, lambda: _kernel(team, blocks), inputs, reference, "generated", tolerance=0
    )
