"""Copies straight to LDS. On CDNA a wave gives one address, and its lanes' vectors go there in
turn. Triton gets a swizzle by having the lanes exchange the addresses that they read."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from ....solver.layouts.gf2 import log2
from ....solver.layouts.linear import LANE, REGISTER, WARP, LinearLayout, vector_length
from ....solver.problem import Relation, relation
from ...ir.graph import Op, Value
from .. import buffers
from ..attributes import Layout, layout_of
from ..layouts import linear, spell, swizzled
from ..model import ASYNCHRONOUS_COPY, RULES, Model, rule
from ..operand_buffers import as_lowered
from ..rules.copies import Copy, Sides, reads_words, vector
from .chips import chip

type Widths = tuple[int, ...]

_VIEWS = ("ttg.memdesc_subslice", "ttg.memdesc_trans")


def _is_swizzled(shared: Layout) -> bool:
    return shared.name == "ttg.swizzled_shared" and shared["maxPhase"] != 1


def _flat(shared: Layout, copy: Copy) -> Layout:
    return (
        swizzled(1, 1, 1, shared["order"])
        if _is_swizzled(shared)
        else as_lowered(shared, copy.release)
    )


def _interval(shared: Layout) -> int:
    """The elements before the first padding."""
    return int(min([interval for interval, _ in shared.get("padding", ())] or [1 << 30]))


def _run(offsets: LinearLayout, with_copies: bool = False) -> int:
    """How many of a lane's first registers are adjacent in the buffer."""
    registers = [column for column in offsets.columns(REGISTER) if column or with_copies]
    return vector_length(registers, offsets.columns(LANE) + offsets.columns(WARP), in_order=True)


def _emitted(layout: Layout, shared: Layout, copy: Copy) -> tuple[LinearLayout | None, int]:
    """The offsets from which Triton takes each wave's address, and the elements of a vector.
    Under a swizzle it takes a slice for a buffer of its own."""
    transfer, length = copy.transfer, vector(layout, copy)
    if _is_swizzled(shared):
        transfer = transfer._replace(whole=transfer.shape)
    offsets = buffers.offsets_of(layout, _flat(shared, copy), transfer)
    return offsets, min(length, _run(offsets)) if offsets else length


