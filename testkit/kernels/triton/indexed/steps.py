"""What a kernel does to its tile. Each step takes a named value and its frame, and returns the
next, or nothing if the tile stays."""

from contextlib import contextmanager, nullcontext, suppress
from math import prod
from textwrap import indent

import ml_dtypes

from ..operations import (
    ATOMICS,
    BINARY,
    CUMSUM,
    POSITIONS,
    REDUCTIONS,
    TYPES,
    Undefined,
    is_float,
)
from . import frames
from .draft import Draft
from .expressions import (
    FLOATS,
    I32,
    INTEGERS,
    cast,
    condition,
    constant,
    expanded,
    filled,
    index,
    load,
    masking,
    operation,
    pointers,
)
from .frames import AUTO, SCALAR, Frame

_NAMES = {kind: name for name, kind in TYPES.items()}


def _axis(draft, frame):
    return draft.pick(*frame.axes)


def _mask(draft, frame, chance):
    return condition(draft, frame) if prod(frame.shape) > 1 and draft.chance(chance) else None


def _any_type(draft):
    return draft.pick(*INTEGERS, *FLOATS, *FLOATS)


def store(draft, frame, value):
    def draw():
        name = _NAMES[value.kind] if draft.chance(0.7) else _any_type(draft)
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


def _write(draft, frame, value):
    draft.attempt(lambda: (atomic if draft.chance(0.2) else store)(draft, frame, value))


def _operand(draft, frame):
    """A side vector, a tile or an index."""
    if draft.chance(0.4):
        return index(draft, frame)
    axes = list(frame.axes) if draft.chance(0.25) else [_axis(draft, frame)]
    return expanded(draft, frame, axes, load(draft, frame.keeping(*axes), _any_type(draft), 0.5))


def _combined(draft, value, other):
    """By an op that loses little of either."""
    op = operation(draft, BINARY if draft.chance(0.15) else BINARY[:3], value.kind)
    operands = draft.random.sample([value, cast(draft, other, value.kind)], 2)
    return cast(draft, draft.value(op.text.format(*operands)), value.kind)


def combine(draft, frame, value):
    return frame, _combined(draft, value, _operand(draft, frame))


def select(draft, frame, value):
    other = cast(draft, _operand(draft, frame), value.kind) if draft.chance(0.3) else None
    other = other or constant(draft, value.kind, (0, 0, -1, 3))
    return frame, draft.value(f"tl.where({condition(draft, frame)}, {value}, {other})")


def convert(draft, frame, value):
    return frame, cast(draft, value, TYPES[_any_type(draft)])


def write_index(draft, frame, value):
    """An index as data, which has nothing to do with the tile."""
    frame = frames.new_frame(draft, draft.pick(frame.shape, frame.shape[-1:], frames.tile(draft)))
    value = draft.define(filled(draft, frame, index(draft, frame)), frame)
    frames.anchor(draft, frame, value)
    _write(draft, frame, value)


def name_index(draft, frame, value):
    """An index with several uses."""
    along = frame.keeping(_axis(draft, frame)) if draft.chance(0.8) else SCALAR
    named = draft.define(filled(draft, along, index(draft, along)), along)
    return frame, _combined(draft, value, _beside(draft, frame, along, named))


def _beside(draft, frame, along, value):
    axes = [axis for axis in frame.axes if frame.keeping(axis) == along]
    return expanded(draft, frame, axes[:1], value)


def _reduced(draft, frame, value, axis):
    """Triton widens narrow types in some reductions and not in others."""
    if not draft.gluon and draft.chance(0.12):
        op, kind = operation(draft, POSITIONS, value.kind), I32
    else:
        if value.kind.itemsize < 4 and not (is_float(value.kind) and draft.chance(0.5)):
            value = cast(draft, value, TYPES["fp32"] if is_float(value.kind) else I32)
        op, kind = operation(draft, REDUCTIONS, value.kind), value.kind
    rest = frame.keeping(*frame.others(axis))
    return rest, draft.define(f"tl.cast({op.text.format(value, axis)}, tl.{kind.name})", rest)


