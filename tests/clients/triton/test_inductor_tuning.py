"""Which of Inductor's launches reach the tuner. Its autotuner is scripted here."""

import sys
from types import ModuleType, SimpleNamespace

import pytest

from tilesat.clients import triton as tilesat
from tilesat.clients.triton.autotuning.tuner import Tuner

HEURISTICS = "torch._inductor.runtime.triton_heuristics"


@pytest.mark.parametrize(
    ("kind", "deterministic", "offered"),
    [("REDUCTION", False, True), ("REDUCTION", True, False), ("POINTWISE", True, True)],
)
def test_a_reduction_is_not_timed_in_deterministic_mode(kind, deterministic, offered, monkeypatch):
    class CachingAutotuner:
        heuristic_type, fn = SimpleNamespace(name=kind), SimpleNamespace(src="")
        triton_interpret, triton_meta, inductor_meta = False, {}, {"deterministic": deterministic}

        def run(self, *arguments, stream):
            return arguments

    heuristics, keyed = ModuleType(HEURISTICS), []
    heuristics.CachingAutotuner = CachingAutotuner
    monkeypatch.setitem(sys.modules, HEURISTICS, heuristics)
    monkeypatch.setattr(Tuner, "can_tune", True)
    monkeypatch.setattr(Tuner, "key", lambda *given: keyed.append(given))
    with tilesat.install(on_error="raise", tune=True):
        assert CachingAutotuner().run(7, stream=0) == (7,)
    assert bool(keyed) == offered
