"""Asynchronous copies from global to shared memory, one vector from each lane."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ....solver.layouts.linear import REGISTER
from ....solver.problem import Variable, relation
from ...ir.graph import Op
from .. import buffers, costs
from ..attributes import Layout, is_buffer, layout_of
from ..constructors import as_python
from ..families import coalesced, row_major
from ..indices.sites import Site, addressing
from ..indices.values import pointee_bits
from ..layouts import linear, swizzled
from ..model import ASYNCHRONOUS_COPY, Model, rule
from ..operand_buffers import as_lowered
from ..releases import Release
from ..targets import Target
from .memory import access

_LEAST_BYTES, _MOST_BYTES = 4, 16
_THROUGH_REGISTERS = "copy through registers, with `buffer.store(gl.load(pointers, mask))`"


class Copy(NamedTuple):
    """All that its lowering goes by, but for the two layouts."""

    transfer: buffers.Transfer
    runs: tuple[int, ...]
    """Along each axis, the elements that Triton takes for aligned neighbours under one mask."""
    noted: int
    """The vector that Triton's pipeliner found, which the lowering trusts."""
    lanes: int
    warps: int
    release: Release

    @property
    def bytes(self) -> int:
        """Of an element."""
        return self.transfer.bits // 8


def vector(layout: Layout, copy: Copy) -> int:
    """The elements that Triton means each lane to read at once."""
    shape = copy.transfer.shape
    mine, form = costs.held(layout, shape), linear(layout, shape)
    if mine and form and copy.release.overhangs_in_registers:
        # A register that holds a copy ends the vector, or keeps one from starting.
        registers = (*form.columns(REGISTER), 0)
        mine = mine._replace(registers=registers[: registers.index(0)])
    found = costs.vector_length(mine, shape, copy.runs) if mine else max(copy.runs)
    return min(max(found, copy.noted), max(_MOST_BYTES // copy.bytes, 1))


def reads_words(layout: Layout, copy: Copy) -> bool:
    return vector(layout, copy) * copy.bytes >= _LEAST_BYTES


def _writes(layout: Layout, shared: Layout, copy: Copy, least: int) -> bool:
    """Whether the buffer keeps so many of a lane's bytes together. An unknown layout is trusted."""
    return (
        not 0
        < buffers.vector_bytes(layout, as_lowered(shared, copy.release), copy.transfer)
        < least
    )


def _is_unpadded(_: Layout, shared: Layout) -> bool:
    return "padding" not in shared.fields


def _is_legal(layout: Layout, shared: Layout, copy: Copy) -> bool:
    words = reads_words(layout, copy) and _writes(layout, shared, copy, _LEAST_BYTES)
    return words and _is_unpadded(layout, shared)


def _fills_as_well(
    layout: Layout, shared: Layout, stock: Layout, transfer: buffers.Transfer, target: Target
) -> bool:
    """In vectors as long, and with no more bank conflicts."""
    if shared is stock:
        return True
    mine, theirs = (buffers.vector_bytes(layout, each, transfer) for each in (shared, stock))
    passes = [buffers.shared_access(layout, s, transfer, target) for s in (shared, stock)]
    return mine >= min(theirs, target.vector_bytes) and passes[0] <= passes[1]


def _widest_copy(op: Op, m: Model, copy: Copy) -> Layout | None:
    """Triton shares a small tile out among all threads. Fewer of them could copy whole vectors."""
    known, stated = m.patterns[op], layout_of(op.operands[0])
    if not (m.chooses_ways and stated.name == "ttg.blocked"):
        return None
    widest, order = m.target.vector_bytes, stated["order"]
    if costs.vector(stated, known) * known.bytes == widest:
        return None
    family = coalesced(known.shape, order, widest // known.bytes, copy.lanes, copy.warps)
    whole = (layout for layout in family if costs.vector(layout, known) * known.bytes >= widest)
    shared, transfer = layout_of(op.operands[1]), copy.transfer
    return next((w for w in whole if buffers.vector_bytes(w, shared, transfer) >= widest), None)


def _in_vectors(shared: Layout, copy: Copy) -> Iterator[Layout]:
    """Along the buffer's rows, the longest first."""
    shape = copy.transfer.shape
    order = row_major(
        shape, buffers.fastest_axis(as_lowered(shared, copy.release), copy.transfer.whole)
    )
    for width in (16, 8, 4):
        length = max(width // copy.bytes, 1)
        for layout in coalesced(shape, order, length, copy.lanes, copy.warps):
            if vector(layout, copy) == length and _writes(layout, shared, copy, width):
                yield layout
                break


class Sides:
    """A copy's two variables. Where layouts are open or wrong, it gives them legal candidates."""

    def __init__(self, op: Op, m: Model) -> None:
        self._op, self._m = op, m
        address, mask, base = addressing(op)
        self._site = Site(op, op.operands[address], True, base)
        bits = pointee_bits(base or op.operands[address])
        self.registers: Variable = access(op, m, address=address, bits=bits, mask=mask, base=base)
        position, self.destination = next((n, v) for n, v in enumerate(op.operands) if is_buffer(v))
        self.buffer: Variable = m.operand(op, position)
        self.scope = self.registers, self.buffer
        self.copy = Copy(
            buffers.transfer_of(self.destination, store=True),
            m.patterns[op].vectors if op in m.patterns else (),
            op.integer("contiguity") if "contiguity" in op.attributes else 1,
            m.target.lanes,
            m.warps(op),
            m.release,
        )

    def has_rules(self) -> bool:
        """Not if it is malformed, or if mending sends it through registers."""
        op, m = self._op, self._m
        if op in m.patterns and self._site.value.type.shape != self.copy.transfer.shape:
            m.malformed(op, "shared.shapes", f"the tensor of `{op.name}` is not its buffer's size")
            return False
        return op in m.patterns and all(site.op is not op for site in m.audit.narrowed)

    def keep_swizzle(self) -> None:
        """Where the solver may swizzle the buffer anew, it must not slow the copy down."""
        op, m = self._op, self._m
        if not m.target.capability:
            if not (m.gluon and self.has_rules()) or m.wishes.reswizzle:
                m.keep_layout(op, self.buffer, "op.kept", "a copy's buffer keeps its layout")
        elif not m.gluon or m.wishes.reswizzle:
            facts = layout_of(self.destination), self.copy.transfer, m.target
            message = "another swizzle must leave an asynchronous copy its vectors"
            m.require(op, self.scope, relation(_fills_as_well, *facts), "copy.swizzle", message)

    def offer(
        self,
        is_legal: Callable[[Layout, Layout, Copy], bool],
        layouts: Callable[[Layout, Copy], Iterable[Layout]],
        *rules: str,
    ) -> None:
        """`layouts` are those worth trying for a buffer. A conflict in `rules` gets advice."""
        m, copy = self._m, self.copy
        stated, shared = m.stated[self.registers], m.stated[self.buffer]
        if not stated.is_auto and is_legal(stated, shared, copy):
            return
        shape, fast = copy.transfer.whole, copy.runs.index(max(copy.runs))
        order = row_major(shape, fast if max(copy.runs) > 1 else None)
        swizzles = buffers.likely_swizzles(shape, copy.transfer.bits, order)
        own = [] if stated.is_auto else [stated]
        pairs = [
            (layout, buffer)
            for buffer in (shared, swizzled(1, 1, 1, order), *swizzles)
            for layout in (*own, *layouts(buffer, copy))
            if is_legal(layout, buffer, copy)
        ]
        if m.gluon:
            suits = any(buffer is shared for _, buffer in pairs)
            # With no candidate at all, a conflict could not name the rule.
            plain = coalesced(copy.transfer.shape, order, 1, copy.lanes, copy.warps)[:1]
            m.add_candidates(self.registers, [*layouts(shared, copy)] or plain)
            m.add_candidates(self.registers, [] if suits else [layout for layout, _ in pairs])
            m.add_candidates(self.buffer, [] if suits and not own else [b for _, b in pairs])
        advice = self._other_layouts(*pairs[0]) if pairs else self._other_addresses()
        otherwise = _THROUGH_REGISTERS if m.gluon else "compile with num_stages=1"
        for name in rules:
            m.remedy(self._op, name, f"{advice}{advice and ', or '}{otherwise}")

    def _other_layouts(self, layout: Layout, shared: Layout) -> str:
        """Only for a slice or another view, past which the search for fixes does not go."""
        source, stated = self.destination.owner, self._m.stated[self.registers]
        while source.name == "ttg.memdesc_index":
            source = source.operands[0].owner
        if shared is self._m.stated[self.buffer] or source.name == "ttg.local_alloc":
            return ""
        stays = layout is stated or stated.is_auto
        addresses = "" if stays else f" from addresses in {as_python(layout)}"
        return f"copy to a view in {as_python(shared)}{addresses}"

    def _other_addresses(self) -> str:
        least = _LEAST_BYTES // self.copy.bytes
        if max(self.copy.runs) >= least or max(self.copy.transfer.shape) < least:
            return "copy a larger tile"
        if max(self._m.audit.runs(self._site, self._m.release)) >= least:
            return (
                f"give the mask a bound that Triton knows for a multiple of {least}, "
                f"as in `n // {least} * {least}`"
            )
        return (
            f"read rows of neighbours whose starts Triton knows for multiples of {_LEAST_BYTES} "
            f"bytes, as from an aligned pointer with `stride // {least} * {least}`"
        )


@rule(ASYNCHRONOUS_COPY)
def asynchronous_copy(op: Op, m: Model) -> None:
    sides = Sides(op, m)
    variable, copy, stated = sides.registers, sides.copy, layout_of(op.operands[0])
    # The chip of AMD's that has this copy has narrower ones too, and pads.
    has_rules = sides.has_rules() and (m.target.capability > 0 or stated.is_auto)
    if op in m.patterns and (wider := _widest_copy(op, m, copy)):
        m.fixed[variable] = [stated, wider]
        message = "an asynchronous copy keeps its layout, or moves the widest vectors"
        m.one_of(op, variable, (stated, wider), "copy.kept", message)
    elif not m.gluon:
        m.keep_layout(op, variable, "copy.kept", "an asynchronous copy keeps its layout")
    sides.keep_swizzle()
    if not has_rules:
        return
    message = (
        f"an asynchronous copy moves at least {_LEAST_BYTES} bytes a lane, which are aligned "
        "neighbours in global memory and share their mask"
    )
    m.require(op, variable, relation(reads_words, copy), "copy.width", message)
    message = f"an asynchronous copy writes at least {_LEAST_BYTES} adjacent bytes from each lane"
    m.require(op, sides.scope, relation(_writes, copy, _LEAST_BYTES), "copy.adjacent", message)
    if m.target.capability:
        message = "Triton has no cp.async to a padded buffer"
        m.require(op, sides.scope, relation(_is_unpadded), "copy.padding", message)
    sides.offer(_is_legal, _in_vectors, "copy.width", "copy.adjacent", "copy.padding")
