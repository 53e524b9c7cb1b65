"""Kernels of which Triton believes too much, by what their PTX computes."""

import json
import re
import warnings

import pytest

from testkit.kernels.triton.believed import ALL, RIGHT_BY_HABIT, TRUE, WRONG
from testkit.kernels.triton.lowering import lowered
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client
from tilesat.clients import triton as hook
from tilesat.clients.hook import TilesatWarning
from tilesat.encoders.triton.bridge import READER, RELEASE
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def under_the_hook(kernel):
    """Whether it is right, and what the user is told."""
    with hook.install(on_error="raise"), warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        right = kernel.is_emulated_rightly()
    return right, [str(w.message) for w in told if w.category is TilesatWarning]


@pytest.mark.parametrize("name", RIGHT_BY_HABIT)
def test_a_kernel_that_is_right_by_stocks_habits_stays_right(name):
    assert ALL[name].is_emulated_rightly()
    assert under_the_hook(ALL[name]) == (True, [])


@pytest.mark.parametrize("name", WRONG)
def test_a_kernel_that_stock_gets_wrong_is_mended_and_its_line_named(name):
    assert name == "open_remainder" or not ALL[name].is_emulated_rightly()
    right, told = under_the_hook(ALL[name])
    assert right and re.search(r"believed\.py:\d+.*Triton 3\.6 .*mended", told[0])


@pytest.mark.parametrize("name", sorted(set(WRONG) - {"open_remainder", "folded_later"}))
def test_check_finds_it_and_accepts_the_answer(name):
    module = lowered(ALL[name].case)
    found = Client().check(module)
    assert found.status == "invalid" and found.conflict.miscompiles
    assert Client().check(Client().solve(module).module).status == "valid"


def test_check_gives_an_example_that_is_true():
    (step,) = Client().check(lowered(ALL["signed_quotient"].case)).conflict.constraints
    example = r"\[(\d+)\] and \[(\d+)\] .* are (-?\d+) and (-?\d+) when argument 4 is (\d+)"
    first, second, a, b, n = map(int, re.search(example, step.message).groups())
    assert (int((first - n) / 4), int((second - n) / 4)) == (a, b) and a != b
    assert first // 4 == second // 4 and n % 16 == 0
    assert step.rule == "belief.false" and step.location.file.endswith("believed.py")


@pytest.mark.parametrize("name", TRUE)
def test_a_belief_that_z3_proves_binds_no_layout(name):
    result = Client().solve(lowered(ALL[name].case), view=True, smt2=True, cache=False)
    assert result.stats["questions"] and not result.warnings
    assert "belief." not in result.smt2


def test_one_that_holds_only_for_ordinary_arguments_binds_them_without_a_question():
    result = Client().solve(lowered(ALL["ring_from_an_argument"].case), smt2=True, cache=False)
    assert "questions" not in result.stats and "belief.unproved" in result.smt2


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1200"])
def test_on_amd_a_false_vector_is_taken_apart(target):
    case = ALL["signed_remainder"]._replace(target=target).case
    wide = r"(global|buffer)_load_(dwordx|b64|b128)"
    assert re.search(wide, case.compile().asm["amdgcn"])
    with hook.install(on_error="raise"), pytest.warns(TilesatWarning, match="mended"):
        assert not re.search(wide, case.compile().asm["amdgcn"])


def test_a_file_is_mended_for_every_release_whichever_reads_it():
    module = lowered(ALL["low_halves"].case)
    newest = module.replace(f'{RELEASE} = "3.6.0"', f'{RELEASE} = "3.9.0"')
    assert not Client().solve(newest).warnings
    file = newest.replace(RELEASE, READER)
    assert "tt.contiguity" in Client().solve(file).module
    found = Client().check(file)
    assert found.status == "valid" and found.warnings[0].code == "assumed_release"


@pytest.mark.parametrize("version", [release.name for release in RELEASES[1:]])
def test_each_other_triton_is_mended_just_where_it_is_wrong(version):
    script = """
import json, warnings
from testkit.kernels.triton.believed import ALL
from tilesat.clients import triton as hook
warnings.simplefilter("ignore")
found = {}
for name, kernel in ALL.items():
    stock = name != "open_remainder" and kernel.is_emulated_rightly()
    with hook.install(on_error="raise") as installed:
        right = kernel.is_emulated_rightly()
    found[name] = right, stock != any(result.warnings for result in installed.results)
print(json.dumps(found))
"""
    assert json.loads(run_with_triton(version, script)) == {name: [True, True] for name in ALL}
