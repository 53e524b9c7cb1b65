"""The tuner's search and its replay, with Triton's compiler and a scripted clock."""

import dataclasses
import math
from collections import defaultdict
from concurrent.futures import Future
from functools import partial
from types import SimpleNamespace
from uuid import uuid4

import pytest
import triton
import triton.language as tl

from testkit.harness.fake_gpu import Clock
from testkit.kernels.triton import Case
from testkit.kernels.triton.tunable import double, running_sums
from tilesat.clients import triton as tilesat
from tilesat.clients.triton.autotuning import backlog
from tilesat.clients.triton.autotuning.forms import Kernel, Sizes, Workers
from tilesat.clients.triton.autotuning.tuner import Tuner
from tilesat.service.reports import Tuning

pytestmark = pytest.mark.slow


@triton.jit
def with_a_barrier(x, y, XBLOCK: tl.constexpr):
    at = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(y + at, tl.load(x + at))
    tl.debug_barrier()
    tl.store(x + at, tl.load(y + (at ^ 1)))


@triton.jit
def column_sums(x, y, XBLOCK: tl.constexpr):
    rows, columns = tl.arange(0, 4), tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(y + columns, tl.sum(tl.load(x + rows[:, None] * 4096 + columns[None, :]), 0))


def sizes(warps=4, block=512):
    return Sizes(warps, (("XBLOCK", block),))


def towards(best):
    """Each doubling away from `best` takes a fifth longer."""

    def milliseconds(form):
        ratios = form.sizes.warps / best.warps, form.sizes.blocks[0][1] / best.blocks[0][1]
        return 0.02 * 1.2 ** sum(abs(math.log2(ratio)) for ratio in ratios)

    return milliseconds


@pytest.fixture
def tuner(cold_cache):
    with tilesat.install(on_error="raise") as hook:
        yield Tuner(hook)


def kernel_of(function, compiled=None, largest=4096, generated=True, warps=4):
    def compile_at(given):
        if compiled is not None:
            compiled.append(given)
        binary = Case(function, "*fp32 *fp32", dict(given.blocks), given.warps).compile()
        barriers = binary.asm["ptx"].count("bar.sync")
        return SimpleNamespace(sizes=given, key=binary.hash, barriers=barriers)

    running = compile_at(sizes(warps))
    return Kernel(
        running.key,
        sizes(warps),
        compile_at,
        lambda form: form,
        lambda form, _: form,
        generated=generated,
        allows=lambda given: given.blocks[0][1] <= largest,
        running=running if generated else None,
    )


def new_key():
    return 2 * uuid4().hex


@pytest.mark.parametrize("best", [sizes(), sizes(2), sizes(4, 4096), sizes(8, 256)], ids=str)
def test_the_walk_reaches_the_fastest_sizes_and_a_replay_finds_them(tuner, best):
    kernel, key = kernel_of(double), new_key()
    assert tuner.tune(kernel, key, Clock(towards(best))).sizes == best
    assert tuner.replay(kernel, tuner.remembered(key)).sizes == best


def test_no_block_beyond_its_generators_limit_is_even_compiled(tuner):
    compiled = []
    kernel = kernel_of(double, compiled, largest=1024)
    assert tuner.tune(kernel, new_key(), Clock(towards(sizes(4, 4096)))).sizes == sizes(4, 1024)
    assert max(given.blocks[0][1] for given in compiled) == 1024


@pytest.mark.parametrize(
    "blocks", [{"XBLOCK": 8192}, {"XBLOCK": 768}, {}, {"XBLOCK": 512, "x": 1}], ids=str
)
def test_a_stored_tuning_cannot_name_blocks_that_the_kernel_was_not_written_for(tuner, blocks):
    assert tuner.replay(kernel_of(double), Tuning(warps=4, blocks=blocks)) is None


@pytest.mark.parametrize(
    ("generated", "best", "reached"),
    [
        (False, sizes(2), sizes()),
        (True, sizes(2, 1024), sizes(2, 1024)),
        (True, sizes(8, 256), sizes()),
    ],
)
def test_behind_a_barrier_only_a_generated_kernel_changes_and_never_to_more_threads(
    tuner, generated, best, reached
):
    kernel = kernel_of(with_a_barrier, generated=generated)
    assert tuner.tune(kernel, new_key(), Clock(towards(best))).sizes == reached


