"""Indices, conditions, addresses and loads. Each broadcasts to the frame that it is drawn for."""

from math import prod

from ..operations import BINARY, COMPARISONS, TYPES, UNARY, is_float
from .draft import ORIGIN
from .frames import SCALAR, order

INTEGERS = ("i8", "i8", "u8", "u8", "i16", "i16", "u16", "i32", "i32", "i32", "u32", "i64", "u64")
FLOATS = ("fp16", "fp16", "fp16", "bf16", "fp32", "fp32", "fp32")
I32 = TYPES["i32"]
_DIVISIONS = [op for op in BINARY if op.name in ("__floordiv__", "__mod__")]


def operation(draft, table, kind):
    letter = "f" if is_float(kind) else "b" if kind.kind == "b" else "i"
    return draft.weighted({op: op.weight for op in table if letter in op.takes})


def cast(draft, value, kind):
    return value if value.kind == kind else draft.value(f"tl.cast({value}, tl.{kind.name})")


def filled(draft, frame, value):
    """With the whole of the frame's shape."""
    if value.shape == frame.shape:
        return value
    zeros = f"tl.zeros({list(frame.shape)}, tl.{value.kind.name}{frame.argument})"
    return draft.value(f"({value} + {zeros})")


def expanded(draft, frame, axes, value):
    if not value.shape or len(axes) == len(frame.shape):
        return value
    return draft.value(f"{value}{frame.subscript(*axes)}")


def constant(draft, kind, choices):
    """A literal would widen a narrow operand in some of the language's functions."""
    number = draft.pick(*choices)
    number = abs(number) if kind.kind == "u" else number
    return f"({number})" if kind == I32 else f"tl.cast({number}, tl.{kind.name})"


def arange(draft, frame, start=0):
    return draft.value(f"tl.arange({start}, {start + frame.shape[0]}{frame.argument})")


def _reused(draft, frame):
    found = [value for its, value in draft.known if its == frame]
    if not found:
        return None
    value = draft.value(draft.pick(*found, found[-1]).text)
    return cast(draft, value, I32) if is_float(value.kind) else value


def _scalar(draft):
    if draft.chance(0.4) and (value := _reused(draft, SCALAR)):
        return value
    names = ("n", "n", "n", "n", "m", "a", "b", "block", "(block * 16)", "(block * n)")
    return draft.value(draft.pick(*names))


