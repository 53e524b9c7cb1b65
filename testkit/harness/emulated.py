"""Solves Pallas kernels and runs them on the emulator, with small integers, which are exact."""

import jax
import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.kernels.mosaic_gpu.cases import f32
from testkit.kernels.mosaic_gpu.indexing import drawn
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, modules_of
from testkit.oracles.mosaic_gpu import emulate
from tilesat.clients import Client


def assert_exact(kernel, arguments, wanted):
    (text,) = modules_of(kernel, arguments)
    result = Client().solve(text, repair=False, cache=False)
    results = emulate(lower_annotated(result.module), arguments, wanted)
    for got, right in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(got, right)
    return result


def solved(formula, staged=False):
    arguments = drawn(formula.specs(2))
    return assert_exact(formula.kernel(2, staged), arguments, formula.reference(2)(*arguments))


def kernel_of(body, like, **options):
    out_type = jax.ShapeDtypeStruct(like.shape, like.dtype)
    return jax.jit(plgpu.kernel(body, out_type=out_type, **options))


def numbers(*shape):
    return drawn([jax.ShapeDtypeStruct(shape, f32)])[0]