@triton.jit
def one_hot(x, y, XBLOCK: tl.constexpr):
    tl.store(y + tl.arange(0, XBLOCK), 0)
    tl.store(y + tl.argmax(tl.load(x + tl.arange(0, XBLOCK)), 0), 1)


@triton.jit
def reread_through_a_pair(x, y, XBLOCK: tl.constexpr):
    at = tl.arange(0, XBLOCK)
    tl.store(y + at, tl.sum(tl.load(tl.join(x + at, y + at + 128)), 1))


@triton.jit
def added_twice(x, y, XBLOCK: tl.constexpr):
    at = tl.arange(0, XBLOCK)
    tl.atomic_add(y + at, tl.load(x + at), sem="relaxed")
    tl.atomic_add(y + at + 1, tl.load(x + at), sem="relaxed")


@pytest.mark.parametrize(
    ("function", "warps", "aliased", "reached"),
    [
        (double, 4, False, 8),
        (added_twice, 4, False, 8),
        (double, 4, True, 4),
        (double, 1, False, 1),
        (one_hot, 4, False, 4),
        (reread_through_a_pair, 4, False, 4),
    ],
)
def test_a_written_kernel_keeps_its_warps_if_its_accesses_may_meet(
    tuner, function, warps, aliased, reached
):
    kernel = kernel_of(function, generated=False, warps=warps)
    kernel = dataclasses.replace(kernel, aliased=aliased)
    assert tuner.tune(kernel, new_key(), Clock(towards(sizes(8)))).sizes == sizes(reached)
    replayed = tuner.replay(kernel, Tuning(warps=8, blocks={"XBLOCK": 512}))
    assert (replayed is not None) == (reached == 8)


def test_a_faster_form_whose_output_differs_is_dropped(tuner):
    clock = Clock(towards(sizes(2)), right=lambda form: form.sizes.warps != 2)
    assert tuner.tune(kernel_of(double), new_key(), clock).sizes == sizes()
    [report] = tuner.hook.report().kernels
    dropped = [timing.label for timing in report.timings if not timing.milliseconds]
    assert dropped == ["stock, 2 warps, XBLOCK 512", "stock, 2 warps, XBLOCK 256"]


@pytest.mark.parametrize(
    ("milliseconds", "tried"), [(0.005, set()), (0.02, {sizes(2, 256), sizes(4, 2048)})]
)
def test_at_memorys_limit_few_forms_are_compiled_and_none_of_a_short_kernel(
    tuner, milliseconds, tried
):
    compiled = []
    kernel = kernel_of(double, compiled)
    clock = Clock(lambda _: milliseconds, least_milliseconds=milliseconds)
    assert tuner.tune(kernel, new_key(), clock) is kernel.running
    assert set(compiled[1:]) - {sizes()} == tried
    assert bool(compiled[1:]) == bool(tried)


@pytest.mark.parametrize("best", [sizes(2, 256), sizes(4, 2048)], ids=str)
def test_sizes_are_found_that_lie_beyond_slower_ones(tuner, best):
    clock = Clock(lambda form: {best: 0.018, sizes(): 0.02}.get(form.sizes, 0.022))
    assert tuner.tune(kernel_of(double), new_key(), clock).sizes == best


def test_a_form_that_wins_only_by_luck_does_not_replace_stock(tuner):
    showings = defaultdict(lambda: iter([0.01, 0.01, 0.021]))
    clock = Clock(lambda form: next(showings[form.key]) if form.sizes == sizes(2) else 0.02)
    assert tuner.tune(kernel_of(double), new_key(), clock).sizes == sizes()


@pytest.mark.parametrize(
    ("stock", "other", "reached"),
    [(0.004, 0.00385, 4), (0.004, 0.0037, 2), (0.1, 0.099, 4), (0.1, 0.098, 2)],
)
def test_a_gain_within_the_clocks_noise_does_not_replace_stock(tuner, stock, other, reached):
    clock = Clock(lambda form: other if form.sizes == sizes(2) else stock)
    assert tuner.tune(kernel_of(double), new_key(), clock).sizes == sizes(reached)


