"""Steps that move the tile's elements, or change its layout."""

from math import prod

from ..operations import TYPES, is_float
from . import frames
from .elementwise import any_axis, combined, operand
from .expressions import I32, cast, expanded, filled, index
from .frames import AUTO, Frame


def moved(draft, frame, text):
    value = draft.define(text)
    layout = frames.named(draft, f"{value}.type.layout") if frame.written else frame.layout
    return Frame(value.shape, layout), value


def converted(draft, frame, value, kind=None):
    frame = Frame(frame.shape, frames.written(draft, frame.shape, kind))
    return frame, draft.define(f"tl.convert_layout({value}, {frame.layout})")


def permute(draft, frame, value):
    draft.insist(len(frame.shape) > 1)
    return moved(draft, frame, f"tl.permute({value}, {frames.order(draft, len(frame.shape))})")


def reshape(draft, frame, value):
    sizes = frames.factors(draft, prod(frame.shape), draft.pick(1, 2, 2, 3, 3))
    return moved(draft, frame, f"tl.reshape({value}, {sizes})")


def join(draft, frame, value):
    draft.insist(frames.fits(draft, (*frame.shape, 2)))
    other = filled(draft, frame, cast(draft, operand(draft, frame), value.kind))
    pairs = f"tl.join({value}, {other})"
    if draft.chance(0.6):
        pairs = f"tl.reshape({pairs}, {[*frame.shape[:-1], 2 * frame.shape[-1]]})"
    return moved(draft, frame, pairs)


def split(draft, frame, value):
    """Gluon splits only an axis that lies in registers."""
    draft.insist(frame.shape[-1] > 2 and not draft.gluon)
    name, half = draft.name(), [*frame.shape[:-1], frame.shape[-1] // 2]
    draft.run(f"{name}a, {name}b = tl.split(tl.reshape({value}, {[*half, 2]}))")
    return Frame(tuple(half)), combined(draft, draft.value(f"{name}a"), draft.value(f"{name}b"))


def broadcast(draft, frame, value):
    axis = draft.random.randint(0, len(frame.shape))
    shape = (*frame.shape[:axis], draft.pick(2, 4, 16, 32), *frame.shape[axis:])
    draft.insist(frames.fits(draft, shape))
    wider = Frame(shape, frames.written(draft, shape) if frame.written else frame.layout)
    if frame.written:
        layout = wider.keeping(*wider.others(axis)).layout
        value = draft.value(f"tl.convert_layout({value}, {layout})")
    value = expanded(draft, wider, wider.others(axis), value)
    return wider, filled(draft, wider, combined(draft, value, operand(draft, wider)))


def flip(draft, frame, value):
    axis = any_axis(draft, frame)
    draft.insist(1 < frame.shape[axis] <= 32 and not draft.gluon)
    return frame, draft.value(f"tl.flip({value}, {axis})")


def sort(draft, frame, value):
    draft.insist(1 < frame.shape[-1] <= 8 and not draft.gluon)
    value = cast(draft, value, TYPES["fp32"] if is_float(value.kind) else I32)
    return frame, draft.value(f"tl.sort({value}, descending={draft.chance(0.3)})")


def gather(draft, frame, value):
    axis = any_axis(draft, frame)
    picks = filled(draft, frame, cast(draft, index(draft, frame), I32))
    return frame, draft.value(f"tl.gather({value}, {picks} & {frame.shape[axis] - 1}, {axis})")


def share(draft, frame, value):
    """Through Gluon's shared memory, to another layout."""
    draft.insist(frame.written)
    rank, buffer = len(frame.shape), draft.name()
    swizzles = [(2, 2, 2), (4, 1, 4), (8, 1, 8)] if rank > 1 and min(frame.shape) > 4 else []
    fields = *draft.pick((1, 1, 1), *swizzles), frames.order(draft, rank)
    given = f"tl.{value.kind.name}, {list(frame.shape)}, tl.SwizzledSharedLayout{fields}, {value}"
    draft.run(f"{buffer} = tl.allocate_shared_memory({given})")
    layout = frames.written(draft, frame.shape)
    return Frame(frame.shape, layout), draft.value(f"{buffer}.load({layout})")


def relayout(draft, frame, value):
    draft.insist(draft.gluon and draft.style != "open")
    if frame.written and draft.style != "written":
        value = draft.define(f"tl.convert_layout({value}, {AUTO})")
        frames.anchor(draft, opened := Frame(frame.shape, AUTO), value)
        return opened, value
    return converted(draft, frame, value)
