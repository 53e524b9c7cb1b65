"""Generated kernels under the hook, by what their PTX computes beside NumPy."""

import json

import pytest

from testkit.harness.triton_verdicts import faults
from testkit.kernels.triton.versions import run_with_triton
from tilesat.encoders.triton import encoder, miscompiles, reliance, rounding
from tilesat.encoders.triton.indices.audit import Audit
from tilesat.encoders.triton.releases import RELEASES
from tilesat.encoders.triton.rules import shapes

pytestmark = pytest.mark.slow

RULES = {
    "false beliefs are mended": (Audit, "_example", None, 6),
    "unproved beliefs bind layouts": (reliance, "_forbidden", 0, 20034),
    "a negative other is computed": (miscompiles, "require_own_other", None, 20177),
    "k_width stays within K": (miscompiles, "require_whole_k", True, 20088),
    "reductions avoid their faults": (miscompiles, "require_reducible", True, 20142),
    "an argmax keeps its pairs": (shapes, "_must_keep_order", False, 71),
    "a callee gets its own memory": (encoder, "require_own_memory", None, 23082),
    "sums keep their order": (rounding, "require_order", None, 20347),
    "products keep their fusions": (encoder, "require_same_fusions", None, 20184),
}
"""What takes each out, and a kernel of the sample that then goes wrong."""
EXAMPLE_WITH_A_FUNCTION, MEND_THAT_TAKES_Z3_LONG = 53621, 64125
SAMPLE = sorted(
    {*range(40), EXAMPLE_WITH_A_FUNCTION, MEND_THAT_TAKES_Z3_LONG}
    | {seed for *_, seed in RULES.values()}
)


@pytest.mark.parametrize("seed", SAMPLE)
def test_a_kernel_is_right_and_under_bitwise_has_stocks_bits(seed):
    assert not faults(seed)


@pytest.mark.parametrize("rule", RULES)
def test_the_sample_notices_a_rule_that_is_taken_out(rule, monkeypatch):
    owner, name, returned, seed = RULES[rule]
    monkeypatch.setattr(owner, name, lambda *_: returned)
    assert faults(seed)


def test_so_it_is_on_the_newest_triton():
    script = """
import json, sys
from testkit.harness.triton_verdicts import faults
print(json.dumps({seed: found for seed in sys.argv[1:] if (found := faults(int(seed)))}))
"""
    seeds = [*SAMPLE, 2112, 2214, 2364, 3112]
    assert json.loads(run_with_triton(RELEASES[-1].name, script, *map(str, seeds))) == {}