def _leaf(draft, frame):
    if draft.chance(0.06):
        return load(draft, frame, draft.pick(*INTEGERS), tangle=0)
    if not frame.shape:
        return _scalar(draft)
    if draft.chance(0.15) and (value := _reused(draft, frame)):
        return value
    if len(frame.shape) > 1:
        return _of_fewer_axes(draft, frame, 0)
    start = draft.pick(1, 2, 3, 4, 8, 16, 24, 32) if draft.chance(0.15) else 0
    run = arange(draft, frame, start)
    if not draft.chance(0.45):
        return run
    # An aligned run that goes below zero, or backwards.
    shift = draft.pick("n", "n", "n", "m", "(block * 16)", frame.shape[0] // 2, frame.shape[0], 16)
    return draft.value(draft.pick(*[f"({run} - {shift})"] * 3, *[f"({shift} - {run})"] * 2))


def _of_fewer_axes(draft, frame, depth, draw=None):
    axes = [draft.pick(*frame.axes, frame.axes[-1])]
    if draft.chance(0.2):
        axes = frame.others(axes[0])
    return expanded(draft, frame, axes, (draw or index)(draft, frame.keeping(*axes), depth))


def _partner(draft, frame, depth, value, choices):
    """A second operand, as text."""
    source = draft.weighted({"constant": 9, "scalar": 6, "tensor": 5})
    if source == "constant":
        if draft.plain and draft.chance(0.6):
            choices = [number for number in choices if number in (0, 2, 4, 8, 16, 32, 64, -16)]
        return constant(draft, value.kind, choices)
    other = index(draft, SCALAR if source == "scalar" else frame, draft.pick(0, 0, depth))
    return other if other.kind.kind == value.kind.kind else cast(draft, other, value.kind)


def _applied(draft, frame, depth, table):
    value = index(draft, frame, depth - 1)
    op = operation(draft, table, value.kind)
    operands = [value, _partner(draft, frame, depth - 1, value, op.constants)]
    swaps = draft.chance(0.5 if op.takes == "fi" else 0.15)
    return draft.value(op.text.format(*operands[:: -1 if swaps else 1]))


def _binary(draft, frame, depth):
    return _applied(
        draft, frame, depth, _DIVISIONS if draft.plain and draft.chance(0.3) else BINARY
    )


def _unary(draft, frame, depth):
    value = index(draft, frame, depth - 1)
    return draft.value(operation(draft, UNARY, value.kind).text.format(value))


def _selected(draft, frame, depth):
    value = index(draft, frame, depth - 1)
    sides = [value, _partner(draft, frame, depth - 1, value, (0, 0, 1, 16, -1, -16))]
    test = condition(draft, SCALAR if draft.chance(0.25) else frame, depth - 1)
    return draft.value("tl.where({}, {}, {})".format(test, *draft.random.sample(sides, 2)))


def _converted(draft, frame, depth):
    """At times scaled first, so that a narrow type wraps."""
    value, kind = index(draft, frame, depth - 1), TYPES[draft.pick(*INTEGERS, "i64")]
    if kind.itemsize == 1 and value.kind.itemsize > 1 and draft.chance(0.3):
        value = draft.value(f"({value} + {draft.pick(96, 112, 120, 125, 240, 250)})")
    value = cast(draft, value, kind)
    return cast(draft, value, I32) if draft.chance(0.4) else value


def _counted(draft, frame, depth):
    return cast(draft, condition(draft, frame, depth - 1), TYPES[draft.pick("i32", *INTEGERS)])


def index(draft, frame, depth=None):
    """Integers of any type."""
    if depth is None:
        depth = draft.pick(0, 1, 1, 1, 1, 2) if draft.plain else draft.pick(1, 1, 2, 2, 3)
    if depth <= 0:
        return _leaf(draft, frame)
    if len(frame.shape) > 1 and draft.chance(0.5):
        return _of_fewer_axes(draft, frame, depth)
    forms = {_binary: 28, _unary: 3, _selected: 3, _converted: 5, _counted: 1}

    def draw():
        value = draft.weighted(forms)(draft, frame, depth)
        draft.insist(value.varies or prod(frame.shape) < 4 or draft.chance(0.15))
        return value

    return draft.attempt(draw)


def _across_axes(draft, frame, depth):
    """A triangle, or the like."""
    sides = [
        cast(draft, expanded(draft, frame, [axis], index(draft, frame.keeping(axis), depth)), I32)
        for axis in draft.random.sample(frame.axes, 2)
    ]
    return draft.value(operation(draft, COMPARISONS, I32).text.format(*sides))


def condition(draft, frame, depth=None):
    """Booleans, of which some are true and some are false."""
    if depth is None:
        depth = draft.pick(0, 0, 1) if draft.plain else draft.pick(0, 1, 1, 2)
    if len(frame.shape) > 1 and draft.chance(0.3):
        return _of_fewer_axes(draft, frame, depth, condition)

    def draw():
        if len(frame.shape) > 1 and draft.chance(0.4):
            test = _across_axes(draft, frame, depth)
        else:
            test = _applied(draft, frame, depth + 1, COMPARISONS)
        if draft.chance(0.15):
            op = operation(draft, BINARY, test.kind)
            test = draft.value(op.text.format(test, _applied(draft, frame, 1, COMPARISONS)))
        if draft.chance(0.08):
            test = draft.value(operation(draft, UNARY, test.kind).text.format(test))
        draft.insist(not frame.shape or 0 < test.blocks.mean() < 1)
        return test

    return draft.attempt(draw, tries=12)


def _stride(draft, least):
    """A constant, or an argument that is about as large."""
    near = [name for name, value in draft.scalars.items() if least <= value <= 2 * least]
    if near and draft.chance(0.4):
        return (name := draft.pick(*near)), draft.scalars[name]
    return (stride := least + (draft.pick(1, 4, 16) if draft.chance(0.1) else 0)), stride


def _offsets(draft, frame, tangle):
    """Terms to add to a pointer. `tangle` is the chance that a coordinate is any index."""
    axes = order(draft, len(frame.shape)) if draft.chance(0.15) else reversed(frame.axes)
    terms, text, stride = [], *((draft.pick(2, 2, 4),) * 2 if draft.chance(0.06) else (1, 1))
    for axis in axes:
        along = frame.keeping(axis)
        tangled = draft.chance(tangle if stride == 1 else tangle / 3)
        coordinate = filled(draft, along, index(draft, along)) if tangled else arange(draft, along)
        term = expanded(draft, frame, [axis], coordinate)
        terms.append(term if stride == 1 else draft.value(f"({cast(draft, term, I32)} * {text})"))
        text, stride = _stride(draft, stride * frame.shape[axis])
    if draft.chance(tangle / 4):
        terms.append(index(draft, frame))
    if draft.chance(tangle / 3):
        terms.append(index(draft, SCALAR, draft.pick(0, 1)))
    terms.append(draft.value(f"(block * {-(-stride // 16) * 16})"))
    if draft.chance(0.5):
        return terms[::-1]
    kind = TYPES[draft.pick("i32", "i32", "i32", "i64")]
    return [draft.value(f"({' + '.join(cast(draft, term, kind).text for term in terms[::-1])})")]


def pointers(draft, frame, name, tangle, whole=True):
    """Into a new array, as text. Integers are at times reached through a pointer of another width,
    which is cast as a scalar or as a tensor."""
    terms, kind = _offsets(draft, frame, tangle), TYPES[name]
    if is_float(kind) or not draft.chance(0.15):
        return " + ".join(map(str, [draft.array(name, whole), ORIGIN, *terms]))
    stored, pointer = draft.pick(*INTEGERS), f"tl.pointer_type(tl.{kind.name})"
    ratio = max(kind.itemsize // TYPES[stored].itemsize, 1)
    early = draft.random.randint(0, len(terms))
    before = [f"{cast(draft, t, I32)} * {ratio}" if ratio > 1 else t for t in terms[:early]]
    base = " + ".join(map(str, [draft.array(stored), ORIGIN, *before]))
    return " + ".join(map(str, [f"tl.cast({base}, {pointer})", *terms[early:]]))


def _other(draft, frame, kind):
    if draft.chance(0.25):
        return cast(draft, index(draft, frame, draft.pick(0, 1)), kind)
    if is_float(kind):
        return draft.pick(0.0, 0, 1.0, -1.0, -7.0)
    top = 1 << 8 * min(kind.itemsize, 2) - 1
    return draft.pick(
        0, 1, 7, *((top, top + 5, 2 * top - 1) if kind.kind == "u" else (-1, -2, -100))
    )


def masking(draft, frame, kind, chance=0.45):
    """The further arguments of a load."""
    if prod(frame.shape) < 2 or not draft.chance(chance):
        return ""
    axis = frame.axes[-1]
    if frame.shape[axis] >= 32 and draft.chance(0.35):
        limit = "n" if draft.scalars["n"] < frame.shape[axis] else frame.shape[axis] // 2
        mask = f"{expanded(draft, frame, [axis], arange(draft, frame.keeping(axis)))} < {limit}"
    else:
        mask = condition(draft, frame)
    return f", {mask}, {_other(draft, frame, kind)}"


def load(draft, frame, name, tangle=0.35):
    def draw():
        place = pointers(draft, frame, name, tangle)
        mask = masking(draft, frame, TYPES[name], 0.45 if tangle else 0.1)
        value = draft.define(f"tl.load({place}{mask})")
        # The upper bytes of a wide integer that is read from narrow ones.
        if not is_float(value.kind) and abs(value.blocks.astype(float)).max() > 1 << 16:
            value = draft.value(f"(({value} ^ ({value} >> 16)) % 1021)")
        return value

    return draft.attempt(draw)
