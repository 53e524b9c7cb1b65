import pytest

from testkit.kernels.triton import CASES
from testkit.oracles.amd.assembly import CORPUS, count, stock_and_solved


@pytest.mark.slow
@pytest.mark.parametrize(("name", "chip"), CORPUS)
def test_a_kernel_compiles_with_no_more_lds_instructions_or_barriers_than_stock(name, chip):
    stock, solved, result = stock_and_solved(CASES[name], chip)
    assert (result.target, result.warnings) == (chip, [])
    assert result.lower_bound == (result.choice.cheapest_cost if result.choice else result.cost)
    assert solved.asm["hsaco"][:4] == b"\x7fELF"
    before, after = count(stock), count(solved)
    assert after.lds <= before.lds and after.barriers <= before.barriers
    if name == "softmax":  # One stays between its load and its store, which may overlap.
        assert after.barriers == 1 < before.barriers
