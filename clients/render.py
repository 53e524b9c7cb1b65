"""Conflicts, checks and reasons as plain text, with source lines where they can be read."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ..encoders.errors import Location
from ..service.schemas import Charge, Conflict, Place, Result, WhatIf, Why
from .excerpts import Modules, source_line

MOST_ITEMS = 20
"""Of violations or charges. The JSON has them all."""

_WIDTH = 110
_MOST_CALLERS = 2
_MOST_RULED_OUT = 6
_STYLES = {
    r"(?m)^(error|invalid):": "bold red",
    r"(?m)^(warning|unknown):": "bold yellow",
    r"(?m)^ *(fix|valid):": "bold green",
    r"(?m)^(why|what if)\b": "bold",
    r"(?m)^ +\S+:\d+:\d+": "cyan",
    r"(?m)^ +\|.*": "dim",
}


def _joined(lines: Iterable[str]) -> str:
    """Names come from the module, so control characters in them must not reach a terminal."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _where(location: Location) -> str:
    return str(location).removeprefix(os.path.join(os.getcwd(), ""))


def _excerpt(location: Location, modules: Modules | None) -> Iterator[str]:
    line = (source_line(location, modules) or "").replace("\t", " ")
    if not (text := line.lstrip()):
        return
    # MLIR and Triton count columns from 1 and JAX from 0: either way the caret goes on a token.
    column = location.column - (len(line) - len(text))
    if 0 < column <= len(text) and (text[column - 1].isalnum() or text[column - 1] in '_"%'):
        column -= 1
    start = max(column - _WIDTH // 2, 0) if column > _WIDTH - 20 else 0
    lead = "..." * bool(start)
    yield f"    | {lead}{text[start : start + _WIDTH]}{'...' * (len(text) > start + _WIDTH)}"
    if location.column and 0 <= column < len(text):
        yield f"    | {' ' * (len(lead) + column - start)}^"


def _located(items: Iterable[tuple[Place, str]], modules: Modules | None) -> Iterator[str]:
    """Items in a row at one place share one excerpt."""
    for _, group in groupby(items, lambda item: (item[0].location, item[0].callers)):
        for place, message in group:
            yield f"  {_where(place.location) if place.location else place.op}  {message}"
        if place.location:
            yield from _excerpt(place.location, modules)
        for caller in place.callers[:_MOST_CALLERS]:
            line = (source_line(caller, modules) or "").strip()[:_WIDTH]
            yield f"    | called from {_where(caller)}{f':  {line}' * bool(line)}"


def _some(items: Sequence[tuple[Place, str]], modules: Modules | None) -> Iterator[str]:
    yield from _located(items[:MOST_ITEMS], modules)
    if len(items) > MOST_ITEMS:
        yield f"  and {len(items) - MOST_ITEMS} more (--json lists them all)"


def _conflict(conflict: Conflict, modules: Modules | None) -> Iterator[str]:
    yield from _some([(step, step.message) for step in conflict.constraints], modules)
    if not conflict.minimal:
        yield "  time ran out: some of these steps may be needless"
    yield from (f"fix: {fix.message}" for fix in conflict.fixes)
    if conflict.minimal and not conflict.all_fixes:
        yield "  time ran out: there may be more fixes"


def render_conflict(result: Result, modules: Modules | None = None) -> str:
    assert result.conflict is not None
    return _joined([f"error: {result.conflict.summary}", *_conflict(result.conflict, modules)])


def _charges(charges: Sequence[Charge], modules: Modules | None) -> Iterator[str]:
    """The copies that an unrolled loop made of one item are one line."""
    alike: dict[tuple[object, ...], list[Charge]] = {}
    for charge in charges:
        key = charge.location or charge.op_index, *charge.callers, charge.message, *charge.layouts
        alike.setdefault(key, []).append(charge)
    items = []
    for first, *others in alike.values():
        cost = sum(charge.cost for charge in (first, *others))
        best = sum(charge.best_cost or 0 for charge in (first, *others))
        amount = f"cost {cost}" + (f" in {len(others) + 1} ops" if others else "")
        message = first.message
        if first.layouts and not first.conversion:
            message += f" ({', '.join(first.layouts)})"
        if first.best_layouts is not None and best != cost:
            amount += f", best {best}"
            if not first.conversion and first.best_layouts != first.layouts:
                message += f"; the best has {', '.join(first.best_layouts)}"
            elif first.conversion and not cost:
                message = f"no longer converts {' to '.join(first.best_layouts)}"
        items.append((first, f"{amount}: {message}"))
    return _some(items, modules)


def render_check(result: Result, modules: Modules | None = None) -> str:
    if result.status == "unknown":
        return _joined(["unknown: the module was not checked in time; try a longer --timeout"])
    if result.conflict:
        return _joined(
            [f"invalid: {result.conflict.summary}", *_conflict(result.conflict, modules)]
        )
    proved = result.optimum == result.lower_bound
    if proved and result.cost == result.optimum:
        beside = "which is the optimum"
    elif proved:
        beside = f"where the optimum is {result.optimum}"
    else:
        beside = f"where the best found is {result.optimum}, and none is below {result.lower_bound}"
    head = f"valid: the layouts cost {result.cost} on {result.target}, {beside}"
    return _joined([head, *_charges(result.charges, modules)])


def _what_if(answer: WhatIf, modules: Modules | None) -> Iterator[str]:
    head = f"what if {answer.layout}"
    if answer.conflict:
        yield f"{head}: {answer.conflict.summary}"
        yield from _conflict(answer.conflict, modules)
    elif answer.extra_cost is None:
        yield f"{head}: time ran out"
    else:
        bound = "" if answer.status == "optimal" else "at most "
        yield f"{head}: the kernel costs {bound}{answer.cost} ({answer.extra_cost:+})"
        yield from _charges(answer.charges, modules)


def _why(why: Why, modules: Modules | None) -> Iterator[str]:
    yield f"why: {why.summary}"
    yield from _located([(why, f"value {why.value} is defined here")], modules)
    if why.constraints:
        more = len(why.ruled_out) - _MOST_RULED_OUT
        names = ", ".join(why.ruled_out[:_MOST_RULED_OUT]) + f" and {more} more" * (more > 0)
        yield f"why not {names}:"
        yield from _some([(step, step.message) for step in why.constraints], modules)
    if answer := why.what_if or why.runner_up:
        yield from _what_if(answer, modules)


def render_why(result: Result, modules: Modules | None = None) -> str:
    return "\n\n".join(_joined(_why(why, modules)) for why in result.why)


def render_hints(result: Result, modules: Modules | None = None) -> str:
    if not result.hints:
        return "hints: none are needed: JAX finds these layouts by itself"
    count = f"{len(result.hints)} edit{'s' * (len(result.hints) > 1)}"
    head = f"hints: with {count}, JAX alone finds layouts that cost {result.cost}"
    return _joined([head, *_located([(hint, hint.message) for hint in result.hints], modules)])


def show(text: str, *, stdout: bool = False) -> None:
    """Prints a rendering, in colour on a terminal."""
    if not text:
        return
    stream, text = sys.stdout if stdout else sys.stderr, _joined(text.split("\n"))
    if not stream.isatty():
        print(text, file=stream, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(text)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console(file=stream, soft_wrap=True).print(styled)
