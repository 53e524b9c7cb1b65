"""AMD's encoding attributes, read into layouts and written back. Importing this registers them."""

import re
from collections.abc import Callable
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


def _flag(encoding: Layout, field: str) -> bool:
    if not isinstance(flag := encoding.get(field, False), bool):
        raise ValueError(f"{field} is true or false, not {flag}")
    return flag


def _bases(bases: Bases, rank: int, field: str) -> Bases:
    if any(len(basis) != rank or min(basis) < 0 for basis in bases):
        raise ValueError(f"each basis of {field} needs {rank} numbers, none of them negative")
    return bases


def _mfma(encoding: Layout) -> Mfma:
    m, n, k = _counts(encoding, "instrShape", 3)
    if (m, n) not in _MFMA_TILES:
        raise ValueError(f"no MFMA instruction has a {m}x{n} result")
    warps = _counts(encoding, "warpsPerCTA")
    return Mfma(
        encoding["version"],
        (m, n, k),
        _flag(encoding, "isTransposed"),
        warps,
        _counts(encoding, "tilesPerWarp", len(warps), (1,) * len(warps)),
        encoding.get("elementBitWidth", 32),
        _bases(encoding.get("CGALayout", ()), len(warps), "CGALayout"),
    )


def _wmma(encoding: Layout) -> Wmma:
    m, n, k = _counts(encoding, "instrShape", 3, (16, 16, 16))
    version, transposed = encoding["version"], _flag(encoding, "isTranspose")
    blocks = encoding.get("CGALayout", ())
    if (m, n) not in _WMMA_TILES:
        raise ValueError(f"no WMMA instruction has a {m}x{n} result")
    if version not in (1, 2, 3):
        raise ValueError(f"WMMA has versions 1, 2 and 3, not {version}")
    if "ctaLayout" not in encoding.fields:
        warps = _counts(encoding, "warpsPerCTA")
        tiles = _counts(encoding, "tilesPerWarp", len(warps), (1,) * len(warps))
        blocks = _bases(blocks, len(warps), "CGALayout")
        return Wmma.of_grid(version, (m, n, k), transposed, warps, tiles, blocks, counted=True)
    bases: dict[str, Bases] = encoding["ctaLayout"]
    warp_bases, tile_bases = bases.get("warp", ()), bases.get("register", ())
    rank = 3 if 3 in (encoding.get("rank"), *map(len, warp_bases + tile_bases)) else 2
    _bases(warp_bases + tile_bases + blocks, rank, "ctaLayout and CGALayout")
    return Wmma(version, (m, n, k), transposed, warp_bases, tile_bases, rank, blocks)


_READERS: dict[str, Callable[[Layout], Accumulator]] = {MFMA: _mfma, WMMA: _wmma}


@lru_cache(1 << 10)
def read(encoding: Layout) -> Accumulator | None:
    """None for any other kind of layout, and for a malformed one."""
    try:
        found = _READERS[encoding.name](encoding)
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

_PRINTED_WMMA = re.compile(
    r"((?:(#\w+) = )?#ttg\.amd_wmma<\{[^{}]*ctaLayout = \{)([^{}]*)\}(, rank = \d)?"
)
_BATCHED = re.compile(r"tensor<\d+x\d+x\d+x[a-z]\w*, (#\w+)>")


def readable(text: str) -> str:
    """A module with the two fields that Triton 3.9 needs to read WMMA back, but does not print."""
    # On one warp there are no bases to tell the rank by, only the tensors that use the alias.
    batched = set(_BATCHED.findall(text))

    def complete(found: re.Match[str]) -> str:
        start, alias, bases, rank = found.groups()
        if "warp" not in bases:
            bases += ", warp = []" if bases else "warp = []"
        if rank is None and (alias in batched or re.search(r"\[\d+, \d+, \d+\]", bases)):
            rank = ", rank = 3"
        return f"{start}{bases}}}{rank or ''}"

    return _PRINTED_WMMA.sub(complete, text)
