"""Steps that combine the tile with other values, and that write values out."""

from math import prod

from ..operations import ATOMICS, BINARY, TYPES
from . import frames
from .expressions import (
    FLOATS,
    INTEGERS,
    cast,
    condition,
    constant,
    expanded,
    filled,
    index,
    load,
    operation,
    pointers,
)
from .frames import SCALAR

NAMES = {kind: name for name, kind in TYPES.items()}


def any_axis(draft, frame):
    return draft.pick(*frame.axes)


def _mask(draft, frame, chance):
    return condition(draft, frame) if prod(frame.shape) > 1 and draft.chance(chance) else None


def any_type(draft):
    return draft.pick(*INTEGERS, *FLOATS, *FLOATS)


def store(draft, frame, value):
    def draw():
        name = NAMES[value.kind] if draft.chance(0.7) else any_type(draft)
        place, data = pointers(draft, frame, name, 0.25), cast(draft, value, TYPES[name])
        draft.run(f"tl.store({place}, {data}, {_mask(draft, frame, 0.3)})")

    draft.attempt(draw)


def atomic(draft, frame, value):
    """Addresses may repeat, unless what they held is used."""
    kind = TYPES[name := draft.pick("i32", "i32", "u32", "i64", "fp32", "fp32", "fp16")]
    operands = pointers(draft, frame, name, 0.4), cast(draft, value, kind)
    call = operation(draft, ATOMICS, kind).text.format(*operands, mask := _mask(draft, frame, 0.6))
    if draft.chance(0.75):
        return draft.run(call)
    before = draft.define(call)
    if mask:
        before = draft.value(f"tl.where({mask}, {before}, {constant(draft, kind, [0])})")
    return store(draft, frame, before)


def write(draft, frame, value):
    draft.attempt(lambda: (atomic if draft.chance(0.2) else store)(draft, frame, value))


def operand(draft, frame):
    """A side vector, a tile or an index."""
    if draft.chance(0.4):
        return index(draft, frame)
    axes = list(frame.axes) if draft.chance(0.25) else [any_axis(draft, frame)]
    return expanded(draft, frame, axes, load(draft, frame.keeping(*axes), any_type(draft), 0.5))


def combined(draft, value, other):
    """By an op that loses little of either."""
    op = operation(draft, BINARY if draft.chance(0.15) else BINARY[:3], value.kind)
    operands = draft.random.sample([value, cast(draft, other, value.kind)], 2)
    return cast(draft, draft.value(op.text.format(*operands)), value.kind)


def combine(draft, frame, value):
    return frame, combined(draft, value, operand(draft, frame))


def select(draft, frame, value):
    other = cast(draft, operand(draft, frame), value.kind) if draft.chance(0.3) else None
    other = other or constant(draft, value.kind, (0, 0, -1, 3))
    return frame, draft.value(f"tl.where({condition(draft, frame)}, {value}, {other})")


def convert(draft, frame, value):
    return frame, cast(draft, value, TYPES[any_type(draft)])


def write_index(draft, frame, value):
    """An index as data, which has nothing to do with the tile."""
    frame = frames.new_frame(draft, draft.pick(frame.shape, frame.shape[-1:], frames.tile(draft)))
    value = draft.define(filled(draft, frame, index(draft, frame)), frame)
    frames.anchor(draft, frame, value)
    write(draft, frame, value)


def name_index(draft, frame, value):
    """An index with several uses."""
    along = frame.keeping(any_axis(draft, frame)) if draft.chance(0.8) else SCALAR
    named = draft.define(filled(draft, along, index(draft, along)), along)
    return frame, combined(draft, value, _beside(draft, frame, along, named))


def _beside(draft, frame, along, value):
    axes = [axis for axis in frame.axes if frame.keeping(axis) == along]
    return expanded(draft, frame, axes[:1], value)
