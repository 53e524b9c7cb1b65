"""Z3's layouts are arbitrary among the cheapest. This walks to one that people can read."""

from collections.abc import Callable, Iterator
from itertools import combinations

from . import gf2
from .shared import SharedLayout


def _top(row: int) -> int:
    """Its highest bit, if that is not its only one."""
    return 1 << row.bit_length() - 1 if row & row - 1 else 0


def _simpler(rows: list[int]) -> Iterator[dict[int, int]]:
    """Changes to some rows: fewer XORs, then rows in order, then XORs that run side by side."""
    pairs = list(combinations(range(len(rows)), 2))
    for i, row in enumerate(rows):
        for other in [*rows, *(1 << bit for bit in reversed(range(row.bit_length())))]:
            if 0 < (row ^ other).bit_count() < row.bit_count():
                yield {i: row ^ other}
    for i, j in pairs:
        if rows[i] & -rows[i] > rows[j] & -rows[j]:
            yield {i: rows[j], j: rows[i]}
    for i, j in pairs:
        if _top(rows[i]) > _top(rows[j]) > rows[i] - _top(rows[i]):
            swap = _top(rows[i]) | _top(rows[j])
            yield {i: rows[i] ^ swap, j: rows[j] ^ swap}


def tidy(
    layout: SharedLayout, line_bits: int, as_cheap: Callable[[SharedLayout], bool]
) -> SharedLayout:
    """`line_bits` of an offset choose the bank. The others become single bits of the index."""
    size = len(layout.offsets)
    rows, tried = gf2.transpose(layout.offsets, size)[:line_bits], set()

    def accepted(change: dict[int, int]) -> bool:
        nonlocal layout, rows
        changed = [change.get(i, row) for i, row in enumerate(rows)]
        # Each change is tried once, which bounds the walk.
        if (key := (*change.items(), *(rows[i] for i in change))) in tried:
            return False
        tried.add(key)
        if (span := gf2.Span(changed)).kernel:
            return False
        rest = sorted(1 << bit for bit in reversed(range(size)) if span.add(1 << bit))
        candidate = SharedLayout(layout.tile, tuple(gf2.transpose(changed + rest, size)))
        if not as_cheap(candidate):
            return False
        layout, rows = candidate, changed
        return True

    accepted({})
    while any(map(accepted, _simpler(rows))):
        pass
    return layout
