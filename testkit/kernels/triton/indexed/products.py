"""Small matrix products."""

from contextlib import nullcontext

from ..operations import TYPES, is_float
from . import frames
from .control import repeated
from .elementwise import combined, write
from .expressions import cast, load
from .frames import AUTO, Frame


def _factor(draft, shape, axis, name):
    """An operand of a dot, whose K is along `axis`. It may come as two 4-bit numbers a byte."""
    packed = draft.chance(0.25)
    sizes = tuple(size // 2 if packed and n == axis else size for n, size in enumerate(shape))
    frame = Frame(sizes, frames.written(draft, sizes) if draft.gluon else None)
    found = load(draft, frame, draft.pick("u8", "i8") if packed else name, 0.15)
    if packed:
        pairs = f"tl.join({found} & 15, {found} >> 4)"
        pairs = pairs if axis else f"tl.permute({pairs}, (0, 2, 1))"
        found = draft.value(f"tl.reshape({pairs}, {list(shape)})")
    return cast(draft, found, TYPES[name])


def _multiplied(draft, left, right, total):
    if not draft.gluon:
        return f"tl.dot({left}, {right}, {total}, out_dtype=tl.{total.kind.name})"
    width = 4 // left.kind.itemsize
    operands = [
        f"tl.convert_layout({operand}, tl.DotOperandLayout({n}, {total}.type.layout, {width}))"
        for n, operand in enumerate([left, right])
    ]
    return f"tl.nvidia.ampere.mma_v2({', '.join(operands)}, {total})"


def product(draft, frame, value):
    """The tile is the left operand if it suits, and is stored if not."""
    draft.insist(frame.layout != AUTO)
    kind = TYPES[name := draft.pick("fp16", "fp16", "fp16", "bf16", "i8")]
    least = 32 // kind.itemsize
    suits = len(frame.shape) == 2 and frame.shape[0] >= 8 and least <= frame.shape[1] <= 64
    rows, depth = frame.shape if suits else (draft.pick(16, 16, 32, 64), draft.pick(least, 32))
    columns = draft.pick(8, 16, 16, 32)
    draft.insist(all(frames.fits(draft, (rows, size)) for size in (depth, columns)))
    if not suits:
        write(draft, frame, value)
    cores = f"tl.NVMMADistributedLayout([2, 0], {frames.factors(draft, draft.warps, 2)}, [16, 8])"
    frame = Frame((rows, columns), frames.named(draft, cores) if draft.gluon else None)
    zeros = f"{list(frame.shape)}, tl.{'float32' if is_float(kind) else 'int32'}{frame.argument}"
    total = draft.define(f"tl.zeros({zeros})")
    with repeated(draft) if draft.chance(0.3) else nullcontext():
        left = cast(draft, value, kind) if suits else _factor(draft, (rows, depth), 1, name)
        right = _factor(draft, (depth, columns), 0, name)
        draft.run(f"{total} = {_multiplied(draft, left, right, total)}")
    return frame, draft.value(total.text)


def outer_product(draft, frame, value):
    """A matrix product with too small a K for a dot, which Triton may turn into one."""
    draft.insist(len(frame.shape) == 2 and not draft.gluon)
    (rows, columns), depth = frame.shape, draft.pick(1, 2, 4)
    draft.insist(frames.fits(draft, (rows, depth, columns)))
    shapes = (rows, depth), (depth, columns)
    left, right = (load(draft, Frame(shape), "fp32", 0.1) for shape in shapes)
    total = draft.value(f"tl.sum({left}[:, :, None] * {right}[None, :, :], 1)")
    return frame, combined(draft, value, total)
