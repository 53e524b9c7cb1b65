"""Compiles a test kernel under the Triton hook, which may not fall back."""

import pytest

from tilesat.clients import LayoutConflict
from tilesat.clients.triton import install


def hooked(case):
    with install(on_error="raise", cache=False):
        return case.compile()


def refusal(case, rule):
    with pytest.raises(LayoutConflict) as raised:
        hooked(case)
    assert rule in {step.rule for step in raised.value.result.conflict.constraints}
    return raised.value
