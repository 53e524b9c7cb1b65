import os

import pytest

from tilesat.clients import client
from tilesat.clients.transport import remote


@pytest.fixture
def impatient(monkeypatch, tmp_path):
    """For a server that is known to hang. No other test learns of its time-out."""
    monkeypatch.setenv("TILESAT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(client, "PATIENCE_S", 0.4)
    monkeypatch.setattr(remote, "BRIEF_S", 0.4)


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
