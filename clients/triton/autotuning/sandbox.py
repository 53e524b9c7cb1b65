"""Copies of a launch's arguments, on which its forms are compared and timed. Imports torch."""

import random
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import fmean
from typing import Any

import torch
from triton.testing import get_dram_gbps

from .copies import Copies, Run, arrays_of, is_wrapper
from .rounding import agree

_COPIES = 3
"""Of the arguments: as they came, to run on, and as stock leaves them."""
_HELD_SHARE, _FREE_SHARE = 1 / 16, 1 / 2
_FLUSH_BYTES = 200 << 20
"""More than any GPU's L2 cache. Clearing it also keeps the GPU behind the host."""
_MOST_FLUSHES = 8
_LAUNCH_MILLISECONDS, _SHARE_OF_PEAK = 0.004, 0.875
"""What the fastest of Inductor's kernels take, on an H200: a launch, and this much of the bus."""
_CHUNK = 1 << 24
_ALIGNMENT = 16
"""Triton compiles for whether a pointer is a multiple of this, so its copy must be alike."""

_shuffle = random.Random(0).shuffle


def _tensors(arguments: Sequence[Any]) -> list[Any]:
    return [array for array in arrays_of(arguments) if isinstance(array, torch.Tensor)]


def _place(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def touched_bytes(arguments: Sequence[Any]) -> int:
    return sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in _tensors(arguments))


def are_aliased(arguments: Sequence[Any]) -> bool:
    places = list(map(_place, _tensors(arguments)))
    return len(set(places)) < len(places)


@cache
def _bytes_a_millisecond(device: int) -> float:
    return max(float(get_dram_gbps(device)), 1) * 1e6 * _SHARE_OF_PEAK


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


def processors() -> int:
    return int(torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count)


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def is_deterministic() -> bool:
    return bool(torch.are_deterministic_algorithms_enabled())


def stream() -> int:
    return int(torch.cuda.current_stream().cuda_stream)


def queue() -> object:
    """The current stream, with its device. Asking does not start CUDA."""
    return torch.cuda.is_initialized() and torch.cuda.current_stream()


def _free_bytes() -> int:
    unused = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return int(torch.cuda.mem_get_info()[0] + unused)


def can_hold(size: int) -> bool:
    """Whether copies may stay while the program runs on, and takes more memory."""
    allowed = torch.cuda.mem_get_info()[1] * torch.cuda.get_per_process_memory_fraction()
    free = min(_free_bytes(), allowed - torch.cuda.memory_allocated())
    return bool(size <= _HELD_SHARE * allowed and free >= _FREE_SHARE * allowed)


def obstacle(arguments: Sequence[Any]) -> str | None:
    """Why the arguments cannot be copied."""
    for leaf in torch.utils._pytree.tree_leaves(arguments):
        if torch.is_tensor(leaf):
            if not leaf.is_cuda or leaf.device.index != torch.cuda.current_device():
                return "a tensor is not on the GPU that runs it"
            if _place(leaf) % _ALIGNMENT:
                return "a tensor lies in memory that torch did not allocate"
        elif hasattr(leaf, "data_ptr") or is_wrapper(leaf):
            return f"it takes a {type(leaf).__name__}"
    sizes = {_place(t): t.untyped_storage().nbytes() for t in _tensors(arguments)}
    if 2 * (_COPIES * sum(sizes.values()) + _FLUSH_BYTES) > _free_bytes():
        return "there is too little free memory for copies of its arguments"
    return None


def _agree(got: Any, wanted: Any, kind: Any) -> bool:
    """Of two arrays' bytes. Only floats may differ."""
    whole = len(got) - len(got) % kind.itemsize
    wide = torch.float64 if kind == torch.float64 else torch.float32
    parts = ((part.to(wide) for part in t[:whole].view(kind).split(_CHUNK)) for t in (got, wanted))
    return kind.is_floating_point and agree(zip(*parts, strict=True), torch.finfo(kind))


def milliseconds(
    launches: Sequence[Callable[[], object]],
    samples: int,
    prepare: Callable[[], object] = lambda: None,
) -> list[float]:
    """From a cold cache, in a shuffled order: the mean of each one's faster launches."""
    flush, flushes = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda"), 2
    order, events = [*range(len(launches))] * samples, list[tuple[Any, Any]]()
    _shuffle(order)
    while len(events) < len(order):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        prepare()
        for _ in range(flushes):
            flush.zero_()
        start.record()
        launches[order[len(events)]]()
        end.record()
        # If the GPU was waiting for the host, the events have timed the host.
        if flushes == _MOST_FLUSHES or not start.query():
            events.append((start, end))
        else:
            flushes += 1
    events[-1][1].synchronize()
    times: list[list[float]] = [[] for _ in launches]
    for number, (start, end) in zip(order, events, strict=True):
        times[number].append(start.elapsed_time(end))
    return [fmean(sorted(each)[: -(-2 * samples // 3)]) for each in times]


class Sandbox(Copies):
    """Tensors that share memory share their copy. If `exact`, not even floats may differ."""

    def __init__(self, arguments: Sequence[Any], exact: bool = False) -> None:
        super().__init__(arguments)
        tensors = _tensors(arguments)
        self._types = {_place(t): torch.uint8 if exact else t.dtype for t in tensors}
        # Memory that is seen as two types must match byte for byte.
        self._types |= {
            _place(t): torch.uint8 for t in tensors if t.dtype != self._types[_place(t)]
        }
        moving = touched_bytes(arguments) / _bytes_a_millisecond(torch.cuda.current_device())
        self.least_milliseconds = _LAUNCH_MILLISECONDS + moving
        """For a launch that reads or writes all of its arguments once."""
        self.held_bytes = _COPIES * sum(map(len, self._before.values()))
        self._wanted: dict[int, Any] = {}

    def _place(self, array: Any) -> int:
        return _place(array)

    def _memory(self, array: Any) -> Any:
        return torch.empty(0, dtype=torch.uint8, device=array.device).set_(array.untyped_storage())

    def _view(self, array: Any, memory: Any) -> Any:
        view = torch.empty(0, dtype=array.dtype, device=array.device)
        return view.set_(
            memory.untyped_storage(), array.storage_offset(), array.shape, array.stride()
        )

    def _outputs(self, run: Run) -> dict[int, Any]:
        self._restore(self._live)
        run(self.arguments)
        return self._live

    def learn(self, trusted: Run) -> None:
        self._wanted.clear()
        for place, data in self._outputs(trusted).items():
            if not torch.equal(data, self._before[place]):
                self._wanted[place] = data.clone()
        self._written = self._wanted.keys()

    def agrees(self, run: Run) -> bool:
        """With what it has learnt, in every array."""
        for place, got in self._outputs(run).items():
            wanted = self._wanted.get(place, self._before[place])
            if not (torch.equal(got, wanted) or _agree(got, wanted, self._types[place])):
                return False
        return True

    def milliseconds(self, runs: Sequence[Run], samples: int) -> list[float]:
        launches = [partial(run, self.arguments) for run in runs]
        return milliseconds(launches, samples, partial(self._restore, self._written))
