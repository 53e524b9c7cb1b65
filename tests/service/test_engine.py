import pytest

from testkit.kernels.mosaic_gpu.lowering import module_of
from testkit.kernels.mosaic_tpu import KERNELS
from testkit.kernels.triton import CASES
from testkit.kernels.triton.lowering import lowered
from tilesat.clients import Client
from tilesat.service.engine import Run

MODULES = {
    "mosaic_gpu": lambda: (module_of("exact_gelu"), None),
    "mosaic_tpu": lambda: (KERNELS["row_col_stats"].kernels("v5e")[0].bytecode, "v5e"),
    "triton": lambda: (lowered(CASES["softmax"]), None),
}


@pytest.mark.parametrize("dialect", MODULES)
def test_the_time_limit_ends_the_search_for_alternatives(dialect, monkeypatch):
    given, search = MODULES[dialect](), Run.search

    def search_to_the_limit(run, encoding):
        found = search(run, encoding)
        run.budget.deadline = 0
        return found

    whole = Client().solve(*given, alternatives=3, cache=False)
    monkeypatch.setattr(Run, "search", search_to_the_limit)
    cut = Client().solve(*given, alternatives=3, cache=False)
    assert len(whole.alternatives) == 3 and "timed_out" not in whole.stats
    assert [a.module for a in cut.alternatives if not a.stock] == [cut.module]
    assert cut.stats["timed_out"]
