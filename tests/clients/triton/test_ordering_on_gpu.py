"""Kernels that depend on the order of their own accesses, run with warps delayed unequally."""

import pytest

from testkit.harness.triton_forms import delayed, forms, ptx
from testkit.kernels.triton.hazards import hazardous
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.races import NEIGHBOURS, RACES
from testkit.oracles.ptx import launch
from tilesat.clients import Client

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.device_count(), reason="no GPU")]

ALTERNATIVES = 6


def run(case, module):
    problem = case.problem()
    case.launch(problem, delayed(case, module))
    return problem


@pytest.mark.parametrize("case", [*RACES.values(), NEIGHBOURS], ids=[*RACES, "neighbours"])
def test_a_kernel_that_leans_on_stocks_habits_is_right_in_every_alternative(case):
    for module in forms(case, ALTERNATIVES):
        run(case, module).check()


def test_the_delays_bring_out_a_missing_barrier():
    _, *others = forms(case := RACES["counter"], ALTERNATIVES)
    with pytest.raises(AssertionError, match="not equal"):
        for module in others:
            lines = [line for line in module.splitlines() if "gpu.barrier" not in line]
            run(case, "\n".join(lines)).check()


@pytest.mark.parametrize("seed", range(560))
def test_a_generated_kernel_equals_stock_in_every_alternative(seed):
    case, arguments = hazardous(seed)
    text = ptx(case, module := lowered(case))
    if any(race.across_warps for race in launch(text, arguments, grid=(2,))):
        pytest.skip("it races under stock")
    stock, *others = (run(case, form) for form in forms(case, ALTERNATIVES))
    # Triton 3.6 sometimes gives a reduction a layout that it then gets wrong.
    right = stock if Client().check(module).status == "valid" else others[0]
    right.check()
    for problem in others:
        torch.testing.assert_close(problem.outputs, right.outputs, atol=0, rtol=0)
