"""Transfers between registers and LDS, and the reads that transpose on the way."""

from ....solver.layouts import gf2
from ....solver.layouts.banks import BankModel, Traffic, offset_traffic
from ....solver.layouts.linear import LANE, REGISTER, LinearLayout
from ...ir.graph import Op
from ..attributes import is_tensor, layout_of
from ..model import RULES, Model, rule
from .chips import Chip

_EXCHANGING_LANES = 4
"""A transposing read exchanges values among the lanes that differ in this many low bits."""


def transposed_read(
    offsets: LinearLayout, bits: int, chip: Chip, banks: BankModel
) -> Traffic | None:
    """`ds_read_tr`, if adjacent lanes hold adjacent elements. `offsets` is of registers and lanes.

    Each lane fetches a run of the buffer for its neighbours, and gets one value of each of theirs.
    """
    width = dict(chip.transposed_bytes).get(bits)
    if width is None:
        return None
    length = width * 8 // bits
    run, registers, lanes = gf2.log2(length), offsets.columns(REGISTER), offsets.columns(LANE)
    rest = (*lanes[run:], *registers)
    if lanes[:run] != tuple(1 << bit for bit in range(run)) or len(registers) < run:
        return None
    if any(offset % length for offset in rest):
        return None
    fetching = [*lanes[run:_EXCHANGING_LANES], *registers[:run], *lanes[_EXCHANGING_LANES:]]
    return offset_traffic(1 << gf2.rank(registers), fetching, length, bits, banks)


@rule("ttg.local_alloc", "ttg.local_load", "ttg.local_store", vendor="amd")
def transfer(op: Op, m: Model) -> None:
    """Triton fits its buffers and its loop's schedule to these, in ways that no price here sees."""
    RULES[op.name](op, m)
    if m.gluon or m.wishes.repair:
        return
    message = f"`{op.name}` keeps the layout that Triton chose"
    if op.operands and is_tensor(op.operands[0]):
        m.keep_layout(op, m.uses[op, 0].variable, "amd.stock", message)
    # A dot holds its own operands, unless they are wrong.
    elif op.name == "ttg.local_load" and layout_of(op.result).name != "ttg.dot_op":
        m.keep_layout(op, m.values[op.result], "amd.stock", message)
