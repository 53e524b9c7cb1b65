"""Kernels that went through the hook, run on an H100 or H200 against their references."""

import multiprocessing
from importlib.util import find_spec

import pytest
import triton
import triton.language as tl

from testkit.kernels.triton import CASES
from testkit.kernels.triton.generated import generated
from testkit.kernels.triton.gluon_inference import CONFLICTING, SOLVABLE
from tilesat.clients import triton as hook

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="needs torch")]

RUNNABLE = [name for name, case in (CASES | SOLVABLE).items() if case.build]
GENERATED = 200


def case_of(name):
    return generated(name) if isinstance(name, int) else (CASES | SOLVABLE)[name]


def compiled(name):
    with hook.install(on_error="raise"):
        return case_of(name).compile()


def compile_ahead(name):
    from triton.backends.nvidia.driver import CudaLauncher

    kernel = compiled(name)
    CudaLauncher(kernel.src, kernel.metadata)


@pytest.fixture(scope="module", autouse=True)
def torch():
    import torch

    if not torch.cuda.device_count():
        pytest.skip("needs a GPU")
    names, fork = [*RUNNABLE, *range(GENERATED)], multiprocessing.get_context("fork")
    count = fork.cpu_count()
    shares = [names[n::count] for n in range(count)]
    workers = [fork.Process(target=lambda s=s: list(map(compile_ahead, s))) for s in shares]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    return torch


@pytest.mark.parametrize("name", [*RUNNABLE, *range(GENERATED)])
def test_a_solved_kernel_matches_its_reference(name):
    case = case_of(name)
    problem = case.problem()
    case.launch(problem, compiled(name))
    problem.check()


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
def test_a_repaired_kernel_matches_its_reference():
    with hook.install(on_error="raise", repair=True):
        CONFLICTING.launch(problem := CONFLICTING.problem())
    problem.check()


def test_a_reswizzled_kernel_matches_its_reference():
    case = CASES["gluon_staged"]
    problem = case.problem()
    with hook.install(on_error="raise", reswizzle=True):
        assert "maxPhase = 1," not in case.launch(problem).asm["ttgir"]
    problem.check()


def test_a_kernel_that_ran_before_the_hook_is_solved_under_it_and_not_after():
    case = CASES["layernorm_bwd"]
    before = case.launch(case.problem())
    with hook.install(on_error="raise"):
        during = case.launch(problem := case.problem())
    problem.check()
    assert "tilesat.triton" in during.asm["ttgir"]
    assert case.launch(case.problem()) is before is not during


@triton.jit
def accumulate(total, x, R: tl.constexpr, C: tl.constexpr):
    r = tl.program_id(0) * R + tl.arange(0, R)
    tl.atomic_add(total + tl.arange(0, C), tl.sum(tl.load(x + r[:, None] * C + tl.arange(0, C)), 0))


def test_tuning_leaves_the_result_of_one_launch(torch):
    tuned = hook.tune(restore_value=["total"], alternatives=3, on_error="raise")(accumulate)
    x, total = torch.ones(4096, 256, device="cuda"), torch.ones(256, device="cuda")
    tuned[(256,)](total, x, R=16, C=256)
    assert total.tolist() == [4097] * 256
    assert len(tuned.timings) == 3
    assert sum(timing.stock for timing in tuned.timings) == 1
