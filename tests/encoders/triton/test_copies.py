"""What asynchronous copies demand, held against Triton's lowering and, on AMD, an emulator."""

import re

import numpy as np
import pytest
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna4 import async_copy as amd
from triton.experimental.gluon.language.nvidia.ampere import async_copy as nvidia

from testkit.harness.gluon_lowering import verdict
from testkit.harness.triton_hook import hooked, refusal
from testkit.kernels.triton.case import Case
from testkit.kernels.triton.hard_paths.draft import RELEASE
from testkit.oracles.amd.copies import run
from tilesat.clients import Client, LayoutConflict

AUTO, PLAIN = gl.AutoLayout(), gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
cp_async = getattr(nvidia, "async_load", None) or nvidia.async_copy_global_to_shared


@pytest.fixture(autouse=True)
def empty_triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@gluon.jit
def staged(
    x,
    y,
    COPY: gl.constexpr,
    SHARED: gl.constexpr,
    READ: gl.constexpr,
    WAY: gl.constexpr,
    STRIDE: gl.constexpr,
    BOUND: gl.constexpr,
    START: gl.constexpr,
):
    rows, columns = gl.arange(0, 32)[:, None], gl.arange(0, 64)[None, :]
    at, mask = rows * STRIDE + columns, columns < gl.num_programs(0) * BOUND
    if COPY is not None:
        at = gl.set_auto_layout(at, COPY)
    if START is None:
        tile = gl.allocate_shared_memory(gl.float16, [32, 64], SHARED)
    else:
        tile = gl.allocate_shared_memory(gl.float16, [64, 64], SHARED).slice(START, 32)
    if WAY == "cp.async":
        cp_async(tile, x + at, mask)
    elif WAY == "buffer":
        amd.buffer_load_to_shared(tile, x, at, mask)
    else:
        amd.global_load_to_shared(tile, x + at, mask)
    amd.commit_group()
    amd.wait_group(0)
    to = gl.arange(0, 32)[:, None] * 64 + gl.arange(0, 64)[None, :]
    gl.store(y + gl.set_auto_layout(to, READ), tile.load(READ))