def _lowers(layout: Layout, shared: Layout, copy: Copy, widths: Widths) -> bool:
    release, lanes = copy.release, copy.lanes
    is_strict = release.divides_lds_copies
    placing = _flat(shared, copy) if is_strict else as_lowered(shared, copy.release)
    offsets = buffers.offsets_of(layout, placing, copy.transfer)
    if offsets is None:
        return True
    length = min(vector(layout, copy), _interval(shared) // (lanes if is_strict else 1))
    if length * copy.bytes not in widths:
        return False
    run = _run(offsets, release.overhangs_in_registers)
    if _is_swizzled(shared) and not is_strict:
        is_near = max(offsets.columns(LANE)) < lanes * run
        return is_near and _emitted(layout, shared, copy)[1] * copy.bytes in widths
    starts = offsets.columns(WARP) + (offsets.columns(REGISTER)[log2(run) :] if is_strict else ())
    in_turn = offsets.columns(LANE) == tuple(run << bit for bit in range(log2(lanes)))
    return run == length and in_turn and not any(start % (run * lanes) for start in starts)


def _lands(layout: Layout, shared: Layout, copy: Copy, widths: Widths, is_shifted: bool) -> bool:
    """Whether each element of a copy that Triton lowers arrives where the buffer has it."""
    offsets, length = _emitted(layout, shared, copy)
    wanted = buffers.offsets_of(layout, as_lowered(shared, copy.release), copy.transfer)
    if offsets is None or wanted is None or not _lowers(layout, shared, copy, widths):
        return True
    # Lanes that hold copies are masked off.
    lanes = offsets.columns(LANE)
    if any(column not in (0, length << bit) for bit, column in enumerate(lanes)):
        return False
    wave = reduce(or_, lanes)
    starts = offsets.columns(REGISTER) + offsets.columns(WARP)
    if wave >= _interval(shared) or any(start & wave for start in starts):
        return False
    pairs = [zip(offsets.columns(n), wanted.columns(n), strict=True) for n in offsets.inputs]
    moved = reduce(or_, [flat ^ place for level in pairs for flat, place in level])
    if moved & ~wave or (moved and length != vector(layout, copy)):
        return False
    return not (is_shifted and _is_swizzled(shared))


def _fills(
    layout: Layout, shared: Layout, stated: Layout, lowers: Relation, lands: Relation
) -> bool:
    """Other buffers must also be right, so that a conflict blames a fault only on the author's."""
    return bool(lowers(layout, shared) and (shared is stated or lands(layout, shared)))


def _in_rows(shared: Layout, copy: Copy, widths: Widths) -> Iterator[Layout]:
    """Each wave writes one run of the buffer, a vector from each lane in turn."""
    shape = copy.transfer.shape
    steps = [1 << bit for bit in range(sum(map(log2, shape)))]
    alone = spell(LinearLayout.from_columns({REGISTER: steps, LANE: (), WARP: ()}, shape))
    offsets = buffers.offsets_of(alone, _flat(shared, copy), copy.transfer)
    if offsets is None or (form := linear(alone, shape)) is None:
        return
    places = zip(offsets.columns(REGISTER), form.columns(REGISTER), strict=True)
    rows = [step for _, step in sorted(places)]
    for width in (width for width in widths if width >= copy.bytes):
        first_lane = log2(width // copy.bytes)
        first_warp = first_lane + log2(copy.lanes)
        rest = first_warp + log2(copy.warps)
        padded = rows + [0] * (rest - len(rows))
        columns = {
            REGISTER: rows[:first_lane] + rows[rest:],
            LANE: padded[first_lane:first_warp],
            WARP: padded[first_warp:rest],
        }
        yield spell(LinearLayout.from_columns(columns, shape))


def _is_shifted(buffer: Value) -> bool:
    """Whether it is a slice that does not start where its buffer does."""
    op, rank = buffer.owner, len(buffer.type.shape)
    if op.name not in _VIEWS:
        return False
    is_slice = "offsets" in op.attributes
    return (is_slice and any(op.integers("offsets")[-rank:])) or _is_shifted(op.operands[0])


@rule("amdg.buffer_load_to_local", ASYNCHRONOUS_COPY, vendor="amd")
def copy_to_lds(op: Op, m: Model) -> None:
    widths = chip(m.target.name).copy_bytes
    if not widths and op.name == ASYNCHRONOUS_COPY:
        return RULES[op.name](op, m)
    sides = Sides(op, m)
    copy, is_shifted = sides.copy, _is_shifted(sides.destination)
    if not m.gluon:
        m.keep_layout(op, sides.registers, "copy.kept", "a copy to LDS keeps its layout")
    sides.keep_swizzle()
    if not sides.has_rules():
        return None
    if not widths:
        message = f"{m.target.name} has no copy from a buffer straight to LDS"
        m.remedy(op, "amd.copy.chip", "read the tile with `buffer_load`, and store it")
        return m.unsatisfiable(op, "amd.copy.chip", message)
    needs = f"a copy to LDS on {m.target.name} needs {' or '.join(map(str, widths))} aligned bytes"
    message = f"{needs} from each lane, which are neighbours in global memory and share their mask"
    m.require(op, sides.registers, relation(reads_words, copy), "copy.width", message)
    message = f"{needs} from each lane, and a wave's lanes must fill one run of the buffer in turn"
    lowers, lands = relation(_lowers, copy, widths), relation(_lands, copy, widths, is_shifted)
    holds = relation(_fills, layout_of(sides.destination), lowers, lands)
    m.require(op, sides.scope, holds, "amd.copy.coalesced", message)
    if m.gluon:
        message = (
            "a copy to LDS misplaces elements unless a wave's lanes fill a run that has no "
            "padding, and a swizzle only exchanges whole vectors within that run"
        )
        if is_shifted and _is_swizzled(layout_of(sides.destination)):
            message = "a copy to a slice of a swizzled buffer goes to the start of the buffer"
        m.require(op, sides.scope, lands, "amd.copy.placed", message, miscompiles=True)
    return sides.offer(
        lambda layout, shared, _: lowers(layout, shared) and lands(layout, shared),
        lambda shared, _: _in_rows(shared, copy, widths),
        *("copy.width", "amd.copy.coalesced", "amd.copy.placed"),
    )
