"""SQLite and Redis are held to the same behaviour."""

import contextlib
import itertools
import random
import sqlite3
import time
from collections import OrderedDict

import pytest
from farm import Redis, until
from hypothesis import given, settings
from hypothesis import strategies as st

from tilesat.service.settings import Settings
from tilesat.service.store import open_store
from tilesat.service.store.interface import ENTRY_OVERHEAD, NewJob, seal, unseal

FAR_FUTURE = 1e12


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def new_store(request, tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("store"), itertools.count()
    with Redis(folder) if request.param == "redis" else contextlib.nullcontext() as redis:

        def new(**given):
            if redis:
                redis.client().flushall()
            new.redis, new.folder = redis, folder / str(next(numbers))
            return open_store(Settings(broker=redis and redis.url, data_dir=new.folder, **given))

        yield new


@given(st.binary(), st.data())
def test_a_seal_opens_only_whole_and_under_its_own_key(value, data):
    sealed = bytearray(seal("key", value))
    assert unseal("key", bytes(sealed)) == value
    assert unseal("other", bytes(sealed)) is None
    position = data.draw(st.integers(0, len(sealed) - 1))
    assert unseal("key", bytes(sealed[:position])) is None
    sealed[position] ^= data.draw(st.integers(1, 255))
    assert unseal("key", bytes(sealed)) is None


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from(["put", "put", "get", "delete"]), st.sampled_from("abcdef")),
        min_size=15,
        max_size=40,
    )
)
def test_a_shelf_drops_the_least_recently_used_to_stay_in_bounds(new_store, steps):
    shelf, model = new_store(cache_bytes=2500).cache, OrderedDict()

    def size():
        return sum(len(seal(k, v)) + ENTRY_OVERHEAD for k, v in model.items())

    for number, (action, key) in enumerate(steps):
        if action == "put":
            model[key] = random.Random(number).randbytes(100 + number * 137 % 700)
            shelf.put(key, model[key])
        elif action == "get":
            assert shelf.get(key, touch=True) == model.get(key)
        else:
            assert shelf.delete(key) == (model.pop(key, None) is not None)
        if key in model:
            model.move_to_end(key)
        while size() > 2500:
            model.popitem(last=False)
    assert {k: v for k in "abcdef" if (v := shelf.get(k, touch=False))} == model
    assert shelf.trim() == size()


def test_a_value_larger_than_the_shelf_pushes_nothing_out(new_store):
    shelf = new_store(cache_bytes=1000).cache
    shelf.put("small", b"kept")
    shelf.put("large", random.Random(0).randbytes(2000))
    assert (shelf.get("small", touch=False), shelf.get("large", touch=False)) == (b"kept", None)


def test_a_listing_has_one_owners_labels_by_last_use(new_store):
    shelf = new_store().history
    for key, owner in (("a", "ann"), ("b", "bob"), ("c", "ann"), ("d", "ann")):
        shelf.put(key, b"value", owner, key.upper())
    shelf.put("unlisted", b"value", "ann")
    assert shelf.touch("a") and not shelf.touch("missing")
    first = shelf.recent("ann", FAR_FUTURE, 2)
    rest = shelf.recent("ann", first[-1][0], 2)
    assert [row[1:] for row in first + rest] == [("A", 1), ("D", 0), ("C", 0)]


def test_history_past_its_age_is_gone(new_store):
    shelf = new_store(history_days=0.05 / 86_400).history
    shelf.put("old", b"value", "", "label")
    time.sleep(0.06)
    assert shelf.get("old", touch=True) is None
    assert shelf.recent("", FAR_FUTURE, 9) == []
    assert shelf.trim() == 0


def test_a_damaged_entry_is_a_miss_and_can_be_replaced(new_store):
    shelf = new_store().cache
    shelf.put("key", b"right")
    if new_store.redis:
        new_store.redis.client().hset("tilesat:1:cache:entry:key", "value", seal("other", b"wrong"))
    else:
        with contextlib.closing(sqlite3.connect(new_store.folder / "cache.sqlite")) as file, file:
            file.execute("UPDATE blobs SET value = ?", [seal("other", b"wrong")])
    assert shelf.get("key", touch=True) is None
    shelf.put("key", b"right")
    assert shelf.get("key", touch=True) == b"right"


def jobs(*ids):
    return [NewJob(job, f"label {job}", job.encode()) for job in ids]


def test_jobs_are_accepted_all_or_none_and_claimed_in_order(new_store):
    queue = new_store().jobs
    assert queue.add(jobs("z"), 3) and queue.add(jobs("a"), 3)
    assert not queue.add(jobs("c", "d"), 3)
    assert queue.get(["c", "d"], outcomes=True) == [None, None]
    assert queue.claim(60) == ("z", "label z", 1, b"z")
    assert queue.claim(60).id == "a"
    assert queue.claim(60) is None
    assert queue.trim() == 2


def test_a_job_falls_due_again_unless_its_lease_is_renewed(new_store):
    queue = new_store().jobs
    queue.add(jobs("a"), 9)
    queue.claim(0.01)
    assert until(lambda: queue.claim(0.01)).attempts == 2
    queue.renew(["a"], 60)
    time.sleep(0.02)
    assert queue.claim(60) is None


def test_the_first_outcome_stands_and_a_finished_job_is_never_due(new_store):
    queue = new_store().jobs
    queue.add(jobs("a"), 9)
    queue.finish("a", "cancelled", b"first")
    queue.finish("a", "done", b"second")
    queue.renew(["a"], 0)
    assert queue.claim(60) is None
    assert queue.get(["a"], outcomes=True) == [("label a", 0, "cancelled", b"first")]


def test_only_finished_jobs_expire(new_store):
    queue = new_store(job_days=0.01 / 86_400).jobs
    queue.add(jobs("a", "b"), 9)
    queue.finish("a", "done", b"")
    time.sleep(0.02)
    assert queue.trim() == 1
    assert [job and job.state for job in queue.get(["a", "b"], outcomes=False)] == [None, "queued"]
