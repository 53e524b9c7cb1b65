"""NVIDIA's chips, for every compiler that targets them."""

import re
from typing import NamedTuple

from .errors import InputError

REGISTER_FILE = 1 << 16
"""The registers of one processor."""
RESERVED_BYTES = 1 << 10
"""The shared memory that the driver keeps for each block."""


class _Facts(NamedTuple):
    shared_kib: int
    resident_warps: int
    products: str = ""
    """A pattern for words of a product's name, in lower case."""
    oversized_kib: int = 0


_CHIPS = {
    70: _Facts(96, 64, "g?v100s?|titan v|volta"),
    72: _Facts(96, 64, "xavier"),
    75: _Facts(64, 32, r"t4g?|rtx ?20[678]0(ti)?|quadro rtx ?\d+|titan rtx|turing"),
    80: _Facts(163, 64, "a100x?|a800|a30"),
    86: _Facts(99, 48, r"a10g?|a16|a2|a40|a[1-6][05]00|rtx a400|(rtx ?)?30[5-9]0(ti)?"),
    87: _Facts(163, 48, "orin"),
    89: _Facts(99, 48, "l4|l20?|l40s?|(rtx ?)?40[5-9]0(ti|d)?|ada|lovelace"),
    90: _Facts(227, 64, "h100|g?h200|h800|h20|hopper"),
    100: _Facts(227, 64, "b100|g?b200"),
    101: _Facts(227, 48),  # What CUDA 12 calls 110.
    103: _Facts(227, 64, "g?b300"),
    107: _Facts(227, 32, "vr200|rubin(?! (cpx|ultra))", oversized_kib=327),
    110: _Facts(227, 48, "thor"),
    120: _Facts(99, 48, r"(rtx ?)?50[5-9]0(ti|d)?|rtx ?pro ?\d+"),
    121: _Facts(99, 48, "gb10|dgx spark"),
}
"""By compute capability."""
_CAPABILITY = re.compile(r"(?:sm|cuda|compute|cc)?[ _:-]?(\d{1,2})[._]?(\d)[af]?(?:\+ptx)?")


class Chip(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"sm_{self.capability}{'a' * (self.major >= 9)}"

    @property
    def capability(self) -> int:
        return 10 * self.major + self.minor

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block can opt in to."""
        return _CHIPS[self.capability].shared_kib << 10

    @property
    def oversized_shared_bytes(self) -> int:
        """The same for a launch that asks for the oversized mode: Triton's does, and JAX's not."""
        return _CHIPS[self.capability].oversized_kib << 10 or self.shared_bytes

    @property
    def resident_warps(self) -> int:
        return _CHIPS[self.capability].resident_warps


def known(chip: Chip) -> Chip:
    """A chip's limits do not follow from its neighbours'."""
    if chip.capability not in _CHIPS:
        names = ", ".join(f"sm_{capability}" for capability in _CHIPS)
        raise InputError("unknown_target", f"tilesat does not know {chip}, but only {names}")
    return chip


def chip_named(name: str) -> Chip | None:
    """Takes `sm_90a`, `cuda:90`, `9.0`, `90`, `H100` or the driver's `NVIDIA H100 80GB HBM3`."""
    if "," in name:  # Several chips, or one with settings: a word of it would be half the truth.
        return None
    words = " ".join(re.findall(r"[a-z\d]+", name.lower()))
    for capability, facts in _CHIPS.items():
        if facts.products and re.search(rf"\b({facts.products})\b", words):
            return Chip(*divmod(capability, 10))
    found = _CAPABILITY.fullmatch(name.strip().lower())
    return known(Chip(int(found[1]), int(found[2]))) if found else None
