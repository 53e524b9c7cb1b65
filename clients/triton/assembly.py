"""Rewrites of LLVM IR and PTX that keep clear of faults in LLVM and in NVIDIA's assembler.

Layouts decide which instructions meet, and so whether a kernel hits one. Each rewrite computes what
the original should, and touches only the rare instructions concerned.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .ahead import Stage

_PAIRED_SHIFT = re.compile(r"= shl (?:n[su]w )+(?=<2 x i32>)")
_VECTOR_SUM = re.compile(r"= (add|sub) nuw (?=(?:nsw )?<)")
_SIGNED_BIT = re.compile(r"= sitofp ((?:i1|<\d+ x i1>) %[\w.$-]+) to (bfloat|<\d+ x bfloat>)")
_PAIRED_SUM = re.compile(r"^\tadd\.[su]16x2\s+(%\w+), (\S+), (\S+);", re.M)
_CONSTANT = re.compile(r"^\tmov\.b32\s+(%\w+), -?\d+;", re.M)
_NEGATION = re.compile(r"^\tneg\.s(32|64)\s+(%\w+), (%\w+);", re.M)
_MAGNITUDE = re.compile(r"^\tabs\.s(?:32|64)\s+(%\w+),", re.M)
_EXTREME = re.compile(r"^\t(?:max|min)\.[su]32\s+%\w+, (\S+), (\S+);", re.M)
_WIDE_SUM = re.compile(r"^\t(?:add\.s|or\.b)64\s+(%\w+), (%\w+), (-?\d+);", re.M)
_WGMMA = re.compile(r"wgmma\.mma_async\S* \{[^}]*\}, ([^;]*);")
_FALSE = re.compile(r"^\tmov\.pred\s+(%\w+), 0;", re.M)
_GUARDED_LOAD = re.compile(r"@(%\w+) ld\.")
_HOPPER_OR_LATER = re.compile(r"^\.target sm_(9\d|1\d\d)", re.M)


def _without_false_promises(llvm: str) -> str:
    """Of vector instructions, not to overflow.

    To put a sum beside a difference, the vectoriser turns `x + 8` into `x - -8`, which does
    overflow. And where the unused word of a pair is shifted too far, its upper bits end up in the
    other.
    """
    return _VECTOR_SUM.sub(r"= \1 ", _PAIRED_SHIFT.sub("= shl ", llvm))


def _minus_one_or_zero(conversion: re.Match[str]) -> str:
    """For Hopper and later, the back end converts a signed bit to bf16 as if it had no sign."""
    bit, kind = conversion.groups()
    minus_one = "-1.0" if kind == "bfloat" else "splat (bfloat -1.0)"
    return f"= select {bit}, {kind} {minus_one}, {kind} zeroinitializer"


def safe_to_translate(llvm: str) -> str:
    return _SIGNED_BIT.sub(_minus_one_or_zero, _without_false_promises(llvm))


def _sums_of_halves(ptx: str) -> str:
    """ptxas 12.8 and 12.9 may drop the constant of a packed 16-bit addition."""
    constants = set(_CONSTANT.findall(ptx))

    def split(found: re.Match[str]) -> str:
        result, a, b = found.groups()
        if not any(operand in constants or operand[0] != "%" for operand in (a, b)):
            return found[0]
        return (
            f"\t{{ .reg .b32 w<2>; .reg .b16 h<4>; mov.b32 w0, {a}; mov.b32 w1, {b}; "
            "mov.b32 {h0, h1}, w0; mov.b32 {h2, h3}, w1; "
            f"add.s16 h0, h0, h2; add.s16 h1, h1, h3; mov.b32 {result}, {{h0, h1}}; }}"
        )

    return _PAIRED_SUM.sub(split, ptx)


def _hidden_negations(ptx: str) -> str:
    """They also take `-abs(x)` to be less than any constant and, for Hopper and later, drop the
    sign of an operand when they fuse two maxima, or two minima, into one. A subtraction from a zero
    that they cannot see stays: no grid has 2**31 blocks along x."""
    magnitudes = set(_MAGNITUDE.findall(ptx))
    pairs = _EXTREME.findall(ptx) if _HOPPER_OR_LATER.search(ptx) else []
    compared = {operand for pair in pairs for operand in pair}

    def hidden(found: re.Match[str]) -> str:
        bits, result, operand = found.groups()
        if result not in compared and operand not in magnitudes:
            return found[0]
        return (
            f"\t{{ .reg .b32 w; .reg .b{bits} z; mov.u32 w, %nctaid.x; shr.u32 w, w, 31; "
            f"cvt.u{bits}.u32 z, w; sub.s{bits} {result}, z, {operand}; }}"
        )

    return _NEGATION.sub(hidden, ptx)


def _descriptors_by_words(ptx: str) -> str:
    """Where wgmma reads one address in two layouts, ptxas 12.8 may make the descriptors of one from
    a register that it never wrote. No descriptor's offset carries into its upper word."""
    descriptors = {name for operands in _WGMMA.findall(ptx) for name in operands.split(", ")}
    layouts = defaultdict(set)
    for result, base, number in _WIDE_SUM.findall(ptx):
        if result in descriptors:
            layouts[base].add(int(number) >> 32)

    def by_words(found: re.Match[str]) -> str:
        result, base, number = found.groups()
        high, low = divmod(int(number), 1 << 32)
        if (
            result not in descriptors
            or len(layouts[base]) < 2
            or low >> 30
            or "add" not in found[0]
        ):
            return found[0]
        return (
            f"\t{{ .reg .b32 w<2>; mov.b64 {{w0, w1}}, {base}; add.s32 w0, w0, {low}; "
            f"add.s32 w1, w1, {high}; mov.b64 {result}, {{w0, w1}}; }}"
        )

    return _WIDE_SUM.sub(by_words, ptx)


def _hidden_masks(ptx: str) -> str:
    """A load that is known to be masked off gives a constant, for whose upper two fp8 values ptxas
    12.8 and 12.9 may widen other bits. They cannot see that no grid has 2**31 blocks along x."""
    guards = set(_GUARDED_LOAD.findall(ptx))

    def hidden(found: re.Match[str]) -> str:
        unseen = f"\t{{ .reg .b32 w; mov.u32 w, %nctaid.x; setp.lt.s32 {found[1]}, w, 0; }}"
        return unseen if found[1] in guards else found[0]

    return _FALSE.sub(hidden, ptx)


def safe_to_assemble(ptx: str) -> str:
    ptx = _hidden_masks(ptx) if "f16x2.e4m3x2" in ptx or "f16x2.e5m2x2" in ptx else ptx
    ptx = _descriptors_by_words(ptx) if "wgmma" in ptx else ptx
    ptx = _sums_of_halves(ptx) if "16x2" in ptx else ptx
    return _hidden_negations(ptx) if "neg.s" in ptx else ptx


def _then(stage: Stage, rewrite: Callable[[str], str], *arguments: Any) -> str:
    return rewrite(stage(*arguments))


def with_rewrites(stages: Mapping[str, Stage]) -> dict[str, Stage]:
    rewrites = {"llir": safe_to_translate, "ptx": safe_to_assemble}
    return {
        name: partial(_then, stage, rewrites[name]) if name in rewrites else stage
        for name, stage in stages.items()
    }