def rows(vector, lanes=32):
    """Each warp takes whole rows."""
    along = 64 // vector
    return gl.BlockedLayout([1, vector], [lanes // along, along], [4, 1], [1, 0])


def swizzle(vector, phases=4):
    return gl.SwizzledSharedLayout(vector, 1, phases, [1, 0])


def padded(interval):
    return gl.PaddedSharedLayout.with_identity_for([[interval, 8]], [32, 64], [1, 0])


def case(target, copy, shared=PLAIN, **given):
    way, lanes = ("cp.async", 32) if target.startswith("sm") else ("buffer", 64)
    defaults = {"READ": rows(8, lanes), "WAY": way, "STRIDE": 64, "BOUND": 16, "START": None}
    constexprs = {"COPY": copy, "SHARED": shared, **defaults, **given}
    return Case(staged, "*fp16 *fp16", constexprs, target=target)


def conflict(kernel, rule):
    error = refusal(kernel, rule)
    assert re.search(r"\| +(cp_async|amd\.\w+_to_shared)\(", str(error))
    return error.result.conflict


def typed(found):
    """The layout of the first fix."""
    return eval(next(code for code in found.fixes[0].code if "Slice" not in code))


def copies_rightly(compiled):
    x = np.arange(32 * 64, dtype=np.uint16)
    run(compiled, x, y := np.zeros_like(x))
    return (x == y).all()


def test_cp_async_needs_four_bytes_from_each_lane():
    column = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    fix = typed(conflict(case("sm_80", column), "copy.width"))
    assert "cp.async.cg" in case("sm_80", fix).compile().asm["ptx"]
    assert "cp.async.ca" in hooked(case("sm_80", rows(2))).asm["ptx"]


@pytest.mark.parametrize("copy", [rows(8), None])
@pytest.mark.parametrize(
    ("given", "remedy"), [({"STRIDE": 65}, "stride // 2 * 2"), ({"BOUND": 1}, "n // 2 * 2")]
)
def test_a_conflict_says_whether_the_addresses_or_the_mask_break_the_vector(copy, given, remedy):
    assert remedy in conflict(case("sm_90", copy, **given), "copy.width").fixes[0].message


@pytest.mark.parametrize(
    ("shared", "rule"),
    [
        (swizzle(1), "copy.adjacent"),
        (gl.SwizzledSharedLayout(1, 1, 1, [0, 1]), "copy.adjacent"),
        (
            gl.SharedLinearLayout([divmod(1 << (n + 1) % 11, 64) for n in range(11)]),
            "copy.adjacent",
        ),
        (padded(64), "copy.padding"),
    ],
)
def test_cp_async_needs_a_buffer_that_keeps_words_whole(shared, rule):
    fix = typed(conflict(case("sm_100", rows(8), shared), rule))
    assert "cp.async.cg" in case("sm_100", rows(8), fix).compile().asm["ptx"]


@pytest.mark.parametrize(("target", "shared"), [("sm_90", swizzle(1)), ("gfx950", padded(16))])
def test_an_open_copy_to_a_buffer_that_no_layout_suits_is_offered_another(target, shared):
    with pytest.raises(LayoutConflict) as raised:
        hooked(case(target, None, shared))
    fix = typed(raised.value.result.conflict)
    assert isinstance(fix, gl.SwizzledSharedLayout) and hooked(case(target, None, fix))


def test_an_open_copy_takes_what_the_swizzle_leaves():
    assert "cp.async.ca" in hooked(case("sm_90", None, swizzle(2))).asm["ptx"]


def test_the_vector_that_the_pipeliner_noted_is_trusted():
    module = (
        case("sm_80", rows(8))
        .compile()
        .asm["ttgir"]
        .replace("tt.divisibility = 16", "tt.other = 1")
    )
    noted = re.sub(r"(async_copy_global_to_local [^:]*):", r"\1{contiguity = 8 : i32} :", module)
    statuses = [Client().check(each, cache=False).status for each in (module, noted)]
    assert statuses == ["invalid", "valid"]


@pytest.mark.parametrize(
    ("target", "way", "copy"),
    [
        ("gfx950", "buffer", gl.BlockedLayout([1, 8], [32, 2], [1, 4], [1, 0])),
        ("gfx950", "global", rows(4, 64)),
        ("gfx942", "global", rows(8, 64)),
    ],
)
def test_a_wave_fills_one_run_of_lds_in_vectors_that_the_chip_has(target, way, copy):
    fix = typed(conflict(case(target, copy, WAY=way), "amd.copy.coalesced"))
    assert copies_rightly(case(target, fix, WAY=way).compile())


@pytest.mark.parametrize(
    ("copy", "shared", "start"),
    [
        (rows(8, 64), gl.SwizzledSharedLayout(8, 1, 8, [1, 0]), 32),
        (rows(8, 64), swizzle(4) if RELEASE.divides_lds_copies else padded(128), None),
    ],
)
def test_a_copy_that_triton_would_misplace_is_a_conflict(copy, shared, start):
    kernel = case("gfx950", copy, shared, START=start)
    assert conflict(kernel, "amd.copy.placed").miscompiles
    assert not copies_rightly(kernel.compile())


@pytest.mark.parametrize(
    ("shared", "start", "instruction"),
    [
        (swizzle(8), 0, "dwordx4"),
        (swizzle(2), None, "dword"),
        (padded(128), None, "dword"),
        (PLAIN, 32, "dwordx4"),
        (
            gl.SharedLinearLayout([divmod(1 << n, 64) for n in (0, 1, 2, 9, 3, 7, 4, 5, 6, 8, 10)]),
            None,
            "dwordx4",
        ),
    ],
)
def test_an_open_copy_to_lds_is_right_in_the_longest_vectors(shared, start, instruction):
    compiled = hooked(case("gfx950", None, shared, START=start))
    assert set(re.findall(r"buffer_load_(\w+) .* lds", compiled.asm["amdgcn"])) == {instruction}
    assert copies_rightly(compiled)


@pytest.mark.parametrize("family", ["cp_async", "lds"])
def test_verdicts_on_generated_copies_are_the_lowerings(family):
    assert not [seed for seed in range(2) if verdict(seed, family).outcome.isupper()]
