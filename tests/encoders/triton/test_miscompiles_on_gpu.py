"""The emulator's verdicts on the layouts that Triton gets wrong, held against a GPU."""

import numpy as np
import pytest

from testkit.harness.triton_verdicts import faults
from testkit.kernels.triton import believed
from testkit.kernels.triton.emulator import emulate
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.irregular import Irregular
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.miscompiled import MENDED, MISCOMPILED, RIGHT
from tilesat.clients import Client
from tilesat.clients import triton as hook

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.device_count(), reason="no GPU")]


def is_exact(program, case, blocks):
    expected = program.arrays(blocks)
    found = [torch.tensor(array, device="cuda") for array in expected]
    emulate(program.source("kernel"), "kernel", blocks, program.arguments(expected))
    case.compile()[blocks, 1, 1](*program.arguments(found))
    return all(map(np.array_equal, (array.cpu().numpy() for array in found), expected))


@pytest.mark.parametrize("program", sum(MISCOMPILED.values(), RIGHT))
def test_a_written_layout_computes_the_right_numbers_unless_it_breaks_a_rule(program):
    case = as_case(program, "kernel", blocks=1)
    assert is_exact(program, case, 1) == (not Client().check(lowered(case)).conflict)


@pytest.mark.parametrize("name", MENDED)
def test_a_kernel_that_stock_gets_wrong_is_mended(name):
    case = as_case(program := MENDED[name], name, blocks=2)
    assert not is_exact(program, case, 2)
    with hook.install(on_error="raise"):
        assert is_exact(program, case, 2)


@pytest.mark.parametrize("seed", range(100))
def test_an_irregular_kernel_computes_what_its_source_does(seed):
    case = as_case(program := Irregular(seed), f"irregular_{seed}", blocks=2)
    try:
        lowered(case)
    except RuntimeError:
        pytest.skip("Triton fails on it before tilesat sees it")
    with hook.install(on_error="raise"):
        assert is_exact(program, case, 2)


@pytest.mark.filterwarnings("ignore:tilesat")
@pytest.mark.parametrize("name", believed.ALL)
def test_a_kernel_of_which_triton_believes_too_much_is_right(name):
    kernel = believed.ALL[name]
    arrays = [torch.tensor(array, device="cuda") for array in kernel.arrays()]
    with hook.install(on_error="raise"):
        kernel.case.compile()[1, 1, 1](*arrays, kernel.n)
    assert kernel.is_right(arrays[2].cpu().numpy())


@pytest.mark.parametrize("seed", [20122, 22495, 23082, 25243, 28422, 30895, 36739, 40483, 59019])
def test_a_generated_kernel_that_meets_a_rare_fault_is_right(seed):
    assert not faults(seed, gpu=True)
