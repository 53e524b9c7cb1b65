"""A file is read beside one Triton, and may have been written and be compiled by another."""

import json
import re

import pytest

from testkit.harness.triton_forms import is_exact
from testkit.kernels.triton import Case, amd_matmuls
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.irregular import Irregular
from testkit.kernels.triton.lowering import context, lowered
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client, InputError
from tilesat.encoders.triton import bridge

NAMED = re.compile(r'tilesat\.triton = "[^"]*"')
UNNAMED = "tilesat.nothing"
SOLVE = """
import json, sys
from pathlib import Path
from tilesat.clients import Client
print(json.dumps([Client().solve(Path(f).read_text(), repair=True).module for f in sys.argv[1:]]))
"""


def file_of(case, attribute=UNNAMED):
    """In custom form, with `attribute` where the hook names its Triton."""
    home = context(case.target)
    return NAMED.sub(attribute, str(bridge.load(lowered(case), home)))


@pytest.mark.slow
def test_a_file_solved_beside_the_newest_triton_is_right_on_the_oldest(tmp_path):
    attributes = [UNNAMED, 'tilesat.triton = "3.6"', 'tilesat.triton = "3.9"']
    paths = [tmp_path / f"{number}.ttgir" for number in range(3)]
    exact = []
    for seed in (30, 146):
        case = as_case(program := Irregular(seed, gluon=True), "kernel", blocks=2)
        for path, attribute in zip(paths, attributes, strict=True):
            path.write_text(file_of(case, attribute))
        answers = json.loads(run_with_triton("3.9", SOLVE, *paths))
        exact.append([is_exact(program, case, answer) for answer in answers])
    # The last shows that the releases do differ on these programs.
    assert list(map(all, zip(*exact, strict=True))) == [True, True, False]


@pytest.mark.parametrize(
    ("k", "attribute", "warns"),
    [(8, "tilesat.read_by", True), (8, "tilesat.triton", False), (64, "tilesat.read_by", False)],
)
def test_an_open_amd_dot_that_depends_on_an_assumed_release_gets_a_warning(k, attribute, warns):
    constexprs = dict.fromkeys(["ACC", "A", "B"]) | {"M": 32, "N": 32, "K": k}
    module = lowered(Case(amd_matmuls.direct, "*fp32 *fp32 *fp32", constexprs, 4, "gfx942"))
    module = re.sub(r"inputPrecision = \d", "inputPrecision = 0", module)
    result = Client().solve(NAMED.sub(f'{attribute} = "3.9.0"', module))
    assert [warning.code for warning in result.warnings] == ["assumed_release"] * warns


def test_a_file_that_this_triton_cannot_read_names_it():
    text = file_of(as_case(Irregular(30, gluon=True), "kernel", blocks=2))
    with pytest.raises(InputError, match=r"is unknown \(read by Triton 3\.6.*another release"):
        Client().solve(text.replace("tt.return", "tt.newer_return"))
