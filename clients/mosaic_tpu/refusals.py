"""A refusal of libtpu's as a conflict: the line, the rule, a change to try, and its own words."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...encoders.ir.graph import Op
from ...encoders.mosaic_tpu.rescue.limits import ANY_OP, limit_of
from ...service.schemas import Conflict, ConflictStep, Fix
from .rescue import Refusal

QUOTE_RULE = "libtpu.message"
_MOST_SUSPECTS = 3
_PREAMBLE = re.compile(r"^.*?Mosaic failed to compile TPU kernel:\s*", re.S)


def _gist(message: str) -> str:
    """Without the op's text and its location, or the log that came before an abort."""
    if found := re.search(r"Check failed.*", message):
        return f"it aborted: {found[0].strip()}"
    return " ".join(re.split(r"\n\n|\nat location", _PREAMBLE.sub("", message))[0].split())[:400]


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
        yield ConflictStep(**_place(op), rule=QUOTE_RULE, message=f"libtpu: {_gist(message)}")


def explain(refusals: Sequence[Refusal], suspects: Sequence[Op]) -> Conflict | None:
    """Of the op that libtpu refuses first, and of the one at which the rewrites came to an end.
    None if nothing points at any op."""
    named = [refusal for refusal in refusals if refusal.op]
    blamed: dict[Op, str | None] = {}
    for refusal in named:
        if refusal.op and refusal.op in (refusals[0].op, named[-1].op):
            blamed.setdefault(refusal.op, refusal.message)
    if blamed:
        summary, lead = f"libtpu refuses this {_described(next(iter(blamed)))}", ""
    elif refusals and suspects:
        summary, lead = "libtpu refuses this kernel, and names no op", "perhaps since "
        kinds = {limit_of(op): op for op in reversed(suspects)}
        ops = sorted(kinds.values(), key=lambda op: op.index)[:_MOST_SUSPECTS]
        blamed = dict.fromkeys(ops) | {ops[-1]: refusals[0].message}
    else:
        return None
    fixes = {(limit_of(op) or ANY_OP).fix: op.nearest_location for op in blamed}
    return Conflict(
        summary=f"{summary}, and tilesat has no equivalent that it accepts",
        constraints=[step for op, message in blamed.items() for step in _steps(op, message, lead)],
        fixes=[Fix(message=fix, location=location) for fix, location in fixes.items()],
    )
