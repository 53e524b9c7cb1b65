import contextlib
import random
import sqlite3
import time
from collections import OrderedDict

from hypothesis import given, settings
from hypothesis import strategies as st

from tilesat.service.store.database import Database
from tilesat.service.store.interface import ENTRY_OVERHEAD, FAR_FUTURE, seal, unseal
from tilesat.service.store.shelves.sqlite import SHELF_MIGRATIONS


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


def noise(size):
    return random.Random(size).randbytes(size)


def test_a_tokens_flood_pushes_out_only_its_own(new_store):
    shelf = new_store(history_bytes=10_000).history
    shelf.put("ann:sources", noise(3000))
    for number, size in enumerate([500] * 20 + [9000, 6000, 2000, 2000, 2000]):
        shelf.put(f"bob:{number}", noise(size))
        assert shelf.trim() <= 10_000
    assert shelf.get("ann:sources", touch=False) and shelf.get("bob:24", touch=False)


def test_a_token_that_came_first_leaves_room_for_the_next(new_store):
    shelf = new_store(history_bytes=10_000).history
    for token in ("ann", "bob"):
        for number in range(20):
            shelf.put(f"{token}:{number}", noise(700))
    for token in ("ann", "bob"):
        kept = [n for n in range(20) if shelf.get(f"{token}:{n}", touch=False)]
        assert kept == [15, 16, 17, 18, 19]


def test_entries_from_before_there_were_shares_count_in_theirs(new_store):
    shelf = new_store(history_bytes=10_000).history
    sizes = {"ann:sources": 3000, "bob:old": 6000}
    if new_store.redis:
        for key, size in sizes.items():
            shelf.put(key, noise(size))
        client = new_store.redis.client()
        assert client.delete(*client.keys("*:share*")) == 3
    else:
        path = new_store.folder / "history.sqlite"
        with Database(path, SHELF_MIGRATIONS[:1], precious=False).writing() as file:
            for row, (key, size) in enumerate(sizes.items()):
                entry = row, key, time.time(), size
                file.execute("INSERT INTO entries VALUES (?, ?, '', NULL, ?, ?, 0)", entry)
                file.execute("INSERT INTO blobs VALUES (?, ?)", (row, seal(key, noise(size))))
    shelf.put("bob:new", noise(2000))
    kept = [key for key in (*sizes, "bob:new") if shelf.get(key, touch=False)]
    assert kept == ["ann:sources", "bob:new"] and 5000 < shelf.trim() < 6000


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
