"""What our answers compute, on an emulator of their PTX, beside the kernels' source on numpy."""

import json

import pytest

from testkit.harness.triton_forms import verdicts
from testkit.kernels.triton.generated import Program
from testkit.kernels.triton.irregular import Irregular
from testkit.kernels.triton.staged import Staged
from testkit.kernels.triton.versions import run_with_triton
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(6))
def test_a_generated_kernel_is_exact_in_its_best_answers(seed):
    assert set(verdicts(Program(seed, large=False), f"generated_{seed}", 2)) == {True}


@pytest.mark.parametrize("seed", range(6))
def test_an_irregular_kernel_is_exact_in_its_best_answers(seed):
    assert set(verdicts(Irregular(seed), f"irregular_{seed}", 3)) == {True}


@pytest.mark.parametrize("seed", [32, 81, 146, 163, 246, 247, 297, 340, 436])
def test_open_layouts_avoid_those_that_triton_gets_wrong(seed):
    assert set(verdicts(Irregular(seed, gluon=True), f"open_{seed}", 4)) == {True}


@pytest.mark.parametrize("seed", [*range(6), 11, 12])
def test_shared_memory_and_written_layouts_are_exact_beside_open_ones(seed):
    assert set(verdicts(Staged(seed), f"staged_{seed}", 2, reswizzle=seed % 2 == 1)) == {True}


@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_answers_are_exact_on_each_other_triton(version):
    script = """
import json
from testkit.harness.triton_forms import verdicts
from testkit.kernels.triton.irregular import Irregular
kernels = [(seed, gluon) for seed in range(20, 23) for gluon in (False, True)]
print(json.dumps([v for kernel in kernels for v in verdicts(Irregular(*kernel), "kernel", 2)]))
"""
    assert set(json.loads(run_with_triton(version, script))) == {True}
