import ast
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.mutants.sample import FILES, draw
from testkit.harness.missing import ROOT
from testkit.harness.mutants import mutants


def test_each_mutant_changes_one_thing_and_leaves_the_tree_as_it_was():
    tree = ast.parse("if a < 2:\n    say(a + b, f'{a + 1}')")
    source, said = ast.unparse(tree), {}
    for mutant in mutants(tree):
        lines = said[str(mutant)] = []
        exec(mutant.code(tree, "file"), {"a": 2, "b": 5, "say": lambda *x, to=lines: to.append(x)})
    assert ast.unparse(tree) == source
    assert said == {
        "1: a < 2 -> not a < 2": [(7, "3")],
        "1: a < 2 -> a <= 2": [(7, "3")],
        "1: 2 -> 3": [(7, "3")],
        "2: say(a + b, f'{a + 1}') -> pass": [],
        "2: a + b -> a - b": [],
    }


def test_a_seed_gives_one_sample_with_a_share_for_each_area_and_kind():
    sample = draw(1, 20)
    assert len(Counter((FILES[drawn.file], drawn.mutant.kind) for drawn in sample)) == 20
    assert list(map(str, draw(1, 40)))[:20] == list(map(str, sample)) != list(map(str, draw(2, 20)))


@pytest.mark.slow
def test_a_mutant_is_caught_by_a_test_that_depends_on_it_and_by_no_other():
    """One is of the check's `zip`, and the other of a field that these tests never read."""
    command = [sys.executable, "-m", "benchmarks.mutants", "--count", "100000"]
    command += ["--only", r"verify.py:\d+: True", "--tests", "tests/solver/search/test_steps.py"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "test_the_check_takes_no_assignment_of_another_length" in printed
    assert printed.endswith("1 of 2 caught\n")
