"""Lets the problems run with no GPU: tensors are on the CPU, and launches do nothing."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from triton.runtime import Autotuner

from testkit.harness.fake_gpu import fake_gpu

_H100 = SimpleNamespace(name="NVIDIA H100 80GB HBM3", major=9, minor=0, multi_processor_count=132)


@contextmanager
def no_gpu():
    """Each autotuner takes its first configuration."""
    with (
        fake_gpu(),
        patch.object(torch.Tensor, "is_cuda", True),
        patch.object(torch.cuda, "get_device_properties", lambda device=None: _H100),
        patch.object(Autotuner, "_bench", lambda *given, **named: [0.0]),
    ):
        yield
