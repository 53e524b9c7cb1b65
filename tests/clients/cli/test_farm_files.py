"""JAX programs, gzip files and dumps as input, and SARIF as output."""

import gzip
import io
import json
import tracemalloc
from functools import cache

import jax
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from testkit.harness.servers import run_tilesat
from testkit.inputs.small_modules import WGMMA, squares
from tilesat.clients import Client, InputError
from tilesat.clients.cli.arguments import read_modules
from tilesat.clients.cli.sarif import Finding, as_sarif
from tilesat.encoders.errors import Location
from tilesat.encoders.ir.containers import may_hold_several
from tilesat.encoders.ir.source import Limits, read_source

TILE = jax.ShapeDtypeStruct((64, 128), "float32")


def double(x, y):
    y[...] = x[...] * 2


def square(x, y):
    y[...] = x[...] * x[...]


@cache
def saved(platform):
    """One program in each form that JAX writes."""
    call = pl.pallas_call if platform == "tpu" else lambda f, out: plgpu.kernel(f, out_type=out)
    function = jax.jit(lambda x: call(square, TILE)(call(double, TILE)(x)))
    lowered, bytecode = function.trace(TILE).lower(lowering_platforms=(platform,)), io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(bytecode)
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")] * (platform != "tpu")
    exported = jax.export.export(function, platforms=[platform], disabled_checks=unchecked)(TILE)
    return {
        "stablehlo": lowered.as_text().encode(),
        "bytecode": bytecode.getvalue(),
        "hlo": lowered.as_text("hlo").encode(),
        "proto": lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
        "export": bytes(exported.serialize()),
        "gzip": gzip.compress(lowered.as_text().encode()),
    }


FORMS = ["stablehlo", "bytecode", "hlo", "proto", "export", "gzip"]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_each_tpu_kernel_of_a_program_is_solved(form, tmp_path):
    (path := tmp_path / "program").write_bytes(saved("tpu")[form])
    done = run_tilesat("solve", path, "--json", "--target", "v5e", "-j", "1")
    results = list(map(json.loads, done.stdout.splitlines()))
    assert [(r["status"], r["dialect"]) for r in results] == [("optimal", "mosaic_tpu")] * 2
    assert len({result["module"] for result in results}) == 2
    for kernel, result in zip((double, square), results, strict=True):
        assert f'{__file__}":{kernel.__code__.co_firstlineno + 1}:' in result["module"]


@pytest.mark.parametrize("form", FORMS)
def test_a_kernel_that_is_past_inference_is_told_what_to_send(form):
    with pytest.raises(InputError, match="before_layout_inference") as raised:
        Client().solve(saved("cuda")[form])
    assert raised.value.code == "past_inference"


def test_triton_that_is_lowered_to_llvm_is_told_what_to_send():
    lowered = """module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
      llvm.func @kernel(%x: !llvm.ptr<1>) { nvvm.barrier0  llvm.return }
    }"""
    with pytest.raises(InputError, match=r"lowered to LLVM.*send its \.ttgir") as raised:
        Client().solve(lowered)
    assert raised.value.code == "past_inference"


def test_a_program_with_no_kernel_or_with_several_says_so():
    with pytest.raises(InputError, match="no Pallas kernel"):
        Client().solve(jax.jit(lambda x: x + 1).lower(TILE).as_text())
    with pytest.raises(InputError, match="has 2 kernels"):
        Client().solve(saved("tpu")["stablehlo"])


@pytest.mark.parametrize("form", FORMS[:-1])
def test_a_program_may_be_larger_than_a_module(form):
    assert may_hold_several(saved("tpu")[form][:500]) and not may_hold_several(squares().encode())


def test_gzip_is_read_whole_and_within_the_limit():
    packed = gzip.compress(squares().encode())
    assert Client().solve(packed).module == Client().solve(squares()).module
    members = [gzip.compress(line.encode()) for line in squares().splitlines(keepends=True)]
    assert Client().solve(b"".join(members)).module == Client().solve(squares()).module
    for content, code in (
        (packed[:-9], "bad_gzip"),
        (gzip.compress(b" " * (33 << 20)), "too_large"),
    ):
        with pytest.raises(InputError) as raised:
            Client().solve(content)
        assert raised.value.code == code


def test_a_dump_is_as_many_files_with_its_own_line_numbers(tmp_path):
    header = "// -----// IR Dump Before Pass (pass) ('builtin.module' operation) //----- //\r\n"
    text = f"\ufeff{header}{squares('a')}\n{header}{squares('b')}// -----\nmodule {{ oops }}\n"
    (path := tmp_path / "dump.mlir").write_text(text)
    done = run_tilesat("solve", path, "-o", tmp_path / "out", "-j", "1")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [
        "dump-1.mlir",
        "dump-2.mlir",
    ]
    assert done.returncode == 2 and f":{text.count(chr(10))}:" in done.stderr


def test_a_dump_of_many_modules_takes_memory_in_proportion_to_its_size(tmp_path):
    count, piece = 10_000, b"// -----\nmodule {\n}\n"
    (path := tmp_path / "dump.mlir").write_bytes(piece * count)
    tracemalloc.start()
    try:
        inputs = read_modules(path)
        with pytest.raises(InputError, match="several modules"):
            read_source(piece * count, Limits())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1000 * count
    assert len(inputs) == count
    assert inputs[-1].module == b"\n" * (3 * count - 2) + b"module {\n}\n"


def test_a_zipped_dump_is_refused_as_a_dump_where_one_module_is_wanted():
    with pytest.raises(InputError) as raised:
        Client().solve(gzip.compress(f"{squares('a')}\n// -----\n{squares('b')}".encode()))
    assert raised.value.code == "several_modules"


def test_sarif_counts_lines_from_one_where_a_location_has_none():
    finding = Finding("rule", "note", "message", Location("model.py", 0, 0))
    [result] = json.loads(as_sarif([finding]))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 1}


def test_sarif_puts_what_is_too_dear_on_its_line(tmp_path):
    solved = Client().solve(squares(file=f"{tmp_path}/my model.py")).module
    wasteful = solved.replace("#mosaic_gpu.WGStridedFragLayout<[64, 128], 4>", WGMMA)
    (tmp_path / "kernel.mlir").write_text(wasteful)
    flags = ["--sarif", "-", "--max-ratio", "1"]
    done = run_tilesat("check", "kernel.mlir", "missing.mlir", *flags, cwd=tmp_path)
    (run,) = json.loads(done.stdout)["runs"]
    found = {
        (
            result["ruleId"],
            result["level"],
            place["artifactLocation"]["uri"],
            place["region"]["startLine"],
        )
        for result in run["results"]
        for place in [result["locations"][0]["physicalLocation"]]
    }
    assert {
        ("max_ratio", "error", "my%20model.py", 10),
        ("transfer", "warning", "my%20model.py", 13),
    } < found
    assert ("unreadable", "error", "missing.mlir", 1) in found and done.returncode == 2
