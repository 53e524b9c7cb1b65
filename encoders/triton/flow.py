"""Control flow: where merged values come from, how often an op runs, and on how many warps."""

import re

from ..graph import Op, Value

LOOPS = ("scf.for", "scf.while")
UNKNOWN_TRIPS = 16
"""What a loop weighs if its bounds are not constants."""
MOST_TRIPS = 1 << 16


def _handed(op: Op, region: int) -> tuple[Value, ...]:
    """The operands of a region's terminator."""
    blocks = op.regions[region]
    return blocks[-1].ops[-1].operands if blocks and blocks[-1].ops else ()


def sources(value: Value) -> list[Value] | None:
    """What may flow into a loop's argument or a structured op's result. For a `for` loop's
    counter, its start and its step. None for any other value."""
    op, at = value.owner, value.position
    if op.name == "scf.for":
        at -= value.is_argument
        return (
            [op.operands[0], op.operands[2]]
            if at < 0
            else [op.operands[3 + at], _handed(op, 0)[at]]
        )
    if op.name == "scf.if":
        return [_handed(op, 0)[at], _handed(op, 1)[at]]
    if op.name == "scf.while":
        if value in op.regions[0][0].arguments:
            return [op.operands[at], _handed(op, 1)[at]]
        return [_handed(op, 0)[1 + at]]
    return None


def _constant(value: Value) -> int | None:
    if value.owner.name != "arith.constant":
        return None
    number = re.match(r"-?\d+(?= :)", value.owner.attributes["value"])
    return int(number[0]) if number else None


def trips(op: Op) -> int:
    """How many times the ops inside `op` run for each time that it does."""
    if op.name not in LOOPS:
        return 1
    if op.name == "scf.for":
        start, end, step = map(_constant, op.operands[:3])
        if start is not None and end is not None and step:
            return max(-((start - end) // step), 1)
    return UNKNOWN_TRIPS


def warps_inside(op: Op, region: int, outside: int) -> int:
    """A partition of a warp-specialized kernel, and a function that it calls, has its own warps."""
    if op.name == "ttg.warp_specialize.partitions" and op.parent:
        return op.parent.integers("partitionNumWarps")[region]
    if op.name in ("tt.func", "builtin.module") and "ttg.num-warps" in op.attributes:
        return op.integer("ttg.num-warps")
    return outside


def hoisted(user: Op, value: Value) -> Op:
    """The op before which to convert `value` for `user`: outside loops that do not define it."""
    home = value.owner if value.is_argument else value.owner.parent
    while (loop := user.parent) is not None and loop is not home and loop.name in LOOPS:
        user = loop
    return user
