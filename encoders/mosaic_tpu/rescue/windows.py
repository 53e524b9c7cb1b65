"""What a load or a store reaches of its buffer."""

from typing import NamedTuple

from ...ir.graph import DYNAMIC, Op, Type, Value
from ..rules.memory import known_multiple
from ..rules.transfer import constant_of
from ..targets import LANES, SUBLANES

LOADS = ("vector.load", "tpu.vector_load", "tpu.strided_load")
STORES = ("vector.store", "tpu.vector_store", "tpu.strided_store")
ACCESSES = (*LOADS, *STORES)


class Span(NamedTuple):
    """Along one axis of `extent` elements, whose tallest possible tile has `tile`."""

    terms: tuple[Value, ...]
    """The first index is their sum."""
    size: int
    stride: int
    extent: int
    tile: int

    @property
    def start(self) -> int | None:
        known = [constant_of(term) for term in self.terms]
        return None if None in known else sum(filter(None, known))

    @property
    def length(self) -> int:
        return (self.size - 1) * self.stride + 1

    def starts_on(self, multiple: int) -> bool:
        if self.start is not None:
            return self.start % multiple == 0
        return all(known_multiple(term) % multiple == 0 for term in self.terms)


class Window(NamedTuple):
    memref: Value
    vector: Type
    spans: tuple[Span, ...]
    mask: Value | None


def _tiles(memref: Type) -> tuple[int, ...]:
    rows = SUBLANES * max(32 // memref.bits, 1)
    rank = len(memref.shape)
    return (rows * LANES,) if rank == 1 else (*[1] * (rank - 2), rows, LANES)


def _slicing(memref: Value) -> tuple[Value, tuple[Value, ...]] | None:
    """The buffer that `ref.at[...]` is a part of, and where it starts."""
    if memref.is_argument or memref.owner.name != "tpu.memref_slice":
        return None
    whole, *rest = memref.owner.operands
    return None if DYNAMIC in whole.type.shape else (whole, tuple(rest[: len(whole.type.shape)]))


def window_of(op: Op) -> Window | None:
    """Looks through slices of the buffer. None for an access of no ordinary kind."""
    vector = op.results[0].type if op.name in LOADS else op.operands[0].type
    memref, *rest = op.operands[op.name in STORES :]
    rank = len(memref.type.shape)
    if not 0 < rank == len(vector.shape) or vector.bits == 1 or DYNAMIC in memref.type.shape:
        return None
    starts = [tuple(rest[:rank])]
    while sliced := _slicing(memref):
        memref = sliced[0]
        starts.append(sliced[1])
    strides = ("strides" in op.attributes and op.integers("strides")) or (1,) * rank
    terms = zip(*starts, strict=True)
    axes = zip(terms, vector.shape, strides, memref.type.shape, _tiles(memref.type), strict=True)
    return Window(
        memref, vector, tuple(Span(*axis) for axis in axes), next(iter(rest[rank:]), None)
    )
