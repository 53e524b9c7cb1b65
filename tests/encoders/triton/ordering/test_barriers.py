"""The ordering rule, held against the accesses that each thread makes in the compiled PTX."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl

from testkit.harness.triton_forms import forms, ptx
from testkit.kernels.triton.case import Case
from testkit.kernels.triton.hazards import hazardous
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.races import RACES
from testkit.oracles.ptx import launch
from tilesat.clients import Client


def races(text, arguments):
    return launch(text, arguments, grid=(1,))


def without_barriers(module):
    return re.sub(r'.*"gpu.barrier".*', "", module)


@pytest.mark.parametrize("name", RACES)
def test_a_kernel_that_leans_on_a_reductions_barrier_gets_one_of_its_own(name):
    case, (x, y, other) = RACES[name], np.zeros((3, 1024), np.float32)
    arguments = x, y, y if name == "matvec" else other
    stock, *others = forms(case, 8)
    assert others
    assert not any(races(ptx(case, module), arguments) for module in [stock, *others])
    assert any(races(ptx(case, without_barriers(module)), arguments) for module in others)


@pytest.mark.parametrize("seed", [2, 17, 24, 31, 36, 38, 41, 42, 43, 47, 48, 49, 56, 58])
def test_no_alternative_of_a_generated_kernel_races_where_stock_does_not(seed):
    case, arguments = hazardous(seed)
    stock, *others = forms(case, 3)
    allowed = races(ptx(case, stock), arguments)
    assert others and not any(race.across_warps for race in allowed)
    for module in others:
        assert races(ptx(case, module), arguments) <= allowed


@triton.jit
def centre(x, y, SHIFT: tl.constexpr):
    r, c = tl.arange(0, 4)[:, None], tl.arange(0, 256)[None, :]
    tile = tl.load(x + tl.program_id(0) * 1024 + r * 256 + c).to(tl.float32)
    tl.store(x + tl.program_id(0) * 1024 + r * 256 + c + SHIFT, tile - tl.sum(tile, 0)[None, :])


@pytest.mark.parametrize(("shift", "barriers"), [(0, 0), (16, 1)])
def test_an_update_in_place_needs_no_barrier_but_a_shifted_one_does(shift, barriers):
    result = Client().solve(lowered(Case(centre, "*fp16 *fp16", {"SHIFT": shift})), alternatives=4)
    best = min(result.alternatives, key=lambda answer: answer.cost)
    assert not best.stock
    assert best.module.count('"gpu.barrier"') == barriers
