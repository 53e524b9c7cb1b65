"""NVIDIA's chips, for every compiler that targets them."""

import re
from typing import NamedTuple

_SHARED_KIB = {7: 96, 75: 64, 8: 99, 80: 163, 87: 163, 9: 227, 10: 227, 11: 227, 12: 99}
"""By compute capability, or else by its major number."""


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
        """The most shared memory that one block can have. An unknown chip gets the usual least."""
        return (_SHARED_KIB.get(self.capability) or _SHARED_KIB.get(self.major, 99)) << 10


def chip_named(name: str) -> Chip | None:
    """Takes `sm_90a`, `SM_90`, `sm90`, `cuda:90` or `9.0`."""
    found = re.fullmatch(r"(?:sm|cuda)?[_:-]?([7-9]|1[012])\.?(\d)[af]?", name.strip().lower())
    return Chip(int(found[1]), int(found[2])) if found else None
