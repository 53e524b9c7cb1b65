"""`check` on Triton's own files, each with one mistake put in."""

import inspect
import re
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testkit.kernels.triton import CASES
from tilesat.clients import Client, InputError
from tilesat.encoders.triton.bridge import inline_aliases

pytestmark = pytest.mark.slow


@cache
def ttgir(name):
    return inline_aliases(CASES[name].compile().asm["ttgir"])


def types_of_dot(text):
    line = next(line for line in text.splitlines() if " tt.dot" in line)
    return re.findall(r"tensor<(\w+), (#.*?\}>)>", line)


def a_scale_in_bs_layout(text):
    _, (_, a_scale), _, (_, b_scale), _ = types_of_dot(text)
    return text.replace(a_scale, b_scale)


def another_parent(text):
    (_, a), *_ = types_of_dot(text)
    return text.replace(a, re.sub("(isTransposed?) = true", r"\1 = false", a))


def k_width(new, index="[01]"):
    return lambda text: re.sub(rf"(opIdx = {index}, .*?kWidth = )\d+", rf"\g<1>{new}", text)


def half_the_scales(text):
    """Each tensor that was 64x4 becomes 64x2, and so do the ranges that index it."""
    text = re.sub(r"<(64x|1x|)4x", r"<\g<1>2x", text).replace("end = 4 :", "end = 2 :")
    return text.replace("[0, 2]", "[0, 0]")


MISTAKES = [
    ("gluon_mfma_scaled", a_scale_in_bs_layout, "amd.scale.layout", "from A's, not from B's"),
    ("gluon_wmma_scaled", a_scale_in_bs_layout, "amd.scale.layout", "from A's, not from B's"),
    (
        "gluon_wmma_v2",
        lambda text: text.replace("gfx1200", "gfx1100"),
        "amd.version",
        "on gfx1100 the accumulator must be a WMMA layout of version 1",
    ),
    (
        "gluon_wmma_v3",
        lambda text: text.replace("[16, 16, 32]", "[16, 16, 64]"),
        "amd.instruction",
        "needs the instruction shape 16x16x32",
    ),
    (
        "gluon_wmma_scaled",
        lambda text: text.replace("[16, 16, 64]", "[16, 16, 128]"),
        "amd.operand.parent",
        "e2m1 packs two values a byte",
    ),
    ("gluon_mfma_scaled", k_width(8), "amd.k_width", "k_width must be 16"),
]
REFUSED = [
    ("gluon_wmma_v2", another_parent, "gluon_amd.py:.*parent encoding"),
    ("gluon_wmma_v1", k_width(4), "<module>:.*kWidth parameter must be 8/16"),
    ("gluon_wmma_v2", k_width(4, index=1), "gluon_amd.py:.*mismatching kWidth"),
    ("gluon_wmma_scaled", half_the_scales, "gluon_amd.py:.*scales K dimension"),
]


@pytest.mark.parametrize(("name", "mistake", "reason"), REFUSED)
def test_what_triton_will_not_read_is_refused_in_its_words(name, mistake, reason):
    with pytest.raises(InputError, match=reason):
        Client().check(mistake(ttgir(name)))


@pytest.mark.parametrize(("name", "mistake", "rule", "reason"), MISTAKES)
def test_a_mistake_is_rejected_with_its_line_and_its_reason(name, mistake, rule, reason):
    result = Client().check(mistake(ttgir(name)))
    assert result.status == "invalid"
    first, *others = result.conflict.constraints
    assert (first.rule, {other.rule for other in others} - {rule}) == (rule, set())
    assert reason in first.message
    lines, start = inspect.getsourcelines(CASES[name].fn.fn)
    assert first.location.file.endswith("gluon_amd.py")
    assert (
        "mma" in lines[first.location.line - start]
        or "acc" in lines[first.location.line - start - 1]
    )


@pytest.mark.parametrize("name", ["gluon_mfma_scaled", "gluon_wmma_scaled"])
def test_the_files_are_valid_as_they_are(name):
    assert Client().check(ttgir(name)).status == "valid"


def test_the_command_exits_with_1_and_shows_the_line(tmp_path):
    path = tmp_path / "kernel.ttgir"
    path.write_text(CASES["gluon_wmma_v2"].compile().asm["ttgir"].replace("gfx1200", "gfx1100"))
    program = "from tilesat.clients.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "check", path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert re.search(r"gluon_amd\.py:\d+", done.stdout + done.stderr)
    assert "rdna4.wmma(x, w, acc)" in done.stdout + done.stderr


@cache
def generic(name):
    return Client().solve(ttgir(name)).module


@pytest.mark.parametrize("name", ["gluon_mfma_scaled", "gluon_wmma_scaled"])
@settings(max_examples=25)
@given(st.data())
def test_any_other_number_in_a_matrix_layout_is_invalid(name, data):
    text = generic(name)
    spelling = data.draw(
        st.sampled_from(sorted(set(re.findall(r"<\{version.*?\}>|kWidth = \d+", text))))
    )
    number = data.draw(st.sampled_from(list(re.finditer(r"\d+|true", spelling))))
    new = data.draw(st.sampled_from(["0", "1", "3", "4", "64", "-2", "[1]", "1, 1", "4096"]))
    changed = spelling[: number.start()] + new + spelling[number.end() :]
    status = Client().check(text.replace(spelling, changed)).status
    # A transposed accumulator has the same operands and scales. Nothing else is free.
    assert status == "invalid" or changed == spelling or number[0] == "true"
