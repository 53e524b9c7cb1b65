"""How an operand gets from global memory to the matrix cores: a coalesced load, then LDS."""

from functools import lru_cache
from typing import NamedTuple

from ....solver.layouts.banks import BankModel
from ....solver.layouts.linear import LANE, WARP, LinearLayout
from ....solver.layouts.swizzle import Access, Synthesis, synthesize
from ..attributes import Layout
from ..families import coalesced, row_major
from ..layouts import linear_form

_VECTOR_BITS = 128


class Staging(NamedTuple):
    load: Layout
    buffer: Synthesis
    """Its costs are those of the store from `load`, and of the read as an operand."""

    @property
    def conflicts(self) -> int:
        return sum(cost.conflicts for cost in self.buffer.costs)


@lru_cache(1 << 8)
def stage(operand: LinearLayout, bits: int, k: int, contiguous: int, banks: BankModel) -> Staging:
    """`k` is K's axis, and `contiguous` the one along which global memory runs.

    The buffer runs along K, as the operand's registers do. It is one of Triton's swizzles unless
    all of those conflict.
    """
    shape, k = operand.shape, k % len(operand.shape)
    order = row_major(shape, contiguous % len(shape))
    family = coalesced(shape, order, _VECTOR_BITS // bits, operand.size(LANE), operand.size(WARP))
    vector = family[0]["sizePerThread"][order[0]]
    # A thread that also holds a run of K can transpose its own block, and still store vectors.
    loads = [one for one in family if one["sizePerThread"][order[0]] == vector]
    load = max(loads, key=lambda one: one["sizePerThread"][k])

    def best(kind: str) -> Staging:
        accesses = [Access(linear_form(load, shape), store=True), Access(operand)]
        found = synthesize(shape, bits, accesses, kind, banks, order=row_major(shape, k))
        return Staging(load, found)

    swizzled = best("triton")
    return best("linear") if swizzled.conflicts else swizzled