def _converted(draft, frame, value, kind=None):
    frame = Frame(frame.shape, frames.written(draft, frame.shape, kind))
    return frame, draft.define(f"tl.convert_layout({value}, {frame.layout})")


def _reducible(draft, frame, value, scans=False):
    """Triton scans only blocked layouts, and stock infers none through a reduction or a scan."""
    settles = frame.layout == AUTO and draft.style != "open" and draft.chance(0.75)
    if settles or (scans and frame.written):
        return _converted(draft, frame, value, frames.blocked if scans else None)
    return frame, value


def reduce(draft, frame, value):
    draft.insist(len(frame.shape) > 1)
    return _reduced(draft, *_reducible(draft, frame, value), _axis(draft, frame))


def summarize(draft, frame, value):
    rest, found = _reduced(draft, *_reducible(draft, frame, value), _axis(draft, frame))
    if rest.shape and draft.chance(0.4):
        found = _combined(draft, found, _operand(draft, rest))
    _write(draft, rest, found)


def normalize(draft, frame, value):
    rest, found = _reduced(draft, *_reducible(draft, frame, value), axis := _axis(draft, frame))
    if draft.chance(0.4):
        _write(draft, rest, found)
    if rest.written and not frame.written:
        found = draft.value(f"tl.convert_layout({found}, {AUTO})")
    return frame, _combined(draft, value, expanded(draft, frame, frame.others(axis), found))


def _scanned(draft, value, axis, combiner):
    text = f"tl.associative_scan({value}, {axis}, {combiner}, reverse={draft.chance(0.3)})"
    if combiner == "plus" and not draft.gluon and draft.chance(0.5):
        text = CUMSUM.text.format(value, axis)
    return draft.value(f"tl.cast({text}, tl.{value.kind.name})")


def scan(draft, frame, value):
    frame, value = _reducible(draft, frame, value, scans=True)
    axis = _axis(draft, frame)
    short = frame.shape[axis] <= 32 and value.kind != TYPES["bf16"]
    return frame, _scanned(draft, value, axis, "larger" if short and draft.chance(0.3) else "plus")


def round_off(draft, frame, value):
    """A sum or a scan of fractions, whose bits depend on its order. Nothing else uses it."""
    kind, axis = TYPES[name := draft.pick("fp32", "fp32", "fp16", "bf16")], _axis(draft, frame)
    scans = draft.chance(0.25)
    frame, value = _reducible(draft, frame, value, scans)
    terms = draft.define(f"tl.load({pointers(draft, frame, name, 0.1, whole=False)})")
    weights = cast(draft, draft.value(f"({cast(draft, value, I32)} % 3)"), kind)
    terms = draft.value(f"({terms} * {weights})" if draft.chance(0.5) else f"({terms} + {weights})")
    if draft.chance(0.4):
        along = _axis(draft, frame)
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


def _moved(draft, frame, text):
    value = draft.define(text)
    layout = frames.named(draft, f"{value}.type.layout") if frame.written else frame.layout
    return Frame(value.shape, layout), value


def permute(draft, frame, value):
    draft.insist(len(frame.shape) > 1)
    return _moved(draft, frame, f"tl.permute({value}, {frames.order(draft, len(frame.shape))})")


def reshape(draft, frame, value):
    sizes = frames.factors(draft, prod(frame.shape), draft.pick(1, 2, 2, 3, 3))
    return _moved(draft, frame, f"tl.reshape({value}, {sizes})")


def join(draft, frame, value):
    draft.insist(frames.fits(draft, (*frame.shape, 2)))
    other = filled(draft, frame, cast(draft, _operand(draft, frame), value.kind))
    pairs = f"tl.join({value}, {other})"
    if draft.chance(0.6):
        pairs = f"tl.reshape({pairs}, {[*frame.shape[:-1], 2 * frame.shape[-1]]})"
    return _moved(draft, frame, pairs)


