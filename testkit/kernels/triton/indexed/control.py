"""Loops and branches."""

from contextlib import contextmanager
from math import prod

from ..operations import BINARY, REDUCTIONS, TYPES
from .elementwise import any_axis, any_type, combine, combined, select
from .expressions import (
    cast,
    condition,
    constant,
    expanded,
    filled,
    index,
    masking,
    operation,
    pointers,
)
from .frames import AUTO, SCALAR
from .reductions import normalize


def _update(draft, frame, value):
    """Some steps in a region, which leave their result in `value`."""
    result = value
    for step in draft.random.choices(_IN_REGIONS, k=draft.pick(1, 1, 2)):
        _, result = draft.attempt(lambda s=step, v=result: s(draft, frame, v)) or (frame, result)
    draft.run(f"{value} = {cast(draft, result, value.kind)}")


@contextmanager
def repeated(draft):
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
    value, axes = draft.define(value), draft.pick(list(frame.axes), [any_axis(draft, frame)])
    along, kind = frame.keeping(*axes), TYPES[name := any_type(draft)]
    carried = draft.define(filled(draft, along, index(draft, along, draft.pick(0, 1))), along)
    draft.run(f"{(cursor := draft.name())} = {pointers(draft, along, name, 0.2)}")
    with repeated(draft) as counter:
        found = draft.define(f"tl.load({cursor}{masking(draft, along, kind)})")
        for other in (found, carried):
            total = combined(draft, draft.value(value.text), expanded(draft, frame, axes, other))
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
    axis, kind = any_axis(draft, frame), TYPES[draft.pick("fp32", "fp32", "i32")]
    rest = frame.keeping(*frame.others(axis))
    total = draft.define(filled(draft, rest, cast(draft, draft.value("a"), kind)))
    with repeated(draft) as counter:
        place = pointers(draft, frame, name := any_type(draft), 0.15)
        tile = draft.define(f"tl.load({place} + {counter}{masking(draft, frame, TYPES[name])})")
        found = operation(draft, REDUCTIONS, kind).text.format(cast(draft, tile, kind), axis)
        draft.run(
            f"{total} = {draft.pick(*BINARY[:1] * 3, *BINARY[-2:]).text.format(total, found)}"
        )
    total = expanded(draft, frame, frame.others(axis), draft.value(total.text))
    return frame, combined(draft, value, total)


def branch(draft, frame, value):
    """Each side gives the tile and an index a value."""
    value, along = draft.define(value), frame.keeping(axis := any_axis(draft, frame))
    chosen = draft.define(filled(draft, along, index(draft, along, 1)), along)
    for header in (f"if {condition(draft, SCALAR)}:", "else:")[: draft.pick(1, 2)]:
        with draft.region(header):
            _update(draft, frame, draft.value(value.text))
            other = filled(draft, along, cast(draft, index(draft, along, 1), chosen.kind))
            draft.run(f"{chosen} = {other}")
    draft.rerun()
    chosen = expanded(draft, frame, [axis], draft.value(chosen.text))
    return frame, combined(draft, draft.value(value.text), chosen)


_IN_REGIONS = (*(combine, combine, select, normalize) * 4, branch, accumulate)
