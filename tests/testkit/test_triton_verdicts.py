"""Verdicts on kernels that are known to be right or wrong, and the sweep that counts them."""

import json
import os
import re
import subprocess
import sys
from argparse import Namespace

import pytest

from benchmarks import triton_sweep
from testkit.harness import triton_verdicts
from testkit.harness.missing import ROOT
from testkit.harness.triton_modes import Compilations
from testkit.harness.triton_verdicts import Trial, Verdict
from testkit.kernels.triton.generated import Source, as_case
from testkit.kernels.triton.indexed import BLOCKS, indexed, serving
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients.triton import install

pytestmark = pytest.mark.slow


class Written(Source):
    def __init__(self, types, *lines, warps=4):
        self.types, self.extents, self.warps = types, [0] * len(types), warps
        self.lines = ["p1 += tl.program_id(0) * 4096", *lines]


def copy(index):
    return Written(["i32"] * 2, "i = tl.arange(0, 1024)", f"tl.store(p1 + i, tl.load({index}))")


@pytest.mark.parametrize(
    ("address", "outcome", "reason"),
    [
        ("p0 + i", "right", ""),
        ("p0 + 512 + (i - 512) % 16", "wrong", "elements of p1"),
        ("p0 + tl.multiple_of(i + 1, 16)", "wrong", "not aligned"),
    ],
)
def test_stock_is_judged_by_numpy(address, outcome, reason):
    found = Trial(copy(address)).verdict("stock")
    assert found.outcome == outcome and reason in found.reason


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(("given", "total"), [("fp16", "fp32"), ("bf16", "fp32"), ("i8", "i32")])
def test_the_emulator_multiplies_as_the_tensor_cores_do(given, total, capability):
    at = "at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]"
    product = "tl.store(p1 + at, tl.dot(tl.load(p0 + at), tl.load(p0 + 4096 + at)))"
    trial = Trial(Written([given, total], at, product), capability)
    assert trial.verdict("stock").outcome == "right"
    assert ("wgmma" if capability == 90 else "mma.sync") in trial.compilations.compile("stock").ptx


def test_an_instruction_that_the_emulator_lacks_gives_no_verdict():
    call = '"mad24.lo.s32 $0, $1, 1, $2;", "=r,r,r", [i, i], dtype=tl.int32, is_pure=True, pack=1'
    with pytest.raises(NotImplementedError, match="mad24"):
        Trial(copy(f"p0 + tl.inline_asm_elementwise({call})")).verdict("stock")


def test_a_write_beside_an_array_on_a_gpu_is_wrong(monkeypatch):
    def stray(launch):
        memory = bytearray(launch.memory)
        memory[launch.pointers[1] - 1] ^= 1
        return bytes(memory)

    monkeypatch.setattr(triton_verdicts, "_launcher", lambda: Namespace(run=stray))
    found = Trial(copy("p0 + i"), gpu=True).verdict("stock")
    assert found[:2] == ("wrong", "it writes outside its arrays")


@pytest.mark.parametrize(("family", "count"), [(indexed, 6), (serving, 3)])
def test_the_short_cuts_lead_to_the_code_that_triton_compiles(monkeypatch, tmp_path, family, count):
    def instructions(ptx):
        return re.findall(r"^\t(?:@\S+ )?([a-z][\w.:]+)", ptx, re.M)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    changed = set()
    for seed in range(count):
        case = as_case(family(seed), "kernel", BLOCKS)
        compilations = Compilations(case, 90, assembles=True)
        stock, ours = (instructions(compilations.compile(mode).ptx) for mode in ("stock", "hook"))
        assert stock == instructions(case.compile().asm["ptx"])
        with install():
            assert ours == instructions(case.compile().asm["ptx"])
        changed.add(ours != stock)
    assert True in changed


UPDATED_THROUGH_SHUFFLES = 377


@pytest.mark.parametrize("seed", [*range(12), UPDATED_THROUGH_SHUFFLES])
def test_a_serving_kernel_is_right_in_every_mode(seed):
    found = triton_verdicts.verdicts(seed, family=serving)
    assert [verdict.outcome for verdict in found.values()] == ["right"] * 3, found
    assert found["bitwise"].has_stocks_bits


def test_kernels_are_judged_under_the_newest_triton():
    script = """
from testkit.harness.triton_verdicts import verdicts
print(*(verdicts(seed, ["stock"])["stock"].outcome for seed in (0, 1, 2, 1101)))
"""
    assert run_with_triton("3.9", script).split() == ["right"] * 3 + ["wrong"]


def record(stock, hook, gluon=False, **bitwise):
    modes = {"stock": Verdict(stock), "hook": Verdict(hook, has_stocks_bits=True)}
    modes |= {"bitwise": Verdict("right", **bitwise)} if bitwise else {}
    return {"gluon": gluon} | {mode: verdict._asdict() for mode, verdict in modes.items()}


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (record("wrong", "right"), None),
        (record("right", "wrong"), "HOOK WRONG, where stock is right"),
        (record("wrong", "wrong"), "HOOK WRONG, where stock is wrong"),
        (record("right", "failed"), "HOOK FAILED, where stock is right"),
        (record("failed", "failed"), None),
        (record("wrong", "refused"), "HOOK REFUSED, where stock is wrong"),
        (record("wrong", "refused", gluon=True), None),
        (record("right", "right", has_stocks_bits=True), None),
        (record("right", "right", has_stocks_bits=False), "BITWISE LACKS stock's bits"),
        ({"error": "NotImplementedError"}, "NOT JUDGED"),
    ],
)
def test_the_sweep_fails_for_a_fault_of_the_hook_and_names_it(tmp_path, kernel, fault):
    options = Namespace(gpu=False, capability=90, json=tmp_path / "sweep.json")
    assert triton_sweep.report({7: kernel}, options, 0) == bool(fault)
    assert not fault or json.loads(options.json.read_text())["seeds"][fault] == [7]


def test_the_sweep_goes_on_with_the_other_modes_after_a_process_ends(tmp_path):
    script = """
import multiprocessing, os, pathlib
from argparse import Namespace
from benchmarks.triton_sweep import Trial, Verdict, indexed, sweep
Trial.verdict = lambda trial, mode: os._exit(1) if mode == "stock" else Verdict("right")
options = Namespace(first=0, count=2, jobs=1, seconds=float("inf"), capability=90, gpu=False)
options.family = indexed
for _, record in sweep(options, pathlib.Path(), multiprocessing.get_context("fork")):
    print(record["stock"]["outcome"], record["hook"]["outcome"])
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.split() == ["failed", "right"] * 2
