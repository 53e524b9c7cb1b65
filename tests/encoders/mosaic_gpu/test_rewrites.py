"""Kernels written as NumPy. test_emulated.py has what they compute."""

import re
from functools import cache

import jax
import jax.numpy as jnp
import pytest

from testkit.kernels.mosaic_gpu.generator import generate
from testkit.kernels.mosaic_gpu.lowering import lower, lower_annotated, modules_of, without_casts
from testkit.kernels.mosaic_gpu.numpy_style import FORMULAS, Formula, Input
from tilesat.clients import Client, LayoutConflict, mosaic_gpu
from tilesat.encoders.mosaic_gpu.encoder import parse


def text_of(formula, staged=False):
    (text,) = modules_of(formula.kernel(4, staged), formula.specs(4))
    return text


@cache
def module(name):
    return text_of(FORMULAS[name])


@pytest.mark.slow
@pytest.mark.filterwarnings("error::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize("name", FORMULAS)
def test_a_kernel_with_no_hints_lowers_with_no_repair(name):
    with mosaic_gpu.install(on_error="raise") as hook:
        lower(FORMULAS[name].kernel(4), FORMULAS[name].specs(4))
    (result,) = hook.results
    report = Client().check(result.module)
    assert (result.status, report.status, report.cost) == ("optimal", "valid", result.cost)


@pytest.mark.parametrize("name", ["rms_norm", "rms_norm_of_one_row", "head_norm", "rotary_halves"])
def test_blocks_that_come_through_shared_memory_lower_too(name):
    assert lower_annotated(Client().solve(text_of(FORMULAS[name], staged=True)).module)


@pytest.mark.parametrize("name", ["softmax", "group_norm", "subtract_column_means"])
def test_no_transfer_wastes_a_sector_and_z3_is_credited(name):
    result = Client().solve(module(name), view=True)
    assert "gmem.uncoalesced" not in {charge.rule for charge in result.view.charges}
    assert result.stats["z3_calls"] > 0


@pytest.mark.parametrize("name", ["group_norm", "causal_softmax", "hadamard_of_four"])
def test_the_edits_turn_the_module_that_was_sent_into_the_answer(name):
    for _ in ("solved", "cached"):
        result, given = Client().solve(module(name), edits=True), parse(module(name), "", None)
        given.apply(result.edits)
        assert given.text() == result.module


def test_every_new_op_has_a_line_of_the_kernel():
    view = Client().solve(module("quantise_blocks"), view=True).view
    reductions = [op for op in view.ops if op.name == "vector.multi_reduction"]
    assert len(reductions) == 2 and "shape_cast" not in view.ir
    assert {op.location.line for op in reductions} == {
        FORMULAS["quantise_blocks"].function.__code__.co_firstlineno + 3
    }


def test_one_iota_can_be_a_row_and_a_column():
    def triangle(x):
        at = jnp.arange(32) + 1
        return jnp.where(at[:, None] >= at[None, :], x, 0)

    result = Client().solve(text_of(Formula(triangle, (Input((32, 32)),))), repair=False)
    assert lower_annotated(result.module)


@pytest.mark.parametrize("shape", [(257,), (2, 1001)])
def test_hints_for_a_size_that_threads_cannot_share_name_a_padding_that_solves(shape):
    def centre(x):
        return x - x.max(-1, keepdims=True)

    with pytest.raises(LayoutConflict) as raised:
        Client().hints(text_of(Formula(centre, (Input(shape),))))
    padded = re.search(r"fix: pad .* to ([\dx]+),", str(raised.value))[1].split("x")
    assert Client().solve(text_of(Formula(centre, (Input(tuple(map(int, padded))),)))).cost


@pytest.mark.parametrize("seed", range(0, 40, 10))
def test_every_generated_kernel_solves_once_its_casts_are_removed(seed):
    for case in map(generate, range(seed, seed + 10)):
        with without_casts():
            (text,) = modules_of(case.build(), jax.eval_shape(case.inputs))
        assert lower_annotated(Client().solve(text).module)


@pytest.mark.parametrize(
    ("seed", "op"),
    [(1137, "memref.expand_shape"), (1088, "vector.multi_reduction")],
    ids=["a row of a reference is split", "a slice is a reduction with no scratch memory"],
)
def test_the_lowering_takes_the_ops_that_a_rewrite_adds(seed, op):
    case = generate(seed)
    (text,) = modules_of(case.build(), jax.eval_shape(case.inputs))
    answer = Client().solve(text).module
    assert answer.count(op) > text.count(op)
    assert lower_annotated(answer)
