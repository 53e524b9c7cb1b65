"""The rules for narrow elements and small tiles, on a chip that computes in bf16 and one that does
not, held against what Mosaic infers."""

import re

import jax.numpy as jnp
import pytest
from jax.experimental.pallas import tpu as pltpu

from testkit.kernels.mosaic_tpu.cases import BF16, F32, I8, I32, S, whole_block
from testkit.kernels.mosaic_tpu.dumps import CANONICAL, INFERRED, encode, predictions

I16 = jnp.int16
KERNELS = {
    "narrowed": (lambda x: x.astype(BF16), S((32, 128), F32)),
    "narrowed, then used": (lambda x: x.astype(I16) | 1, S((32, 128), I32)),
    "narrowed by lot": (
        lambda x, bits: pltpu.stochastic_round(x, bits, target_dtype=BF16),
        S((32, 128), F32),
        S((32, 128), jnp.uint32),
    ),
    "short tiles widened": (lambda x: x.astype(F32), S((4, 256), BF16)),
    "packed maximum": (lambda x: x.max(axis=0, keepdims=True), S((32, 128), BF16)),
    "wider mask": (lambda x, y: jnp.where(x > 0, y, -y), S((32, 128), F32), S((32, 128), BF16)),
    "rows in pairs": (lambda x: x.reshape(4, 2, 128), S((8, 128), BF16)),
    "rows of three tiles": (lambda x: x.reshape(8, 384), S((24, 128), F32)),
    "one of some columns": (lambda x: x.sum(axis=2)[1], S((3, 8, 256), F32)),
    "equal rows": (lambda x: jnp.broadcast_to(x.sum(axis=0), x.shape), S((8, 128), F32)),
}


def kernel_and_dumps(mosaic, chip, function, *inputs):
    [kernel] = whole_block(function, *inputs).kernels(chip)
    schedule = mosaic.compile(kernel.call(), chip)
    assert schedule.error is None
    return kernel, schedule.stages[CANONICAL], schedule.stages[INFERRED]


def taken_by_mosaic(inferred, op):
    """The layout of the first vector that the op takes."""
    return re.search(rf'{op}.*in_layout = \[[^\]]*?"(\d[^"]*)"', inferred)[1]


def our_plan(module, chip, op):
    encoding = encode(module, chip)
    return next(encoding.stock.plans[s] for s in encoding.flow.steps if s.op.name.endswith(op))


@pytest.mark.parametrize("chip", ["v5e", "v6e"])
@pytest.mark.parametrize("name", KERNELS)
def test_each_op_takes_and_gives_the_layouts_that_mosaic_infers(open_passes, name, chip):
    _, *dumps = kernel_and_dumps(open_passes, chip, *KERNELS[name])
    predicted = [*predictions(*dumps, chip), *predictions(*dumps, chip, operands=True)]
    assert predicted and [each for each in predicted if each[1] != each[2]] == []
    stored = our_plan(dumps[0], chip, "store").operands[0]
    assert str(stored) == taken_by_mosaic(dumps[1], "store")


@pytest.mark.parametrize("rows", [4, 8])
def test_a_cast_through_32_bits_begins_and_ends_as_mosaics_three_casts_do(open_passes, rows):
    cast = lambda x: x.astype(BF16), S((rows, 128), I8)
    kernel, _, inferred = kernel_and_dumps(open_passes, "v5e", *cast)
    plan = our_plan(kernel.bytecode, "v5e", "sitofp")
    assert str(plan.operands[0]) == taken_by_mosaic(inferred, "extsi")
    assert str(plan.result) == re.search(r'truncf.*out_layout = \[[^"]*"([^"]*)', inferred)[1]


def test_rounding_by_lot_takes_its_random_bits_as_mosaic_does(open_passes):
    kernel, _, inferred = kernel_and_dumps(open_passes, "v5e", *KERNELS["narrowed by lot"])
    taken = re.search(r"stochastic_convert.*in_layout = \[(.*?)\]", inferred)[1]
    plan = our_plan(kernel.bytecode, "v5e", "stochastic_convert")
    assert list(map(str, plan.operands)) == re.findall('"(.*?)"', taken)
