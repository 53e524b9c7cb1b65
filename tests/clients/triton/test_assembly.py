"""Faults below Triton, on generated kernels that meet them in Triton 3.6."""

import re
import subprocess

import numpy as np
import pytest
import triton
import triton.language as tl
from triton import knobs

from testkit.harness.triton_verdicts import Trial, faults, verdicts
from testkit.kernels.triton import Case
from testkit.kernels.triton.indexed import indexed, serving
from testkit.oracles.ptx import launch
from testkit.oracles.sass import unwritten_uniform_registers
from tilesat.clients import triton as hook
from tilesat.clients.triton import assembly

pytestmark = pytest.mark.slow

PAIRED_SHIFT, PAIRED_SUM, NEGATED_MAXIMUM, SUM_AS_DIFFERENCE = 22495, 20122, 25243, 40483
TWO_LAYOUTS, MASKED_FP8 = 31069, 32036


def machine_code(seed, path, family=indexed):
    path.write_bytes(Trial(family(seed), gpu=True).compilations.compile("hook").cubin)
    return subprocess.check_output([knobs.nvidia.nvdisasm.path, path], text=True)


def test_a_pair_of_words_is_shifted_rightly():
    found = verdicts(PAIRED_SHIFT)
    assert (found["stock"].outcome, found["hook"].outcome) == ("wrong", "right")


def test_a_sum_that_llvm_writes_as_a_difference_may_overflow(monkeypatch):
    assert verdicts(SUM_AS_DIFFERENCE)["hook"].outcome == "right"
    monkeypatch.setattr(assembly, "safe_to_translate", str)
    assert verdicts(SUM_AS_DIFFERENCE)["hook"].outcome == "wrong"


@triton.jit
def minus_one_where_both(x, y, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    both = (tl.load(x + i) > 0) & (tl.load(x + SIZE + i) != 3)
    tl.store(y + i, tl.where(both, -1, 0).to(tl.bfloat16))


@pytest.mark.parametrize("size", [128, 1024])
def test_minus_one_keeps_its_sign_in_bf16(size, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    x = np.random.default_rng(0).integers(-9, 9, (2, size), np.int32)

    def computed():
        ptx = Case(minus_one_where_both, "*i32 *bf16", {"SIZE": size}).compile().asm["ptx"]
        launch(ptx, (x, y := np.zeros(size, np.uint16)), (1,))
        return (y.astype(np.uint32) << 16).view(np.float32).tolist()

    right = np.where((x[0] > 0) & (x[1] != 3), -1, 0).tolist()
    assert computed() != right
    with hook.install(on_error="raise"):
        assert computed() == right


def test_the_assembler_is_given_no_constant_to_drop(tmp_path, monkeypatch):
    dropped = r"VIADD\.16x2 \w+, \w+, 0x0 "
    assert not re.search(dropped, machine_code(PAIRED_SUM, tmp_path / "ours"))
    monkeypatch.setattr(assembly, "safe_to_assemble", str)
    assert re.search(dropped, machine_code(PAIRED_SUM, tmp_path / "plain"))


def test_wgmma_reads_one_address_in_two_layouts_by_descriptors_that_were_written():
    trial = Trial(serving(TWO_LAYOUTS), gpu=True)
    stock, ours = (trial.compilations.compile(mode).cubin for mode in ("stock", "hook"))
    assert unwritten_uniform_registers(stock) and not unwritten_uniform_registers(ours)
    assert not faults(TWO_LAYOUTS, family=serving)


def test_masked_fp8_values_are_widened_from_no_number_that_the_kernel_lacks(tmp_path, monkeypatch):
    invented = r"UNPACK_B \w+, \d"
    assert not re.search(invented, machine_code(MASKED_FP8, tmp_path / "ours", serving))
    assert not faults(MASKED_FP8, family=serving)
    monkeypatch.setattr(assembly, "safe_to_assemble", str)
    assert re.search(invented, machine_code(MASKED_FP8, tmp_path / "plain", serving))


def test_no_maximum_takes_a_negation():
    compilations = Trial(indexed(NEGATED_MAXIMUM)).compilations
    assert ["neg.s32" in compilations.compile(m).ptx for m in ("stock", "hook")] == [True, False]


@triton.jit
def far_from_zero(x, y, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    below = -tl.abs(tl.load(x + i))
    tl.store(y + i, below, below < -8)


@pytest.mark.parametrize("kind", ["i32", "i64"])
def test_a_negated_magnitude_is_still_compared(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    case = Case(far_from_zero, f"*{kind} *{kind}", {"SIZE": 128})
    comparison = re.compile(r"ISETP.*, -0x8,")
    assert not comparison.search(case.compile().asm["sass"])
    with hook.install(on_error="raise"):
        compiled = case.compile()
    assert comparison.search(compiled.asm["sass"])
    x = np.arange(-64, 64, dtype=kind.replace("i", "int"))
    launch(compiled.asm["ptx"], (x, y := np.zeros_like(x)), (1,))
    assert y.tolist() == np.where(abs(x) > 8, -abs(x), 0).tolist()


@pytest.mark.parametrize("seed", [PAIRED_SUM, NEGATED_MAXIMUM])
def test_what_is_rewritten_computes_the_same(seed):
    assert not faults(seed)


def test_other_code_stays_as_it_is():
    ptx = ".target sm_90a\n\tneg.s32 \t%r1, %r2;\n\tadd.s16x2 \t%r3, %r1, %r4;\n"
    assert assembly.safe_to_assemble(ptx) == ptx
    llvm = "%3 = sub nuw i32 %1, %2\n%6 = add nsw <4 x i32> %4, %5\n"
    assert assembly.safe_to_translate(llvm) == llvm