def test_the_fastest_sizes_get_the_solvers_answers(tuner):
    by_sizes = towards(sizes(4, 256))
    clock = Clock(lambda form: by_sizes(form) * (1 + form.barriers / 50))
    key, kernel = new_key(), kernel_of(column_sums)
    winner = tuner.tune(kernel, key, clock)
    assert winner.sizes == sizes(4, 256)
    assert tuner.remembered(key).answer is not None
    assert tuner.replay(kernel, tuner.remembered(key)).key == winner.key
    priced = [timing.label for timing in tuner.remembered(key).timings if timing.cost]
    assert priced and all(label.endswith("XBLOCK 512") for label in priced)


def working(task, *arguments):
    (future := Future()).set_result(task(*arguments))
    return future


def broken(*_):
    (future := Future()).set_exception(RuntimeError("the worker died"))
    return future


def silent(*_):
    return Future()


@pytest.mark.parametrize("submit", [working, broken, silent])
def test_the_same_form_wins_whatever_becomes_of_the_workers(tuner, submit, monkeypatch):
    monkeypatch.setattr(backlog, "PATIENCE_SECONDS", 0.01)
    by_sizes, kernel, asked = towards(sizes(4, 256)), kernel_of(column_sums), []
    clock = Clock(lambda form: by_sizes(form) * (1 + form.barriers / 50))
    alone = tuner.tune(kernel, new_key(), clock)
    ask = tuner.hook.ask
    monkeypatch.setattr(tuner.hook, "ask", lambda *a, **k: asked.append(a) or ask(*a, **k))
    workers = Workers(submit, lambda given: partial(kernel.compile, given))
    helped = tuner.tune(dataclasses.replace(kernel, workers=workers), new_key(), clock)
    assert helped.key == alone.key != kernel.running.key
    assert bool(asked) == (submit is not working)


def test_the_answer_that_the_hook_has_compiled_is_not_compiled_again(tuner):
    kernel = kernel_of(column_sums, warps=16)
    assert tuner.hook.kernel(kernel.key).outcome == "changed"
    clock = Clock(lambda form: 0.01 if form is kernel.running else 0.02)
    assert tuner.tune(kernel, new_key(), clock) is kernel.running
    assert tuner.hook.kernel(kernel.key).reason.endswith("answer 0, 16 warps, XBLOCK 512")


def test_a_kernel_that_stock_gets_wrong_stays_mended(tuner):
    kernel = kernel_of(running_sums)
    assert tuner.tune(kernel, new_key(), Clock(towards(sizes()))) is None
    report = tuner.hook.kernel(kernel.key)
    assert report.outcome == "changed" and "wrong numbers" in report.reason


def test_no_record_brings_back_a_form_that_stock_gets_wrong(tuner):
    record = Tuning(
        configuration="", warps=4, blocks={"XBLOCK": 512}, answer=None, cost=1, timings=[]
    )
    assert tuner.replay(kernel_of(double, generated=False), record)
    assert tuner.replay(kernel_of(running_sums), record) is None


@pytest.mark.parametrize(
    ("function", "sums", "reached"),
    [(column_sums, False, 4), (double, True, 4), (double, False, 8)],
)
def test_with_bitwise_only_a_kernel_with_no_sums_gets_other_sizes(
    function, sums, reached, cold_cache
):
    record = Tuning(
        configuration="", warps=8, blocks={"XBLOCK": 512}, answer=None, cost=1, timings=[]
    )
    with tilesat.install(on_error="raise", bitwise=True) as hook:
        tuner, kernel = Tuner(hook), dataclasses.replace(kernel_of(function), sums=sums)
        assert bool(tuner.replay(kernel, record)) == (reached == 8)
        if reached == 4:
            assert tuner.tune(kernel, new_key(), Clock(towards(sizes(8)))).sizes == sizes()


def test_a_kernel_that_fits_only_in_our_layouts_keeps_them(tuner):
    def load(form):
        raise triton.OutOfResources(1 << 18, 1 << 17, "shared memory")

    kernel = dataclasses.replace(kernel_of(double, generated=False), load=load)
    assert tuner.tune(kernel, new_key(), Clock(towards(sizes()))) is None
    assert "out of resource" in tuner.hook.kernel(kernel.key).reason
