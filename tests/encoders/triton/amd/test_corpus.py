import pytest
from amd_oracle.assembly import CORPUS, count, stock_and_solved
from kernels.triton import CASES


@pytest.mark.parametrize(("name", "chip"), CORPUS)
def test_a_kernel_compiles_with_no_more_lds_instructions_or_barriers_than_stock(name, chip):
    stock, solved, result = stock_and_solved(CASES[name], chip)
    assert (result.status, result.target, result.warnings) == ("optimal", chip, [])
    assert solved.asm["hsaco"][:4] == b"\x7fELF"
    before, after = count(stock), count(solved)
    assert after.lds <= before.lds and after.barriers <= before.barriers
    if name == "softmax":
        assert after.barriers == 0 < before.barriers
