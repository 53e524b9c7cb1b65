"""Steps that reduce or scan the tile."""

from math import prod

import ml_dtypes

from ..operations import CUMSUM, POSITIONS, REDUCTIONS, TYPES, is_float
from . import frames
from .elementwise import any_axis, combined, operand, write
from .expressions import I32, INTEGERS, cast, expanded, filled, index, operation, pointers
from .frames import AUTO
from .movement import converted, moved


def reduced(draft, frame, value, axis):
    """Triton widens narrow types in some reductions and not in others."""
    if not draft.gluon and draft.chance(0.12):
        op, kind = operation(draft, POSITIONS, value.kind), I32
    else:
        if value.kind.itemsize < 4 and not (is_float(value.kind) and draft.chance(0.5)):
            value = cast(draft, value, TYPES["fp32"] if is_float(value.kind) else I32)
        op, kind = operation(draft, REDUCTIONS, value.kind), value.kind
    rest = frame.keeping(*frame.others(axis))
    return rest, draft.define(f"tl.cast({op.text.format(value, axis)}, tl.{kind.name})", rest)


def reducible(draft, frame, value, scans=False):
    """Triton scans only blocked layouts, and stock infers none through a reduction or a scan."""
    settles = frame.layout == AUTO and draft.style != "open" and draft.chance(0.75)
    if settles or (scans and frame.written):
        return converted(draft, frame, value, frames.blocked if scans else None)
    return frame, value


def reduce(draft, frame, value):
    draft.insist(len(frame.shape) > 1)
    return reduced(draft, *reducible(draft, frame, value), any_axis(draft, frame))


def summarize(draft, frame, value):
    rest, found = reduced(draft, *reducible(draft, frame, value), any_axis(draft, frame))
    if rest.shape and draft.chance(0.4):
        found = combined(draft, found, operand(draft, rest))
    write(draft, rest, found)


def normalize(draft, frame, value):
    rest, found = reduced(draft, *reducible(draft, frame, value), axis := any_axis(draft, frame))
    if draft.chance(0.4):
        write(draft, rest, found)
    if rest.written and not frame.written:
        found = draft.value(f"tl.convert_layout({found}, {AUTO})")
    return frame, combined(draft, value, expanded(draft, frame, frame.others(axis), found))


def reduce_pair(draft, frame, value):
    axis = any_axis(draft, frame)
    draft.insist(len(frame.shape) > 1 and frame.shape[axis] <= 32)
    frame, value = reducible(draft, frame, value)
    flags = filled(draft, frame, cast(draft, index(draft, frame), TYPES[draft.pick(*INTEGERS)]))
    name = draft.name()
    draft.run(f"{name}a, {name}b = tl.reduce(({cast(draft, value, I32)}, {flags}), {axis}, pair)")
    total = combined(draft, draft.value(f"{name}a"), draft.value(f"{name}b"))
    return frame.keeping(*frame.others(axis)), total


def histogram(draft, frame, value):
    draft.insist(not draft.gluon)
    bins = draft.pick(2, 16, 32, 64)
    flat = f"tl.reshape({cast(draft, value, I32)} & {bins - 1}, [{prod(frame.shape)}])"
    return moved(draft, frame, f"tl.histogram({flat}, {bins})")


def _scanned(draft, value, axis, combiner):
    text = f"tl.associative_scan({value}, {axis}, {combiner}, reverse={draft.chance(0.3)})"
    if combiner == "plus" and not draft.gluon and draft.chance(0.5):
        text = CUMSUM.text.format(value, axis)
    return draft.value(f"tl.cast({text}, tl.{value.kind.name})")


def scan(draft, frame, value):
    frame, value = reducible(draft, frame, value, scans=True)
    axis = any_axis(draft, frame)
    short = frame.shape[axis] <= 32 and value.kind != TYPES["bf16"]
    return frame, _scanned(draft, value, axis, "larger" if short and draft.chance(0.3) else "plus")


def round_off(draft, frame, value):
    """A sum or a scan of fractions, whose bits depend on its order. Nothing else uses it."""
    kind, axis = TYPES[name := draft.pick("fp32", "fp32", "fp16", "bf16")], any_axis(draft, frame)
    scans = draft.chance(0.25)
    frame, value = reducible(draft, frame, value, scans)
    terms = draft.define(f"tl.load({pointers(draft, frame, name, 0.1, whole=False)})")
    weights = cast(draft, draft.value(f"({cast(draft, value, I32)} % 3)"), kind)
    terms = draft.value(f"({terms} * {weights})" if draft.chance(0.5) else f"({terms} + {weights})")
    if draft.chance(0.4):
        along = any_axis(draft, frame)
        place = pointers(draft, frame.keeping(along), name, 0.1, whole=False)
        scale = expanded(draft, frame, [along], draft.define(f"tl.load({place})"))
        terms = draft.value(f"({terms} * {scale})")
    if scans:
        rest, total = frame, _scanned(draft, terms, axis, "plus")
    else:
        rest, total = frame.keeping(*frame.others(axis)), draft.define(f"tl.sum({terms}, {axis})")
    outputs = [(rest, total)]
    if not scans and draft.chance(0.3):
        outputs.append((frame, f"{terms} - {expanded(draft, frame, frame.others(axis), total)}"))
    for its, output in outputs:
        draft.run(f"tl.store({pointers(draft, its, name, 0)}, {output})")
        sizes = abs(draft.value(terms.text).blocks.astype(float)).sum(axis + 1).max()
        # Each addition rounds by half a unit of a partial sum, and the errors partly cancel.
        room = 2 + frame.shape[axis] ** 0.5 / 2
        draft.tolerances[len(draft.types) - 1] = room * sizes * float(ml_dtypes.finfo(kind).eps)
