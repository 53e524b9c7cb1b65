"""Hopper's dot, which four warps make together from shared memory.

Neither Triton's front end nor its verifier checks how those warps are arranged.
"""

from ....solver.problem import Variable, relation
from ...ir.graph import Op, Value
from .. import buffers, ways
from ..attributes import Layout, is_buffer, is_tensor, layout, layout_of
from ..clusters import block_columns, operand_blocks
from ..constructors import as_python
from ..layouts import Shape, dot_operand, per_block
from ..model import Model, rule
from ..nvidia import DEPTH_BITS, MMA, MOST_COLUMNS, WARP_GROUP
from ..operand_buffers import as_lowered, is_misread, read_along, swizzled_buffers
from ..releases import Release
from ..targets import Work
from .dot import charge_product, check_dot

_ROWS, _NARROWEST = 16, 8
_WAVEFRONT_BITS = 1024
_WHOLE_VIEWS = (ways.ALLOCATION, ways.TRANSPOSED_VIEW, "ttg.memdesc_index")
_SPLIT_REMEDY = (
    "let each step of cga_layout split A's rows or B's columns, and the accumulator alike, as "
    "[[1, 0]] for A and the accumulator with [[0, 0]] for B"
)


def _is_wgmma(accumulator: Layout) -> bool:
    return accumulator.name == MMA and accumulator.get("versionMajor") == 3


def _stacks_warps(accumulator: Layout) -> bool:
    warps = accumulator.get("warpsPerCTA")
    return not _is_wgmma(accumulator) or not warps or bool(warps[0] % WARP_GROUP == 0)


def _is_instruction(accumulator: Layout, bits: int) -> bool:
    shape = accumulator.get("instrShape", ())
    if not _is_wgmma(accumulator):
        return True
    return (
        len(shape) == 3
        and shape[0] == _ROWS
        and shape[1] in range(_NARROWEST, MOST_COLUMNS + 1, _NARROWEST)
        and shape[2] * bits == DEPTH_BITS
    )


