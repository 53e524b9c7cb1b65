"""AMD's encoding attributes, read into layouts and written back. Importing this registers them."""

import re
from functools import lru_cache
from typing import Any

from ....solver.layouts.gf2 import log2
from ....solver.layouts.linear import OFFSET, LinearLayout
from ..attributes import SHORT_NAMES, Layout, parse_layout
from ..layouts import Shape, form, linear_form, operand_form, shifts, swizzled
from .layouts import Accumulator, Bases, Mfma, Wmma

MFMA, WMMA, ROTATING = "ttg.amd_mfma", "ttg.amd_wmma", "ttg.amd_rotating_shared"

_MFMA_TILES = ((32, 32), (16, 16), (64, 4), (4, 64))
_WMMA_TILES = ((16, 16), (32, 16))


def _counts(encoding: Layout, field: str, rank: int | None = None, default: Any = None) -> Shape:
    counts: Shape = encoding.get(field, default) or encoding[field]
    for count in counts:
        log2(count, f"each number in {field}")
    if len(counts) not in ((2, 3) if rank is None else (rank,)):
        raise ValueError(f"{field} has {len(counts)} numbers, not {rank or '2 or 3'}")
    return counts


def _mfma(encoding: Layout) -> Mfma:
    m, n, k = _counts(encoding, "instrShape", 3)
    if (m, n) not in _MFMA_TILES:
        raise ValueError(f"no MFMA instruction has a {m}x{n} result")
    warps = _counts(encoding, "warpsPerCTA")
    return Mfma(
        encoding["version"],
        (m, n, k),
        encoding.get("isTransposed", False),
        warps,
        _counts(encoding, "tilesPerWarp", len(warps), (1,) * len(warps)),
        encoding.get("elementBitWidth", 32),
        encoding.get("CGALayout", ()),
    )


def _wmma(encoding: Layout) -> Wmma:
    m, n, k = _counts(encoding, "instrShape", 3, (16, 16, 16))
    version, transposed = encoding["version"], encoding.get("isTranspose", False)
    blocks = encoding.get("CGALayout", ())
    if (m, n) not in _WMMA_TILES:
        raise ValueError(f"no WMMA instruction has a {m}x{n} result")
    if version not in (1, 2, 3):
        raise ValueError(f"WMMA has versions 1, 2 and 3, not {version}")
    if "ctaLayout" not in encoding.fields:
        warps = _counts(encoding, "warpsPerCTA")
        tiles = _counts(encoding, "tilesPerWarp", len(warps), (1,) * len(warps))
        return Wmma.of_grid(version, (m, n, k), transposed, warps, tiles, blocks, counted=True)
    bases: dict[str, Bases] = encoding["ctaLayout"]
    warp_bases, tile_bases = bases.get("warp", ()), bases.get("register", ())
    rank = max([encoding.get("rank", 2), *map(len, warp_bases + tile_bases)])
    if rank > 3 or any(len(basis) != rank for basis in warp_bases + tile_bases):
        raise ValueError("the bases of ctaLayout must all have 2 numbers, or all 3")
    return Wmma(version, (m, n, k), transposed, warp_bases, tile_bases, rank, blocks)


_READERS = {MFMA: _mfma, WMMA: _wmma}


@lru_cache(1 << 10)
def read(encoding: Layout) -> Accumulator | None:
    """None for any other kind of layout, and for a malformed one."""
    try:
        found: Accumulator = _READERS[encoding.name](encoding)
        hash(found)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    return found


@lru_cache(1 << 10)
def write(layout: Accumulator) -> Layout:
    return parse_layout(layout.text())


@form(MFMA)
@form(WMMA)
def _accumulator(encoding: Layout, shape: Shape) -> LinearLayout:
    return _READERS[encoding.name](encoding).linear(shape)


@operand_form(MFMA)
@operand_form(WMMA)
def _operand(encoding: Layout, shape: Shape) -> LinearLayout:
    parent, k_width = encoding["parent"], encoding.get("kWidth", 0)
    log2(k_width, "k_width")
    return _READERS[parent.name](parent).operand(encoding["opIdx"], k_width, shape)


@form(ROTATING)
def _rotating(encoding: Layout, shape: Shape) -> LinearLayout:
    """A swizzle whose phases are shifted once more for each further block of rows."""
    vector, per_phase, phases, order = (
        encoding[f] for f in ("vec", "perPhase", "maxPhase", "order")
    )
    plain = linear_form(swizzled(vector, per_phase, phases, order), shape)
    if len(shape) == 1:
        return plain
    column, offsets = order[0], list(plain.columns(OFFSET))
    for bit in range(log2(shape[order[1]])):
        block = (1 << bit) // (per_phase * phases) % phases
        offsets[log2(shape[column]) + bit] ^= (
            vector * block % shape[column] << shifts(shape)[column]
        )
    return plain.with_columns(offset=offsets)


def _short_name(encoding: Layout) -> str:
    return str(read(encoding) or encoding.text)


SHORT_NAMES.update({MFMA: _short_name, WMMA: _short_name})

_PRINTED_WMMA = re.compile(r"(#ttg\.amd_wmma<\{[^{}]*ctaLayout = \{)([^{}]*)\}(, rank = \d)?")


def readable(text: str) -> str:
    """A module with the two fields that Triton 3.9 needs to read WMMA back, but does not print."""

    def complete(found: re.Match[str]) -> str:
        start, bases, rank = found.groups()
        if "warp" not in bases:
            bases += ", warp = []" if bases else "warp = []"
        if rank is None and re.search(r"\[\d+, \d+, \d+\]", bases):
            rank = ", rank = 3"
        return f"{start}{bases}}}{rank or ''}"

    return _PRINTED_WMMA.sub(complete, text)
