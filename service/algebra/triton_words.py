"""Triton's layouts as TTGIR and the short names in tilesat's messages spell them."""

import re
from typing import Any

from ...encoders.ir.graph import parse_type
from ...encoders.triton import attributes
from ...encoders.triton.amd import spelling as amd
from ...solver.layouts.expression import MAX_RANK, Pattern, Vocabulary, shaped
from .gluon_words import pattern_of

_ALIAS = re.compile(r"^[ \t\ufeff]*(#\w+) = (#.*?)\s*$", re.M)
_SIZES = r"\d{1,9}(?:x\d{1,9})*"
_DETAILS = attributes.DETAILS.pattern
_BLOCKED = re.compile(
    rf"blocked\(({_SIZES}) a thread, ({_SIZES}) lanes, ({_SIZES}) warps, order (\[[\d, ]+\])\)"
    + _DETAILS
)
_AMD = re.compile(
    rf"(?:mfma|wmma)(?P<version>\d) (?P<instruction>{_SIZES})(?P<transposed> transposed)? "
    rf"warps (?P<warps>{_SIZES})(?: tiles (?P<tiles>{_SIZES}))?{_DETAILS}"
)


def _listed(sizes: str) -> str:
    return f"[{sizes.replace('x', ', ')}]"


def _of_fields(name: str, **fields: str | None) -> Pattern:
    body = ", ".join(f"{field} = {value}" for field, value in fields.items() if value)
    return pattern_of(attributes.parse_layout(f"#{name}<{{{body}}}>"))


def _short_blocked(text: str) -> Pattern:
    (found,) = _BLOCKED.finditer(text)
    counts = ("sizePerThread", "threadsPerWarp", "warpsPerCTA")
    fields = dict(zip(counts, map(_listed, found.groups()), strict=False))
    return _of_fields("ttg.blocked", **fields, order=found[4], CGALayout=found["blocks"])


def _short_amd(text: str) -> Pattern:
    (found,) = _AMD.finditer(text)
    name, flag = (amd.MFMA, "isTransposed") if text[0] == "m" else (amd.WMMA, "isTranspose")
    bases = f"{{register = {found['tile_bases']}, warp = {found['warp_bases']}}}"
    return _of_fields(
        name,
        version=found["version"],
        instrShape=_listed(found["instruction"]),
        warpsPerCTA=_listed(found["warps"]),
        tilesPerWarp=found["tiles"] and _listed(found["tiles"]),
        ctaLayout=found["warp_bases"] and bases,
        rank=str(found["warps"].count("x") + 1),
        elementBitWidth=found["bits"],
        CGALayout=found["blocks"],
        **{flag: found["transposed"] and "true"},
    )


def vocabulary(text: str) -> tuple[str, Vocabulary]:
    """The text, with the lines that define TTGIR's aliases left blank, and what reads it."""
    aliases: dict[str, str] = {}

    def expanded(attribute: str) -> str:
        found = re.sub(r"#\w+\b(?!\.)", lambda name: aliases.get(name[0], name[0]), attribute)
        if len(found) > 1 << 14 or found.count("[") > 1 << 9 or "[" * MAX_RANK in found:
            raise ValueError("the attribute is too large")
        return found

    def attribute(text: str) -> Pattern:
        if missing := re.search(r"#\w+\b(?!\.)", text := expanded(text)):
            raise ValueError(f"paste the line that defines {missing[0]} above this one")
        return pattern_of(attributes.parse_layout(text))

    def typed(text: str) -> Any:
        found = parse_type(text)
        if not found.parameters:
            raise ValueError("this type has no layout: copy one from TTGIR, not from TTIR")
        return shaped(attribute(found.parameters[0]), found.shape)

    for name, definition in _ALIAS.findall(text):
        aliases[name] = expanded(definition)
    if (rest := _ALIAS.sub(lambda found: re.sub(r".", " ", found[0]), text)).strip():
        text = rest
    elif aliases:
        text = name
    literals = {
        r"(?:tensor|!ttg\.memdesc)(?=<\d)<": typed,
        r"#(?:ttg|ttng|gluon)\.\w+<|#\w+\b(?!\.)": attribute,
        _BLOCKED.pattern: _short_blocked,
        _AMD.pattern: _short_amd,
        r"""["']?(?:kThenMn|mnThenK)["']?""": lambda order: order.strip("\"'"),
    }
    return text, Vocabulary(literals=literals)
