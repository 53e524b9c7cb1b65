import json
import sys
import warnings
from collections import namedtuple
from math import inf
from types import SimpleNamespace

import pytest
import triton
import triton.language as tl

from testkit.harness.fake_gpu import Tensor, fake_gpu
from testkit.kernels.triton.lowering import context
from testkit.kernels.triton.tunable import running_sums
from testkit.kernels.triton.versions import run_with_triton
from tilesat.clients import Client
from tilesat.clients.hook import TilesatWarning
from tilesat.clients.triton import tune
from tilesat.clients.triton.autotuning.copies import Copies
from tilesat.encoders.triton import bridge


def widen(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n).to(tl.float32))


@pytest.fixture
def launched(cold_cache):
    with fake_gpu() as hashes:
        yield hashes


def tuned(launched, milliseconds, **options):
    """The nth distinct kernel that runs is said to take `milliseconds[n]`."""

    def timer(launch):
        launch()
        return milliseconds[list(dict.fromkeys(launched)).index(launched[-1]) % 3]

    return tune(alternatives=3, do_bench=timer, on_error="raise", **options)(triton.jit(widen))


def run(kernel, n=4096, y=None):
    return kernel[(2,)](Tensor(tl.int8), y or Tensor(tl.float32), n, BLOCK=2048)


@pytest.mark.parametrize("fastest", [0, 2])
def test_the_fastest_answer_is_kept_and_later_launches_run_only_it(launched, fastest):
    kernel = tuned(launched, [1 if n == fastest else 2 for n in range(3)])
    run(kernel)
    assert [timing.chosen for timing in kernel.timings] == [n == fastest for n in range(3)]
    assert sum(timing.stock for timing in kernel.timings) == 1
    before = len(launched)
    run(kernel)
    assert launched[before:] == [list(dict.fromkeys(launched))[fastest]]


def test_stock_wins_a_tie(launched):
    run(kernel := tuned(launched, [1, 1, 1]))
    assert [timing.chosen for timing in kernel.timings] == [t.stock for t in kernel.timings]


def test_the_choice_is_remembered_on_disk_for_each_key(launched):
    chosen = run(tuned(launched, [2, 1, 2], key=["n"]))
    before, fresh = len(launched), tuned(launched, [1, 2, 2], key=["n"])
    assert run(fresh).hash == chosen.hash
    assert len(launched) == before + 1
    assert run(fresh, n=8192).hash != chosen.hash


@pytest.mark.parametrize(
    ("named", "start"), [({}, 5), ({"restore_value": ["y"]}, 5), ({"reset_to_zero": ["y"]}, 0)]
)
def test_each_timed_launch_starts_afresh_and_the_program_sees_one(named, start, cold_cache):
    seen, y = [], Tensor(tl.float32, 5)
    with fake_gpu(seen=seen) as launched:
        run(tuned(launched, [1, 2, 3], **named), y=y)
    assert y.value == start + 1
    assert seen == [[0, start]] * 10


def test_arrays_are_copied_inside_tuples_and_descriptors():
    x, pair = Tensor(tl.float32, 3), namedtuple("Pair", "descriptor size")
    given = [x, pair(SimpleNamespace(base=x, shape=[8]), 7)]
    ours, nested = Copies(given).arguments
    assert nested.descriptor.base is ours is not x is given[1].descriptor.base
    assert (ours.value, nested.descriptor.shape, nested.size) == (3, [8], 7)


def test_an_answer_that_differs_from_stocks_never_wins(launched, monkeypatch):
    monkeypatch.setattr(Copies, "agrees", lambda *_: False)
    run(kernel := tuned(launched, [1, 1, 1]))
    expected = [(1, True) if timing.stock else (inf, False) for timing in kernel.timings]
    assert [(timing.milliseconds, timing.chosen) for timing in kernel.timings] == expected


def through_a_table(table, y, n, BLOCK: tl.constexpr):
    tl.atomic_add(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, BLOCK), 1.0)


def test_a_kernel_that_reaches_past_its_arguments_is_launched_once(launched):
    kernel = tune(do_bench=lambda launch: launch())(triton.jit(through_a_table))
    with pytest.warns(TilesatWarning, match="through_a_table runs untuned: it has effects"):
        kernel[(1,)](Tensor(tl.int64), Tensor(tl.float32), 1, BLOCK=256)
    assert (len(launched), kernel.timings) == (1, [])


def test_a_timer_that_fails_leaves_the_program_right(launched):
    kernel = tune(alternatives=2, do_bench=lambda launch: launch() or 1 / 0)(triton.jit(widen))
    with pytest.warns(TilesatWarning, match="runs untuned.*division"):
        run(kernel, y=(y := Tensor(tl.float32)))
    assert y.value == 1


@pytest.mark.parametrize("do_bench", [None, lambda launch: launch() or 1.0])
def test_a_form_that_stock_gets_wrong_never_runs_tuned_or_not(do_bench, cold_cache):
    kernel = tune(alternatives=2, do_bench=do_bench, on_error="raise")(running_sums)
    with fake_gpu(), warnings.catch_warnings(action="ignore", category=TilesatWarning):
        compiled = kernel[(1,)](Tensor(tl.float32), Tensor(tl.float32), XBLOCK=1)
    module = bridge.generic_form(bridge.load(compiled.asm["ttgir"], context()))
    assert Client().check(module).status == "valid"
    assert [timing.stock for timing in kernel.timings] == [False, False] * bool(do_bench)


def test_torchs_deterministic_mode_gets_a_tuning_of_its_own(launched, monkeypatch):
    kernel = tuned(launched, [2, 1, 2])
    before = run(kernel)
    torch = SimpleNamespace(are_deterministic_algorithms_enabled=lambda: True, Tensor=Tensor)
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert run(kernel).hash != before.hash


def test_a_record_of_format_1_opens(launched, tmp_path):
    run(tuned(launched, [2, 1, 2]))
    [file] = tmp_path.rglob("tilesat-tuning.json")
    timings = [{"cost": 7, "milliseconds": inf, "stock": True, "chosen": True}]
    file.write_text(
        json.dumps({"module": json.loads(file.read_text())["module"], "timings": timings})
    )
    run(fresh := tuned(launched, [1, 2, 2]))
    assert [vars(timing) for timing in fresh.timings] == timings


def test_the_interpreter_runs_the_kernel_once(monkeypatch, capsys):
    def greet(n):
        print("block", n)

    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernel = tune(key=["n"])(triton.jit(greet))
    triton.autotune([triton.Config({})], key=[])(kernel)[(1,)](3)
    assert (capsys.readouterr().out.count("block"), kernel.timings) == (1, [])


@pytest.mark.slow
def test_it_works_on_the_newest_triton():
    script = "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    chosen = "under_autotune or interpreter_runs"
    assert "2 passed" in run_with_triton("3.9", script, __file__, "-k", chosen)


def test_it_sits_under_autotune(launched):
    kernel = tuned(launched, [2, 1, 2])
    outer = triton.autotune([triton.Config({"BLOCK": 2048})], key=["n"])(kernel)
    outer[(2,)](Tensor(tl.int8), Tensor(tl.float32), 4096)
    assert len(kernel.timings) == 3


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match=r"directly above @triton\.jit"):
        tune()(widen)
    with pytest.raises(ValueError, match="no argument named 'm'"):
        tune(key=["m"])(triton.jit(widen))
