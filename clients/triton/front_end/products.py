"""The dots that check their operands' layouts as Triton builds them."""

from typing import Any

from ....encoders.triton.bridge import MULTIPLY_ADDS
from ....encoders.triton.nvidia import DEPTH_BITS, MOST_COLUMNS
from .stand_ins import Call, is_open, type_of, wraps

_WORD_BITS = 32


def _written(*operands: Any, acc: Any) -> Any:
    """The accumulator's layout, if the author gave it or an operand's."""
    parents = [getattr(type_of(operand).layout, "parent", None) for operand in operands]
    return next(filter(None, parents), None) if is_open(acc) else type_of(acc).layout


def _k_width(*operands: Any) -> int:
    written = (getattr(operand.type.layout, "k_width", 0) for operand in operands)
    return next(filter(None, written), max(_WORD_BITS // operands[0].dtype.primitive_bitwidth, 1))


def _check_operand(call: Call, name: str, operand: Any) -> None:
    """Triton would abort."""
    layout, width = operand.type.layout, _WORD_BITS // operand.dtype.primitive_bitwidth
    if not isinstance(operand, call.gl.tensor):
        if not isinstance(layout, (call.gl.NVMMASharedLayout, call.gl.SharedLinearLayout)):
            better = call.gl.NVMMASharedLayout.get_default_for(
                operand.shape, operand.dtype, transposed=name == "B"
            )
            raise ValueError(f"wgmma cannot take {name} in {layout}: give it in gl.{better}")
    elif name == "B":
        raise ValueError("wgmma takes B from shared memory: give it to gl.allocate_shared_memory")
    elif not is_open(operand) and getattr(layout, "operand_index", None) != 0:
        raise ValueError(
            f"wgmma cannot take A in {layout}: convert it to gl.AutoLayout(), or to "
            f"gl.DotOperandLayout(0, <the accumulator's layout>, {width})"
        )


@wraps("warpgroup_mma")
def wgmma(call: Call, a: Any, b: Any, acc: Any, **named: Any) -> Any:
    _check_operand(call, "A", a)
    _check_operand(call, "B", b)
    if not (is_open(a) or is_open(acc)):
        return call(a, b, acc, **named)
    rank, depth = len(b.shape), DEPTH_BITS // a.dtype.primitive_bitwidth
    warps = [call.warps] + [1] * (rank - 1)
    instruction = [16, min(b.shape[-1], MOST_COLUMNS), depth]
    mma = _written(a, acc=acc)
    mma = mma or call.gl.NVMMADistributedLayout([3, 0], warps, instruction, call.copies(rank))
    a = call.placed(a, call.gl.DotOperandLayout(0, mma, _k_width(a)))
    result = call(a, b, call.placed(acc, mma), **named)
    return call.opened(result) if is_open(acc) else result


def _synchronous(
    call: Call, a: Any, b: Any, acc: Any, parent: Any, *rest: Any, **named: Any
) -> Any:
    if not any(map(is_open, (a, b, acc))):
        return call(a, b, acc, *rest, **named)
    parent = _written(a, b, acc=acc) or parent
    width = 0 if isinstance(parent, call.gl.BlockedLayout) else _k_width(a, b)
    a, b = (
        call.placed(x, call.gl.DotOperandLayout(n, parent, width)) for n, x in enumerate((a, b))
    )
    result = call(a, b, call.placed(acc, parent), *rest, **named)
    return call.opened(result) if is_open(acc) else result


@wraps("mma_v2")
def mma_sync(call: Call, a: Any, b: Any, acc: Any, *rest: Any, **named: Any) -> Any:
    batch = [1] * (len(acc.shape) - 2)
    fields = [2, 0], [*batch, call.warps, 1], [*batch, 16, 8], call.copies(len(acc.shape))
    return _synchronous(call, a, b, acc, call.gl.NVMMADistributedLayout(*fields), *rest, **named)


@wraps("dot_fma")
def multiply_add(call: Call, a: Any, b: Any, acc: Any) -> Any:
    return _synchronous(call.marking(MULTIPLY_ADDS), a, b, acc, call.blocked([1] * len(acc.shape)))
