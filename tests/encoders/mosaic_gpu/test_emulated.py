"""What solved kernels compute, with no GPU. The first tests show that the emulator can tell."""

import re

import jax
import numpy as np
import pytest

from testkit.kernels.mosaic_gpu import CASES, HOPPER, REPAIRABLE, solvable
from testkit.kernels.mosaic_gpu.generator import generate
from testkit.kernels.mosaic_gpu.lowering import lower_annotated, module_of, modules_of, stock_answer
from testkit.kernels.mosaic_gpu.numpy_style import FORMULAS
from testkit.oracles.mosaic_gpu import Fault, emulate
from tilesat.clients import Client

pytestmark = pytest.mark.slow

# The emulator multiplies only 16-bit floats.
BEYOND = {"fp8_scaled_matmul", "int8_matmul", "chained_int8"}


def is_right(case, lowered):
    inputs = case.inputs()
    expected = case.expected(inputs).astype(np.float32)
    (actual,) = emulate(lowered, inputs, [jax.eval_shape(case.build(), *inputs)])
    return np.allclose(actual.astype(np.float32), expected, case.tolerance, case.tolerance)


@pytest.mark.parametrize(
    ("name", "mended"),
    [("barrier_on_halves", jax.__version_info__ >= (0, 12, 2)), ("iota_across_rows", False)],
)
def test_stock_layouts_that_are_wrong_on_the_gpu_are_wrong_here_and_check_says_so(name, mended):
    """A module that names no release of JAX must be right on all of them."""
    answer = stock_answer(module_of(name))
    assert is_right(CASES[name], lower_annotated(answer)) == mended
    assert Client().check(answer).conflict.miscompiles


@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="its lowering refuses these layouts")
def test_stock_layouts_that_trap_on_the_gpu_trap_here():
    lowered = lower_annotated(stock_answer(module_of("misaligned_tiles")))
    with pytest.raises(Fault, match="not aligned"):
        is_right(CASES["misaligned_tiles"], lowered)


def test_a_repair_without_its_barriers_is_a_race():
    lowered = lower_annotated(Client().solve(module_of("strided_reduction"), repair=True).module)
    with pytest.raises(Fault, match="no barrier"):
        is_right(CASES["strided_reduction"], re.sub(r"bar\.sync[^;]*", "fence", lowered))


@pytest.mark.parametrize("name", [n for n in solvable(HOPPER) + REPAIRABLE if n not in BEYOND])
def test_a_solved_kernel_matches_its_reference(name):
    answer = Client().solve(module_of(name), repair=name in REPAIRABLE or None).module
    assert is_right(CASES[name], lower_annotated(answer))


def drawn(spec, seed):
    """As `Formula.arguments` does, which would compile for each shape."""
    rng, whole = np.random.default_rng(seed), np.issubdtype(spec.dtype, np.integer)
    numbers = rng.integers(0, 100, spec.shape) if whole else rng.standard_normal(spec.shape)
    return numbers.astype(spec.dtype)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_kernel_written_as_numpy_matches_xla(name):
    formula = FORMULAS[name]
    arguments = [drawn(spec, seed) for seed, spec in enumerate(formula.specs(2))]
    (text,) = modules_of(formula.kernel(2), arguments)
    wanted = formula.reference(2)(*arguments)
    results = emulate(lower_annotated(Client().solve(text).module), arguments, wanted)
    assert formula.error(results, wanted) <= 1


@pytest.mark.parametrize("seed", range(24))
def test_a_generated_kernel_is_exact(seed):
    case = generate(seed)
    (text,) = modules_of(case.build(), jax.eval_shape(case.inputs))
    assert is_right(case, lower_annotated(Client().solve(text, repair=True).module))
