import asyncio
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

from testkit.inputs.small_modules import squares
from tilesat.clients import Client
from tilesat.service.calls import Call
from tilesat.service.metrics import Metrics
from tilesat.service.schemas import Request
from tilesat.service.settings import Settings
from tilesat.service.store import open_store
from tilesat.service.workers.dispatch import Dispatcher


def test_the_server_goes_on_while_a_look_up_waits(tmp_path):
    went_on = threading.Event()
    waiting = SimpleNamespace(get=lambda *_, **__: b"hit" if went_on.wait(30) else None)
    store = open_store(Settings(data_dir=tmp_path))._replace(cache=waiting)
    call = Call.of("why", Request(module=squares()), Settings())

    async def ask():
        asyncio.get_running_loop().call_soon(went_on.set)
        return await Dispatcher(None, store, Metrics(), on_disk=True).cached(call)

    assert asyncio.run(ask()) == "hit"


def test_a_cache_that_another_process_is_writing_still_answers(tmp_path, monkeypatch):
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path))
    (client := Client()).solve(squares())
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert client.solve(squares()).cached and client.solve(squares("new")).status == "optimal"
    assert [client.solve(squares("new")).cached for _ in range(2)] == [False, True]
