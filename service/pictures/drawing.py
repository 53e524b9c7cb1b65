"""The picture of one value of a solve. A server calls `draw` in a worker."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...encoders import pictures
from ...encoders.encoding import Encoding
from ...encoders.errors import InputError
from ...encoders.ir.graph import Value
from ...solver.budget import OutOfTimeError
from ...solver.problem import Assignment
from ..calls import Call
from ..errors import timed_out
from ..explain.locations import Mentions
from ..schemas import Force
from ..solving.overrides import laid_out, unknown_layouts
from ..solving.run import Run
from ..workers.bytecode_probe import probe_bytecode
from ..workers.tasks import named_failures
from . import banks
from .schemas import (
    WINDOW,
    Banks,
    DrawnAccess,
    Holders,
    Level,
    Overlay,
    PictureRequest,
    Placement,
    ValuePicture,
)

WRAP = 64
"""The columns in which a tensor of one axis is drawn."""
LARGEST_BUFFER, LARGEST_TENSOR = 1 << 21, 1 << 40
"""In elements. No chip's shared memory holds as many."""
_MOST_COMPARED = 8
_BUFFERS = ("memref", "!ttg.memdesc")


@dataclass(frozen=True)
class _Solved:
    run: Run
    encoding: Encoding
    assignment: Assignment | None
    painter: pictures.Painter


@lru_cache(1)
def _solved(call: Call) -> _Solved:
    """People look at one value after another, so a worker keeps its last solve."""
    probe_bytecode(call)
    run = Run(call.engine_request(), call.limits, checking=call.verb == "check")
    try:
        if run.checking:
            encoding = run.encode()
            return _Solved(run, encoding, encoding.stated(), pictures.painter(run.dialect))
        encoding, solution, _ = run.answer()
    except OutOfTimeError:
        raise timed_out(call.timeout_s) from None
    return _Solved(run, encoding, solution.assignment, pictures.painter(run.dialect))


def _layout(solved: _Solved, value: int, name: str | None) -> Hashable:
    encoding = solved.encoding
    variables = laid_out(encoding, value)
    if name is None:
        if solved.assignment is None:
            raise InputError("unknown_layout", "the module has no answer: name a layout to draw")
        chosen: Hashable = solved.assignment[variables[0]]
        return chosen
    # A value's uses may take it in layouts that it cannot have itself.
    variables += [v for v, (held, user) in encoding.variables() if user and held.id == value]
    for variable in variables:
        if (found := encoding.candidate(variable, name)) is not None:
            return found
    raise next(unknown_layouts(encoding, [Force(value=value, layout=name)]))


