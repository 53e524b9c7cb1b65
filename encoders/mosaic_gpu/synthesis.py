"""New tiled layouts, from Z3.

A power-of-two layout gives each bit of an element's index a role. The lowest bits of one axis are
the vector. Z3 picks the five bits that are the lane and the two that are the warp, or makes those
threads copies, and the remaining bits are registers. Its answers are only candidates: the rules
judge them like any other.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from itertools import combinations, groupby, takewhile
from operator import xor
from typing import Any, NamedTuple

import numpy as np

from ...solver.budget import Budget, checkpoint
from ...solver.layouts.tiling import Dim
from .layouts import Shape, Tiled, assemble
from .refs import Factors, Ref, Transforms, placement
from .transfers import swizzled

LANE_BITS = 5
_GROUPS, _LANE_GROUPS = (3, 1, 1, 2), 3
"""Thread bits, minor first, in groups within which order does not matter. Shared memory serves 8
lanes at a time for 16-byte vectors, 16 for 8-byte ones and else all 32. The last is the warp."""
_RLIMIT = 2_000_000
_STEPS = 256
"""What one synthesis counts for against the time limit."""
_CONFLICT, _FORBIDDEN_CONFLICT, _COPY, _UNCOALESCED = 600, 100_000, 2000, 120
_LANE_REDUCED, _WARP_REDUCED = 10, 80

type Bit = tuple[int, int]
"""An axis, counted from the end, and a bit of the index along it."""


class Traffic(NamedTuple):
    """A transfer of shared memory, with the transforms that its buffer may still take."""

    ref: Ref
    options: tuple[Transforms, ...]
    optimized: bool


class Demand(NamedTuple):
    largest_tile: Shape
    vector_axis: int
    vector: int
    traffic: tuple[Traffic, ...]
    results: Shape
    """For each axis, how many results reducing it has, relative to the others. 0 if none does."""
    in_global_memory: bool
    within_warps: Shape = ()
    """The axes that are reduced with no scratch memory."""


def _offset(factors: Factors, index: int) -> int:
    offset = 0
    for size, stride in reversed(factors):
        index, position = divmod(index, size)
        offset += position * stride
    return offset


def _bank_vectors(
    demand: Demand, ref: Ref, transforms: Transforms, bits: list[Bit]
) -> Shape | None:
    """How each index bit moves a vector among the banks. Addresses are linear over GF(2)."""
    axes, width = placement(transforms, ref), demand.vector * ref.bits // 8
    if axes is None or len(axes) < len(demand.largest_tile) or not 0 < width <= 16:
        return None
    if _offset(axes[demand.vector_axis], demand.vector - 1) != demand.vector - 1:
        return None
    addresses = np.array([_offset(axes[axis], 1 << bit) * ref.bits // 8 for axis, bit in bits], int)
    return tuple((swizzled(addresses, transforms.swizzle) % 128 // width).tolist())


def _circuits(banks: Shape, most: int) -> Iterator[tuple[int, ...]]:
    """The least sets of index bits whose moves among the banks cancel out."""
    found: list[set[int]] = []
    for count in range(1, most + 1):
        for subset in combinations(range(len(banks)), count):
            cancels = not reduce(xor, [banks[number] for number in subset])
            if cancels and not any(circuit.issubset(subset) for circuit in found):
                found.append(set(subset))
                yield subset


def _conflict_free(demand: Demand, traffic: Traffic, bits: list[Bit]) -> Iterator[str]:
    """That the lanes which are served together all reach different banks, under each of the
    transforms. Those with the widest rows, which TMA moves fastest, come first."""
    width = demand.vector * traffic.ref.bits // 8
    groups = _LANE_GROUPS - (max(width // 4, 1).bit_length() - 1)
    options = sorted(traffic.options, key=lambda option: (bool(option.tiling), -option.swizzle))
    found = (_bank_vectors(demand, traffic.ref, option, bits) for option in options)
    for banks in dict.fromkeys(banks for banks in found if banks is not None):
        spared = [
            f"(not (and {' '.join(_in_any(range(groups), number) for number in circuit)}))"
            for circuit in _circuits(banks, sum(_GROUPS[:groups]))
        ]
        yield f"(and true {' '.join(spared)})"


def _in_any(groups: Iterable[int], number: int) -> str:
    return f"(or {' '.join(f'g{group}_{number}' for group in groups)})"


def _in_memory_order(demand: Demand, bits: Iterable[Bit]) -> list[Bit]:
    return sorted(bits, key=lambda bit: (bit[0] != demand.vector_axis, -bit[0], bit[1]))


def _script(demand: Demand, bits: list[Bit]) -> Iterator[str]:
    """`g1_7` says that index bit 7 is a thread bit of group 1."""
    first, numbers = demand.vector.bit_length() - 1, range(len(bits))
    for group, size in enumerate(_GROUPS):
        names = [f"g{group}_{number}" for number in numbers]
        yield from (f"(declare-const {name} Bool)" for name in names)
        yield f"(assert ((_ at-most {size}) false {' '.join(names)}))"
        # Lanes that hold copies share their accesses. Warps repeat them.
        idle = _COPY + 2 * _UNCOALESCED * (group == _LANE_GROUPS)
        for count in range(1, size + 1):
            yield f"(assert-soft ((_ at-least {count}) false {' '.join(names)}) :weight {idle})"
    for number, (axis, bit) in enumerate(bits):
        yield f"(assert ((_ at-most 1) {' '.join(f'g{g}_{number}' for g in range(len(_GROUPS)))}))"
        # Low bits make small tiles, which fit more shapes and slices.
        height, reduced = bit - first * (axis == demand.vector_axis), demand.results[axis]
        lanes, warps = _in_any(range(_LANE_GROUPS), number), _in_any([_LANE_GROUPS], number)
        if axis in demand.within_warps:
            yield f"(assert (not {warps}))"
        for member, slope, extra in ((lanes, 2, _LANE_REDUCED), (warps, 1, _WARP_REDUCED)):
            yield f"(assert-soft (not {member}) :weight {1 + slope * height + extra * reduced})"
    # Lanes follow memory: from the vector's axis, or if it has no bits left, from the next.
    nearest = _in_memory_order(demand, bits)
    for near in takewhile(lambda bit: bit[0] == nearest[0][0], nearest[: _GROUPS[0]]):
        weight = _UNCOALESCED if demand.in_global_memory else 4
        yield f"(assert-soft g0_{bits.index(near)} :weight {weight})"
    unhindered: list[str] = []
    for traffic in demand.traffic:
        some = "false"
        for formula in _conflict_free(demand, traffic, bits):
            unhindered.append(f"free{len(unhindered)}")
            yield f"(define-fun {unhindered[-1]} () Bool (or {some} {formula}))"
            some = unhindered[-1]
        weight = _FORBIDDEN_CONFLICT if traffic.optimized else _CONFLICT
        yield f"(assert-soft {some} :weight {weight})"
    # A second objective has one optimum. Each release of Z3 would choose its own among equals.
    for rank, wish in enumerate(reversed([*unhindered, *_places(demand, bits)])):
        yield f"(assert-soft {wish} :weight {1 << rank} :id ties)"


def _places(demand: Demand, bits: list[Bit]) -> list[str]:
    """Lanes take the bits that are nearest in memory, and then warps take the major axes."""
    nearest = _in_memory_order(demand, bits)
    major = sorted(bits, key=lambda bit: (bit[0] == demand.vector_axis, bit))
    places = [(group, bit) for group in range(_LANE_GROUPS) for bit in nearest]
    places += [(_LANE_GROUPS, bit) for bit in major]
    return [f"g{group}_{bits.index(bit)}" for group, bit in places]


@lru_cache(1 << 10)
def synthesise(demand: Demand) -> Tiled | None:
    """The best layout that Z3 finds for the demand, within a fixed, reproducible effort."""
    import z3

    checkpoint(_STEPS)
    bits = [
        (axis, bit)
        for axis, size in enumerate(demand.largest_tile, -len(demand.largest_tile))
        for bit in range(min(size.bit_length() - 1, demand.vector.bit_length() + sum(_GROUPS)))
        if axis != demand.vector_axis or 1 << bit >= demand.vector
    ]
    optimiser = z3.Optimize(ctx=z3.Context())
    optimiser.set(maxsat_engine="rc2")
    optimiser.from_string("\n".join(_script(demand, bits)))
    Budget(rlimit=_RLIMIT).check(optimiser)
    try:
        model: Any = optimiser.model()
    except z3.Z3Exception:
        return None
    true = {name.name() for name in model.decls() if z3.is_true(model[name])}
    threads: list[Bit | None] = []
    # With no banks to serve, the order of all five lane bits is free.
    lanes = [(g,) for g in range(_LANE_GROUPS)] if demand.traffic else [tuple(range(_LANE_GROUPS))]
    for groups in (*lanes, (_LANE_GROUPS,)):
        chosen = [bit for n, bit in enumerate(bits) if any(f"g{g}_{n}" in true for g in groups)]
        size = sum(_GROUPS[group] for group in groups)
        threads += [*_in_memory_order(demand, chosen), *[None] * size][:size]
    return from_bits(len(demand.largest_tile), (demand.vector_axis, demand.vector), threads)


def _runs(bits: list[Bit | None]) -> list[Dim | int]:
    """Thread bits, minor first, as Dims and copies, major first."""
    runs: list[Dim | int] = []
    for is_copy, group in groupby(bits, lambda bit: bit is None):
        if is_copy:
            runs.append(1 << len(list(group)))
            continue
        for axis, bit in filter(None, group):
            last = runs[-1] if runs else 0
            if isinstance(last, Dim) and (last.axis, last.step * last.size) == (axis, 1 << bit):
                runs[-1] = last._replace(size=2 * last.size)
            else:
                runs.append(Dim(axis, 1 << bit, 2))
    return runs[::-1]


def from_bits(rank: int, vector: tuple[int, int], threads: list[Bit | None]) -> Tiled:
    """The layout with this vector axis and length, and these lane bits and warp bits."""
    lanes, warps = _runs(threads[:LANE_BITS]), _runs(threads[LANE_BITS:])
    vector_dim = Dim(vector[0], 1, vector[1])
    dims = [dim for dim in (*lanes, *warps, vector_dim) if isinstance(dim, Dim)]
    edges = [
        sorted(
            {1}.union(*((d.step, d.step * d.size) for d in dims if d.axis == axis)), reverse=True
        )
        for axis in range(-rank, 0)
    ]
    tile = [steps[0] for steps in edges]
    tiles = [tuple(tile)]
    for axis, steps in enumerate(edges):
        for step in steps[1:]:
            if step > 1 or (axis == rank - 1 and vector[1] == 1):
                tile[axis] = step
                tiles.append(tuple(tile[axis:]))
    if vector[1] == 1:
        tiles.append((1,))
    return assemble(tiles, warps, lanes, vector_dim)
