"""AMD's chips and their matrix instructions, as far as Triton emits them."""

import re
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal, NamedTuple

from ...errors import InputError

type Core = Literal["MFMA", "WMMA"]
type InstructionShape = tuple[int, int, int]

SCALED = "scaled"
"""Stands for both element types of an instruction that takes formats and scales."""


class Instruction(NamedTuple):
    shape: InstructionShape
    """M, N and K."""
    a: str
    b: str
    accumulator: str


def _each(shapes: str, operands: str, accumulator: str = "f32") -> tuple[Instruction, ...]:
    """Any two of the `operands` types may be mixed."""
    sizes = [[int(n) for n in shape.split("x")] for shape in shapes.split()]
    types = operands.split()
    return tuple(
        Instruction((m, n, k), a, b, accumulator)
        for (m, n, k), a, b in product(sizes, types, types)
    )


_OCP_FP8, _FNUZ_FP8 = "f8E4M3FN f8E5M2", "f8E4M3FNUZ f8E5M2FNUZ"
_CDNA1 = (
    *_each("32x32x2 16x16x4 4x64x16 64x4x16", "f32"),
    *_each("32x32x8 16x16x16 4x64x64 64x4x64", "f16"),
    *_each("32x32x4 16x16x8", "bf16"),
    *_each("32x32x8 16x16x16 4x64x64 64x4x64", "i8", "i32"),
)
_CDNA = (
    *_each("16x16x4", "f64", "f64"),
    *_each("32x32x2 16x16x4 4x64x16 64x4x16", "f32"),
    *_each("32x32x8 16x16x16 4x64x64 64x4x64", "f16"),
    *_each("32x32x8 16x16x16 4x64x64 64x4x64", "bf16"),
    *_each("4x64x64 64x4x64", "i8", "i32"),
)
_CDNA2 = (
    *_CDNA,
    *_each("32x32x4 16x16x8", "bf16"),
    *_each("32x32x8 16x16x16", "i8", "i32"),
)
_CDNA3 = (
    *_CDNA,
    *_each("32x32x4 16x16x8", "tf32"),
    *_each("32x32x16 16x16x32", _FNUZ_FP8),
    *_each("32x32x16 16x16x32", "i8", "i32"),
)
_CDNA4 = (
    *_CDNA,
    *_each("32x32x16 16x16x32", "f16"),
    *_each("32x32x16 16x16x32", "bf16"),
    *_each("32x32x16 16x16x32", _OCP_FP8),
    *_each("32x32x32 16x16x64 32x32x16 16x16x32", "i8", "i32"),
    *_each("32x32x64 16x16x128", SCALED),
)
_RDNA3 = (
    *_each("16x16x16", "f16"),
    *_each("16x16x16", "f16", "f16"),
    *_each("16x16x16", "bf16"),
    *_each("16x16x16", "bf16", "bf16"),
    *_each("16x16x16", "i8", "i32"),
    *_each("16x16x16", "i4", "i32"),
)
_RDNA4 = (*_RDNA3, *_each("16x16x16", _OCP_FP8), *_each("16x16x32", "i4", "i32"))
_GFX1250 = (
    *_each("16x16x4", "f32"),
    *_each("16x16x32", "f16"),
    *_each("16x16x32", "bf16"),
    *_each("16x16x64 16x16x128", _OCP_FP8),
    *_each("16x16x64", "i8", "i32"),
    *_each("16x16x128 32x16x128", SCALED),
)


@dataclass(frozen=True, slots=True)
class Chip:
    name: str
    lanes: int
    core: Core | None = None
    version: int = 0
    """Of its MFMA or WMMA layout."""
    instructions: tuple[Instruction, ...] = field(default=(), repr=False, compare=False)
    lds_bytes: int = 64 << 10
    copy_bytes: tuple[int, ...] = ()
    """What a lane can copy from global memory to LDS, where a wave must write one run."""
    transposed_bytes: tuple[tuple[int, int], ...] = ()
    """An element's bits, and what a lane fetches of such elements in a transposing read."""

    def shapes(self, a: str, b: str, accumulator: str) -> list[InstructionShape]:
        return [i.shape for i in self.instructions if i[1:] == (a, b, accumulator)]


_FAMILIES = {
    "gfx908": Chip("CDNA1", 64, "MFMA", 1, _CDNA1),
    "gfx90a": Chip("CDNA2", 64, "MFMA", 2, _CDNA2, copy_bytes=(4,)),
    "gfx94[0-2]": Chip("CDNA3", 64, "MFMA", 3, _CDNA3, copy_bytes=(4,)),
    "gfx950": Chip("CDNA4", 64, "MFMA", 4, _CDNA4, 160 << 10, (16, 4), ((8, 8), (16, 8))),
    "gfx101[0-3]|gfx103[0-6]": Chip("RDNA1 and RDNA2", 32),
    "gfx11[05][0-3]": Chip("RDNA3", 32, "WMMA", 1, _RDNA3),
    "gfx120[01]": Chip("RDNA4", 32, "WMMA", 2, _RDNA4),
    "gfx125[01]": Chip("gfx1250", 32, "WMMA", 3, _GFX1250, 320 << 10, (), ((8, 8), (16, 16))),
}
_PRODUCTS = {
    "gfx908": "mi ?100|cdna ?1",
    "gfx90a": "mi ?2[015]0x?|cdna ?2",
    "gfx942": "mi ?300[ax]?|mi ?308x?|mi ?325x?|cdna ?3",
    "gfx950": "mi ?35[05]x?|cdna ?4",
    "gfx1030": "(rx ?6[89]00|rx ?6950)(xt)?|w6800|v620|rdna ?2",
    "gfx1100": "(rx ?)?7900(xtx?|gre)?|w7[89]00|rdna ?3(?! 5)",
    "gfx1101": "(rx ?)?7[78]00(xt)?|w7700|v710",
    "gfx1102": "(rx ?)?7600(xt)?",
    "gfx1151": "80[56]0s|strix halo",
    "gfx1200": "(rx ?)?9060(xt)?|rdna ?4",
    "gfx1201": "(rx ?)?9070(xt|gre)?|r9700",
    "gfx1250": "mi ?455x?",
}
"""Patterns for words of a product's name, in lower case."""
TESTED = ("gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250")


def chip(target: str) -> Chip:
    """Reads `gfx942`, `hip:gfx942`, `MI300X`, or `gfx942:sramecc+:xnack-` as ROCm prints it."""
    name = target.strip().lower().removeprefix("hip:").partition(":")[0]
    words = " ".join(re.findall(r"[a-z\d]+", target.lower()))
    name = next((n for n, sold in _PRODUCTS.items() if re.search(rf"\b({sold})\b", words)), name)
    for pattern, family in _FAMILIES.items():
        if re.fullmatch(pattern, name):
            return replace(family, name=name)
    raise InputError("unknown_target", f"unknown AMD target {target!r}: use {', '.join(TESTED)}")
