"""A kernel with its inputs, and its lowering for a chip that is not here."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tilesat.clients.mosaic_tpu.libtpu.calls import kernels_of, lower

F32, BF16, I32, I8 = jnp.float32, jnp.bfloat16, jnp.int32, jnp.int8
S = jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True)
class Case:
    """`build(interpret=True)` runs on a CPU, and `reference` computes the same in plain JAX."""

    build: Callable
    inputs: tuple
    reference: Callable | None = None
    data: Callable | None = None
    """From a seed to inputs, where not any numbers will do."""
    below: int | None = None
    """What the int32 inputs are under, if they are indices."""

    def lower(self, chip):
        return lower(self.build(), self.inputs, chip)

    def kernels(self, chip):
        return kernels_of(self.build(), self.inputs, chip)

    def expected(self, inputs):
        """What JAX computes on a CPU, rounding after every op as the kernel does."""
        function = self.reference or self.build(interpret=True)
        jitted = jax.jit(function, compiler_options={"xla_allow_excess_precision": False})
        return [np.asarray(array) for array in jax.tree.leaves(jitted(*inputs))]

    def outputs(self):
        return jax.tree.leaves(jax.eval_shape(self.build(), *self.inputs))

    def random_inputs(self, seed=0):
        if self.data:
            return self.data(seed)
        rng = np.random.default_rng(seed)

        def sample(x):
            if self.below and x.dtype == I32:
                return rng.integers(0, self.below, x.shape, np.int32)
            v = rng.normal(size=x.shape) * (30 if x.dtype.kind == "i" else 1)
            return v > 0 if x.dtype == bool else v.astype(x.dtype)

        return list(map(sample, self.inputs))


def whole_block(function, *inputs):
    """A function of arrays as a kernel over one block."""

    def kernel(*refs):
        values = jax.tree.leaves(function(*(ref[...] for ref in refs[: len(inputs)])))
        for ref, value in zip(refs[len(inputs) :], values, strict=True):
            ref[...] = value

    def build(interpret=False):
        shapes, name = jax.eval_shape(function, *inputs), function.__name__.strip("<>")
        return pl.pallas_call(kernel, out_shape=shapes, name=name, interpret=interpret)

    return Case(build, inputs, function)


class Cases(dict):
    def whole_block(self, *inputs):
        def register(function):
            self[function.__name__] = whole_block(function, *inputs)
            return function

        return register

    def with_refs(self, inputs, out_shape, *scratch, scalars=0, below=None):
        """Registers a kernel over refs. Its first inputs are `scalars` in scalar memory."""

        def register(kernel):
            spaces = [pltpu.SMEM] * scalars + [pltpu.VMEM] * (len(inputs) - scalars)

            def build(interpret=False):
                return pl.pallas_call(
                    kernel,
                    out_shape=out_shape,
                    in_specs=[pl.BlockSpec(memory_space=space) for space in spaces],
                    scratch_shapes=scratch,
                    interpret=interpret,
                )

            self[kernel.__name__] = Case(build, inputs, below=below)
            return kernel

        return register


def dot(a, b, contract=(1, 0)):
    dimensions = (((contract[0],), (contract[1],)), ((), ()))
    return lax.dot_general(a, b, dimensions, preferred_element_type=F32)
