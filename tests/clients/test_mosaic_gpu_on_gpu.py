"""Solved kernels compute their references on a Hopper GPU, by way of a running server."""

import jax
import numpy as np
import pytest

from testkit.kernels.mosaic_gpu import CASES, HOPPER, REPAIRABLE, names_in, solvable
from testkit.kernels.mosaic_gpu.generator import generate
from testkit.kernels.mosaic_gpu.hazards import HAZARDS
from testkit.kernels.mosaic_gpu.indexing import INDEXING, drawn, formula_of
from testkit.kernels.mosaic_gpu.lowering import without_casts
from testkit.kernels.mosaic_gpu.numpy_style import FORMULAS
from testkit.kernels.mosaic_gpu.resized import drawn_name, named
from testkit.kernels.mosaic_gpu.uneven import uneven
from tilesat.clients import TilesatWarning, mosaic_gpu

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        getattr(jax.devices()[0], "compute_capability", None) != "9.0", reason="needs a Hopper GPU"
    ),
]


def assert_matches_reference(case, url, **options):
    inputs = case.inputs()
    with mosaic_gpu.install(url, on_error="raise", **options) as hook:
        actual = np.asarray(case.build()(*inputs), np.float32)
    assert len(hook.results) == 1
    expected = case.expected(inputs).astype(np.float32)
    np.testing.assert_allclose(actual, expected, rtol=case.tolerance, atol=case.tolerance)


@pytest.mark.parametrize("name", solvable(HOPPER))
def test_a_solved_kernel_matches_its_reference(name, server_url):
    assert_matches_reference(CASES[name], server_url)


@pytest.mark.parametrize("name", names_in("realistic", arch=HOPPER))
def test_a_realistic_kernel_matches_with_its_casts_removed(name, server_url):
    with without_casts():
        assert_matches_reference(CASES[name], server_url)


@pytest.mark.parametrize("name", REPAIRABLE)
def test_a_repaired_kernel_matches_its_reference(name, server_url):
    with pytest.warns(TilesatWarning, match="bytes of shared memory"):
        assert_matches_reference(CASES[name], server_url, repair=True)


@pytest.mark.filterwarnings("ignore::tilesat.clients.TilesatWarning")
@pytest.mark.parametrize("seed", range(8))
def test_a_generated_kernel_is_exact(seed, server_url):
    assert_matches_reference(generate(seed), server_url, repair=True)


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazardous_kernel_is_exact(name, server_url):
    assert_matches_reference(HAZARDS[name], server_url)


@pytest.mark.parametrize("name", names_in("realistic", arch=HOPPER))
def test_bitwise_gives_the_bits_of_stock(name):
    case = CASES[name]
    stock = np.asarray(case.build()(*case.inputs()))
    with mosaic_gpu.install(on_error="raise", bitwise=True):
        assert np.asarray(case.build()(*case.inputs())).tobytes() == stock.tobytes()


@pytest.mark.parametrize("name", [*FORMULAS, *map(drawn_name, range(20))])
def test_a_kernel_written_as_numpy_matches_xla(name):
    formula = named(name)
    arguments = formula.arguments(4)
    with mosaic_gpu.install(on_error="raise"):
        results = formula.kernel(4)(*arguments)
    assert formula.error(results, formula.reference(4)(*arguments)) <= 1


def assert_exact(formula):
    arguments = drawn(formula.specs(2))
    with mosaic_gpu.install(on_error="raise", repair=False):
        results = formula.kernel(2)(*arguments)
    for got, wanted in zip(results, formula.reference(2)(*arguments), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("name", INDEXING)
def test_indexing_is_exact(name):
    assert_exact(formula_of(*INDEXING[name]))


@pytest.mark.parametrize("seed", range(40))
def test_a_formula_of_uneven_width_is_exact(seed):
    assert_exact(uneven(seed))
