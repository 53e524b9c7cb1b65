"""New tiled layouts, from Z3.

A power-of-two layout gives each bit of an element's index a role. The lowest bits of one axis are
the vector. Z3 picks the five bits that are the lane and the two that are the warp, or makes those
threads copies, and the remaining bits are registers. Its answers are only candidates: the rules
judge them like any other.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np

from ...solver.budget import Budget
from .layouts import Dim, Shape, Tiled, assemble
from .refs import Factors, Ref, Transforms, placement
from .transfers import swizzled

LANE_BITS, WARP_BITS = 5, 2
_RLIMIT = 2_000_000
_CONFLICT, _FORBIDDEN_CONFLICT, _COPY, _UNCOALESCED = 300, 100_000, 1000, 60
_LANE_REDUCED, _WARP_REDUCED = 5, 40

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
    reduced_axes: tuple[int, ...]
    in_global_memory: bool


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


def _conflict_free(demand: Demand, traffic: Traffic, bits: list[Bit]) -> str:
    """No combination of the lane bits that are served together returns to the same bank."""
    width = demand.vector * traffic.ref.bits // 8
    together = range(LANE_BITS - (max(width // 4, 1).bit_length() - 1))
    found = (_bank_vectors(demand, traffic.ref, option, bits) for option in traffic.options)
    options = []
    for banks in dict.fromkeys(banks for banks in found if banks is not None):
        lanes = []
        for slot in together:
            bank = "(_ bv0 8)"
            for number, vector in enumerate(banks):
                bank = f"(ite t{slot}_{number} (_ bv{vector} 8) {bank})"
            lanes.append(f"(b{slot} {bank})")
        distinct = [
            f"(or (distinct (_ bv0 8) (bvxor (_ bv0 8) {' '.join(f'b{s}' for s in slots)}))"
            f" {' '.join(f'copy{s}' for s in slots)})"
            for count in together
            for slots in combinations(together, count + 1)
        ]
        options.append(f"(let ({' '.join(lanes)}) (and {' '.join(distinct)}))")
    return f"(or false {' '.join(options)})"


def _script(demand: Demand, bits: list[Bit]) -> Iterator[str]:
    """`t3_7` says that thread bit 3 is index bit 7. Thread bits 0 to 4 are the lane."""
    slots, first = range(LANE_BITS + WARP_BITS), demand.vector.bit_length() - 1
    for slot in slots:
        choices = [f"copy{slot}", *(f"t{slot}_{number}" for number in range(len(bits)))]
        yield from (f"(declare-const {name} Bool)" for name in choices)
        yield f"(assert ((_ pbeq 1 {'1 ' * len(choices)}) {' '.join(choices)}))"
        yield f"(assert-soft (not copy{slot}) :weight {_COPY + slot})"
        if slot < LANE_BITS and (next_bit := (demand.vector_axis, first + slot)) in bits:
            weight = _UNCOALESCED if demand.in_global_memory and slot < 3 else 2
            yield f"(assert-soft t{slot}_{bits.index(next_bit)} :weight {weight})"
    for number, (axis, bit) in enumerate(bits):
        lanes, warps = ([f"t{s}_{number}" for s in part] for part in (slots[:5], slots[5:]))
        yield f"(assert ((_ at-most 1) {' '.join(lanes + warps)}))"
        # Low bits make small tiles, which fit more shapes and slices.
        reduced, height = (
            axis in demand.reduced_axes,
            1 + bit - first * (axis == demand.vector_axis),
        )
        for names, extra in ((lanes, _LANE_REDUCED), (warps, _WARP_REDUCED)):
            yield f"(assert-soft (not (or {' '.join(names)})) :weight {height + extra * reduced})"
    for traffic in demand.traffic:
        weight = _FORBIDDEN_CONFLICT if traffic.optimized else _CONFLICT
        yield f"(assert-soft {_conflict_free(demand, traffic, bits)} :weight {weight})"


@lru_cache(1 << 10)
def synthesise(demand: Demand) -> Tiled | None:
    """The best layout that Z3 finds for the demand, within a fixed, reproducible effort."""
    import z3

    bits = [
        (axis, bit)
        for axis, size in enumerate(demand.largest_tile, -len(demand.largest_tile))
        for bit in range(size.bit_length() - 1)
        if axis != demand.vector_axis or 1 << bit >= demand.vector
    ]
    optimiser = z3.Optimize(ctx=z3.Context())
    optimiser.from_string("\n".join(_script(demand, bits)))
    Budget(rlimit=_RLIMIT).check(optimiser)
    try:
        model: Any = optimiser.model()
    except z3.Z3Exception:
        return None
    true = {name.name() for name in model.decls() if z3.is_true(model[name])}
    threads = [
        next((bit for number, bit in enumerate(bits) if f"t{slot}_{number}" in true), None)
        for slot in range(LANE_BITS + WARP_BITS)
    ]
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
