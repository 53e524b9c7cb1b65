"""The rules and the pins against libtpu and the open passes, and their code in the simulator."""

from functools import cache

import numpy as np
import pytest

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS
from testkit.kernels.mosaic_tpu.dumps import (
    CANONICAL,
    INFERRED,
    encode,
    predictions,
    promises,
)
from testkit.kernels.mosaic_tpu.generated import generated
from testkit.kernels.mosaic_tpu.refused import HOPELESS, RESCUED, REWRITTEN
from testkit.kernels.mosaic_tpu.sampling import module_with, sample_answers
from testkit.oracles.mosaic_tpu.differences import unexplained
from testkit.oracles.mosaic_tpu.open_passes import OpenPasses
from testkit.oracles.mosaic_tpu.verdicts import bits, run
from tilesat.clients import Client
from tilesat.encoders.ir.edits import Insert, SetOperand
from tilesat.encoders.mosaic_tpu import encoder

pytestmark = pytest.mark.slow

solve = Client().solve


@cache
def compiled(mosaic, case, chip, module=None):
    [kernel] = case.kernels(chip)
    schedule = mosaic.compile((kernel.with_module(module) if module else kernel).call(), chip)
    assert schedule.error is None
    return schedule


def assert_computes_what_jax_does(case, schedule):
    for got, want in zip(run(case, schedule), case.expected(case.random_inputs()), strict=True):
        got, want = np.float32(got), np.float32(want)
        tolerance = 1e-5 if all(x.dtype.itemsize == 4 for x in case.inputs) else 1e-2
        np.testing.assert_allclose(got, want, atol=tolerance * np.abs(want).max(), equal_nan=False)


def assert_in_effect(mosaic, schedule):
    promised = promises(schedule.stages[INFERRED])
    assert promised
    assert unexplained(promised, mosaic) == []


def assert_any_answer_is_honoured_and_exact(mosaic, case, chip, samples):
    stock, source = compiled(mosaic, case, chip), case.kernels(chip)[0].bytecode
    predicted = predictions(stock.stages[CANONICAL], stock.stages[INFERRED], chip)
    assert unexplained(predicted, mosaic) == []
    encoding, wanted = encode(source, chip), bits(case, stock)
    others = [module_with(source, encoding, a) for a in sample_answers(encoding, samples)]
    for module in (solve(source, chip).module, *others):
        pinned = compiled(mosaic, case, chip, module)
        assert_in_effect(mosaic, pinned)
        assert bits(case, pinned) == wanted


@pytest.mark.parametrize("name", KERNELS)
def test_the_simulator_computes_what_jax_does(mosaic, name):
    assert_computes_what_jax_does(KERNELS[name], compiled(mosaic, KERNELS[name], "v5e"))


def test_the_simulator_sees_the_wrong_numbers_of_a_relabelled_value(mosaic):
    case = KERNELS["td_error"]
    source = case.kernels("v5e")[0].bytecode
    encoding = encode(source, "v5e")
    product = next(op for op in encoding.graph.ops if op.name == "arith.mulf")
    value, new = product.operands[0], len(encoding.graph.values)
    layouts = dict.fromkeys(("in_layout", "out_layout"), '[#mosaic_tc.vpad<"32,{2,0},(8,128)">]')
    module = encoder.parse(source, "relabelled", None)
    module.apply(
        [
            Insert(
                product.index, 0, "tpu.assume_layout", [value.id], {new: value.type.text}, layouts
            ),
            SetOperand(product.index, 0, new),
        ]
    )
    [wrong] = run(case, compiled(mosaic, case, "v5e", module.text()))
    [right] = run(case, compiled(mosaic, case, "v5e"))
    assert (wrong != right).mean() > 0.9


@pytest.mark.parametrize("name", ["transpose_add", "attention"])
def test_layouts_drawn_by_lot_are_honoured_and_change_no_bit(mosaic, name):
    assert_any_answer_is_honoured_and_exact(mosaic, KERNELS[name], "v5e", 1)


@pytest.mark.parametrize(("number", "name"), list(enumerate(OPERATIONS)))
def test_each_rule_agrees_with_mosaic(mosaic, number, name):
    chip = ("v5e", "v6e", "v5e", "v7x")[number % 4]
    assert_any_answer_is_honoured_and_exact(mosaic, OPERATIONS[name], chip, 1 - number % 2)


@pytest.mark.parametrize("seed", range(5))
def test_kernels_drawn_by_lot_agree_with_mosaic(mosaic, seed):
    chip = ("v5e", "v6e", "v7x", "v4", "v5p")[seed]
    assert_any_answer_is_honoured_and_exact(mosaic, generated(seed), chip, 0)


@pytest.mark.parametrize("name", ["row_col_stats", "td_error", "matmul"])
def test_a_canonical_dump_solves_to_a_module_that_compiles(mosaic, name):
    case = KERNELS[name]
    stock = compiled(mosaic, case, "v5e")
    result = solve(stock.stages[CANONICAL], "v5e")
    pinned = compiled(mosaic, case, "v5e", result.module)
    assert_in_effect(mosaic, pinned)
    if not isinstance(mosaic, OpenPasses):
        assert (pinned.bundles < stock.bundles) == (result.cost < result.baseline_cost)
    assert bits(case, pinned) == bits(case, stock)


@pytest.mark.parametrize("form", ["emitted", "canonical"])
def test_mosaic_honours_our_tiling_of_scratch(mosaic, form):
    case = RESCUED["sliding_window"]
    [kernel] = case.kernels("v5e")
    dump = mosaic.compile(kernel.call(), "v5e").stages[CANONICAL]
    module = solve(kernel.bytecode if form == "emitted" else dump).module
    pinned = compiled(mosaic, case, "v5e", module)
    assert "memref<16x256xf32, #tpu.tiled<(1,128),[2,1]>" in pinned.stages[INFERRED]
    assert_computes_what_jax_does(case, pinned)


@pytest.mark.parametrize("name", RESCUED | REWRITTEN)
def test_a_kernel_that_stock_refuses_compiles_and_is_right(mosaic, name):
    case = (RESCUED | REWRITTEN)[name]
    [kernel] = case.kernels("v5e")
    assert mosaic.compile(kernel.call(), "v5e").error
    result = solve(kernel.bytecode)
    assert result.baseline_cost is None
    assert {warning.code for warning in result.warnings} == {"rescued"}
    pinned = compiled(mosaic, case, "v5e", result.module)
    assert_computes_what_jax_does(case, pinned)


@pytest.mark.parametrize("name", HOPELESS)
def test_mosaic_refuses_what_we_call_a_conflict(mosaic, name):
    [kernel] = HOPELESS[name].kernels("v5e")
    assert "Mosaic failed to compile" in mosaic.compile(kernel.call(), "v5e").error
