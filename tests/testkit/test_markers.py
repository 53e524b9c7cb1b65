"""Markers follow from what a test uses, and the table of them keeps up with the oracles."""

import pkgutil
import subprocess
import sys

import pytest

from testkit import oracles
from testkit.harness.markers import INPUTS, MARKERS
from testkit.harness.missing import ROOT

USES = [use for marker in MARKERS.values() for use in marker.uses]
SAMPLE = """
import re

import pytest
from hypothesis import given, strategies

from testkit.harness.farm import Redis, free_port
from testkit.harness.triton_forms import outcome
from testkit.kernels.triton import CASES
from testkit.kernels.triton.lowering import lowered
from testkit.oracles import ptx
from testkit.oracles.mosaic_tpu.compilers import libtpu, mosaic, open_passes

@pytest.fixture(params=["sqlite", "redis"])
def store(request): return request.param == "redis" and Redis("folder")

def test_nothing(): re.compile(str(free_port()))
def test_member(): ptx.launch()
def test_through_the_testkit(): [outcome() for _ in "ab"]
@given(strategies.none())
def test_drawn(nothing): outcome()
def test_method(): CASES["softmax"].compile()
def test_input(): lowered(CASES["softmax"])
def test_store(store): pass
def test_tpu(mosaic): pass
@pytest.mark.parametrize("word", ["libtpu"])
def test_word(word): pass
"""
SHOWING = """
def pytest_collection_finish(session):
    for item in session.items:
        print("marked", item.name, *{mark.name for mark in item.iter_markers()})
"""


def test_a_test_is_marked_by_what_it_calls_and_by_its_fixtures(tmp_path):
    (folder := tmp_path / "tests").mkdir()
    (folder / "test_sample.py").write_text(SAMPLE)
    (folder / "conftest.py").write_text(SHOWING)
    command = [sys.executable, "-m", "pytest", "--collect-only", "-c", ROOT / "pyproject.toml"]
    command += ["--rootdir", tmp_path, "-m", "not libtpu", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    lines = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("marked")]
    assert {name: MARKERS.keys() & marks for name, *marks in lines} == {
        "test_nothing": set(),
        "test_member": {"ptx_emulator"},
        "test_through_the_testkit": {"ptx_emulator"},
        "test_drawn": {"ptx_emulator"},
        "test_method": {"stock_triton"},
        "test_input": set(),
        "test_store[sqlite]": set(),
        "test_store[redis]": {"redis"},
        "test_tpu[open_passes]": {"open_passes"},
        "test_word[libtpu]": set(),
    }


@pytest.mark.parametrize("use", [*USES, *INPUTS])
def test_each_name_in_the_table_exists(use):
    if "." in use:
        found = pkgutil.resolve_name(use)
        module = getattr(found, "__module__", None)
        assert use == (f"{module}.{found.__qualname__}" if module else found.__name__)
    else:
        files = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("testkit/**/*.py")]
        assert any(f"\ndef {use}(" in file.read_text() for file in files)


def test_each_oracle_has_a_marker():
    marked = {use.split(".")[2] for use in USES if use.startswith("testkit.oracles.")}
    shared_by_the_emulators = {"hopper"}
    present = {module.name for module in pkgutil.iter_modules(oracles.__path__)}
    assert present - shared_by_the_emulators == marked
