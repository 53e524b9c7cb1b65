import sys
from types import SimpleNamespace

import pytest

from testkit.harness.fake_gpu import Device, Tensor, fake_gpu
from tilesat.clients.triton.autotuning.tuner import Tuner


@pytest.fixture
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@pytest.fixture
def device(monkeypatch, cold_cache, tmp_path):
    device = Device(str(tmp_path))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))
    monkeypatch.setattr(Tuner, "device", device)
    with fake_gpu(device.launch):
        yield device
