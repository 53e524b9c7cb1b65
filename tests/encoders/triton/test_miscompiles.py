"""The rules for layouts that Triton gets wrong, held against what its PTX computes."""

import json

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from testkit.harness.triton_forms import is_exact, outcome, ptx, rules_and_outcome, verdicts
from testkit.kernels.triton import Case
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.miscompiled import MENDED, MISCOMPILED, RIGHT, SumOfProducts, blocked
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client, LayoutConflict
from tilesat.clients import triton as hook
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("rule", MISCOMPILED)
def test_a_layout_that_computes_wrong_numbers_breaks_a_rule(rule):
    for program in MISCOMPILED[rule]:
        broken, right = rules_and_outcome(program)
        assert rule in broken and not right


@pytest.mark.parametrize("program", RIGHT)
def test_a_neighbour_that_computes_the_right_ones_breaks_none(program):
    assert rules_and_outcome(program) == ([], True)


def test_a_scan_that_would_crash_triton_is_a_conflict_that_stands():
    case = as_case(blocked("scan", [2], 0, [4], [32], [1], [0]), "kernel", blocks=1)
    with pytest.raises(LayoutConflict, match="holds one element twice") as raised:
        Client().solve(lowered(case))
    assert raised.value.result.conflict.miscompiles


@pytest.mark.parametrize("name", MENDED)
def test_a_kernel_that_stock_gets_wrong_is_mended(name):
    case = as_case(program := MENDED[name], name, blocks=2)
    assert not is_exact(program, case, lowered(case))
    assert verdicts(program, name, 1) == [True]


@pytest.mark.parametrize(("depth", "outcome"), [(4, (["dot.depth"], False)), (8, ([], True))])
def test_a_dot_breaks_a_rule_if_it_is_shallower_than_its_instruction(depth, outcome):
    assert rules_and_outcome(SumOfProducts(16, depth, 4)) == outcome


@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
def test_the_hook_takes_a_shallow_dot_off_the_matrix_units(target):
    case = as_case(MENDED["products_in_a_loop"], "kernel", blocks=1)
    assert "mma.sync" in case.compile(target).asm["ptx"]
    with hook.install(on_error="raise"):
        assert "mma.sync" not in case.compile(target).asm["ptx"]


@triton.jit
def best_of_rows(x, picks, y, z):
    rows, pair = tl.arange(0, 128)[None, :, None], tl.arange(0, 2)[None, None, :]
    table = tl.load(x + rows * 4 + tl.arange(0, 4)[None, None, :])
    picked = tl.flip(tl.gather(table, tl.load(picks + rows * 18 + pair), 2), 1)
    tl.store(y, tl.argmax(tl.argmax(tl.reshape(picked, [16, 16]), 1), 0))
    tl.store(z + rows * 2 + pair, picked)


def test_on_amd_an_exchange_is_added_if_nothing_else_mends_stocks_layouts():
    module = lowered(Case(best_of_rows, "*i32 *i32 *i32 *i64", {}, 16, target="gfx942"))
    assert Client().check(module).conflict.miscompiles
    assert Client().check(Client().solve(module).module).status == "valid"


@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_each_other_triton_is_held_to_the_faults_that_it_still_has(version):
    script = """
import json
from testkit.harness.triton_forms import rules_and_outcome
from testkit.kernels.triton.miscompiled import MISCOMPILED, RIGHT
print(json.dumps([rules_and_outcome(p) for p in sum(MISCOMPILED.values(), RIGHT)]))
"""
    outcomes = json.loads(run_with_triton(version, script))
    assert [not broken for broken, _ in outcomes] == [right for _, right in outcomes]


@gluon.jit
def shuffled_bytes(x, y):
    before: gl.constexpr = gl.DistributedLinearLayout(
        [[1], [2], [4]], [[8], [16], [32], [64], [128]], [], [], [256]
    )
    after: gl.constexpr = gl.DistributedLinearLayout(
        [[2], [1], [8]], [[4], [16], [32], [64], [128]], [], [], [256]
    )
    moved = gl.convert_layout(gl.load(x + gl.arange(0, 256, before)), after)
    gl.store(y + gl.arange(0, 256, after), moved)


def test_bytes_that_one_shuffle_would_mix_up_stop_over_in_another_layout():
    case = Case(shuffled_bytes, "*u8 *u8", {}, num_warps=1)

    def is_copied(module):
        given = [np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)]
        source, copy = outcome(ptx(case, module), given)
        return source == copy

    assert not is_copied(stock := lowered(case))
    assert is_copied(Client().solve(stock).module)
