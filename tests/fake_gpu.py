"""A Triton driver with no GPU behind it: kernels compile for sm_90, and launches are recorded."""

from contextlib import contextmanager
from types import SimpleNamespace

from kernels.triton import TARGETS
from triton.runtime import driver


class Tensor:
    def __init__(self, dtype, value=0):
        self.dtype, self.value = dtype, value

    def data_ptr(self):
        return 1 << 20

    def clone(self):
        return Tensor(self.dtype, self.value)

    def copy_(self, other):
        self.value = other.value


@contextmanager
def fake_gpu():
    """Yields the list of the launched kernels' hashes. Each launch adds 1 to its tensors."""
    launched = []

    def launcher(source, metadata):
        def launch(*arguments):
            launched.append(metadata.hash)
            for tensor in arguments:
                if isinstance(tensor, Tensor):
                    tensor.value += 1

        return launch

    fake = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: TARGETS["sm_90"],
        get_device_interface=lambda: None,
        launcher_cls=launcher,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 227 << 10},
            load_binary=lambda *arguments: (1, 1, 32, 0, 1024),
            unload_module=lambda module: None,
        ),
    )
    before = driver._active
    driver.set_active(fake)
    try:
        yield launched
    finally:
        driver.set_active(before)
