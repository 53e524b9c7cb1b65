"""The real `torch.compile` with no GPU: it writes Triton for tensors on the CPU, compiles that for
sm_90, and loads it through its own launchers. Launches are recorded, and compute nothing."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch._dynamo.device_interface import CpuInterface, CudaInterface
from torch._inductor import config
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

from testkit.harness.fake_gpu import fake_gpu

H100 = DeviceProperties("cuda", 0, 132, 90, 9, 1 << 16, 2048, 1024, 32)


class StaticLauncher:
    """A class, since Inductor caches a graph only if its kernels' launchers pickle."""

    warps: list

    @staticmethod
    def _load_kernel(*given):
        return (1, 1, 32, 0) if torch.__version__ >= "2.13" else (1, 32, 0)

    @staticmethod
    def _unload_kernel(module):
        pass

    @classmethod
    def _launch_kernel(cls, function, x, y, z, count, *rest):
        cls.warps.append(count)


@contextmanager
def fake_inductor():
    """Yields the list of the launches' warps."""
    warps = StaticLauncher.warps = []

    def fast_launcher(function, count, *rest):
        return lambda *given: warps.append(count)

    stand_ins = [
        (DeviceProperties, "create", lambda device: H100),
        (triton_helpers, "set_driver_to_gpu", lambda: None),
        (triton_helpers, "set_driver_to_cpu", lambda: None),
        (CpuInterface, "raise_if_triton_unavailable", staticmethod(lambda *given: None)),
        (CachingAutotuner, "bench", lambda *given, **named: 1.0),
        (torch._C, "_StaticCudaLauncher", StaticLauncher),
        (torch._C, "_FastCudaLauncher", fast_launcher),
        (torch.utils._triton, "has_triton", lambda *given, **named: True),
        *(
            (CudaInterface, name, staticmethod(lambda *given: 0))
            for name in (
                "current_device",
                "exchange_device",
                "maybe_exchange_device",
                "synchronize",
            )
        ),
    ]
    with ExitStack() as stack:
        stack.enter_context(fake_gpu(lambda metadata: warps.append(metadata.num_warps)))
        stack.enter_context(config.patch(cpu_backend="triton", worker_start_method="fork"))
        for owner, name, stand_in in stand_ins:
            stack.enter_context(mock.patch.object(owner, name, stand_in, create=True))
        yield warps
