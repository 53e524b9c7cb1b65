"""When searches advance, wait, and give their copies back."""

import weakref
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Timer
from types import SimpleNamespace

import pytest

from tilesat.clients.triton.autotuning import workers
from tilesat.clients.triton.autotuning.backlog import Backlog, Job


def waiting_for(future, finished, held_bytes=10):
    def steps():
        yield [future]
        return future.result(0)

    return Job("a search", steps(), lambda outcome, _: finished.append(outcome), held_bytes)


def soon(outcome):
    Timer(0.01, (future := Future()).set_result, [outcome]).start()
    return future


def test_a_search_that_is_ready_does_not_wait_for_an_earlier_one():
    backlog, finished, first, second = Backlog(), [], Future(), Future()
    backlog.jobs += [waiting_for(first, finished), waiting_for(second, finished)]
    for future, outcome in [(second, "second"), (first, "first")]:
        backlog.work(lambda _: True)
        assert outcome not in finished
        future.set_result(outcome)
    backlog.work()
    assert (finished, backlog.jobs) == (["second", "first"], [])


def test_the_program_waits_only_until_the_copies_fit():
    backlog, finished = Backlog(), []
    backlog.jobs += [waiting_for(Future(), finished), waiting_for(soon("large"), finished, 100)]
    backlog.work(lambda size: size < 50)
    assert (finished, len(backlog.jobs)) == (["large"], 1)


def test_a_search_that_fails_leaves_the_others_going():
    backlog, finished, failed = Backlog(partial(suppress, MemoryError)), [], Future()
    failed.set_exception(MemoryError())
    backlog.jobs += [waiting_for(failed, finished), waiting_for(soon("other"), finished)]
    backlog.work()
    assert (finished, backlog.jobs) == (["other"], [])


@pytest.fixture
def tuner():
    device = SimpleNamespace(stream="main", can_hold=lambda _: True)
    device.queue = lambda: device.stream
    return SimpleNamespace(device=device, guarded=suppress, can_tune=True)


def test_a_graph_returns_with_its_kernels_tuned_and_sooner_if_memory_runs_short(tuner):
    def graph():
        workers.backlog_here(tuner).jobs.append(waiting_for(soon("early"), finished))
        tuner.device.can_hold = lambda _: False
        workers.keep_up(tuner)
        workers.backlog_here(tuner).jobs.append(waiting_for(soon("late"), finished))
        return list(finished)

    finished = []
    assert workers.call_graph(tuner, graph) == ["early"]
    assert (finished, workers.backlog_here(tuner)) == (["early", "late"], None)


def test_no_search_waits_or_advances_on_another_stream(tuner):
    def graph():
        (ready := Future()).set_result("tuned")
        workers.backlog_here(tuner).jobs.append(waiting_for(ready, finished))
        tuner.device.stream = "warm-up"
        workers.keep_up(tuner)
        return workers.backlog_here(tuner), list(finished)

    finished = []
    assert workers.call_graph(tuner, graph) == (None, [])


def test_a_graph_that_fails_holds_no_copies(tuner):
    def graph():
        workers.backlog_here(tuner).jobs.append(waiting_for(Future(), []))
        held.append(weakref.ref(workers.backlog_here(tuner).jobs[0]))
        raise MemoryError

    held = []
    with pytest.raises(MemoryError) as raised:
        workers.call_graph(tuner, graph)
    assert raised.traceback and held[0]() is None
