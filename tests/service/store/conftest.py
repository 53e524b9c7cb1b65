"""SQLite and Redis are held to the same behaviour."""

import contextlib
import itertools

import pytest

from testkit.harness.farm import Redis
from tilesat.service.settings import Settings
from tilesat.service.store import open_store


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