def _holders(
    solved: _Solved, value: Value, layout: Hashable, asked: PictureRequest
) -> Holders | None:
    shape, size = value.type.shape, value.type.size
    if min(shape, default=1) < 1 or size > LARGEST_TENSOR:
        return None
    columns = shape[-1] if len(shape) > 1 else WRAP if size % WRAP == 0 else size
    if asked.row >= size // columns or asked.column >= columns:
        detail = f"the window starts outside the {size // columns} rows and {columns} columns"
        raise InputError("bad_request", detail)
    down = np.arange(asked.row, min(asked.row + WINDOW, size // columns))
    across = np.arange(asked.column, min(asked.column + WINDOW, columns))
    held = solved.painter.holders(layout, value.type, (down[:, None] * columns + across).ravel())
    if held is None:
        return None
    return Holders(
        grid=(size // columns, columns),
        origin=(asked.row, asked.column),
        window=(len(down), len(across)),
        levels=[Level(name=name, size=n, values=at.tolist()) for name, n, at in held.levels],
        copies=[list(copy) for copy in held.copies],
    )


def _views(buffer: Value) -> set[Value]:
    """The buffer, and all that is cut from it."""
    found, pending = {buffer}, [buffer]
    while pending:
        for op, _ in pending.pop().uses:
            views = {r for r in op.results if r.type.kind in _BUFFERS and not op.regions} - found
            found |= views
            pending += views
    return found


def _overlay(
    solved: _Solved, buffer: Value, kept: Hashable, moved: tuple[pictures.Transfer, Hashable] | None
) -> Overlay | None:
    """`moved` is a load or a store, with the layout of its registers."""
    encoding, painter, type = solved.encoding, solved.painter, buffer.type
    drawable = min(type.shape, default=0) > 0 and type.size <= LARGEST_BUFFER
    if (memory := painter.memory(encoding, kept, buffer) if drawable else None) is None:
        return None
    moves = painter.moves(encoding, *moved, kept) if moved else None
    before, after = (
        banks.placement(memory, place(np.arange(type.size)), moves, bool(moved and moved[0].store))
        for place in (memory.plain, memory.placed)
    )
    return Overlay(
        shape=list(type.shape),
        bits=memory.bits,
        model=memory.model.name,
        matrix=bool(moves and moves.matrix),
        note=moves.note if moves and _waste(after) else None,
        before=before,
        after=after,
    )


_WHY_CONFLICTS_STAY = (
    "These conflicts are in the cost. A solve chooses this buffer's layout from one family: in "
    "Triton and Gluon the SwizzledSharedLayouts (triton), and in Mosaic GPU TMA's modes (tma). "
    "The Playground's default family, linear, is wider, and may have a layout with none."
)


def _waste(placement: Placement) -> int:
    return sum(each.wavefronts - each.ideal for each in placement.instructions)


def _banks(solved: _Solved, value: Value, layout: Hashable, access: int | None) -> Banks | None:
    encoding, chosen = solved.encoding, solved.assignment or ()
    is_buffer = value.type.kind in _BUFFERS
    answer = chosen[laid_out(encoding, value.id)[0]] if chosen else None
    # Only a solve could say what another layout makes of the buffer's views.
    views = _views(value) if is_buffer and layout == answer else set()
    made = [
        each
        for each in (solved.painter.transfers(encoding) if chosen else ())
        if each.buffer in views or value in (*each.op.operands, *each.op.results)
    ]
    named = [each for each in made if access in (None, each.op.index)][:_MOST_COMPARED]
    if access is not None and not named:
        detail = f"op {access} does not move value {value.id} through shared memory"
        raise InputError("bad_request", detail)

    def under(variable: int) -> Hashable:
        """The answer's layout, unless another was asked for in its place."""
        return layout if chosen[variable] == answer else chosen[variable]

    sites: list[tuple[Value, Hashable, tuple[pictures.Transfer, Hashable] | None]]
    sites = [(each.buffer, under(each.memory), (each, under(each.registers))) for each in named]
    sites = sites or [(value, layout, None)] * is_buffer
    drawn = [(overlay, *site) for site in sites if (overlay := _overlay(solved, *site))]
    if not drawn:
        return None
    # The access to show first is the one with conflicts, or else the one that the swizzle is for.
    overlay, buffer, kept, moved = max(
        drawn, key=lambda d: (_waste(d[0].after), _waste(d[0].before))
    )
    mentions = Mentions(solved.run, encoding)
    accesses = [
        DrawnAccess(
            op_index=each.op.index,
            op=each.op.name,
            store=each.store,
            location=mentions.location(each.op.index),
            layout=str(under(each.registers)),
        )
        for each in made
    ]
    shown = moved[0].op.index if moved else None
    absence = "There is no load or store between this buffer and registers to lay over it."
    if not chosen or layout != answer:
        absence = "Loads and stores are drawn only over the layout that a solve has chosen."
    elif _waste(overlay.after) and not overlay.note:
        overlay.note = _WHY_CONFLICTS_STAY
    return Banks(
        **dict(overlay),
        buffer=buffer.id,
        layout=str(kept),
        accesses=accesses,
        access=shown,
        no_access=None if moved else absence,
    )


def draw(call: Call, asked: PictureRequest) -> str:
    """A ValuePicture, as JSON."""
    with named_failures():
        solved = _solved(call)
        if solved.assignment is None and solved.run.budget.exhausted:
            _solved.cache_clear()
        layout = _layout(solved, asked.value, asked.layout)
        drawn = solved.encoding.graph.values[asked.value]
        return ValuePicture(
            value=drawn.id,
            shape=list(drawn.type.shape),
            layout=str(layout),
            holders=_holders(solved, drawn, layout, asked),
            banks=_banks(solved, drawn, layout, asked.access),
        ).model_dump_json()
