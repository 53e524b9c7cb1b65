"""Triton's own counter of bank conflicts, and the two ways in which it departs from the GPU's."""

from collections import Counter
from functools import cache

from triton._C.libtriton import gluon_ir, ir

from tilesat.solver.layouts import gf2
from tilesat.solver.layouts.banks import traffic
from tilesat.solver.layouts.linear import offsets_in


@cache
def _builder():
    context = ir.context()
    ir.load_dialects(context)
    return gluon_ir.GluonOpBuilder(context), context


def conflicts_in_triton(layout, gluon_shared, bits):
    builder, shape = _builder()[0], list(layout.shape)
    held = [layout.bases(name) for name in ("register", "lane", "warp", "block")]
    registers = builder.get_distributed_linear_layout(*held, shape)
    return builder.get_shared_bank_conflicts(registers, gluon_shared._to_ir(builder), shape, bits)


def conflicts_as_triton_counts(layout, memory, bits):
    # Triton does not know that paired loads merge, so its count is that of a store.
    ours = traffic(layout, memory, bits, store=True)
    if ours.width >= 4:
        return ours.conflicts
    # Below a word it also misses lanes that are in one bank, but at different bytes of it.
    lanes = set(gf2.elements(offsets_in(layout, memory).columns("lane")))
    bytewise = max(Counter(offset * bits // 8 % 128 for offset in lanes).values()) - 1
    assert bytewise <= ours.conflicts
    return bytewise