def split(draft, frame, value):
    """Gluon splits only an axis that lies in registers."""
    draft.insist(frame.shape[-1] > 2 and not draft.gluon)
    name, half = draft.name(), [*frame.shape[:-1], frame.shape[-1] // 2]
    draft.run(f"{name}a, {name}b = tl.split(tl.reshape({value}, {[*half, 2]}))")
    return Frame(tuple(half)), _combined(draft, draft.value(f"{name}a"), draft.value(f"{name}b"))


def broadcast(draft, frame, value):
    axis = draft.random.randint(0, len(frame.shape))
    shape = (*frame.shape[:axis], draft.pick(2, 4, 16, 32), *frame.shape[axis:])
    draft.insist(frames.fits(draft, shape))
    wider = Frame(shape, frames.written(draft, shape) if frame.written else frame.layout)
    if frame.written:
        layout = wider.keeping(*wider.others(axis)).layout
        value = draft.value(f"tl.convert_layout({value}, {layout})")
    value = expanded(draft, wider, wider.others(axis), value)
    return wider, filled(draft, wider, _combined(draft, value, _operand(draft, wider)))


def flip(draft, frame, value):
    axis = _axis(draft, frame)
    draft.insist(1 < frame.shape[axis] <= 32 and not draft.gluon)
    return frame, draft.value(f"tl.flip({value}, {axis})")


def sort(draft, frame, value):
    draft.insist(1 < frame.shape[-1] <= 8 and not draft.gluon)
    value = cast(draft, value, TYPES["fp32"] if is_float(value.kind) else I32)
    return frame, draft.value(f"tl.sort({value}, descending={draft.chance(0.3)})")


def gather(draft, frame, value):
    axis = _axis(draft, frame)
    picks = filled(draft, frame, cast(draft, index(draft, frame), I32))
    return frame, draft.value(f"tl.gather({value}, {picks} & {frame.shape[axis] - 1}, {axis})")


def reduce_pair(draft, frame, value):
    axis = _axis(draft, frame)
    draft.insist(len(frame.shape) > 1 and frame.shape[axis] <= 32)
    frame, value = _reducible(draft, frame, value)
    flags = filled(draft, frame, cast(draft, index(draft, frame), TYPES[draft.pick(*INTEGERS)]))
    name = draft.name()
    draft.run(f"{name}a, {name}b = tl.reduce(({cast(draft, value, I32)}, {flags}), {axis}, pair)")
    total = _combined(draft, draft.value(f"{name}a"), draft.value(f"{name}b"))
    return frame.keeping(*frame.others(axis)), total


def histogram(draft, frame, value):
    draft.insist(not draft.gluon)
    bins = draft.pick(2, 16, 32, 64)
    flat = f"tl.reshape({cast(draft, value, I32)} & {bins - 1}, [{prod(frame.shape)}])"
    return _moved(draft, frame, f"tl.histogram({flat}, {bins})")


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
    return _converted(draft, frame, value)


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
        _write(draft, frame, value)
    cores = f"tl.NVMMADistributedLayout([2, 0], {frames.factors(draft, draft.warps, 2)}, [16, 8])"
    frame = Frame((rows, columns), frames.named(draft, cores) if draft.gluon else None)
    zeros = f"{list(frame.shape)}, tl.{'float32' if is_float(kind) else 'int32'}{frame.argument}"
    total = draft.define(f"tl.zeros({zeros})")
    with _repeated(draft) if draft.chance(0.3) else nullcontext():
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
    return frame, _combined(draft, value, total)


def _update(draft, frame, value):
    """Some steps in a region, which leave their result in `value`."""
    result = value
    for step in draft.random.choices(_IN_REGIONS, k=draft.pick(1, 1, 2)):
        _, result = draft.attempt(lambda s=step, v=result: s(draft, frame, v)) or (frame, result)
    draft.run(f"{value} = {cast(draft, result, value.kind)}")


@contextmanager
def _repeated(draft):
    """A loop's region, which is given its counter. Triton may pipeline its loads."""
    start = draft.pick("0", "0", "0", "1", "-16", "block", "a", "n", "-n")
    step = draft.pick("1", "1", "2", "4", "16", "16", "32", "-1", "-16", "n", "a")
    bounds = f"{start}, {start} + {draft.pick('2', '3', '(a % 3 + 2)')} * {step}, {step}"
    staged = not draft.gluon and draft.chance(0.25)
    trips = f"tl.range({bounds}, num_stages={draft.pick(2, 3)})" if staged else f"range({bounds})"
    with draft.region(f"for {(counter := draft.name())} in {trips}:"):
        draft.known.append((SCALAR, draft.assume(counter, f"block * 0 + {start}")))
        yield counter
    draft.rerun()


def loop(draft, frame, value):
    """It carries the tile, an index, and pointers."""
    value, axes = draft.define(value), draft.pick(list(frame.axes), [_axis(draft, frame)])
    along, kind = frame.keeping(*axes), TYPES[name := _any_type(draft)]
    carried = draft.define(filled(draft, along, index(draft, along, draft.pick(0, 1))), along)
    draft.run(f"{(cursor := draft.name())} = {pointers(draft, along, name, 0.2)}")
    with _repeated(draft) as counter:
        found = draft.define(f"tl.load({cursor}{masking(draft, along, kind)})")
        for other in (found, carried):
            total = _combined(draft, draft.value(value.text), expanded(draft, frame, axes, other))
            draft.run(f"{value} = {total}")
        if draft.chance(0.6):
            _update(draft, frame, draft.value(value.text))
        moves = draft.pick(1, 2, 4, 16, -1, -16, prod(along.shape), counter, "n", "a")
        draft.run(f"{cursor} += {index(draft, along, 1) if draft.chance(0.2) else moves}")
        op = operation(draft, BINARY, carried.kind)
        other = constant(draft, carried.kind, op.constants)
        other = cast(draft, index(draft, along, 0), carried.kind) if draft.chance(0.3) else other
        draft.run(f"{carried} = {op.text.format(*draft.random.sample([carried, other], 2))}")
    return frame, draft.value(value.text)


def accumulate(draft, frame, value):
    """Reduces a new tile in each trip, and folds the results by the same op or another."""
    draft.insist(len(frame.shape) > 1 and frame.layout != AUTO)
    axis, kind = _axis(draft, frame), TYPES[draft.pick("fp32", "fp32", "i32")]
    rest = frame.keeping(*frame.others(axis))
    total = draft.define(filled(draft, rest, cast(draft, draft.value("a"), kind)))
    with _repeated(draft) as counter:
        place = pointers(draft, frame, name := _any_type(draft), 0.15)
        tile = draft.define(f"tl.load({place} + {counter}{masking(draft, frame, TYPES[name])})")
        found = operation(draft, REDUCTIONS, kind).text.format(cast(draft, tile, kind), axis)
        draft.run(
            f"{total} = {draft.pick(*BINARY[:1] * 3, *BINARY[-2:]).text.format(total, found)}"
        )
    total = expanded(draft, frame, frame.others(axis), draft.value(total.text))
    return frame, _combined(draft, value, total)


def branch(draft, frame, value):
    """Each side gives the tile and an index a value."""
    value, along = draft.define(value), frame.keeping(axis := _axis(draft, frame))
    chosen = draft.define(filled(draft, along, index(draft, along, 1)), along)
    for header in (f"if {condition(draft, SCALAR)}:", "else:")[: draft.pick(1, 2)]:
        with draft.region(header):
            _update(draft, frame, draft.value(value.text))
            other = filled(draft, along, cast(draft, index(draft, along, 1), chosen.kind))
            draft.run(f"{chosen} = {other}")
    draft.rerun()
    chosen = expanded(draft, frame, [axis], draft.value(chosen.text))
    return frame, _combined(draft, draft.value(value.text), chosen)


def call(draft, frame, value):
    """A function that is not inlined takes only scalars, and so has a tile of its own. A second
    call passes what is less aligned."""
    start, arrays, outer = len(draft.lines), len(draft.types), draft.known[:]
    draft.known.clear()
    inner, result = _reducible(draft, *_chain(draft, _IN_FUNCTIONS, draft.pick(1, 2)))
    while inner.shape:
        inner, result = _reduced(draft, inner, result, 0)
    body = "\n".join([*draft.lines[start:], f"return {result}"])
    del draft.lines[start:]
    draft.known[:] = outer
    name, given = f"apart{len(draft.functions)}", [f"p{n}" for n in range(arrays, len(draft.types))]
    header = f"@noinline\ndef {name}({', '.join([*given, 'block', *draft.scalars])}):"
    draft.functions.append(f"{header}\n{indent(body, '    ')}\n\n")
    draft.rerun()
    for scalars in ("block, n, m, a, b", "block + 2, b, n, a, m")[: draft.pick(1, 2)]:
        found = draft.define(f"{name}({', '.join(given)}, {scalars})", SCALAR)
        value = _combined(draft, value, found)
    return frame, value


_IN_REGIONS = (*(combine, combine, select, normalize) * 4, branch, accumulate)
_IN_FUNCTIONS = {combine: 4, select: 2, summarize: 2, normalize: 1, loop: 1}
_STEPS = {
    **{combine: 24, select: 10, convert: 2, name_index: 5, write_index: 6, _write: 3},
    **{summarize: 8, reduce: 4, normalize: 7, scan: 3, gather: 2, product: 3},
    **{permute: 4, reshape: 4, join: 2, split: 2, broadcast: 3, flip: 1, sort: 2, relayout: 5},
    **{loop: 6, accumulate: 3, branch: 3, call: 3, outer_product: 1, reduce_pair: 1},
    **{histogram: 1, share: 4},
}
_PLAIN_STEPS = {combine: 400, select: 200, name_index: 30, normalize: 30, summarize: 30, loop: 30}


def _take(draft, steps, frame, value):
    def draw():
        its, result = draft.weighted(steps)(draft, frame, value) or (frame, value)
        # A tile of one number would hide what is wrong before it.
        draft.insist(result.varies)
        if not result.text.isidentifier():
            result = draft.define(result, its)
        return its, result

    return draft.attempt(draw, tries=16)


def _chain(draft, steps, length):
    frame = frames.new_frame(draft, frames.tile(draft))
    if frame.layout == AUTO and draft.chance(0.3):
        pinned = value = draft.define(filled(draft, frame, index(draft, frame, 1)), frame)
        value = _combined(draft, cast(draft, value, I32), load(draft, frame, "i32", 0.15))
    elif draft.plain:
        pinned, value = None, load(draft, frame, draft.pick("fp16", "fp16", "i8", "fp32"), 0)
    else:
        pinned, value = None, load(draft, frame, _any_type(draft), 0.15)
    kind = TYPES[draft.pick("fp32", "fp32", "fp32", "i32", "i32", "i64", _NAMES[value.kind])]
    value = draft.define(cast(draft, value, kind), frame)
    frames.anchor(draft, frame, pinned or value)
    for _ in range(length):
        frame, value = _take(draft, steps, frame, value)
    return frame, value


def _kernel(draft):
    steps = _STEPS | _PLAIN_STEPS if draft.plain else _STEPS
    frame, value = _chain(draft, steps, draft.pick(1, 2, 2, 3, 3, 4) + draft.plain)
    ending = draft.weighted({summarize: 12, _write: 2 if draft.plain else 10, round_off: 4})
    draft.attempt(lambda: ending(draft, frame, value))
    if ending is round_off and draft.chance(0.5):
        summarize(draft, frame, value)


def indexed(seed):
    """A `Source`, to be launched on `BLOCKS` blocks."""
    draft = Draft(seed)
    while True:
        with suppress(Undefined):
            draft.attempt(lambda: (_kernel(draft), draft.rerun()))
            return draft
