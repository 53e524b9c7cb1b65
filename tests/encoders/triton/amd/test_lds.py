import re
from dataclasses import replace

import pytest
from triton.experimental.gluon import language as gl

from testkit.kernels.triton import Case
from testkit.kernels.triton.amd_matmuls import staged
from tilesat.clients import Client, triton
from tilesat.clients.gluon import matmul_layouts
from tilesat.encoders.triton import buffers
from tilesat.encoders.triton.attributes import parse_layout
from tilesat.encoders.triton.bridge import inline_aliases
from tilesat.encoders.triton.vendors import find_target

UNSWIZZLED = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])


def staged_with(chip, dtype="fp16", **layouts):
    found = replace(matmul_layouts(chip, (64, 64, 64), dtype), **layouts)
    types = "*i8 *i8 *i32" if dtype == "int8" else "*fp16 *fp16 *fp32"
    return Case(staged, types, {"M": 64, "N": 64, "K": 64, "L": found}, target=chip)


@pytest.mark.parametrize(
    ("chip", "dtype", "bits"),
    [("gfx950", "fp16", 16), ("gfx950", "int8", 8), ("gfx1250", "fp16", 16)],
)
def test_transposing_reads_are_counted_as_triton_emits_them(chip, dtype, bits):
    compiled = staged_with(chip, dtype, b_shared=UNSWIZZLED).compile()
    emitted = re.findall(r"ds_(?:read|load)\w*_tr", compiled.asm["amdgcn"])
    text = inline_aliases(compiled.asm["ttgir"])
    operand = parse_layout(re.search(r"#ttg.dot_op<\{opIdx = 1, .*?kWidth = \d+\}>", text)[0])
    shared = parse_layout(
        "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
    )
    transfer = buffers.Transfer((64, 64), (64, 64), bits, store=False)
    assert (
        buffers.traffic(operand, shared, transfer, find_target(chip)).instructions
        == len(emitted)
        > 0
    )


def conflicts(module):
    return [w.message for w in Client().check(module).warnings if w.code == "bank_conflicts"]


def solved(case, **options):
    with triton.install(on_error="raise", **options) as hook:
        case.compile()
    return hook.results[0].module


@pytest.mark.parametrize(("chip", "ways"), [("gfx942", 8), ("gfx1250", 8)])
def test_check_counts_conflicts_by_the_chips_own_banks_and_reswizzle_removes_them(chip, ways):
    case = staged_with(chip, a_shared=UNSWIZZLED)
    (message,) = conflicts(solved(case))
    assert f"{ways}-way bank conflicts" in message and "reswizzle=true" in message
    assert conflicts(solved(case, reswizzle=True)) == []


def test_padding_counts_against_conflicts():
    padded = gl.PaddedSharedLayout.with_identity_for([[64, 8]], [64, 64], [1, 0])
    assert conflicts(solved(staged_with("gfx1200", a_shared=padded))) == []
