"""A kernel as a chain of steps. Each takes a named tile and its frame, and returns the next, or
nothing if the tile stays."""

from contextlib import suppress
from textwrap import indent

from ..operations import TYPES, Undefined
from . import frames
from .control import accumulate, branch, loop
from .draft import Draft
from .elementwise import (
    NAMES,
    any_type,
    combine,
    combined,
    convert,
    name_index,
    select,
    write,
    write_index,
)
from .expressions import I32, cast, filled, index, load
from .frames import AUTO, SCALAR
from .movement import broadcast, flip, gather, join, permute, relayout, reshape, share, sort, split
from .products import outer_product, product
from .reductions import (
    histogram,
    normalize,
    reduce,
    reduce_pair,
    reduced,
    reducible,
    round_off,
    scan,
    summarize,
)


def call(draft, frame, value):
    """A function that is not inlined takes only scalars, and so has a tile of its own. A second
    call passes what is less aligned."""
    start, arrays, outer = len(draft.lines), len(draft.types), draft.known[:]
    draft.known.clear()
    inner, result = reducible(draft, *_chain(draft, _IN_FUNCTIONS, draft.pick(1, 2)))
    while inner.shape:
        inner, result = reduced(draft, inner, result, 0)
    body = "\n".join([*draft.lines[start:], f"return {result}"])
    del draft.lines[start:]
    draft.known[:] = outer
    name, given = f"apart{len(draft.functions)}", [f"p{n}" for n in range(arrays, len(draft.types))]
    header = f"@noinline\ndef {name}({', '.join([*given, 'block', *draft.scalars])}):"
    draft.functions.append(f"{header}\n{indent(body, '    ')}\n\n")
    draft.rerun()
    for scalars in ("block, n, m, a, b", "block + 2, b, n, a, m")[: draft.pick(1, 2)]:
        found = draft.define(f"{name}({', '.join(given)}, {scalars})", SCALAR)
        value = combined(draft, value, found)
    return frame, value


_IN_FUNCTIONS = {combine: 4, select: 2, summarize: 2, normalize: 1, loop: 1}
_STEPS = {
    **{combine: 24, select: 10, convert: 2, name_index: 5, write_index: 6, write: 3},
    **{summarize: 8, reduce: 4, normalize: 7, scan: 3, gather: 2, product: 3},
    **{permute: 4, reshape: 4, join: 2, split: 2, broadcast: 3, flip: 1, sort: 2, relayout: 5},
    **{loop: 6, accumulate: 3, branch: 3, call: 3, outer_product: 1, reduce_pair: 1},
    **{histogram: 1, share: 4},
}
_PLAIN_STEPS = {combine: 400, select: 200, name_index: 30, normalize: 30, summarize: 30, loop: 30}
_CHOOSY_STEPS = {sort: 10, flip: 4, split: 4, share: 14, product: 8, gather: 4, outer_product: 3}
"""Few tiles suit these, so they are tried more often."""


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
        value = combined(draft, cast(draft, value, I32), load(draft, frame, "i32", 0.15))
    elif draft.plain:
        pinned, value = None, load(draft, frame, draft.pick("fp16", "fp16", "i8", "fp32"), 0)
    else:
        pinned, value = None, load(draft, frame, any_type(draft), 0.15)
    kind = TYPES[draft.pick("fp32", "fp32", "fp32", "i32", "i32", "i64", NAMES[value.kind])]
    value = draft.define(cast(draft, value, kind), frame)
    frames.anchor(draft, frame, pinned or value)
    for _ in range(length):
        frame, value = _take(draft, steps, frame, value)
    return frame, value


def _kernel(draft):
    steps = _STEPS | (_PLAIN_STEPS if draft.plain else _CHOOSY_STEPS)
    frame, value = _chain(draft, steps, draft.pick(1, 2, 2, 3, 3, 4) + draft.plain)
    ending = draft.weighted({summarize: 12, write: 2 if draft.plain else 10, round_off: 4})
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
