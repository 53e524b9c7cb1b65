"""The parts of the serving benchmark that need neither torch nor a GPU."""

import json
import sys
from importlib import import_module
from zipfile import ZipFile

import pytest
import triton
import triton.language as tl

from benchmarks.triton_serving import excerpts
from benchmarks.triton_serving.launches import launches_of
from benchmarks.triton_serving.report import figures, report
from testkit.harness.fake_gpu import Clock, Tensor, fake_gpu

LIBRARY_FILE = """
from vllm.envs import SWITCH
from vllm.platforms import Base, register, size

class Layer(Base):
    pass

@register(name="op")
def op():
    return size + bool(SWITCH.get())
"""


def test_a_librarys_file_is_imported_without_the_rest(tmp_path, monkeypatch):
    name = "vllm/model_executor/layers/batch_invariant.py"
    with ZipFile(wheel := tmp_path / "vllm.whl", "w") as archive:
        archive.writestr(name, LIBRARY_FILE)
        archive.writestr("vllm/platforms.py", "raise ImportError")
    assert excerpts.unpack(wheel, tmp_path) == [name]
    monkeypatch.setattr(sys, "meta_path", [excerpts.Finder(tmp_path, {"size": 7}), *sys.meta_path])
    try:
        assert import_module("vllm.model_executor.layers.batch_invariant").op() == 7
    finally:
        for module in [module for module in sys.modules if module.split(".")[0] == "vllm"]:
            del sys.modules[module]


@triton.jit
def column_sums(x, y, ROWS: tl.constexpr, COLUMNS: tl.constexpr = 256):
    rows, columns = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    tile = tl.load(x + rows[:, None] * COLUMNS + columns[None, :]).to(tl.float32)
    tl.store(y + columns, tl.sum(tile, 0))


@pytest.mark.slow
def test_the_autotuners_choice_is_compiled_in_each_mode_and_timed(tmp_path, monkeypatch):
    def bench(call, quantiles):
        call()
        return [times.pop()]

    def program():
        tuned[lambda given: (given["ROWS"],)](Tensor(tl.float16), Tensor(tl.float32, 5))

    def sandbox(arguments, exact):
        def took(_):
            return 0.002 if launched[-1] == launch.kernels["stock"].hash else 0.001

        return Clock(took, lambda _: not exact or took(_) == 0.002, arguments=arguments)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    times, configs = [1, 2], [triton.Config({"ROWS": rows}, num_stages=2) for rows in (2, 4)]
    with fake_gpu() as launched:
        tuned = triton.autotune(configs, key=[], do_bench=bench)(column_sums)
        [launch] = launches_of(program, lambda given: [given[1].value, *given[2:]])
        measured = launch.measure(sandbox)
    # The autotuner's two trials have each added 1, and the launch itself has not.
    assert (launch.grid, launch.arguments) == ((4,), [7, 4, 256])
    assert launch.describe() == {"kernel": "column_sums", "has_dots": False, "outcome": "changed"}
    assert measured == {
        "us": {"stock": 2, "hook": 1, "bitwise": 1},
        **{"agrees": True, "stock_repeats": True, "has_stocks_bits": False},
    }
    launch.save(tmp_path)
    assert json.loads((tmp_path / "options.json").read_text()) == {"num_warps": 4, "num_stages": 2}
    assert (tmp_path / "stock.ttgir").read_text() != (tmp_path / "hook.ttgir").read_text()


def kernel(problem, stock, hook, **fields):
    checks = dict.fromkeys(["has_dots", "agrees", "stock_repeats", "has_stocks_bits"], True)
    times = {"stock": stock, "hook": hook, "bitwise": stock}
    return {"library": "vllm", "problem": problem, "us": times} | checks | fields


def test_a_librarys_figures_are_those_of_its_kernels_with_dots():
    kernels = [kernel("int4_moe_16", 80, 20), kernel("fp8_cache_decode", 10, 10)]
    kernels += [kernel("mla_decode", 90, 45), kernel("mla_decode", 10, 35, has_dots=False)]
    kernels += [kernel("fp8_moe_16", 10, 20, has_stocks_bits=False)]
    assert list(figures(kernels)) == [
        "int4_moe_16: 4.00x",
        "mla_decode: 2.00x, and 1.25x with its other kernels",
        "Packed weights or an fp8 cache (2): 2.000x; 0 under 0.97x; the least is 1.00x",
        "All kernels with dots (4): 1.414x; 1 under 0.97x; the least is 0.50x",
        "All kernels (5): 1.027x; 2 under 0.97x; the least is 0.29x",
        "Of 5, 5 equal stock to rounding, and 4 to the bit under bitwise",
    ]


@pytest.mark.parametrize(
    ("record", "fails", "says"),
    [
        (kernel("awq_16", 2, 1), False, "2.00x"),
        (kernel("awq_16", 2, 1, agrees=False), True, "DIFFERS"),
        (kernel("awq_16", 2, 1, has_stocks_bits=False), True, "BITWISE LACKS"),
        (kernel("awq_16", 2, 1, has_stocks_bits=False, stock_repeats=False), False, "bits vary"),
        ({"library": "vllm", "problem": "awq_16", "error": "NoAnswer"}, True, "FAILED: NoAnswer"),
    ],
)
def test_the_benchmark_fails_for_a_fault_and_names_it(capsys, record, fails, says):
    assert report([record]) == fails
    assert says in capsys.readouterr().out
