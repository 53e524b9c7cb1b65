"""A kernel that libtpu refuses is rescued or explained, and no other is touched for it."""

import os
import subprocess
import sys
import warnings
from collections import Counter

import jax.numpy as jnp
import pytest

from testkit.harness.missing import ROOT
from testkit.kernels.mosaic_tpu import limits
from testkit.kernels.mosaic_tpu.awkward import awkward
from testkit.kernels.mosaic_tpu.cases import BF16, F32, I32, S, whole_block
from testkit.kernels.mosaic_tpu.refused import HOPELESS, RESCUED, REWRITTEN
from testkit.oracles.mosaic_tpu.scripted import TRANSIENT, Scripted
from testkit.oracles.mosaic_tpu.verdicts import GOOD, judge, lowered
from tilesat.clients import LayoutConflict
from tilesat.clients.excerpts import source_line
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.mosaic_tpu.libtpu.compiler import Schedule
from tilesat.clients.mosaic_tpu.rescue import MOST_ROUNDS
from tilesat.encoders.ir.source import Limits
from tilesat.encoders.mosaic_tpu.parsing import parse


@pytest.mark.slow
@pytest.mark.parametrize(("first", "chip"), [(0, "v5e"), (30, "v6e")])
def test_kernels_drawn_by_lot_keep_their_bits_or_are_rescued_or_explained(mosaic, first, chip):
    seeds = range(first, first + 30)
    verdicts = {seed: judge(awkward(seed), chip, mosaic, alternatives=1) for seed in seeds}
    assert {seed: v for seed, v in verdicts.items() if v.outcome not in GOOD} == {}
    counts = Counter(verdict.outcome for verdict in verdicts.values())
    assert counts["rescued"] > counts["explained"] and counts["same bits"]


@pytest.mark.slow
@pytest.mark.parametrize("name", limits.CASES)
def test_the_hook_finds_the_rewrites_that_a_kernel_needs(open_passes, name):
    assert judge(limits.CASES[name], "v6e", open_passes, alternatives=1).outcome == "rescued"


def test_no_pin_widens_a_1d_mask_that_selects_narrow_numbers(mosaic):
    def one_lane(x, y, scale):
        return jnp.where((x.max(0) > 1)[104:105], y, 0)[None] * scale

    case = whole_block(one_lane, S((8, 128), BF16), S((1,), BF16), S((1, 1), BF16))
    for chip in ("v5e", "v6e"):
        assert judge(case, chip, mosaic, alternatives=2).outcome == "same bits"


def test_only_the_op_that_is_refused_is_rewritten(open_passes):
    def two_gathers(x, narrow, indices):
        indices &= 127
        fine = jnp.take_along_axis(x, indices, 1)
        return fine, jnp.take_along_axis(narrow, indices, 1)

    case = whole_block(two_gathers, S((8, 128), F32), S((8, 128), BF16), S((8, 128), I32))
    with pytest.warns(TilesatWarning, match="a gather takes"):
        hook, _ = lowered(case, "v5e", open_passes)
    [warning] = hook.results[0].warnings
    assert "take_along_axis(narrow" in source_line(warning.location)


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("case", [RESCUED["bool_input_32"], REWRITTEN["ragged_reshape"]])
def test_a_libtpu_that_accepts_the_original_gets_no_rescue_however_short(case, verify):
    with warnings.catch_warnings(action="error", category=TilesatWarning):
        hook, [(before, after)] = lowered(case, "v5e", Scripted(900, 9), cache=False, verify=verify)
    assert after.config is before.config and hook.decisions[0].stock_bundles == 900


def test_a_time_out_is_no_refusal():
    for case in (REWRITTEN["gather_1d"], HOPELESS["coprime_reshape"]):
        with pytest.warns(TilesatWarning, match="by itself"):
            options = {"cache": False, "on_error": "stock"}
            _, [(before, after)] = lowered(case, "v5e", Scripted(TRANSIENT, 9), **options)
        assert after.config is before.config


def test_what_is_left_after_the_rewrites_is_explained_first(open_passes):
    def short_row(x):
        flat = x.reshape(60)
        return flat * 2

    with pytest.raises(LayoutConflict) as raised:
        lowered(whole_block(short_row, S((3, 20), BF16)), "v5e", open_passes, on_error="stock")
    result = raised.value.result
    steps = [
        (step.rule, source_line(step.location).strip()) for step in result.conflict.constraints
    ]
    assert steps == [
        ("access.ragged", "ref[...] = value"),
        ("libtpu.message", "ref[...] = value"),
        ("reshape.rows", "flat = x.reshape(60)"),
        ("libtpu.message", "flat = x.reshape(60)"),
    ]
    assert "unsupported shape cast" in str(raised.value) and "fix: give" in str(raised.value)
    assert result.status == "unknown"


def refusing(case, name):
    """Whatever it is given, at the first op of that name."""
    ops = parse(case.kernels("v5e")[0].bytecode, "", None).graph(Limits()).ops
    line = next(op.index for op in ops if op.name == name) + 1
    words = "INTERNAL: Mosaic failed to compile TPU kernel: Not today"
    return Scripted(Schedule(error=f'{words}\n\nat location: loc("tilesat-op":{line}:0)\n\nop'))


def test_an_op_at_no_known_limit_is_explained_at_its_line_after_a_few_compiles():
    case = limits.CASES["unsigned_casts"]
    compiler = refusing(case, "arith.mulf")
    with pytest.raises(LayoutConflict, match=r"(?s)`mulf`.*libtpu says: Not today\n.*x \* 200"):
        lowered(case, "v5e", compiler, cache=False, on_error="stock", alternatives=1)
    assert compiler.compiled <= MOST_ROUNDS + 4


def test_a_refusal_that_the_real_compile_may_not_repeat_fails_no_build():
    case = limits.CASES["window_beside_a_copy"]
    abort = Scripted(Schedule(error="libtpu's process ended (-6): F0 Check failed: a == b"))
    for compiler, said in [
        (refusing(case, "tpu.enqueue_dma"), r"(?s)limits\.py.*Not today"),
        (abort, r"(?s)limits\.py.*libtpu aborts: Check failed: a == b"),
    ]:
        with pytest.warns(TilesatWarning, match=said):
            _, [(before, after)] = lowered(case, "v5e", compiler, cache=False, on_error="stock")
        assert after.config is before.config


@pytest.mark.slow
def test_with_a_server_a_rescue_and_the_canaries_import_no_solver(
    open_passes, server_url, tmp_path
):
    program = f"""
import sys
from testkit.kernels.mosaic_tpu import limits
from testkit.oracles.mosaic_tpu.open_passes import OpenPasses
from testkit.oracles.mosaic_tpu.verdicts import lowered
hook, _ = lowered(limits.CASES["joined_1d"], "v5e", OpenPasses(), url="{server_url}")
assert hook.decisions[0].module
print([name for name in ("z3", "fastapi") if name in sys.modules])
"""
    env = os.environ | {"TILESAT_DATA_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=env) == b"[]\n"
