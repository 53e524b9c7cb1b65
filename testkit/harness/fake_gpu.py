"""A Triton driver with no GPU behind it: kernels compile for sm_90, and launches are recorded."""

import weakref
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


class Device:
    """Stands for the `sandbox` module. Eight warps are the fastest."""

    def __init__(self, name):
        self.name, self.capturing, self.bytes = name, False, 1 << 20
        self.warps, self.deterministic, self.copies = [], False, []
        self.launched, self.timed = [], []
        self.speed = lambda metadata: 0.02 if metadata.num_warps == 8 else 0.03

    @property
    def sandboxes(self):
        return len(self.copies)

    def Sandbox(self, arguments, exact):  # noqa: N802
        self.exact = exact
        copies = tuple(a.clone() if isinstance(a, Tensor) else a for a in arguments)
        self.copies.append(weakref.ref(copies[0]))
        return Clock(lambda _: 0.02 if self.warps[-1] == 8 else 0.03, arguments=copies)

    def are_aliased(self, arguments):
        return arguments[0] is arguments[1]

    def touched_bytes(self, arguments):
        return self.bytes

    def obstacle(self, arguments):
        return None

    def is_capturing(self):
        return self.capturing

    def is_deterministic(self):
        return self.deterministic

    def gpu_name(self):
        return self.name

    def processors(self):
        return 132

    def milliseconds(self, launches, samples):
        """Of an autotuner's configs."""
        times = []
        for launch in launches:
            launch()
            self.timed.append(self.launched[-1])
            times.append(self.speed(self.launched[-1]))
        return times

    def launch(self, metadata):
        self.launched.append(metadata)
        self.warps.append(metadata.num_warps)

    def stream(self):
        return 0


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
        get_benchmarker=lambda: lambda launch, quantiles: (launch(), [1.0] * 3)[1],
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