def _feeds_wgmma(operand: Layout, accumulator: Layout, bits: int) -> bool:
    parent = operand.get("parent")
    return (
        isinstance(parent, Layout)
        and _is_wgmma(parent)
        and (operand.get("opIdx"), operand.get("kWidth")) == (0, 32 // bits)
        and parent.get("warpsPerCTA") == accumulator.get("warpsPerCTA")
    )


def _step(accumulator: Layout, shape: Shape) -> tuple[int, int]:
    """The rows and columns of a block's result that its warps make with one instruction each."""
    sizes = zip(accumulator["warpsPerCTA"], accumulator["instrShape"], shape, strict=False)
    rows, columns = (min(warps * each, max(size, each)) for warps, each, size in sizes)
    return rows, columns


def _is_sound(accumulator: Layout, bits: int) -> bool:
    is_flat = len(accumulator.get("warpsPerCTA", ())) == 2
    return is_flat and _is_wgmma(accumulator) and _is_instruction(accumulator, bits)


def _reads(
    shared: Layout,
    accumulator: Layout,
    index: int,
    whole: Shape,
    shape: Shape,
    bits: int,
    release: Release,
) -> bool:
    """Only a 16-bit tile may have its rows along M or N."""
    if not _is_sound(accumulator, bits) or shared.get("fp4Padded"):
        return True
    extent, depth = _step(accumulator, per_block(accumulator, shape))[index], DEPTH_BITS // bits
    instruction = (depth, extent) if index else (extent, depth)
    axis = read_along(as_lowered(shared, release), whole, bits, instruction)
    return axis == 1 - index or (axis is not None and bits == 16)


def _has_whole_rows(accumulator: Layout, shape: Shape) -> bool:
    return per_block(accumulator, shape)[-2] % (_ROWS * WARP_GROUP) == 0


def _splits_alike(
    shared: Layout, accumulator: Layout, index: int, whole: Shape, shape: Shape
) -> bool:
    has = [divmod(start, whole[1]) for start in block_columns(shared, whole)]
    parts = [divmod(start, shape[1]) for start in block_columns(accumulator, shape)]
    needs = operand_blocks(parts, index)
    return has == needs or not (has and needs)


def _operand_reads(accumulator: Layout, shape: Shape, depth_bits: int) -> Work:
    """Each instruction reads its own rows of A and its own columns of B, for four warps."""
    if not _is_wgmma(accumulator) or len(accumulator["instrShape"]) != 3:
        return Work()
    own, columns = per_block(accumulator, shape), accumulator["instrShape"][1]
    steps = [-(-size // step) for size, step in zip(own, _step(accumulator, own), strict=True)]
    read = steps[0] * steps[1] * (_ROWS + columns / WARP_GROUP) * depth_bits
    return Work(wavefronts=read / _WAVEFRONT_BITS)


def _accumulators(op: Op, m: Model) -> list[Layout]:
    """For each way to deal out the groups of four warps, the widest instructions first."""
    groups, columns = m.warps(op) // WARP_GROUP, op.result.type.shape[-1]
    depth, found = DEPTH_BITS // op.operands[0].type.bits, []
    for across in (1 << n for n in range(groups.bit_length())):
        widest = min(max(columns // across, _NARROWEST), MOST_COLUMNS)
        warps = WARP_GROUP * groups // across, across
        for width in dict.fromkeys([widest, max(widest // m.blocks, _NARROWEST), _NARROWEST]):
            fields = {"warpsPerCTA": warps, "instrShape": (_ROWS, width, depth)}
            found.append(layout(MMA, versionMajor=3, versionMinor=0, **fields))
    return found


def _require_readable(op: Op, m: Model, index: int, buffer: Value, accumulator: Variable) -> None:
    variable, (_, whole, bits, _) = m.uses[op, index].variable, buffers.transfer_of(buffer, False)
    holds = relation(_reads, index, whole, op.result.type.shape, bits, m.release)
    axes = "along either axis" if bits == 16 else "along K"
    message = (
        f"wgmma reads {'AB'[index]} in atoms of 8 rows that lie {axes}, each row as wide as "
        "its swizzle, and no instruction may reach past the tile"
    )
    is_wrong = is_misread(layout_of(buffer), m.release)
    m.require(op, (variable, accumulator), holds, "wgmma.readable", message, miscompiles=is_wrong)
    if m.gluon and m.blocks > 1:
        holds = relation(_splits_alike, index, whole, op.result.type.shape)
        part = ("A's rows", "B's columns")[index]
        message = f"wgmma reads its own block's memory, which must hold {part} of that block's sums"
        m.require(op, (variable, accumulator), holds, "wgmma.blocks", message, miscompiles=True)
        m.remedy(op, "wgmma.blocks", _SPLIT_REMEDY)
        if per_block(layout_of(buffer), whole)[1 - index] < whole[1 - index]:
            m.remedy(op, "wgmma.readable", _SPLIT_REMEDY)
    least = (_ROWS * WARP_GROUP, _NARROWEST)[index]
    if per_block(layout_of(buffer), whole)[index] < least:
        part = f"{least} {('rows of A', 'columns of B')[index]}"
        m.remedy(op, "wgmma.readable", f"give each block {part}: split the buffer less")
    if m.gluon and (others := swizzled_buffers(layout_of(buffer), whole, bits)):
        m.add_candidates(variable, others)
        along_k = (other for other in others if other["transposed"] == bool(index))
        if buffer.owner.name not in _WHOLE_VIEWS and (best := next(along_k, None)):
            m.remedy(op, "wgmma.readable", f"give it {'AB'[index]} in {as_python(best)}")


def _offer(op: Op, m: Model, accumulator: Variable) -> None:
    """For AutoLayout, and for a fix of what an author wrote."""
    a, shape = op.operands[0], op.result.type.shape
    written = [m.stated[accumulator], layout_of(a).get("parent")]
    offered = [each for each in written if each and _is_wgmma(each)]
    offered += m.on_cluster(shape, _accumulators(op, m))
    m.add_candidates(accumulator, offered)
    if is_tensor(a):
        operands = [dot_operand(each, 0, 32 // a.type.bits) for each in offered]
        m.add_candidates(m.uses[op, 0].variable, operands)
    work = relation(_operand_reads, shape, a.type.shape[-1] * a.type.bits)
    m.charge(op, accumulator, work, "wgmma.reads", "reading the operands")


@rule("ttng.warp_group_dot")
def warp_group_dot(op: Op, m: Model) -> None:
    # The accumulator's registers are in flight until a wait: nothing may be put in between.
    c, a = m.result(op, convertible=False), op.operands[0]
    m.use(op, 2, c)
    for position, operand in enumerate(op.operands[:2]):
        if m.gluon:
            m.operand(op, position)
        elif m.chooses_ways and (turned := ways.turned(operand)):
            message = "wgmma reads 16-bit tiles whose rows lie along either axis"
            both = layout_of(operand), turned
            m.one_of(op, m.operand(op, position), both, "wgmma.buffer", message)
    if not m.gluon:
        m.keep_layout(op, c, "dot.kept", "wgmma keeps the layouts that it has")
    m.keep_layouts(op)
    if not check_dot(op, m):
        return
    rows, bits = op.result.type.shape[-2], a.type.bits
    if m.target.capability != 90:
        message = f"only sm_90a has wgmma, and the target is {m.target.name}"
        m.unsatisfiable(op, "wgmma.target", message)
        m.remedy(op, "wgmma.target", "multiply by tilesat.clients.gluon.dot, which any chip has")
    if rows % (_ROWS * WARP_GROUP):
        message = f"wgmma multiplies 64 rows at a time, and this dot has {rows}"
        m.malformed(op, "wgmma.rows", message)
    elif m.blocks > 1:
        message = "wgmma multiplies 64 rows at a time, in each block of a cluster"
        m.require(op, c, relation(_has_whole_rows, op.result.type.shape), "wgmma.rows", message)
        m.remedy(op, "wgmma.rows", "give each block 64 rows of A: split the buffer less")
    message = "wgmma accumulates in an nvidia_mma layout of version 3"
    m.require(op, c, relation(_is_wgmma), "wgmma.accumulator", message)
    message = "the four warps of a wgmma lie along M, so warpsPerCTA[0] must be a multiple of 4"
    m.require(op, c, relation(_stacks_warps), "wgmma.warps", message, miscompiles=True)
    for broken in ("wgmma.accumulator", "wgmma.warps") if m.warps(op) % WARP_GROUP else ():
        m.remedy(op, broken, f"give it num_warps=4 or more, not {m.warps(op)}")
    depth = DEPTH_BITS // bits
    message = f"wgmma of {a.type.element} has the instruction shape [16, 8 to 256, {depth}]"
    m.require(op, c, relation(_is_instruction, bits), "wgmma.instruction", message)
    if is_tensor(a):
        scope, width = (m.uses[op, 0].variable, c), 32 // bits
        message = f"A in registers must be dot operand 0 of the accumulator, with k_width {width}"
        m.require(op, scope, relation(_feeds_wgmma, bits), "wgmma.operand", message)
    if len(op.result.type.shape) == 2:
        for index, buffer in enumerate(op.operands[:2]):
            if is_buffer(buffer):
                _require_readable(op, m, index, buffer, c)
        if m.gluon:
            _offer(op, m, c)
    charge_product(op, m, c)


@rule("ttng.warp_group_dot_wait")
def warp_group_wait(op: Op, m: Model) -> None:
    for position in range(len(op.results)):
        m.use(op, position, m.result(op, position, convertible=False))
