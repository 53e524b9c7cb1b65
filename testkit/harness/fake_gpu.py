"""A Triton driver with no GPU behind it: kernels compile for sm_90, and launches are recorded."""

from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

from triton.runtime import driver

from testkit.kernels.triton import TARGETS


class Tensor:
    def __init__(self, dtype, value=0):
        self.dtype, self.value = dtype, value

    def data_ptr(self):
        return 1 << 20

    def clone(self):
        return Tensor(self.dtype, self.value)

    def copy_(self, other):
        self.value = other.value

    def zero_(self):
        self.value = 0


@dataclass
class Clock:
    """Stands for the tuner's sandbox. `of` and `right` are given what a form's launch returns."""

    of: object
    right: object = lambda _: True
    least_milliseconds: float = 0.001
    arguments: tuple = ()
    held_bytes: int = 0

    def learn(self, run):
        run(self.arguments)

    def agrees(self, run):
        return self.right(run(self.arguments))

    def milliseconds(self, runs, samples):
        return [self.of(run(self.arguments)) for run in runs]


@contextmanager
def fake_gpu(on_launch=lambda metadata: None, on_unload=lambda kernel: None, seen=None):
    """Yields the list of the launched kernels' hashes. Each launch adds 1 to its tensors,
    whose values before that go into the list `seen`."""
    launched, loaded = [], []

    def launcher(source, metadata):
        loaded.append(metadata.hash)

        def launch(*arguments):
            launched.append(metadata.hash)
            on_launch(metadata)
            tensors = [tensor for tensor in arguments if isinstance(tensor, Tensor)]
            if seen is not None:
                seen.append([tensor.value for tensor in tensors])
            for tensor in tensors:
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
            load_binary=lambda *arguments: (loaded[-1], 1, 32, 0, 1024),
            unload_module=on_unload,
        ),
    )
    before = driver._active
    driver.set_active(fake)
    try:
        yield launched
    finally:
        driver.set_active(before)
