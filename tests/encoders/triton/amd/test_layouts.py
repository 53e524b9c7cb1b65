import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testkit.oracles import amd as amd_oracle
from tilesat.encoders.errors import InputError
from tilesat.encoders.triton.amd.layouts import Mfma, Wmma
from tilesat.encoders.triton.amd.spelling import read, readable, write
from tilesat.encoders.triton.attributes import parse_layout
from tilesat.encoders.triton.layouts import flaw, linear
from tilesat.encoders.triton.vendors import find_target

counts = st.sampled_from([1, 2, 4])
sizes = st.sampled_from([16, 32, 128])


@st.composite
def accumulators(draw):
    warps, tiles = (draw(st.tuples(counts, counts)) for _ in range(2))
    transposed = draw(st.booleans())
    if draw(st.booleans()):
        instruction = draw(st.sampled_from([(32, 32, 64), (16, 16, 128)]))
        return Mfma(4, instruction, transposed, warps, tiles)
    return Wmma.of_grid(3, (16, 16, 128), transposed, warps, tiles, counted=draw(st.booleans()))


def test_linear_forms_and_scale_layouts_equal_tritons_over_a_sweep():
    done = subprocess.run(
        [sys.executable, "-m", "testkit.oracles.amd.sweep", "0", "400"],
        cwd=Path(amd_oracle.__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    _, compared, differences = json.loads(done.stdout)
    assert differences == []
    for kind in ("MFMA3", "MFMA4", "WMMA1", "WMMA2", "WMMA3"):
        assert min(compared[kind], compared[f"{kind} operand"]) >= 30
    assert min(compared["MFMA4 scale"], compared["WMMA3 scale"]) >= 15


@given(accumulators())
def test_a_layout_reads_back_as_it_was_written(layout):
    assert read(write(layout)) == layout


@given(accumulators(), sizes, sizes, st.sampled_from([0, 1]))
def test_a_warp_holds_the_operands_and_scales_of_the_results_that_it_holds(layout, m, n, index):
    result = layout.linear((m, n))
    operand = layout.operand(index, 16, ((m, 256), (256, n))[index])
    scale = layout.scale(index, ((m, n)[index], 8))
    assert result.is_surjective and operand.is_surjective and scale.is_surjective
    needed = [basis[index] for basis in result.bases("warp")]
    assert [basis[index] for basis in operand.bases("warp")] == needed
    assert [basis[0] for basis in scale.bases("warp")] == needed


def test_the_two_spellings_of_wmma_mean_the_same_with_one_tile_a_warp():
    old = "#ttg.amd_wmma<{version = 2, isTranspose = true, warpsPerCTA = [2, 2]}>"
    new = "#ttg.amd_wmma<{version = 2, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}}>"
    forms = [linear(parse_layout(text), (64, 128)) for text in (old, new)]
    assert forms[0] == forms[1] is not None
    assert str(parse_layout(old)) == str(parse_layout(new)) == "wmma2 16x16x16 transposed warps 2x2"


@pytest.mark.parametrize(
    ("printed", "needed"),
    [
        ("{}", "{warp = []}"),
        ("{register = [[0, 1]]}", "{register = [[0, 1]], warp = []}"),
        ("{warp = [[1, 0, 0]]}", "{warp = [[1, 0, 0]]}, rank = 3"),
        ("{warp = [[1, 0]]}", "{warp = [[1, 0]]}"),
    ],
)
def test_what_triton_leaves_out_of_wmma_is_put_back_once(printed, needed):
    before, after = (
        f"#ttg.amd_wmma<{{version = 3, isTranspose = true, ctaLayout = {bases}}}>"
        for bases in (printed, needed)
    )
    assert readable(before) == readable(after) == after


def test_a_rotating_swizzle_shifts_its_phases_for_each_block_of_rows():
    text = "#ttg.amd_rotating_shared<{vec = 1, perPhase = 1, maxPhase = 2, order = [1, 0]}>"
    form = linear(parse_layout(text), (8, 4))
    first_columns = [form(offset=4 * row)[1] for row in range(8)]
    assert first_columns == [0, 1, 1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("warpsPerCTA = [2, 2], instrShape = [8, 8, 8]", "no MFMA instruction has a 8x8 result"),
        ("warpsPerCTA = [3, 1], instrShape = [16, 16, 16]", "warpsPerCTA"),
        ("warpsPerCTA = [2, 4], instrShape = [16, 16, 16]", "it has 8 warps, and the kernel has 4"),
        ("warpsPerCTA = [1, 2, 2], instrShape = [16, 16, 16]", "rank 3"),
        ("instrShape = [16, 16, 16]", "missing or malformed"),
    ],
)
def test_a_malformed_layout_has_a_reason(fields, reason):
    layout = parse_layout(f"#ttg.amd_mfma<{{version = 3, {fields}}}>")
    assert reason in flaw(layout, (64, 64), 64, 4)


def test_a_chip_is_known_by_each_of_its_names():
    names = ["gfx942", "hip:gfx942", " GFX942", "gfx942:sramecc+:xnack-"]
    assert len({find_target(name) for name in names}) == 1
    assert [find_target(name).lanes for name in ("gfx950", "gfx1151", "gfx1201")] == [64, 32, 32]
    with pytest.raises(InputError, match=r"try .*gfx942"):
        find_target("gfx803")


def test_a_batch_on_one_warp_is_told_by_the_tensors_that_use_it():
    wmma = "#ttg.amd_wmma<{version = 2, isTranspose = true, ctaLayout = {}}>"
    text = f"#mma = {wmma}\n#mma1 = {wmma}\ntensor<16x16xf32, #mma> tensor<2x16x16xf32, #mma1>"
    assert ["rank = 3" in line for line in readable(text).splitlines()] == [False, True, False]
