"""Hopper's dot, which four warps make together from shared memory."""

from ....solver.problem import relation
from ...ir.graph import Op
from .. import ways
from ..attributes import Layout, is_tensor, layout_of
from ..layouts import dot_operand
from ..model import Model, rule
from ..nvidia import MMA
from .dot import charge_product, check_dot

_WARP_GROUP = 4


def _is_wgmma(accumulator: Layout) -> bool:
    return accumulator.name == MMA and accumulator.get("versionMajor") == 3


def _stacks_warps(accumulator: Layout) -> bool:
    warps = accumulator.get("warpsPerCTA")
    return not _is_wgmma(accumulator) or not warps or bool(warps[0] % _WARP_GROUP == 0)


def _is_instruction(accumulator: Layout, bits: int) -> bool:
    shape = accumulator.get("instrShape", ())
    if not _is_wgmma(accumulator):
        return True
    return (
        len(shape) == 3
        and shape[0] == 16
        and shape[1] in range(8, 257, 8)
        and shape[2] * bits == 256
    )


def _feeds_wgmma(operand: Layout, accumulator: Layout, bits: int) -> bool:
    parent = operand.get("parent")
    return (
        isinstance(parent, Layout)
        and _is_wgmma(parent)
        and (operand.get("opIdx"), operand.get("kWidth")) == (0, 32 // bits)
        and parent.get("warpsPerCTA") == accumulator.get("warpsPerCTA")
    )


@rule("ttng.warp_group_dot")
def warp_group_dot(op: Op, m: Model) -> None:
    # The accumulator's registers are in flight until a wait: nothing may be put in between.
    c, a = m.result(op, convertible=False), op.operands[0]
    m.use(op, 2, c)
    m.keep_layout(op, c, "dot.kept", "wgmma keeps the layouts that it has")
    for position, buffer in enumerate(op.operands[:2] if m.chooses_ways else ()):
        if turned := ways.turned(buffer):
            message = "wgmma reads 16-bit tiles whose rows lie along either axis"
            both = layout_of(buffer), turned
            m.one_of(op, m.operand(op, position), both, "wgmma.buffer", message)
    m.keep_layouts(op)
    if not check_dot(op, m):
        return
    rows, bits = op.result.type.shape[-2], a.type.bits
    if m.target.capability != 90:
        m.unsatisfiable(
            op, "wgmma.target", f"only sm_90a has wgmma, and the target is {m.target.name}"
        )
    if rows % (16 * _WARP_GROUP):
        m.malformed(
            op, "wgmma.rows", f"wgmma multiplies 64 rows at a time, and this dot has {rows}"
        )
    message = "wgmma accumulates in an nvidia_mma layout of version 3"
    m.require(op, c, relation(_is_wgmma), "wgmma.accumulator", message)
    message = "the four warps of a wgmma lie along M, so warpsPerCTA[0] must be a multiple of 4"
    m.require(op, c, relation(_stacks_warps), "wgmma.warps", message, miscompiles=True)
    message = f"wgmma of {a.type.element} has the instruction shape [16, 8 to 256, {256 // bits}]"
    m.require(op, c, relation(_is_instruction, bits), "wgmma.instruction", message)
    if is_tensor(a):
        operand = m.uses[op, 0].variable
        message = (
            f"A in registers must be dot operand 0 of the accumulator, with k_width {32 // bits}"
        )
        m.require(op, (operand, c), relation(_feeds_wgmma, bits), "wgmma.operand", message)
        if m.stated[operand].is_auto and not m.stated[c].is_auto:
            m.add_candidates(operand, [dot_operand(m.stated[c], 0, 32 // bits)])
    charge_product(op, m, c)


@rule("ttng.warp_group_dot_wait")
def warp_group_wait(op: Op, m: Model) -> None:
    for position in range(len(op.results)):
        m.use(op, position, m.result(op, position, convertible=False))
