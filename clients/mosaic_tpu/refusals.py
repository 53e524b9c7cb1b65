"""A refusal of libtpu's as a conflict: the line, the rule, a change to try, and its own words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...encoders.ir.graph import Op
from ...encoders.mosaic_tpu.flow import is_vector
from ...encoders.mosaic_tpu.rescue.limits import ANY_OP, limit_of
from ...service.schemas import Conflict, ConflictStep, Fix
from .rescue import Refusal

QUOTE_RULE = "libtpu.message"
_MOST_SUSPECTS = 3
_PREAMBLE = re.compile(r"^.*?Mosaic failed to compile TPU kernel:\s*", re.S)


def _quoted(message: str) -> str:
    """Without the op's text and its location, or the log that came before an abort."""
    if found := re.search(r"Check failed.*", message):
        return f"libtpu aborts: {found[0].strip()}"
    gist = re.split(r"\n\n|\nat location", _PREAMBLE.sub("", message))[0]
    return f"libtpu says: {' '.join(gist.split())[:400]}"


def _described(op: Op) -> str:
    values = (*op.operands, *op.results)
    types = list(dict.fromkeys(str(value.type) for value in values if value.type.shape))
    return f"`{op.name.rpartition('.')[2]}`" + f" ({', '.join(types[:3])})" * bool(types)


def _place(op: Op) -> dict[str, Any]:
    location = op.nearest_location
    callers = [frame for frame in dict.fromkeys(op.user_frames) if frame != location]
    return {"op": op.name, "op_index": op.index, "location": location, "callers": callers}


def _steps(op: Op, message: str | None, lead: str = "") -> Iterator[ConflictStep]:
    limit = limit_of(op) or ANY_OP
    yield ConflictStep(**_place(op), rule=limit.name, message=lead + limit.rule, ops=[op.index])
    if message:
        yield ConflictStep(**_place(op), rule=QUOTE_RULE, message=_quoted(message))


def quoting(conflict: Conflict, message: str) -> Conflict:
    """A conflict that our rules foresaw, with libtpu's words after it."""
    quote = {"rule": QUOTE_RULE, "message": _quoted(message)}
    steps = [step.model_copy(update=quote) for step in conflict.constraints[-1:]]
    return conflict.model_copy(update={"constraints": [*conflict.constraints, *steps]})


def is_final(refusal: Refusal) -> bool:
    """Whether it is of an op that no other part of the program has a say in, as it has in a DMA."""
    op = refusal.op
    if op is None:
        return False
    return op.name == "tpu.memref_slice" or any(map(is_vector, (*op.operands, *op.results)))


def _conflict(summary: str, steps: list[ConflictStep], ops: Iterable[Op]) -> Conflict:
    fixes = {(limit_of(op) or ANY_OP).fix: op.nearest_location for op in ops}
    return Conflict(
        summary=f"{summary}, and tilesat has no equivalent that it accepts",
        constraints=steps,
        fixes=[Fix(message=fix, location=location) for fix, location in fixes.items()],
    )


def explain(refusals: Sequence[Refusal], suspects: Sequence[Op]) -> Conflict | None:
    """Of the op at which the rewrites came to an end and, if it is another, the one that libtpu
    refuses first. None if nothing points at any op."""
    first_words = {refusal.op: refusal.message for refusal in reversed(refusals)}
    if named := [refusal.op for refusal in refusals if refusal.op]:
        first, last = named[0], named[-1]
        steps = list(_steps(last, first_words[last]))
        if first is not last:
            steps += _steps(
                first, first_words[first], "it also refuses this, which can be rescued: "
            )
        return _conflict(f"libtpu refuses this {_described(last)}", steps, (last, first))
    if not (refusals and suspects):
        return None
    kinds = {limit_of(op): op for op in reversed(suspects)}
    ops = sorted(kinds.values(), key=lambda op: op.index)[:_MOST_SUSPECTS]
    words = {ops[0]: refusals[0].message}
    steps = [step for op in ops for step in _steps(op, words.get(op), "perhaps since ")]
    return _conflict("libtpu refuses this kernel without naming an op", steps, ops)
