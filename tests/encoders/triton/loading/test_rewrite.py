"""Loading each address once: what is rewritten, what is left, and what the result computes."""

import pytest
import triton
import triton.language as tl

from testkit.harness.triton_forms import outcome, ptx, rewritten
from testkit.kernels.triton import Case, served
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.indexed import BLOCKS, serving
from testkit.kernels.triton.lowering import lowered
from testkit.oracles.ptx import launch
from tilesat.clients import Client, InputError

BYTES = "loads 1 of every 2 elements of this 32x64 i8"
SCALES = "loads 1 of every 32 elements of this 32x64 f16, on 1 of every 2 trips"


def notes(result):
    assert all(warning.location for warning in result.warnings)
    return [warning.message for warning in result.warnings]


def has_stocks_bits(case, module, **given):
    found = [outcome(ptx(case, m), served.int4_arguments(**given)) for m in (lowered(case), module)]
    return found[0] == found[1] and any(found[0][3])


@pytest.mark.parametrize("byte", ["divided", "shifted", "rounded"])
def test_packed_bytes_and_their_scales_are_loaded_once_and_triton_pipelines_the_bytes(byte):
    result, module = rewritten(case := served.int4_case(byte))
    assert notes(result) == [BYTES, SCALES]
    assert any("async_copy" in line and "16x64xi8" in line for line in module.splitlines())
    assert has_stocks_bits(case, module)


@pytest.mark.parametrize(("byte", "asked"), [("divided", False), ("cleared", True)])
def test_z3_proves_the_runs_that_the_quick_analysis_cannot(byte, asked):
    result, module = rewritten(case := served.int4_case(byte))
    assert BYTES in notes(result) and bool(result.stats["z3_calls"]) == asked
    assert has_stocks_bits(case, module)


@pytest.mark.parametrize("byte", ["odd", "thirds", "offset"])
def test_addresses_that_do_not_repeat_in_aligned_runs_for_every_launch_are_all_loaded(byte):
    result, module = rewritten(case := served.int4_case(byte))
    assert notes(result) == [SCALES]
    assert has_stocks_bits(case, module, shift=16)


@triton.jit
def grouped(x, scales, y, length, HOW: tl.constexpr):
    m, k, n = tl.arange(0, 16)[:, None], tl.arange(0, 32), tl.arange(0, 64)[None, :]
    total = tl.zeros((16, 64), tl.float16 if HOW == "sums in 16 bits" else tl.float32)
    for start in range(0, length, 32):
        at = start + k[:, None]
        pointers = scales + at // 32 * 64 + n
        tile = tl.load(pointers, at < length, other=1.0, volatile=HOW == "is volatile")
        rows = tl.load(x + m * 128 + start + k[None, :])
        total = tl.dot(rows, tile, total, out_dtype=total.dtype)
        if HOW == "writes in the loop":
            tl.store(scales + start * 2 + 64 + n, tl.sum(total, 0)[None, :].to(tl.float16))
    if HOW == "prints":
        tl.device_print("total", total)
    tl.store(y + m * 64 + n, total)
    if HOW == "reads back":
        tl.store(y + 1024 + m * 64 + n, tl.load(y + (15 - m) * 64 + n))


def grouped_case(how="", **fields):
    return Case(grouped, "*fp16 *fp16 *fp32 i32", {"HOW": how}, **fields)


@pytest.mark.parametrize(("warps", "run"), [(4, 8), (1, 16)])
def test_a_load_shrinks_as_far_as_its_mask_repeats_and_stays_large_enough_to_pipeline(warps, run):
    result, module = rewritten(grouped_case(num_warps=warps))
    assert notes(result) == [f"loads 1 of every {run} elements of this 32x64 f16"]
    assert '"tt.load"' not in module


def test_a_mask_that_may_change_at_any_element_leaves_its_load_alone():
    result, module = rewritten(grouped_case(unaligned=("length",)))
    assert (result.module, result.warnings, module) == (None, [], None)


@pytest.mark.parametrize("how", ["sums in 16 bits", "is volatile", "writes in the loop", "prints"])
def test_a_kernel_that_another_lowering_could_change_is_left_alone(how):
    assert rewritten(grouped_case(how))[0].module is None


def test_nothing_changes_under_bitwise_or_for_amd():
    assert rewritten(grouped_case(), bitwise=True)[0].module is None
    assert rewritten(grouped_case(target="gfx942"))[0].module is None


def test_barriers_order_each_write_against_all_other_accesses():
    module = rewritten(grouped_case("reads back"))[0].module
    names = ("barrier", "tt.load", "tt.store")
    order = [name for line in module.splitlines() for name in names if f'{name}"(' in line]
    assert order[-6:] == ["barrier", "tt.store", "barrier", "tt.load", "barrier", "tt.store"]


@pytest.mark.slow
def test_generated_kernels_compute_stocks_results_once_rewritten():
    changed = 0
    for seed in range(24):
        program = serving(seed)
        if module := rewritten(case := as_case(program, "kernel", BLOCKS))[1]:
            found = [program.arrays(BLOCKS), program.arrays(BLOCKS)]
            for text, arrays in zip((lowered(case), module), found, strict=True):
                assert not launch(ptx(case, text), program.arguments(arrays), (BLOCKS,)), seed
            assert [a.tobytes() for a in found[0]] == [a.tobytes() for a in found[1]], seed
            changed += 1
    assert changed >= 6


def test_a_file_from_tritons_cache_is_rewritten_alike_however_it_was_saved(server_url):
    ttir = served.int4_case().compile().asm["ttir"]
    saved = ("\ufeff" + ttir.replace("\n", "\r\n")).encode()
    here, there = Client().rewrite(ttir, "sm_90a"), Client(server_url).rewrite(saved, "H100")
    assert notes(here) == notes(there) == [BYTES, SCALES]
    assert here.module == there.module
    assert Client().solve(here.module, "sm_90a").cost < Client().solve(ttir, "sm_90a").cost


def test_what_is_not_ttir_or_names_no_target_is_refused_with_the_cause():
    compiled = served.int4_case().compile()
    with pytest.raises(InputError, match="takes a Triton kernel's TTIR"):
        Client().rewrite(compiled.asm["ttgir"], "sm_90a")
    with pytest.raises(InputError, match="names no target"):
        Client().rewrite(compiled.asm["ttir"], None)
    generic = rewritten(served.int4_case("odd"))[0].module
    with pytest.raises(InputError, match="cannot read"):
        Client().rewrite(generic.replace("start = ", "first = "), "sm_90a")
