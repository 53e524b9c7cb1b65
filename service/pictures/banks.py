"""Shared memory by bank, with an access laid over it."""

from collections import Counter

import numpy as np

from ...encoders.pictures import Integers, Memory, Moves
from ...solver.layouts import gf2
from ...solver.layouts.banks import PAIRINGS, WORD_BYTES, BankModel, Phases, wavefronts
from .schemas import Instruction, Placement

MOST_INSTRUCTIONS, FIRST_LINES = 32, 16


def _served_together(addresses: list[int], phases: Phases) -> list[list[int]]:
    at = dict(enumerate(addresses))
    paired = any(all(at.get(lane ^ p, at[lane]) == at[lane] for lane in at) for p in PAIRINGS)
    first = gf2.elements(phases.paired if paired and phases.paired else phases.lanes)
    leaders = sorted({min(lane ^ other for other in first) for lane in at})
    return [[leader ^ other for other in first if leader ^ other in at] for leader in leaders]


def instruction(addresses: list[int], width: int, model: BankModel, store: bool) -> Instruction:
    unit = max(width, WORD_BYTES)
    slots = model.phases(width, store).banks * WORD_BYTES // unit
    groups = _served_together(addresses, model.phases(width, store))
    phases, conflicting = [0] * len(addresses), []
    for phase, lanes in enumerate(groups):
        crowd = Counter(word % slots for word in {addresses[lane] // unit for lane in lanes})
        conflicting += [lane for lane in lanes if crowd[addresses[lane] // unit % slots] > 1]
        for lane in lanes:
            phases[lane] = phase
    return Instruction(
        addresses=addresses,
        phases=phases,
        conflicting=sorted(conflicting),
        wavefronts=wavefronts(addresses, width, model, store=store),
        ideal=len(groups),
    )


def _starts(addresses: Integers, width: int) -> list[int]:
    """Of each lane, given the byte of each of its elements."""
    starts = addresses.min(axis=1)
    if (addresses.max(axis=1) - starts >= width).any():
        # A transposing block is read by rows in memory, and only then dealt out to the lanes.
        starts = np.resize(np.unique(addresses // width), len(starts)) * width
    return list(map(int, starts // width * width))


def placement(memory: Memory, bits_at: Integers, moves: Moves | None, store: bool) -> Placement:
    """`bits_at` has the address, in bits, of every element."""
    width = max(moves.elements.shape[-1] * memory.bits // 8, 1) if moves else WORD_BYTES
    banks = memory.model.phases(width, store).banks
    line_bytes = banks * WORD_BYTES
    instructions = [
        instruction(_starts(bits_at[elements] // 8, width), width, memory.model, store)
        for elements in (moves.elements[:MOST_INSTRUCTIONS] if moves else ())
    ]
    order = np.argsort(bits_at, kind="stable")
    starts = bits_at[order]
    lines = set(np.unique(starts // (8 * line_bytes))[:FIRST_LINES].tolist())
    lines |= {address // line_bytes for each in instructions for address in each.addresses}

    def words(line: int) -> list[int]:
        first = (line * line_bytes + np.arange(banks) * WORD_BYTES) * 8
        # The first element that ends within the word, or beyond it.
        at = np.minimum(np.searchsorted(starts + memory.bits, first, "right"), len(order) - 1)
        inside = (starts[at] < first + 8 * WORD_BYTES) & (starts[at] + memory.bits > first)
        return list(map(int, np.where(inside, order[at], -1)))

    return Placement(
        banks=banks,
        width=width,
        count=len(moves.elements) if moves else 0,
        lines={line: words(line) for line in sorted(lines)},
        instructions=instructions,
    )
