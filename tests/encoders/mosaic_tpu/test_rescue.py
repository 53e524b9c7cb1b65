"""A rewrite computes what the op that it replaces does."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from testkit.kernels.mosaic_tpu import KERNELS, OPERATIONS, ORDINARY, limits, shipped
from testkit.kernels.mosaic_tpu.awkward import awkward
from testkit.kernels.mosaic_tpu.cases import BF16, S, whole_block
from testkit.kernels.mosaic_tpu.refused import REWRITTEN
from testkit.oracles.mosaic_tpu.verdicts import bits, is_exact
from tilesat.clients import Client
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_tpu.parsing import parse
from tilesat.encoders.mosaic_tpu.rescue import rewrite
from tilesat.encoders.mosaic_tpu.rescue.emitting import MARK
from tilesat.encoders.mosaic_tpu.rescue.foreseen import foreseen
from tilesat.encoders.mosaic_tpu.rescue.limits import suspects


def rewritten(kernel, choose=suspects):
    module = parse(kernel.bytecode, kernel.name, None)
    graph = module.graph(Limits())
    module.apply(rewrite(graph, choose(graph)))
    return module.text()


def compiled(mosaic, kernel, module, chip):
    schedule = mosaic.compile(kernel.with_module(module).call(), chip)
    assert schedule.error is None
    return schedule


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["v5e", "v6e"])
@pytest.mark.parametrize("name", limits.CASES)
def test_each_rewrite_gives_jaxs_very_numbers(mosaic, name, chip):
    case = limits.CASES[name]
    [kernel] = case.kernels(chip)
    module = rewritten(kernel)
    assert MARK in module
    assert is_exact(case, compiled(mosaic, kernel, module, chip))


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_rewriting_every_op_that_moves_elements_changes_no_bit(mosaic, name):
    def moving(graph):
        """A sum may take another order where its operand has moved."""
        sums = [op for op in graph.ops if "add" in op.attributes.get("kind", "")]
        return [op for op in graph.ops if op.index > max((s.index for s in sums), default=0)]

    case = OPERATIONS[name]
    [kernel] = case.kernels("v5e")
    ours = compiled(mosaic, kernel, rewritten(kernel, moving), "v5e")
    assert bits(case, ours) == bits(case, mosaic.compile(kernel.call(), "v5e"))


def test_an_arg_max_of_bf16_is_taken_in_32_bits(mosaic):
    case = whole_block(lambda x: jnp.argmax(x, axis=1), S((8, 128), BF16))
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(128), (8, 1)), axis=1)
    case = replace(case, data=lambda _: [shuffled.astype(BF16)])
    [kernel] = case.kernels("v6e")
    assert is_exact(case, compiled(mosaic, kernel, rewritten(kernel), "v6e"))


def test_a_store_beside_a_copy_writes_nothing_but_its_window():
    def last_store(name):
        module = rewritten(limits.CASES[name].kernels("v5e")[0])
        ops = parse(module, name, None).graph(Limits()).ops
        return [op for op in ops if op.name == "tpu.vector_store"][-1]

    assert last_store("window_beside_a_copy").operands[-1].type.element == "i1"
    assert last_store("masked_window").operands[-1].type.element == "index"


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_solve_rewrites_what_libtpu_is_recorded_to_refuse_and_says_where(name):
    result = Client().solve(REWRITTEN[name].kernels("v5e")[0].bytecode)
    [warning] = result.warnings
    assert (warning.code, result.baseline_cost) == ("rescued", None)
    assert warning.location.file.endswith("refused.py")
    assert Client().check(result.module).status == "valid"
    assert not Client().solve(result.module).warnings


@pytest.mark.parametrize("name", ["long_gathers", "joined_1d", "ragged_rolls", "bytes_arithmetic"])
def test_what_only_the_open_passes_refuse_is_neither_a_conflict_nor_rewritten(open_passes, name):
    [kernel] = limits.CASES[name].kernels("v5e")
    assert open_passes.compile(kernel.call(), "v5e").error
    result = Client().solve(kernel.bytecode)
    assert result.baseline_cost is not None and not result.warnings


@pytest.mark.slow
def test_nothing_that_libtpu_is_recorded_to_accept_is_rewritten():
    cases = (KERNELS | OPERATIONS | ORDINARY | shipped.CASES).values()
    for kernel in (kernel for case in cases for kernel in case.kernels("v5e")):
        assert not foreseen(parse(kernel.bytecode, "", None).graph(Limits())), kernel.name


@pytest.mark.parametrize("seed", range(20))
def test_a_rewritten_module_verifies_and_keeps_the_authors_lines(seed):
    def lines(module):
        ops = parse(module, "", None).graph(Limits()).ops
        return {op.location for op in ops if op.location}

    [kernel] = awkward(seed).kernels("v5e")
    assert lines(rewritten(kernel, lambda graph: graph.ops)) <= lines(kernel.bytecode)
